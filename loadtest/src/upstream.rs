//! An MCP server that answers from ready-made bytes.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use bytes::Buf;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use crate::catalog::Catalog;
use crate::http::Connection;
use crate::tool::Tool;

/// The revision of MCP that the upstream and the generator speak.
pub(crate) const PROTOCOL_VERSION: &str = "2026-07-28";

const TTL_MS: u32 = 300_000;

/// Serves every [`Catalog`] on a free loopback port until the load test ends.
pub(crate) async fn start() -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let answers = Arc::new(Answers::new());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            // Errors go unreported here: a stopped contender causes them routinely, and any
            // other reaches the generator as a wrong reply.
            tokio::spawn(serve(stream, Arc::clone(&answers)));
        }
    });
    Ok(address)
}

async fn serve(stream: TcpStream, answers: Arc<Answers>) -> Result<()> {
    let mut connection = Connection::new(stream)?;
    loop {
        let message = connection.receive().await?;
        let request: Request = serde_json::from_slice(&message.body)?;
        let (status, end) = match answers.find(&message.path_or_status, &request) {
            Some(end) => ("200 OK", end),
            None => ("404 Not Found", r#","error":{"code":-32601,"message":"Not served here"}}"#),
        };
        let start = format!(r#"{{"jsonrpc":"2.0","id":{}"#, request.id);
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{start}",
            start.len() + end.len()
        );
        connection.send(head.as_bytes().chain(end.as_bytes())).await?;
    }
}

#[derive(Deserialize)]
struct Request<'a> {
    id: &'a RawValue,
    method: &'a str,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    name: Option<&'a str>,
}

/// Every reply that the upstream can give, from just after its id.
struct Answers {
    discovery: String,
    lists_by_path: [(&'static str, String); Catalog::ALL.len()],
    calls_by_name: [(&'static str, String); 3],
}

impl Answers {
    fn new() -> Self {
        let discovery = json!({
            "resultType": "complete",
            "supportedVersions": [PROTOCOL_VERSION],
            "capabilities": { "tools": {} },
            "ttlMs": TTL_MS,
            "cacheScope": "public",
        });
        Self {
            discovery: after_id(&discovery),
            lists_by_path: Catalog::ALL.map(|catalog| (catalog.path(), after_id(&list(catalog)))),
            calls_by_name: Tool::ALL.map(|tool| (tool.name(), after_id(&tool.result()))),
        }
    }

    fn find(&self, path: &str, request: &Request) -> Option<&str> {
        let (answers, wanted) = match request.method {
            "server/discover" => return Some(&self.discovery),
            "tools/list" => (self.lists_by_path.as_slice(), path),
            "tools/call" => (self.calls_by_name.as_slice(), request.params.name?),
            _ => return None,
        };
        answers.iter().find(|(key, _)| *key == wanted).map(|(_, answer)| answer.as_str())
    }
}

fn list(catalog: Catalog) -> Value {
    json!({
        "resultType": "complete",
        "tools": catalog.tools(""),
        "ttlMs": TTL_MS,
        "cacheScope": "public",
    })
}

fn after_id(result: &Value) -> String {
    format!(r#","result":{result}}}"#)
}
