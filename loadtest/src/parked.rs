//! Measures the memory of parked calls: a modern client's, at a legacy upstream over HTTP, where
//! each also holds a connection.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, oneshot};

use crate::contender::Endpoint;
use crate::http::Connection;
use crate::process::Process;
use crate::procfs;
use crate::proxy::API_KEY;
use crate::upstream::PROTOCOL_VERSION;

/// The calls that wait for a completion, by the id under which they asked.
type Waiting = Arc<Mutex<HashMap<String, oneshot::Sender<Value>>>>;

/// Parks so many calls, then finishes each, and returns the kilobytes that one took.
pub(crate) async fn measure(count: u32, proxy: &Process, endpoint: &Endpoint) -> Result<f64> {
    let mut client = Connection::open(endpoint.address, None).await?;
    // One whole call first, for the session and whatever else is made only once.
    let first = call(&mut client, endpoint, json!({})).await?;
    finish(&mut client, endpoint, &first).await?;

    let (before, mut parked) = (procfs::resident_bytes(proxy.id())?, Vec::new());
    for _ in 0..count {
        parked.push(call(&mut client, endpoint, json!({})).await?);
    }
    let grown = procfs::resident_bytes(proxy.id())?.saturating_sub(before);
    for result in &parked {
        finish(&mut client, endpoint, result).await?;
    }
    Ok(grown as f64 / f64::from(count) / 1000.0)
}

async fn finish(client: &mut Connection, endpoint: &Endpoint, asked: &Value) -> Result<()> {
    let requests =
        asked["inputRequests"].as_object().with_context(|| format!("not parked: {asked}"))?;
    let (key, request) = requests.iter().next().context("no request")?;
    let content = json!({ "type": "text", "text": request["params"]["systemPrompt"] });
    let answer = json!({ "role": "assistant", "model": "m", "content": content });
    let retry = json!({ "requestState": asked["requestState"], "inputResponses": { key: answer } });
    let result = call(client, endpoint, retry).await?;
    ensure!(result["content"] == json!([content]), "a wrong result: {result}");
    Ok(())
}

async fn call(client: &mut Connection, endpoint: &Endpoint, mut params: Value) -> Result<Value> {
    let (Endpoint { address, path, .. }, name) = (endpoint, format!("{}ask", endpoint.tool_prefix));
    params["name"] = json!(name);
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": PROTOCOL_VERSION,
        "io.modelcontextprotocol/clientCapabilities": { "sampling": {} },
    });
    let body =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string();
    let request = format!(
        "POST {path} HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {API_KEY}\r\n\
         MCP-Protocol-Version: {PROTOCOL_VERSION}\r\nMcp-Method: tools/call\r\nMcp-Name: {name}\r\n\
         Accept: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    client.send(request.as_bytes()).await?;
    Ok(serde_json::from_slice::<Value>(&client.receive().await?.body)?["result"].take())
}

/// Serves one tool, which asks for a completion of a 1 KB prompt and returns it.
pub(crate) async fn start_upstream() -> Result<SocketAddr> {
    let (listener, waiting) =
        (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?, Waiting::default());
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream, waiting.clone()));
        }
    });
    Ok(address)
}

async fn serve(stream: TcpStream, waiting: Waiting) -> Result<()> {
    let mut connection = Connection::new(stream)?;
    loop {
        let mut message: Value =
            serde_json::from_slice(&connection.receive().await?.body).unwrap_or_default();
        let id = message["id"].take();
        let response = |result| json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string();
        let (status, body) = match message["method"].as_str() {
            Some("initialize") => (
                200,
                response(
                    json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} } }),
                ),
            ),
            Some("tools/list") => {
                (200, response(json!({ "tools": [{ "name": "ask", "inputSchema": {} }] })))
            }
            Some("tools/call") => return sample(connection, id, waiting).await,
            Some("notifications/initialized") => (202, String::new()),
            _ => match waiting.lock().await.remove(id.as_str().unwrap_or_default()) {
                Some(call) => {
                    (call.send(message["result"].take()).map_or(410, |()| 202), String::new())
                }
                None => (405, String::new()),
            },
        };
        let reply = format!(
            "HTTP/1.1 {status} \r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        connection.send(reply.as_bytes()).await?;
    }
}

async fn sample(mut connection: Connection, id: Value, waiting: Waiting) -> Result<()> {
    let (name, (sender, answer)) = (format!("for-{id}"), oneshot::channel());
    waiting.lock().await.insert(name.clone(), sender);
    let message =
        json!({ "role": "user", "content": { "type": "text", "text": "word ".repeat(200) } });
    let params = json!({ "systemPrompt": name, "messages": [message], "maxTokens": 100 });
    let request = json!({ "jsonrpc": "2.0", "id": name, "method": "sampling/createMessage", "params": params });
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n";
    connection.send(format!("{head}data: {request}\n\n").as_bytes()).await?;
    let response =
        json!({ "jsonrpc": "2.0", "id": id, "result": { "content": [answer.await?["content"]] } });
    connection.send(format!("data: {response}\n\n").as_bytes()).await
}
