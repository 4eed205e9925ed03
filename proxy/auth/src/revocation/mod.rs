//! Carries out an admin's request to revoke a user, an API key or a token, or to undo that.
//!
//! ```text
//! user         finds a person's identities, and cuts them all off
//! credential   cuts off one key or one token
//! list         says who is revoked, and undoes a revocation
//! details      what is stored about a revocation
//! ```

mod credential;
mod details;
mod list;
mod user;

use serde::{Deserialize, Serialize};
use wyegate_audit::{AuditEventKind, AuditOutcome, AuditRecord};
use wyegate_config::BearerTokenDigest;
use wyegate_store::{OpaqueId, StoreError};

pub(crate) use self::details::{RevocationDetails, RevocationOrigin, ScimUserNames};
pub use self::details::{RevocationKind, RevokedIdentity};
pub use self::list::RevocationReport;
use crate::{Authenticator, CallerIdentity, PersonReport};

/// What an admin asks to revoke. In JSON it is an object with one key. It has no `Debug`, since it
/// may hold a secret.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RevokeRequest {
    /// A person, by their audit `user`, name or email address, or by the id of their record.
    User(String),
    /// Undoes the admins' revocations of a person.
    RestoreUser(String),
    /// Undoes the one revocation of a person that has this id.
    Undo(String),
    /// An API key, its SHA-256 or its id.
    Key(String),
    /// A bearer token.
    Token(String),
}

/// What a request has done. It is the reply of `/admin/revoke`.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct RevokeReport {
    /// Always true, since a change that could not be made durable is an error.
    pub lasting: bool,
    /// Whether the proxy knew what was named. If not, a typing mistake is likely.
    pub seen: bool,
    /// The identities that have been cut off.
    pub people: Vec<PersonReport>,
    /// The names of those people's personal keys, which have stopped working.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub personal_keys: Vec<String>,
    /// Identities that have **not** been cut off, though their names are the same or close.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub similar: Vec<PersonReport>,
    /// The revocations that have been undone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undone: Vec<RevocationReport>,
    /// After an undo, the revocations that still keep the person out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remaining: Vec<RevocationReport>,
    #[serde(skip)]
    key_digest: Option<BearerTokenDigest>,
}

/// Why a revocation has not been carried out in full.
#[derive(Debug, thiserror::Error)]
pub enum RevokeError {
    /// The caller is no admin.
    #[error("Only the admins in `auth.admins` may revoke a user, a key or a token")]
    Forbidden,
    /// The request names nothing that can be revoked.
    #[error("Nothing was changed: {0}")]
    InvalidTarget(&'static str),
    /// The name fits these identities, which are not all one person's.
    #[error("Nothing was changed: several people have this name; name one by their user or id")]
    Ambiguous(Vec<PersonReport>),
    /// The revocation holds on this replica, but may not have reached the others or the disk.
    #[error("The revocation is in force on this replica only, so repeat it shortly: {0}")]
    NotPropagated(String),
    /// The people's records cannot be read, so only the name itself is cut off, on this replica.
    #[error(
        "Only this name is blocked, and on this replica only. The person's other names \
         and identities could not be looked up, so repeat this shortly: {0}"
    )]
    NotLookedUp(String),
}

impl From<StoreError> for RevokeError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Full => {
                Self::InvalidTarget("the tenant has reached its maximum number of revocations")
            }
            other => Self::NotPropagated(other.to_string()),
        }
    }
}

impl Authenticator {
    /// Carries out a request, if `admin` is an admin, and audits the attempt. On success every
    /// replica knows.
    pub async fn revoke(
        &self,
        admin: &CallerIdentity,
        request: &RevokeRequest,
    ) -> Result<RevokeReport, RevokeError> {
        let done = match self.is_admin(&admin.caller) {
            true => self.carry_out(admin, request).await,
            false => Err(RevokeError::Forbidden),
        };
        self.audit_revocation(admin, request, &done);
        done.map(|report| RevokeReport { lasting: true, ..report })
    }

    async fn carry_out(
        &self,
        admin: &CallerIdentity,
        request: &RevokeRequest,
    ) -> Result<RevokeReport, RevokeError> {
        match request {
            RevokeRequest::User(text)
            | RevokeRequest::RestoreUser(text)
            | RevokeRequest::Token(text)
                if text.trim().is_empty() =>
            {
                Err(RevokeError::InvalidTarget("the name or token is empty"))
            }
            RevokeRequest::User(name) | RevokeRequest::RestoreUser(name)
                if self.looks_like_credential(name) =>
            {
                Err(RevokeError::InvalidTarget(
                    "that is a key or a token, and not a name; revoke it as a key or as a token",
                ))
            }
            RevokeRequest::User(name) => self.revoke_person(admin, name).await,
            RevokeRequest::RestoreUser(name) => self.restore_person(name).await,
            RevokeRequest::Undo(id) => self.undo_revocation(OpaqueId::from_hex(id)).await,
            RevokeRequest::Key(key) => self.revoke_key(admin, key).await,
            RevokeRequest::Token(token) => self.revoke_token(admin, token).await,
        }
    }

    fn audit_revocation(
        &self,
        admin: &CallerIdentity,
        request: &RevokeRequest,
        done: &Result<RevokeReport, RevokeError>,
    ) {
        let outcome = match done {
            Ok(report) if matches!(request, RevokeRequest::RestoreUser(_)) && !report.seen => {
                AuditOutcome::RevocationInvalid
            }
            Ok(_) => AuditOutcome::Ok,
            Err(RevokeError::Forbidden) => AuditOutcome::RevocationDenied,
            Err(RevokeError::InvalidTarget(_) | RevokeError::Ambiguous(_)) => {
                AuditOutcome::RevocationInvalid
            }
            Err(RevokeError::NotPropagated(_) | RevokeError::NotLookedUp(_)) => {
                AuditOutcome::RevocationUnshared
            }
        };
        let name = |name: &String| Some(name.clone()).filter(|it| !self.looks_like_credential(it));
        let (action, target) = match request {
            RevokeRequest::User(text) => ("user", name(text)),
            RevokeRequest::RestoreUser(text) => ("restore_user", name(text)),
            RevokeRequest::Undo(_) => {
                let undone = done.iter().flat_map(|report| &report.undone).next();
                ("restore_user", undone.and_then(|undone| undone.name.clone()))
            }
            RevokeRequest::Key(key) => {
                let configured =
                    credential::readings_of_key(key).find(|it| self.keys.contains_key(it));
                let digest = done.as_ref().ok().and_then(|report| report.key_digest).or(configured);
                ("key", digest.map(credential::short_digest))
            }
            RevokeRequest::Token(token) => {
                ("token", Some(credential::short_digest(BearerTokenDigest::of(token.as_bytes()))))
            }
        };
        tracing::info!(
            tenant = self.tenant,
            user = admin.caller.user.subject(),
            action,
            outcome = outcome.as_str(),
            "revocation asked for"
        );
        self.shared.write_audit(outcome, || {
            AuditRecord::new(AuditEventKind::Revoke)
                .caller(&admin.caller)
                .text("name", admin.profile.name.as_deref())
                .text("action", action)
                .text("target", target.as_deref())
        });
    }
}
