//! Accepting a provider's tokens and issuing the proxy's own, against a mock OpenID provider.

mod config;
pub mod harness;
mod login;
mod quirks;
mod tokens;
