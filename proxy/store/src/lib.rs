//! Sealed tokens and shared state.
//!
//! State that can travel with the client is [sealed](Sealer) into a token and costs the proxy no
//! memory. The little that cannot is kept in the [`Store`], or in [`Records`] if it must outlast a
//! restart.

mod memory;
mod records;
mod seal;
mod state_file;

pub use memory::{Full, Key, Store};
pub use records::{Record, Records, Unsaved};
pub use seal::{CryptoFailed, Nonce, Purpose, Sealed, Sealer, Unsealed, random};
pub use state_file::StateFileError;
