//! Says where a person connects their account or enters their secret, and what they must do there.

use serde::{Deserialize, Serialize};
use wyegate_upstream::Upstream;

use super::browser::invite_link;
use super::secrets;
use crate::request::context::RequestContext;
use crate::request::refusal::Refusal;

const NEVER_IN_CHAT: &str = "Never ask for the secret in this conversation.";
const API_REQUEST: &str = r#"a PUT request with the body {"secret": "..."}"#;

/// Where one caller gives the proxy their account at one upstream.
pub(crate) struct AccountInvitation {
    pub(crate) kind: AccountInvitationKind,
    pub(crate) url: String,
}

/// What is done at the URL that a caller without an account is given. Replicas exchange it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum AccountInvitationKind {
    /// The person signs in at the upstream's authorization server.
    #[default]
    OAuth,
    /// The person enters their secret on the Accounts page.
    SecretOnPage,
    /// The web pages are off, so the person sends their secret to the API.
    SecretByApi,
    /// The person cannot sign in to the pages, so their delegate sends their secret to the API.
    SecretThroughDelegate,
}

impl AccountInvitation {
    /// The caller's invitation, or why they cannot have an account at `upstream`.
    pub(crate) fn of(context: &RequestContext, upstream: &Upstream) -> Result<Self, Refusal> {
        match upstream.secret_vault() {
            Some(_) => secrets::invitation(context, upstream),
            None => Ok(Self {
                kind: AccountInvitationKind::OAuth,
                url: invite_link(context, upstream)?,
            }),
        }
    }
}

impl AccountInvitationKind {
    pub(crate) fn is_oauth(&self) -> bool {
        *self == Self::OAuth
    }

    /// Whether the URL is for a browser.
    pub(crate) fn is_link(self) -> bool {
        matches!(self, Self::OAuth | Self::SecretOnPage)
    }

    /// What a model is to tell its user. The URL follows on a line of its own.
    pub(crate) fn instruction(self) -> String {
        match self {
            Self::OAuth => "Ask the user to open this link, which works only for them:".into(),
            Self::SecretOnPage => format!(
                "{NEVER_IN_CHAT} Ask the user to open this link, to sign in there as the same user \
                 as in this client, and to enter it on that page:"
            ),
            Self::SecretByApi => format!(
                "{NEVER_IN_CHAT} The proxy's web pages are turned off, so the user must send it \
                 themselves, with their own credential for the proxy, in {API_REQUEST} to:"
            ),
            Self::SecretThroughDelegate => format!(
                "{NEVER_IN_CHAT} The user comes through an application, and cannot enter it on the \
                 proxy's pages. Tell them to ask whoever runs that application. It must send the \
                 secret, with its own key and the header that names this user, in {API_REQUEST} to:"
            ),
        }
    }
}
