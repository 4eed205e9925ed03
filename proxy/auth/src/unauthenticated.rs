//! Why a request has no caller.

/// Why a request has no caller. Each reads as a cause in the log, and none holds a token.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unauthenticated {
    /// It has no credential at all.
    #[error("there is no bearer token")]
    NoToken,
    /// Its credential is bad, expired or foreign. The client is not told which.
    #[error("{0}")]
    Invalid(String),
    /// Entra ID has left the groups out of the token, and no new token will have them either.
    #[error(
        "the token has Entra ID's group overage pointer (_claim_names) in place of groups; have the app \
         emit only the groups assigned to it, or use app roles with groups_claim: roles"
    )]
    GroupOverage,
    /// The token is good, and lacks one of the scopes that these, with spaces between, would give.
    #[error("the token lacks a required scope")]
    InsufficientScope(String),
    /// The provider cannot be asked, so nothing is known about the token.
    #[error("the identity provider cannot be reached: {0}")]
    Unavailable(String),
    /// The same, because the token's sign-in is in a Redis that is away.
    #[error("the token's sign-in cannot be read while Redis is unavailable")]
    StoreUnavailable,
}

impl Unauthenticated {
    pub(crate) fn invalid(cause: impl Into<String>) -> Self {
        Self::Invalid(cause.into())
    }
}
