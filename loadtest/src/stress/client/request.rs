//! A client's requests, in its era.

use std::fmt::Write;

use anyhow::{Result, anyhow};
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};

use super::{Client, SESSION_ID};
use crate::stress::act::{Act, Era, Order, Via};
use crate::stress::ledger::Outcome;
use crate::stress::rig::key_of;
use crate::stress::transport::Request;

impl Client {
    /// The head and the body of a call, for a socket that will carry nothing else.
    pub(crate) async fn spell(&self, via: Via, order: Order) -> Result<[Vec<u8>; 2]> {
        let request = self.request(order.call, "tools/call", call_params(via, order));
        let (parts, body) = request.map_err(|outcome| anyhow!("{outcome:?}"))?.into_parts();
        let body = body.collect().await?.to_bytes();
        let mut head = format!("POST {} HTTP/1.1\r\nconnection: close\r\n", parts.uri);
        for (name, value) in &parts.headers {
            write!(head, "{name}: {}\r\n", value.to_str()?)?;
        }
        write!(head, "content-length: {}\r\n\r\n", body.len())?;
        Ok([head.into(), body.into()])
    }

    pub(super) fn request(
        &self,
        id: usize,
        method: &str,
        mut params: Value,
    ) -> Result<Request, Outcome> {
        if self.era == Era::Modern {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = json!(self.era.revision());
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({ "sampling": {} });
        }
        let message = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        self.http("POST", Some(&message))
    }

    pub(super) fn http(&self, verb: &str, message: Option<&Value>) -> Result<Request, Outcome> {
        let mut request = hyper::Request::builder()
            .method(verb)
            .uri(format!("/t/{}/mcp", self.caller.tenant))
            .header("host", "localhost")
            .header("authorization", format!("Bearer {}", key_of(self.caller.tenant)))
            .header("x-user", self.caller.user)
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json")
            .header("mcp-protocol-version", self.era.revision());
        if let Some(session) = &*self.session.lock() {
            request = request.header(SESSION_ID, session);
        }
        if let Some(message) = message.filter(|_| self.era == Era::Modern) {
            request = request.header("mcp-method", message["method"].as_str().unwrap_or_default());
            if let Some(name) = message["params"]["name"].as_str() {
                request = request.header("mcp-name", name);
            }
        }
        let body = Full::from(message.map(Value::to_string).unwrap_or_default());
        request.body(body).map_err(|error| Outcome::Lost(error.to_string()))
    }
}

pub(super) fn call_params(via: Via, order: Order) -> Value {
    let mut params = json!({ "name": format!("{}__act", via.name()), "arguments": order });
    if order.act == Act::Flood {
        params["_meta"]["progressToken"] = json!(order.call);
    }
    params
}

pub(super) fn initialize_params() -> Value {
    json!({
        "protocolVersion": Era::Legacy.revision(),
        "capabilities": { "sampling": {} },
        "clientInfo": { "name": "stress", "version": "1" },
    })
}
