//! The secrets that people enter for an upstream with `user_secret`: who can have one, where they
//! enter it, and storing it.
//!
//! No link confers anything. Whoever held such a link could store a secret of theirs for its
//! person, or have a victim's secret stored for themselves. A secret is therefore stored only for
//! the caller whom the request that brings it has authenticated.

use wyegate_credential::{CredentialError, InvalidUserSecret, UserSecret};
use wyegate_store::StoreError;
use wyegate_upstream::{Upstream, UpstreamFailure};

use super::invitation::{AccountInvitation, AccountInvitationKind};
use crate::request::context::RequestContext;
use crate::request::refusal::Refusal;

/// Why a caller's account or secret was left as it was. No message repeats what the caller sent.
#[derive(Debug, thiserror::Error)]
pub enum AccountChangeError {
    /// The upstream is missing, is hidden from the caller, or has no such accounts.
    #[error("None of your upstreams has this name and takes a secret or an account of your own")]
    NoSuchUpstream,
    /// A delegate has not said enough about the person.
    #[error("{0}")]
    NotIdentified(String),
    /// The secret cannot be used.
    #[error(transparent)]
    InvalidSecret(#[from] InvalidUserSecret),
    /// The vault cannot be read or written.
    #[error("That could not be completed: {0}")]
    Store(#[from] StoreError),
}

/// Fails if `upstream` takes people's secrets, and the caller stands for all of a delegate's people.
pub(crate) fn ensure_one_person(
    context: &RequestContext,
    upstream: &Upstream,
) -> Result<(), UpstreamFailure> {
    let authenticator = context.tenant.authenticator();
    match upstream.secret_vault().is_some() && authenticator.is_delegate_user(context.user()) {
        true => Err(UpstreamFailure::NoCredential(CredentialError::UnnamedUser)),
        false => Ok(()),
    }
}

/// [`ensure_one_person`] for a request that is about to use the caller's link.
pub(crate) fn refuse_shared_user(
    context: &RequestContext,
    upstream: &Upstream,
) -> Result<(), Refusal> {
    ensure_one_person(context, upstream).map_err(|failure| Refusal::failed(upstream, failure))
}

/// Where the caller enters their secret for `upstream`.
pub(super) fn invitation(
    context: &RequestContext,
    upstream: &Upstream,
) -> Result<AccountInvitation, Refusal> {
    refuse_shared_user(context, upstream)?;
    let (root, name) = (context.tenant.addresses().home_root(), &upstream.settings().name);
    let (kind, path) = match (context.caller().is_delegated, context.services().has_pages) {
        (true, _) => (AccountInvitationKind::SecretThroughDelegate, "accounts/"),
        (false, false) => (AccountInvitationKind::SecretByApi, "accounts/"),
        (false, true) => (AccountInvitationKind::SecretOnPage, "ui/accounts?upstream="),
    };
    Ok(AccountInvitation { kind, url: format!("{root}/{path}{name}") })
}

/// Stores `secret` as the caller's own at the upstream with this name.
pub(crate) async fn store_by_name(
    context: &RequestContext,
    name: &str,
    secret: &str,
) -> Result<(), AccountChangeError> {
    let upstream = super::account_upstream(context, name)?;
    let vault = upstream.secret_vault().ok_or(AccountChangeError::NoSuchUpstream)?;
    vault.store(context.user(), UserSecret::parse(secret)?).await?;
    upstream.account_changed(context.user());
    Ok(())
}
