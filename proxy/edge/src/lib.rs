//! The HTTP front door, for clients of both eras.
//!
//! `door` is plain HTTP: connections, guards and routes. `mcp` reads a message and picks its era,
//! and `modern` or `legacy` turns it into the gateway's terms and back.

mod door;
mod legacy;
mod mcp;
mod modern;
mod outcome;
mod rejection;
mod reply;
mod request;

pub use door::serve;
