//! Words a refusal for its client. All of these travel inside HTTP 200, because real clients
//! hang or drop the whole endpoint on an HTTP error.

use std::time::Duration;

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use wyegate_gateway::{Excess, Refusal};
use wyegate_upstream::Failure;
use wyegate_wire::{CallKind, Code, Json, ListKind, Object, Outcome, RpcError, meta};

const REFUSAL_KEY: &str = "wyegate/refusal";
/// After which a call that did not run has a fair chance.
const RETRY_AFTER_MS: u64 = 1000;

/// The result or error of a call.
pub(crate) fn of_call(result: Result<Object, Refusal>, kind: CallKind) -> Outcome {
    result.or_else(|refusal| match word(refusal) {
        // A result, so that the model gets to read it.
        Worded::Explained(text, facts) if kind == CallKind::Tool => {
            let result = Json::from(json!(CallToolResult::error(vec![ContentBlock::text(text)])));
            let mut result = result.object().unwrap_or_default();
            result.take("resultType");
            Ok(result.with(meta::META, Object::new().with(REFUSAL_KEY, facts)))
        }
        worded => Err(worded.into_error()),
    })
}

/// A refusal as a JSON-RPC error.
pub(crate) fn error(refusal: Refusal) -> RpcError {
    word(refusal).into_error()
}

enum Worded {
    Error(RpcError),
    /// A sound request that got no result: what happened in words, and as facts.
    Explained(String, Value),
}

impl Worded {
    fn into_error(self) -> RpcError {
        match self {
            Self::Error(error) => error,
            Self::Explained(text, facts) => RpcError::new(Code::INTERNAL_ERROR, text)
                .with_data(Object::new().with(REFUSAL_KEY, facts)),
        }
    }
}

fn word(refusal: Refusal) -> Worded {
    Worded::Error(match refusal {
        Refusal::Unknown(ListKind::Tools, name) => {
            RpcError::invalid_params(format!("Unknown tool: {name:.200}"))
        }
        Refusal::Unknown(ListKind::Prompts, name) => {
            RpcError::invalid_params(format!("Unknown prompt: {name:.200}"))
        }
        Refusal::Unknown(ListKind::Resources | ListKind::Templates, uri) => {
            let error = RpcError::new(Code::RESOURCE_NOT_FOUND, "Resource not found");
            error.with_data(Object::new().with("uri", uri.as_str()))
        }
        Refusal::InvalidParams(why) => RpcError::invalid_params(why),
        Refusal::HeaderMismatch(header) => RpcError::new(
            Code::HEADER_MISMATCH,
            format!("The header {header} does not match its argument"),
        ),
        Refusal::InvalidState => RpcError::invalid_params(
            "The requestState is not valid: it has expired, has been used, or is for another request",
        ),
        Refusal::Internal(why) => RpcError::new(Code::INTERNAL_ERROR, why),
        Refusal::Limited { limit, excess, wait } => return limited(&limit, excess, wait),
        Refusal::StoreUnavailable => {
            let text = "The gateway cannot reach its shared state. The call did not run. Wait at least 1 second before trying again.";
            let facts = json!({ "reason": "store_unavailable", "mayHaveRun": false, "retryAfterMs": RETRY_AFTER_MS });
            return Worded::Explained(text.into(), facts);
        }
        Refusal::Failed(upstream, failure) => return failed(&upstream, failure),
    })
}

fn limited(limit: &str, excess: Excess, wait: Duration) -> Worded {
    let (reason, kind) = match excess {
        Excess::Rate => ("rate_limited", "rate"),
        Excess::Concurrency => ("concurrency_limited", "concurrency"),
    };
    // Rounded up, so that a client that waits just so long is admitted.
    let millis = u64::try_from(wait.as_micros().div_ceil(1000)).unwrap_or(u64::MAX).max(1);
    let (count, unit) = match millis.div_ceil(1000) {
        seconds @ ..=120 => (seconds, "second"),
        seconds @ ..=7200 => (seconds.div_ceil(60), "minute"),
        seconds => (seconds.div_ceil(3600), "hour"),
    };
    let plural = if count == 1 { "" } else { "s" };
    let text = format!(
        "The {kind} limit `{limit}` has been reached. The call did not run. Wait at least {count} {unit}{plural} before trying again."
    );
    Worded::Explained(
        text,
        json!({ "reason": reason, "limit": limit, "mayHaveRun": false, "retryAfterMs": millis }),
    )
}

/// An upstream's own error passes as it is.
fn failed(upstream: &str, failure: Failure) -> Worded {
    let reason = match failure {
        Failure::Error(own) => return Worded::Error(own),
        Failure::NotSent(_) | Failure::SessionLost => "upstream_unavailable",
        Failure::Busy(_) => "upstream_busy",
        Failure::TimedOut(_) => "timeout",
        Failure::Unanswered(_) => "outcome_unknown",
        Failure::Status(..)
        | Failure::StaleHeaders
        | Failure::Malformed(_)
        | Failure::LaterRound(_) => "upstream_error",
        Failure::NoInput(_) => "input_unavailable",
    };
    let mut facts =
        json!({ "reason": reason, "upstream": upstream, "mayHaveRun": failure.may_have_run() });
    let advice = match failure {
        Failure::NotSent(_) | Failure::SessionLost | Failure::Busy(_) => {
            facts["retryAfterMs"] = RETRY_AFTER_MS.into();
            "The call did not run. Wait at least 1 second before trying again."
        }
        _ if failure.may_have_run() => {
            "The call may or may not have run, so check before repeating it."
        }
        _ => "The call did not run.",
    };
    Worded::Explained(format!("The upstream `{upstream}` {failure}. {advice}"), facts)
}
