//! The web pages, for users and for admins.
//!
//! Each page asks the gateway in its caller's name, so it shows only what policy allows. `route`
//! takes a request through `session`, which finds out who is at the browser, to one of the `pages`.
//! `html` has what all pages share. A template reads only this crate's types, so that no other
//! crate's names appear in HTML files.

mod action_form;
mod client_setup;
mod html;
mod pages;
mod pagination;
mod request;
mod route;
mod sealed_query;
mod session;
mod typed_credential;

pub use self::client_setup::{ClientSetup, McpClientAuthMethod, client_setups};
pub use self::route::WebUi;
