//! Why a request has no result.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use wyegate_store::StoreError;
use wyegate_upstream::{Failure, Upstream};
use wyegate_wire::{ListKind, Text};

use crate::MOST_SUBSCRIPTIONS;

/// Why a request has no result. The edge words each for its client.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Refusal {
    /// For this caller there is no such tool, prompt or resource. Hidden and missing are one
    /// variant, so that no answer can tell them apart.
    Unknown(ListKind, Text),
    /// The parameters are not what the method takes.
    InvalidParams(String),
    /// A header does not mirror its argument.
    HeaderMismatch(String),
    /// The `requestState` is forged, expired, used, or for another caller or request.
    InvalidState,
    /// The call is over a limit, and has cost no limit anything.
    Limited {
        /// The limit's name.
        limit: String,
        /// What there has been too much of.
        excess: Excess,
        /// After which there may be room.
        wait: Duration,
    },
    /// The request needs Redis, which is away. It has not been acted on.
    StoreUnavailable,
    /// The proxy itself cannot go on.
    Internal(String),
    /// The upstream with this name gave no result.
    Failed(String, Failure),
}

/// What a limit counts.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Excess {
    /// Calls over time.
    Rate,
    /// Calls at once.
    Concurrency,
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Unavailable => Self::StoreUnavailable,
            other => Self::internal(other),
        }
    }
}

impl Refusal {
    /// A client is at [`MOST_SUBSCRIPTIONS`].
    pub fn too_many_subscriptions() -> Self {
        Self::InvalidParams(format!("A client has at most {MOST_SUBSCRIPTIONS} subscriptions"))
    }

    pub(crate) fn failed(upstream: &Upstream, failure: Failure) -> Self {
        Self::Failed(upstream.settings().name.clone(), failure)
    }

    pub(crate) fn needs(what: &str) -> Self {
        Self::InvalidParams(format!("The request needs {what}"))
    }

    pub(crate) fn of_other_configuration() -> Self {
        Self::Internal("The replicas' configurations differ for this endpoint".into())
    }

    pub(crate) fn internal(error: impl std::error::Error) -> Self {
        Self::Internal(error.to_string())
    }
}
