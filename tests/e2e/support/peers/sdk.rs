//! The official SDKs' clients, each doing the same job: connect, list tools, and call some.

use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::StreamableHttpClientTransport;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Era, Process, peers, rpc, within};

/// An official SDK's client. The TypeScript and Python ones also report progress, and give fixed
/// answers to sampling, elicitation and roots.
#[derive(Clone, Copy, Debug)]
pub enum Sdk {
    TypeScript,
    Python,
    Rust,
}

#[derive(Debug, Deserialize)]
pub struct SdkReport {
    /// The protocol revision that the client negotiated.
    pub revision: String,
    pub tools: Vec<String>,
    /// The outcome of each call, in order.
    pub outcomes: Vec<SdkCallOutcome>,
}

#[derive(Debug, Deserialize)]
pub struct SdkCallOutcome {
    pub result: Value,
    pub progress: Vec<f64>,
}

impl Sdk {
    /// Makes `calls`, each a tool's name and its arguments, one after another. In place of `url`,
    /// the TypeScript and Python clients take a `command` and its `args` in JSON.
    pub async fn run(self, era: Era, url: &str, calls: &[(&str, Value)]) -> SdkReport {
        self.run_with_key(era, url, "", calls).await
    }

    /// The same with an API key, which only the TypeScript and Python clients send.
    pub async fn run_with_key(
        self,
        era: Era,
        url: &str,
        key: &str,
        calls: &[(&str, Value)],
    ) -> SdkReport {
        let params = |(name, arguments): &_| json!({ "name": name, "arguments": arguments });
        let calls: Vec<_> = calls.iter().map(params).collect();
        let mut command = match self {
            Self::TypeScript => peers::node(&peers::script("sdk_client.cjs")),
            Self::Python => peers::python(&peers::script("sdk_client.py")),
            Self::Rust => return within("the rmcp client", run_rmcp(era, url, calls)).await,
        };
        command.args([url, era.name(), &json!(calls).to_string()]).env("KEY", key);
        Process::spawn(command).finish().await.json()
    }
}

impl SdkCallOutcome {
    /// Asserts that the call succeeded, with `expected` in its text.
    #[track_caller]
    pub fn assert_says(&self, expected: &str) {
        assert_ne!(self.result["isError"], true, "{}", self.result);
        assert!(rpc::text_of(&self.result).contains(expected), "no {expected:?}: {}", self.result);
    }
}

async fn run_rmcp(era: Era, url: &str, calls: Vec<Value>) -> SdkReport {
    let lifecycle = match era {
        Era::Legacy => ClientLifecycleMode::Initialize,
        Era::Modern => ClientLifecycleMode::Discover {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        },
    };
    let transport = StreamableHttpClientTransport::from_uri(url);
    let client = ().serve_with_lifecycle(transport, lifecycle).await.unwrap();
    let revision = client.peer_info().unwrap().protocol_version.to_string();
    let tools = rpc::names(&json!(client.list_all_tools().await.unwrap()));
    let mut outcomes = Vec::new();
    for params in calls {
        let result = client.call_tool(serde_json::from_value(params).unwrap()).await.unwrap();
        outcomes.push(SdkCallOutcome { result: json!(result), progress: Vec::new() });
    }
    client.cancel().await.unwrap();
    SdkReport { revision, tools, outcomes }
}
