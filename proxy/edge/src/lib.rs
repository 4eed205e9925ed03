//! The HTTP front door, for clients of both eras.
//!
//! `door` is plain HTTP: connections, guards and routes. `mcp` reads a message and picks its era,
//! and `modern` or `legacy` turns it into the gateway's terms and back. `oauth` is how clients get
//! their tokens. `admin_port` is the second door, for metrics and status.

mod admin;
mod admin_port;
mod door;
mod legacy;
mod mcp;
mod modern;
mod oauth;
mod outcome;
mod rejection;
mod reply;
mod request;

pub use admin_port::serve_admin;
pub use door::serve;
pub use oauth::loopback::await_redirect;
