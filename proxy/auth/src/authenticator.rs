//! A request's headers to a caller.

use std::collections::HashMap;
use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use wyegate_config::{Auth, KeyDigest};
use wyegate_policy::{Caller, UserId};

/// Stands in for an issuer in the identity of a key's user. No issuer's URL can equal it.
const API_KEY_ISSUER: &str = "api-key";

/// Recognises one tenant's callers.
#[derive(Debug)]
pub struct Authenticator(Callers);

#[derive(Debug)]
enum Callers {
    Anonymous(Arc<Caller>),
    // Looked up by digest, so the time taken says nothing about any key.
    ByKey(HashMap<KeyDigest, Arc<Caller>>),
}

/// Why a request has no caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unauthenticated {
    /// It has no bearer token.
    #[error("this endpoint needs an `Authorization: Bearer` header")]
    NoToken,
    /// Its token is not one of this tenant's.
    #[error("the bearer token is not valid here")]
    InvalidToken,
}

impl Authenticator {
    /// With no `auth`, every request is the tenant's anonymous user.
    pub fn new(tenant: &str, auth: Option<&Auth>) -> Self {
        let Some(auth) = auth else {
            let caller = Caller { user: UserId::anonymous(tenant), groups: Vec::new() };
            return Self(Callers::Anonymous(Arc::new(caller)));
        };
        let callers = auth.api_keys.iter().map(|key| {
            let user = UserId::new(tenant, API_KEY_ISSUER, &key.user);
            (key.digest, Arc::new(Caller { user, groups: key.groups.clone() }))
        });
        Self(Callers::ByKey(callers.collect()))
    }

    /// The tenant's only user, if it has no `auth`.
    pub fn anonymous(&self) -> Option<&UserId> {
        match &self.0 {
            Callers::Anonymous(caller) => Some(&caller.user),
            Callers::ByKey(_) => None,
        }
    }

    /// The caller that `headers` prove.
    pub fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<Caller>, Unauthenticated> {
        match &self.0 {
            Callers::Anonymous(caller) => Ok(caller.clone()),
            Callers::ByKey(callers) => {
                let digest = KeyDigest::of(bearer_token(headers)?.as_bytes());
                callers.get(&digest).cloned().ok_or(Unauthenticated::InvalidToken)
            }
        }
    }
}

fn bearer_token(headers: &HeaderMap) -> Result<&str, Unauthenticated> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let value = values.next().ok_or(Unauthenticated::NoToken)?;
    // With two, something in front of the proxy may have judged the other one.
    let value = value.to_str().ok().filter(|_| values.next().is_none());
    match value.ok_or(Unauthenticated::InvalidToken)?.split_once(' ') {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(Unauthenticated::NoToken),
    }
}
