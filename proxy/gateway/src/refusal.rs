//! Why a request has no result.

use http::HeaderName;
use wyegate_upstream::{Failure, Upstream};
use wyegate_wire::{ListKind, Text};

/// Why a request has no result. The edge words each for its client.
#[derive(Debug)]
pub enum Refusal {
    /// For this caller there is no such tool, prompt or resource. Hidden and missing are one
    /// variant, so that no answer can tell them apart.
    Unknown(ListKind, Text),
    /// The parameters are not what the method takes.
    InvalidParams(String),
    /// A header does not mirror its argument.
    HeaderMismatch(HeaderName),
    /// The `requestState` is forged, expired, used, or for another caller or request.
    InvalidState,
    /// The proxy itself cannot go on.
    Internal(String),
    /// The upstream with this name gave no result.
    Failed(String, Failure),
}

impl Refusal {
    pub(crate) fn failed(upstream: &Upstream, failure: Failure) -> Self {
        Self::Failed(upstream.settings().name.clone(), failure)
    }

    pub(crate) fn needs(what: &str) -> Self {
        Self::InvalidParams(format!("The request needs {what}"))
    }

    pub(crate) fn internal(error: impl std::error::Error) -> Self {
        Self::Internal(error.to_string())
    }
}
