//! MCP servers that answer from ready-made bytes.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result};
use bytes::Buf;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::tool::CannedTool;
use super::{catalog, rest_api};
use crate::harness::http::{RawHttpConnection, RawHttpMessage};
use crate::harness::setup::{CannedReplyFormat, LoadSetup, SimulatedEra};

const TTL_MS: u32 = 300_000;
const SESSION_HEADER: &str = "Mcp-Session-Id: 3f2b8c1e-7a54-4d96-b0e3-5c8d21f7a649\r\n";
const NOT_SERVED: &str = r#","error":{"code":-32601,"message":"Not served here"}}"#;

/// A setup's upstreams, each on a loopback port of its own, which listen until this value is
/// dropped.
pub(crate) struct CannedUpstreams {
    pub(crate) addresses: Vec<SocketAddr>,
    answers: Arc<CannedResponses>,
    _listeners: JoinSet<()>,
}

impl CannedUpstreams {
    /// Starts the upstreams on `port`, or on free ports if that is 0.
    pub(crate) async fn start(setup: &LoadSetup, port: u16) -> Result<Self> {
        let answers = Arc::new(CannedResponses::new(setup));
        let mut addresses = Vec::new();
        let mut listeners = JoinSet::new();
        for _ in 0..setup.tenants * setup.upstreams {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
            let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
            addresses.push(listener.local_addr()?);
            let answers = Arc::clone(&answers);
            listeners.spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    // Errors go unreported here: a stopped contender causes them routinely, and
                    // any other reaches the generator as a wrong reply.
                    tokio::spawn(serve(stream, Arc::clone(&answers)));
                }
            });
        }
        Ok(Self { addresses, answers, _listeners: listeners })
    }

    pub(crate) fn url(&self, number: usize) -> String {
        format!("http://{}/mcp", self.addresses[number])
    }

    /// The number of tool calls that all of the upstreams have had.
    pub(crate) fn calls(&self) -> usize {
        self.answers.calls.load(Relaxed)
    }
}

async fn serve(stream: TcpStream, answers: Arc<CannedResponses>) -> Result<()> {
    let mut connection = RawHttpConnection::new(stream)?;
    loop {
        let RawHttpMessage { path_or_status: path, body } = connection.receive().await?;
        let (start, middle, end) = if let Some(json) = answers.rest_body(&path) {
            (json_head("200 OK", "", json.len()), json, "")
        } else if body.is_empty() {
            (without_body("405 Method Not Allowed"), "", "")
        } else {
            answers.reply_to(&serde_json::from_slice(&body)?)
        };
        connection.send(start.as_bytes().chain(middle.as_bytes()).chain(end.as_bytes())).await?;
    }
}

#[derive(Deserialize)]
struct CannedUpstreamRequest<'a> {
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(borrow, default)]
    params: CannedRequestParams<'a>,
}

#[derive(Default, Deserialize)]
struct CannedRequestParams<'a> {
    name: Option<&'a str>,
    #[serde(borrow, default, rename = "_meta")]
    meta: CannedRequestMeta<'a>,
}

#[derive(Default, Deserialize)]
struct CannedRequestMeta<'a> {
    #[serde(borrow, rename = "progressToken")]
    progress_token: Option<&'a RawValue>,
}

/// Every response that an upstream can give, from just after its id.
struct CannedResponses {
    /// The response to `server/discover`, which a legacy upstream does not have.
    discovery: Option<String>,
    /// The response to `initialize`. A modern upstream has one too, for a legacy client that comes
    /// through nginx.
    handshake: String,
    list: String,
    results: [(&'static str, String); CannedTool::ALL.len()],
    /// The document and the body of every operation, if the upstream is a REST API.
    rest_api: Option<[String; 2]>,
    reply: CannedReplyFormat,
    calls: AtomicUsize,
}

impl CannedResponses {
    fn new(setup: &LoadSetup) -> Self {
        let is_modern = setup.upstream_era == SimulatedEra::Modern;
        let in_era = |mut result: Value, is_cacheable: bool| {
            if is_modern {
                result["resultType"] = json!("complete");
            }
            if is_modern && is_cacheable {
                result["ttlMs"] = json!(TTL_MS);
                result["cacheScope"] = json!("public");
            }
            after_id(&result)
        };
        let discovery = json!({ "supportedVersions": [SimulatedEra::Modern.revision()], "capabilities": { "tools": {} } });
        let handshake = json!({
            "protocolVersion": SimulatedEra::Legacy.revision(),
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "fast", "version": "1.0.0" },
        });
        Self {
            discovery: is_modern.then(|| in_era(discovery, true)),
            handshake: after_id(&handshake),
            list: in_era(json!({ "tools": catalog::tools(setup, "") }), true),
            results: CannedTool::ALL
                .map(|tool| (tool.name(), in_era(tool.result(setup.result_bytes), false))),
            rest_api: setup
                .is_rest_api
                .then(|| [rest_api::document(setup), rest_api::body()].map(|it| it.to_string())),
            reply: setup.reply,
            calls: AtomicUsize::new(0),
        }
    }

    fn rest_body(&self, path: &str) -> Option<&str> {
        let [document, body] = self.rest_api.as_ref()?;
        if path == rest_api::DOCUMENT_PATH {
            return Some(document);
        }
        self.calls.fetch_add(1, Relaxed);
        Some(body)
    }

    /// The HTTP reply to `request` in three parts, of which only the first is built anew.
    fn reply_to(&self, request: &CannedUpstreamRequest) -> (String, &str, &'static str) {
        let Some(id) = request.id else { return (without_body("202 Accepted"), "", "") };
        let start = format!(r#"{{"jsonrpc":"2.0","id":{id}"#);
        let found = self.find(request);
        if let (Some(rest), "tools/call", CannedReplyFormat::Event | CannedReplyFormat::Progress) =
            (found, request.method, self.reply)
        {
            let progress = request.params.meta.progress_token.map(progress).unwrap_or_default();
            let start = format!("{progress}event: message\ndata: {start}");
            let head = format!(
                "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{start}",
                start.len() + rest.len() + "\n\n".len()
            );
            return (head, rest, "\n\n\r\n0\r\n\r\n");
        }
        let (status, rest) = found.map_or(("404 Not Found", NOT_SERVED), |rest| ("200 OK", rest));
        let session = if request.method == "initialize" { SESSION_HEADER } else { "" };
        (json_head(status, session, start.len() + rest.len()) + &start, rest, "")
    }

    fn find(&self, request: &CannedUpstreamRequest) -> Option<&str> {
        match request.method {
            "server/discover" => self.discovery.as_deref(),
            "initialize" => Some(&self.handshake),
            "ping" => Some(r#","result":{}}"#),
            "tools/list" => Some(&self.list),
            "tools/call" => {
                self.calls.fetch_add(1, Relaxed);
                let wanted = request.params.name?;
                Some(&self.results.iter().find(|(name, _)| *name == wanted)?.1)
            }
            _ => None,
        }
    }
}

fn progress(token: &RawValue) -> String {
    let params = format!(r#"{{"progressToken":{token},"progress":1,"total":2}}"#);
    let message =
        format!(r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{params}}}"#);
    format!("event: message\ndata: {message}\n\n")
}

fn json_head(status: &str, more_headers: &str, length: usize) -> String {
    format!(
        "HTTP/1.1 {status}\r\nContent-Type: application/json\r\n{more_headers}Content-Length: {length}\r\n\r\n"
    )
}

fn without_body(status: &str) -> String {
    format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n")
}

fn after_id(result: &Value) -> String {
    format!(r#","result":{result}}}"#)
}
