//! TLS set-up and HTTP clients.
