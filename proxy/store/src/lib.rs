//! Sealed tokens and shared state.
//!
//! State that can travel with the client is [sealed](Sealer) into a token and costs the proxy no
//! memory. The little that cannot is kept in the [`Store`].

mod memory;
mod seal;

pub use memory::{Full, Key, Store};
pub use seal::{CryptoFailed, Nonce, Purpose, Sealed, Sealer, Unsealed};
