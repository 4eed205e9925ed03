//! TLS set-up and HTTP clients.

mod client;
mod trust;

pub use client::{HttpClient, causes, http_client};
pub use rustls::Error as TlsError;
pub use trust::Trust;
