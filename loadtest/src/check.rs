//! Checks every reply, so that a quick refusal cannot pass for a quick call.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde_json::{Value, json};

use crate::http::Message;
use crate::workload::Workload;

/// Checks the replies on one connection.
#[derive(Clone)]
pub(crate) struct Checker {
    expected_result: Arc<Value>,
    /// Parsing every large reply would make the generator the bottleneck. A reply that repeats a
    /// right one byte for byte, but for the id, needs no parsing.
    known_good: Option<Arc<AroundId>>,
}

impl Checker {
    pub(crate) fn new(workload: Workload, tool_prefix: &str) -> Self {
        let result = match workload.tool() {
            Some(tool) => tool.result(),
            None => {
                json!({ "resultType": "complete", "tools": workload.catalog().tools(tool_prefix) })
            }
        };
        Self { expected_result: Arc::new(result), known_good: None }
    }

    /// Fails unless `reply` is the right answer to the request with this `id`.
    pub(crate) fn check(&mut self, reply: &Message, id: u64) -> Result<()> {
        let Message { path_or_status: status, body } = reply;
        ensure!(status == "200", "status {status}: {}", excerpt(body));

        let digits = id.to_string();
        if self.known_good.as_ref().is_some_and(|good| good.matches(body, &digits)) {
            return Ok(());
        }
        self.check_json(body, id).with_context(|| format!("wrong reply: {}", excerpt(body)))?;
        self.known_good = AroundId::new(body, &digits).map(Arc::new);
        Ok(())
    }

    fn check_json(&self, body: &[u8], id: u64) -> Result<()> {
        let mut reply: Value = serde_json::from_slice(body)?;
        // A proxy may list the tools in any order.
        if let Some(Value::Array(tools)) = reply.pointer_mut("/result/tools") {
            tools.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        }
        ensure!(reply["jsonrpc"] == "2.0", "it is not JSON-RPC");
        ensure!(reply["id"] == id, "its id is not {id}");
        ensure!(reply["result"]["isError"] != true, "it reports a tool error");
        ensure!(
            includes(&reply["result"], &self.expected_result),
            "it is not the upstream's result"
        );
        Ok(())
    }
}

/// The bytes of a reply on both sides of its id.
struct AroundId {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl AroundId {
    fn new(body: &[u8], id: &str) -> Option<Self> {
        let (before, rest) = body.split_at(memmem::find(body, id.as_bytes())?);
        Some(Self { before: before.to_vec(), after: rest[id.len()..].to_vec() })
    }

    fn matches(&self, body: &[u8], id: &str) -> bool {
        let rest = body.strip_prefix(self.before.as_slice());
        rest.and_then(|rest| rest.strip_prefix(id.as_bytes())) == Some(&self.after)
    }
}

/// Equality, except that objects in `actual` may have more members.
fn includes(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().all(|(key, expected)| {
                actual.get(key).is_some_and(|actual| includes(actual, expected))
            })
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(a, e)| includes(a, e))
        }
        _ => actual == expected,
    }
}

fn excerpt(body: &[u8]) -> String {
    String::from_utf8_lossy(body).chars().take(300).collect()
}
