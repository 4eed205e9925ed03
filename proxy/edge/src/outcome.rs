//! Words a refusal for its client. All of these travel inside HTTP 200, because real clients
//! hang or drop the whole endpoint on an HTTP error.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;
use wyegate_gateway::Refusal;
use wyegate_upstream::Failure;
use wyegate_wire::{CallKind, Code, Json, ListKind, Object, Outcome, RpcError, meta};

const REFUSAL_KEY: &str = "wyegate/refusal";
/// After which a call that did not run has a fair chance.
const RETRY_AFTER_MS: u64 = 1000;

/// The result or error of a call.
pub(crate) fn of_call(result: Result<Object, Refusal>, kind: CallKind) -> Outcome {
    match result {
        Err(Refusal::Failed(upstream, failure)) if kind == CallKind::Tool => {
            // A result, so that the model gets to read it.
            let (text, facts) = explain(&upstream, failure)?;
            let result = Json::from(json!(CallToolResult::error(vec![ContentBlock::text(text)])));
            let mut result = result.object().unwrap_or_default();
            result.take("resultType");
            Ok(result.with(meta::META, facts))
        }
        other => other.map_err(error),
    }
}

/// A refusal as a JSON-RPC error.
pub(crate) fn error(refusal: Refusal) -> RpcError {
    match refusal {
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
        Refusal::Failed(upstream, failure) => match explain(&upstream, failure) {
            Ok((text, facts)) => RpcError::new(Code::INTERNAL_ERROR, text).with_data(facts),
            Err(own) => own,
        },
    }
}

/// A failure in words and as facts, unless it is the upstream's own error, which passes as it is.
fn explain(upstream: &str, failure: Failure) -> Result<(String, Object), RpcError> {
    let reason = match failure {
        Failure::Error(own) => return Err(own),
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
    let text = format!("The upstream `{upstream}` {failure}. {advice}");
    Ok((text, Object::new().with(REFUSAL_KEY, facts)))
}
