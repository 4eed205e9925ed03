//! The key or token of whoever runs a command.

use anyhow::{Context, anyhow};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use wyegate_auth::Authenticator;

/// Not an option, since anyone on the machine can read those.
pub(crate) const CREDENTIAL: &str = "WYEGATE_TOKEN";

/// Unless it is unset or blank.
pub(crate) fn token() -> Option<String> {
    let token = std::env::var(CREDENTIAL).ok()?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// What a client with that credential would send. `advice` is the error if there is none, though
/// the tenant has `auth`, and the variable's name ends it.
pub(crate) fn headers(authenticator: &Authenticator, advice: &str) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    if !authenticator.is_open() {
        let token = token().with_context(|| format!("{advice} {CREDENTIAL}"))?;
        let bearer = format!("Bearer {token}").parse();
        let bearer = bearer.map_err(|_| anyhow!("{CREDENTIAL} has a control character in it"))?;
        headers.insert(AUTHORIZATION, bearer);
    }
    Ok(headers)
}
