//! Checks every reply, so that a quick refusal cannot pass for a quick call.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde_json::{Value, json};

use super::request::PROGRESS_TOKEN;
use crate::harness::http::RawHttpMessage;
use crate::harness::mocks::{catalog, rest_api};
use crate::harness::setup::{CannedReplyFormat, LoadSetup, SimulatedEra};

/// Checks the replies to one repeated request. Clones share the reply that is known to be right.
#[derive(Clone)]
pub(crate) struct ReplyChecker {
    expected_result: Arc<Value>,
    expects_progress: bool,
    /// Parsing every large reply would make the generator the bottleneck. A reply that repeats a
    /// right one byte for byte, but for the id, needs no parsing.
    known_good: Arc<OnceLock<Option<KnownGoodReply>>>,
}

impl ReplyChecker {
    pub(crate) fn new(setup: &LoadSetup, tool_prefix: &str) -> Self {
        let mut result = match setup.call {
            Some(_) if setup.is_rest_api => rest_api::result(),
            Some(tool) => tool.result(setup.result_bytes),
            None => json!({ "tools": catalog::tools(setup, tool_prefix) }),
        };
        // Between eras nginx, which translates nothing, passes on the upstream's form.
        if (setup.client_era, setup.upstream_era) == (SimulatedEra::Modern, SimulatedEra::Modern) {
            result["resultType"] = json!("complete");
        }
        let expects_progress = setup.reply == CannedReplyFormat::Progress;
        Self { expected_result: Arc::new(result), expects_progress, known_good: Arc::default() }
    }

    /// Fails unless `reply` is the right answer to the request with this `id`.
    pub(crate) fn check(&self, reply: &RawHttpMessage, id: u64) -> Result<()> {
        let RawHttpMessage { path_or_status: status, body } = reply;
        ensure!(status == "200", "status {status}: {}", excerpt(body));

        let digits = id.to_string();
        if self
            .known_good
            .get()
            .and_then(Option::as_ref)
            .is_some_and(|good| good.matches(body, &digits))
        {
            return Ok(());
        }
        self.check_json(body, id).with_context(|| format!("wrong reply: {}", excerpt(body)))?;
        self.known_good.get_or_init(|| KnownGoodReply::new(body, &digits));
        Ok(())
    }

    fn check_json(&self, body: &[u8], id: u64) -> Result<()> {
        let mut messages = messages(body)?;
        let mut reply = messages.pop().context("it has no message")?;
        let is_progress = |message: &&Value| message["params"]["progressToken"] == PROGRESS_TOKEN;
        let reports = messages.iter().filter(is_progress).count();
        ensure!(
            reports == usize::from(self.expects_progress),
            "it reports progress {reports} times"
        );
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

/// The messages in a body that is JSON or an event stream.
pub(crate) fn messages(body: &[u8]) -> Result<Vec<Value>> {
    if body.trim_ascii_start().starts_with(b"{") {
        return Ok(vec![serde_json::from_slice(body)?]);
    }
    let data = str::from_utf8(body)?.lines().filter_map(|line| line.strip_prefix("data:"));
    data.filter(|data| !data.trim().is_empty())
        .map(|data| Ok(serde_json::from_str(data)?))
        .collect()
}

/// The bytes of a reply on both sides of its id.
struct KnownGoodReply {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl KnownGoodReply {
    fn new(body: &[u8], id: &str) -> Option<Self> {
        let (before, rest) = body.split_at(memmem::find(body, id.as_bytes())?);
        Some(Self { before: before.to_vec(), after: rest[id.len()..].to_vec() })
    }

    fn matches(&self, body: &[u8], id: &str) -> bool {
        let rest = body.strip_prefix(self.before.as_slice());
        rest.and_then(|rest| rest.strip_prefix(id.as_bytes())) == Some(&self.after)
    }
}

/// Whether `actual` equals `expected`, except that objects in `actual` may have more members.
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

pub(crate) fn excerpt(body: &[u8]) -> String {
    String::from_utf8_lossy(body).chars().take(300).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::harness::mocks::tool::CannedTool;

    fn reply(status: &str, id: u64, result: &Value) -> RawHttpMessage {
        let body = json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string();
        RawHttpMessage { path_or_status: status.to_owned(), body: body.as_str().into() }
    }

    #[test]
    fn wrong_replies_fail_even_after_a_right_one() {
        let setup = LoadSetup { client_era: SimulatedEra::Legacy, ..LoadSetup::STANDARD };
        let checker = ReplyChecker::new(&setup, "");
        let right = CannedTool::Small.result(0);
        checker.check(&reply("200", 777, &right), 777).unwrap();
        checker.check(&reply("200", 778, &right), 778).unwrap();

        assert!(checker.check(&reply("200", 778, &right), 779).is_err());
        assert!(checker.check(&reply("503", 779, &right), 779).is_err());
        assert!(checker.check(&reply("200", 779, &CannedTool::Text.result(10)), 779).is_err());
        let checker =
            ReplyChecker::new(&LoadSetup { reply: CannedReplyFormat::Progress, ..setup }, "");
        assert!(checker.check(&reply("200", 779, &right), 779).is_err());
    }
}
