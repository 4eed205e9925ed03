//! Why a request to an upstream has no result, and what that means for retries and the breaker.

use std::error::Error;
use std::iter::successors;
use std::time::Duration;

use http::StatusCode;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use wyegate_credential::CredentialError;
use wyegate_store::NoMemoryError;
use wyegate_wire::RpcError;

/// Why a request to an upstream has no result. Each message reads as the end of "The upstream ...".
///
/// Replicas of different releases exchange failures, so the variants' wire names are fixed.
#[derive(Clone, Debug, thiserror::Error, Deserialize, Serialize)]
pub enum UpstreamFailure {
    /// No byte of the request left this process.
    #[error("is unavailable: {0}")]
    NotSent(String),
    /// A cap was reached, and the request was not sent.
    #[error("is busy: {0}")]
    Busy(String),
    /// There is no token, or the request was turned away for the one that it had.
    #[error("{0}")]
    NoCredential(CredentialError),
    /// The request was turned away unread, because the session is gone or the era has changed.
    #[error("no longer accepts the proxy's session")]
    SessionLost,
    /// The request was turned away unread, because its headers follow an old tool definition.
    #[error("refused the request's Mcp-* headers")]
    StaleHeaders,
    /// The upstream answered with an HTTP error, and perhaps a JSON-RPC error in the body. A REST
    /// API's body is the `message` of an error that has no code.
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
    /// Another failure, and the time after which the upstream will be called again.
    #[error("{0}")]
    #[serde(rename = "ForNow")]
    RetryAfter(Box<Self>, Duration),
}

impl UpstreamFailure {
    /// Whether the upstream may have acted on the request. If so, it is sent again only if the tool
    /// is `repeatable`.
    pub fn may_have_run(&self) -> bool {
        match self {
            Self::NotSent(_)
            | Self::Busy(_)
            | Self::NoCredential(_)
            | Self::SessionLost
            | Self::StaleHeaders => false,
            Self::RetryAfter(cause, _) => cause.may_have_run(),
            Self::Status(status, _) => !status.is_client_error(),
            Self::Unanswered(_)
            | Self::TimedOut(_)
            | Self::Malformed(_)
            | Self::LaterRound(_)
            | Self::NoInput(_)
            | Self::Error(_) => true,
        }
    }

    /// Whether the breaker has refused the call. Nothing else gives an unsent call a time to retry.
    pub fn is_from_breaker(&self) -> bool {
        matches!(self, Self::RetryAfter(cause, _) if matches!(**cause, Self::NotSent(_)))
    }

    /// Whether the failure puts the connection in doubt. An upstream's own errors never do.
    pub(crate) fn warrants_probe(&self) -> bool {
        match self {
            Self::RetryAfter(..) => false,
            Self::NoCredential(error) => *error != CredentialError::Unavailable,
            // An upstream that limits its callers is alive, and asks not to be probed.
            Self::Status(status, _) => *status != StatusCode::TOO_MANY_REQUESTS,
            other => matches!(other, Self::NotSent(_) | Self::Unanswered(_) | Self::TimedOut(_)),
        }
    }

    /// Whether the upstream could not be reached, which is all that its breaker counts.
    pub(crate) fn is_outage(&self) -> bool {
        match self {
            Self::Status(status, _) => matches!(status.as_u16(), 502..=504),
            other => matches!(other, Self::NotSent(_) | Self::Unanswered(_) | Self::TimedOut(_)),
        }
    }

    /// Whether a failed handshake may mean that the upstream has changed its era or transport.
    pub(crate) fn may_mean_another_protocol(&self) -> bool {
        matches!(self, Self::Error(_) | Self::Status(..) | Self::SessionLost)
    }

    /// Whether a failed handshake may mean that the upstream has no room for another session.
    /// Servers say that with almost any status. A 429 or a `Retry-After` only asks for a pause.
    pub(crate) fn may_refuse_another_session(&self) -> bool {
        match self {
            Self::Status(status, _) => {
                !matches!(status.as_u16(), 401 | 407 | 408 | 429 | 502 | 504)
            }
            other => matches!(other, Self::Error(_)),
        }
    }

    /// Whether a user's account is of no use until they do something about it.
    pub fn invalidates_account(&self) -> bool {
        matches!(self, Self::NoCredential(error) if *error != CredentialError::Unavailable)
            || matches!(self, Self::Status(StatusCode::UNAUTHORIZED, _))
    }

    /// Whether the same request may succeed soon.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::RetryAfter(cause, _) => !matches!(**cause, Self::Busy(_)),
            Self::Status(status, _) if matches!(status.as_u16(), 408 | 500) => true,
            other => other.is_outage(),
        }
    }

    /// Adds the time after which the upstream will be called again, if there is one.
    pub fn retry_after(self, wait: impl Into<Option<Duration>>) -> Self {
        match wait.into() {
            Some(wait) => Self::RetryAfter(Box::new(self), wait),
            None => self,
        }
    }

    /// The failure inside a [`RetryAfter`](Self::RetryAfter), or else this one.
    pub fn cause(&self) -> &Self {
        if let Self::RetryAfter(cause, _) = self { cause } else { self }
    }

    /// The failure as a log may have it: without the upstream's words, which may quote a call.
    pub fn summary(&self) -> String {
        match self.cause() {
            Self::Status(status, Some(_)) => Self::Status(*status, None).summary(),
            other => format!("it {other}"),
        }
    }

    /// What this failure to connect means for a request that was waiting for the connection.
    pub(crate) fn before_sending(self) -> Self {
        match self.cause() {
            Self::NotSent(_) | Self::Busy(_) | Self::NoCredential(_) => self,
            other => Self::NotSent(format!("it {other}")),
        }
    }

    /// The failure of a call to an upstream that has never connected.
    pub fn not_connected_yet() -> Self {
        Self::NotSent("it has not connected yet".into())
    }

    /// The failure for an `error` before any byte was sent. If this machine is out of a resource,
    /// that is not held against the upstream: its breaker would refuse even the calls that need no
    /// more of it.
    pub(crate) fn unsent(error: &(dyn Error + 'static), cause: String) -> Self {
        let exhausted = successors(Some(error), |&error| error.source()).find_map(|error| {
            match Errno::from_io_error(error.downcast_ref()?)? {
                Errno::MFILE | Errno::NFILE => Some("file descriptors"),
                Errno::NOMEM | Errno::NOBUFS => Some("memory"),
                _ => None,
            }
        });
        match exhausted {
            Some(resource) => Self::Busy(format!("the proxy is out of {resource}")),
            None => Self::NotSent(cause),
        }
    }

    pub(crate) fn too_large(limit: usize) -> Self {
        Self::Malformed(format!("it is over {limit} bytes (bounds.upstream_message_size)"))
    }
}

/// A reply for which there is no room is past a bound, and is not held against the upstream.
impl From<NoMemoryError> for UpstreamFailure {
    fn from(error: NoMemoryError) -> Self {
        Self::Malformed(error.to_string())
    }
}

fn after_colon(error: &Option<RpcError>) -> String {
    match error {
        None => String::new(),
        // A REST API's body, which has been cut to size already.
        Some(body) if body.code().is_none() => {
            format!(": {}", body.0.text("message").unwrap_or_default())
        }
        Some(error) => format!(": {error}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_http_client_error_has_not_run_and_a_server_error_may_have() {
        let pause = Duration::from_secs(1);
        let status = |status| UpstreamFailure::Status(status, None);

        assert!(!status(StatusCode::TOO_MANY_REQUESTS).retry_after(pause).may_have_run());
        assert!(status(StatusCode::SERVICE_UNAVAILABLE).retry_after(pause).may_have_run());
        assert!(!UpstreamFailure::TimedOut(pause).before_sending().may_have_run());
    }

    #[test]
    fn failures_keep_their_wire_names() {
        let failure =
            UpstreamFailure::Status(StatusCode::BAD_GATEWAY, None).retry_after(Duration::ZERO);

        assert_eq!(
            serde_json::to_string(&failure).unwrap(),
            r#"{"ForNow":[{"Status":[502,null]},{"secs":0,"nanos":0}]}"#
        );
    }
}
