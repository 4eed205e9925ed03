//! Why a request to an upstream has no result.

use std::time::Duration;

use http::StatusCode;
use serde::{Deserialize, Serialize};
use wyegate_wire::RpcError;

/// Why a request has no result. Each reads as the end of "The upstream ...".
#[derive(Clone, Debug, thiserror::Error, Deserialize, Serialize)]
pub enum Failure {
    /// No byte of the request left this process.
    #[error("is unavailable: {0}")]
    NotSent(String),
    /// A cap was reached, and the request was not sent.
    #[error("is busy: {0}")]
    Busy(String),
    /// The request was turned away unread, because the session is gone or the era has changed.
    #[error("no longer accepts the proxy's session")]
    SessionLost,
    /// The request was turned away unread, because its headers follow an old tool definition.
    #[error("refused the request's Mcp-* headers")]
    StaleHeaders,
    /// HTTP failed, with whatever explanation the body had.
    #[error("answered HTTP {0}{detail}", detail = after_colon(.1))]
    Status(#[serde(with = "http_serde::status_code")] StatusCode, Option<RpcError>),
    /// The request went out, and the way back broke.
    #[error("did not answer: {0}")]
    Unanswered(String),
    /// The request may have gone out, and nothing came back in time.
    #[error("did not answer within {0:?}")]
    TimedOut(Duration),
    /// What came back is not MCP, or is past a bound.
    #[error("sent a reply that cannot be used: {0}")]
    Malformed(String),
    /// A round of the call was turned away, after earlier ones had run.
    #[error("failed in a later round of the call: {0}")]
    LaterRound(String),
    /// The call stopped at a request for input.
    #[error("needed input and did not get it: {0}")]
    NoInput(String),
    /// The upstream answered, with an error of its own.
    #[error("answered with an error: {0}")]
    Error(RpcError),
}

impl Failure {
    /// Whether the upstream may have acted on the request. If so it is never sent again.
    pub fn may_have_run(&self) -> bool {
        match self {
            Self::NotSent(_) | Self::Busy(_) | Self::SessionLost | Self::StaleHeaders => false,
            Self::Status(status, _) => !status.is_client_error(),
            Self::Unanswered(_)
            | Self::TimedOut(_)
            | Self::Malformed(_)
            | Self::LaterRound(_)
            | Self::NoInput(_)
            | Self::Error(_) => true,
        }
    }

    /// Whether it puts the connection in doubt. An upstream's own errors never do.
    pub(crate) fn is_of_transport(&self) -> bool {
        match self {
            // An upstream that limits its callers is alive, and asks not to be probed.
            Self::Status(status, _) => *status != StatusCode::TOO_MANY_REQUESTS,
            other => matches!(other, Self::NotSent(_) | Self::Unanswered(_) | Self::TimedOut(_)),
        }
    }

    /// The failure as a log may have it: without the upstream's words, which may quote a call.
    pub fn summary(&self) -> String {
        match self {
            Self::Status(status, Some(_)) => Self::Status(*status, None).summary(),
            other => format!("it {other}"),
        }
    }

    /// What this failure to connect means for a request that was waiting for the connection.
    pub(crate) fn before_sending(self) -> Self {
        match self {
            Self::NotSent(_) | Self::Busy(_) => self,
            other => Self::NotSent(format!("it {other}")),
        }
    }

    pub(crate) fn too_large(limit: usize) -> Self {
        Self::Malformed(format!("it is over {limit} bytes (bounds.upstream_message_size)"))
    }
}

fn after_colon(error: &Option<RpcError>) -> String {
    error.as_ref().map(|error| format!(": {error}")).unwrap_or_default()
}
