//! Who is calling.

mod authenticator;

pub use authenticator::{Authenticator, Unauthenticated};
