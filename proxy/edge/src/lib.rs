//! The HTTP front door, for clients of both eras.
//!
//! `door` is plain HTTP: connections, guards and routes. `mcp` reads a message and picks its era,
//! and `modern` or `legacy` turns it into the gateway's terms and back. `oauth` is how clients get
//! their tokens. `admin_port` is the second door, for metrics and status. `duplex` brings stdio
//! and `/sse` to the same two adapters.

mod admin;
mod admin_port;
mod door;
mod duplex;
mod legacy;
mod mcp;
mod modern;
mod oauth;
mod outcome;
mod pages;
mod rejection;
mod reply;
mod request;
mod setup;

pub use admin_port::serve_admin;
pub use door::serve;
pub use duplex::stdio::{Lapsed, serve_stdio};
pub use oauth::loopback::await_redirect;
pub use outcome::of_call as outcome_of_call;
pub use setup::{Access, Setup, setups};
