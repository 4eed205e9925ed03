//! The request that the generator sends.

use std::ops::Range;

use serde_json::json;

use crate::contender::Endpoint;
use crate::upstream::PROTOCOL_VERSION;
use crate::workload::Workload;

/// Ids count up from here, so they all have the same width and `Content-Length` never changes.
pub(crate) const FIRST_ID: u64 = 1_000_000_000_000;

/// A whole HTTP request, in which only the id changes.
#[derive(Clone)]
pub(crate) struct Request {
    text: String,
    id_position: Range<usize>,
}

impl Request {
    pub(crate) fn new(workload: Workload, endpoint: &Endpoint, bearer_token: &str) -> Self {
        let Endpoint { address, path, tool_prefix } = endpoint;
        let mut params = json!({ "_meta": {
            "io.modelcontextprotocol/protocolVersion": PROTOCOL_VERSION,
            "io.modelcontextprotocol/clientInfo": { "name": "loadtest", "version": "1.0.0" },
            "io.modelcontextprotocol/clientCapabilities": {},
        }});
        let (method, name_header) = match workload.tool() {
            Some(tool) => {
                let name = format!("{tool_prefix}{}", tool.name());
                params["name"] = json!(name);
                params["arguments"] = json!({ "project": "acme/shop", "state": "open" });
                ("tools/call", format!("Mcp-Name: {name}\r\n"))
            }
            None => ("tools/list", String::new()),
        };

        let before_id = r#"{"jsonrpc":"2.0","id":"#;
        let id = FIRST_ID.to_string();
        let after_id = format!(r#","method":"{method}","params":{params}}}"#);
        let length = before_id.len() + id.len() + after_id.len();
        let start = format!(
            "POST {path} HTTP/1.1\r\n\
             Host: {address}\r\n\
             Authorization: Bearer {bearer_token}\r\n\
             Accept: application/json, text/event-stream\r\n\
             Content-Type: application/json\r\n\
             Content-Length: {length}\r\n\
             MCP-Protocol-Version: {PROTOCOL_VERSION}\r\n\
             Mcp-Method: {method}\r\n\
             {name_header}\r\n\
             {before_id}"
        );
        let id_position = start.len()..start.len() + id.len();
        Self { text: start + &id + &after_id, id_position }
    }

    pub(crate) fn with_id(&mut self, id: u64) -> &[u8] {
        self.text.replace_range(self.id_position.clone(), &id.to_string());
        self.text.as_bytes()
    }
}
