//! What a client reads of a message. Skipping the rest keeps it cheaper than the proxy.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::stress::act::Receipt;
use crate::stress::ledger::Outcome;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    pub(super) id: Value,
    pub(super) method: Option<String>,
    pub(super) params: Value,
    pub(super) result: CallResult,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct CallResult {
    pub(super) structured_content: Option<Receipt>,
    pub(super) input_requests: Map<String, Value>,
    pub(super) request_state: Option<String>,
    is_error: bool,
    #[serde(rename = "_meta")]
    meta: Value,
}

impl Message {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Outcome> {
        serde_json::from_slice(bytes).map_err(|error| Outcome::Lost(format!("unreadable: {error}")))
    }

    /// Of a call's last response.
    pub(super) fn outcome(&self) -> Outcome {
        let refusal = &self.result.meta["wyegate/refusal"];
        match (refusal["reason"].as_str(), self.error["message"].as_str()) {
            (Some(reason), _) if refusal["mayHaveRun"] == false => Outcome::Refused(reason.into()),
            (Some(reason), _) => Outcome::Failed(reason.into()),
            (None, Some(error)) => Outcome::Failed(format!("{error:.40}").replace('`', "")),
            _ if self.result.is_error => Outcome::Failed("isError".into()),
            _ if self.result.structured_content.is_some() => Outcome::Answered,
            _ => Outcome::Lost("its result is empty".into()),
        }
    }
}

/// An HTTP error, by the bound that it names or else by its status.
pub(super) fn rejection(status: hyper::StatusCode, body: &[u8]) -> Outcome {
    let text = String::from_utf8_lossy(body);
    let bound = text.find("bounds.").and_then(|start| text[start..].split(')').next());
    Outcome::Refused(bound.map_or_else(|| format!("HTTP {}", status.as_u16()), str::to_owned))
}
