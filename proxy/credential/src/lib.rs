//! What the proxy shows an upstream: a token, and who is calling.
//!
//! A [`Broker`] is one upstream's `oauth`. It finds the authorization server (`discover`), has a
//! person sign in there (`connect`), and keeps what that yields (`vault`). A [`Purse`] holds one
//! owner's current token, so that a call needs none of these. A [`Teller`] is its `identity`.

mod broker;
mod client;
mod connect;
mod discover;
mod lack;
mod mint;
mod purse;
mod refresh;
mod teller;
mod vault;
mod web;

pub use broker::Broker;
pub use connect::{Pending, Venue};
pub use lack::Lack;
pub use purse::{Purse, Token};
pub use teller::{Signer, Teller};
