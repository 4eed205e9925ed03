//! Every kind of sealed token.

use serde::{Deserialize, Serialize};

/// What a token is for. One made for one purpose does not open for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// A legacy client's session id.
    Session,
    /// A modern client's `requestState`.
    RequestState,
    /// The same for a fallback, with its step's inside.
    Bookmark,
    /// The id of a client that registered itself.
    ClientId,
    /// Its secret.
    ClientSecret,
    /// A client's request, while a person reads the consent page.
    Consent,
    /// The same, while they sign in at the provider.
    ProviderState,
    /// An authorization code.
    Code,
    /// An access token.
    AccessToken,
    /// A refresh token.
    RefreshToken,
    /// The state file.
    StateFile,
    /// The id of a request that is relayed to a legacy client.
    Ask,
    /// The id of a task.
    Task,
    /// An admin's revocation. It is only ever a mark.
    Revocation,
    /// A link with which one person connects an account.
    Invitation,
    /// The same, once a browser has opened it.
    Connecting,
    /// What a person is about to do, while the provider confirms who they are.
    Confirmation,
    /// An account at an upstream. It is only ever claimed.
    Account,
    /// The cookie of somebody who has signed in to the pages.
    Page,
    /// Shows that a form is one of their own.
    Form,
    /// A cached result in Redis.
    Result,
    /// A value in Redis.
    Stored,
    /// A message between replicas.
    Bus,
}

impl Purpose {
    /// The number is the version of the payload's format.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Session => "session/1",
            Self::RequestState => "request-state/1",
            Self::Bookmark => "bookmark/1",
            Self::ClientId => "client-id/1",
            Self::ClientSecret => "client-secret/1",
            Self::Consent => "consent/1",
            Self::ProviderState => "provider-state/1",
            Self::Code => "code/1",
            Self::AccessToken => "access-token/1",
            Self::RefreshToken => "refresh-token/1",
            Self::StateFile => "state-file/1",
            Self::Ask => "ask/1",
            Self::Task => "task/1",
            Self::Revocation => "revocation/1",
            Self::Invitation => "invitation/1",
            Self::Connecting => "connecting/1",
            Self::Confirmation => "confirmation/1",
            Self::Account => "account/1",
            Self::Page => "page/1",
            Self::Form => "form/1",
            Self::Result => "result/1",
            Self::Stored => "stored/1",
            Self::Bus => "bus/1",
        }
    }
}
