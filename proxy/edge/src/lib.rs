//! The HTTP front door, for clients of both eras.
//!
//! `door` is plain HTTP: connections, guards and routes. `mcp` reads a message and picks its era,
//! and `modern` or `legacy` turns it into the gateway's terms and back. `oauth` is how clients get
//! their tokens.

mod admin;
mod door;
mod legacy;
mod mcp;
mod modern;
mod oauth;
mod outcome;
mod rejection;
mod reply;
mod request;

pub use door::serve;
