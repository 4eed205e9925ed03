//! An upstream's responses, whole and broken.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::stress::act::Receipt;

pub(super) type Response = hyper::Response<UnsyncBoxBody<Bytes, io::Error>>;

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
const HALF_A_MESSAGE: &str = r#"{"jsonrpc":"2.0","result":{"content":[{"type":"text","text":""#;

/// These two are a result's `content`.
pub(super) static LINKS: LazyLock<String> = LazyLock::new(|| {
    let link = |n| json!({ "type": "resource_link", "name": "n", "uri": format!("file:///{n}") });
    (0..2000).map(link).collect::<Value>().to_string()
});
pub(super) static LARGE: LazyLock<String> =
    LazyLock::new(|| format!(r#"[{{"type":"text","text":"{}"}}]"#, "x".repeat(8 << 20)));

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub(super) fn whole(message: String) -> Response {
    typed(JSON, Full::from(message).map_err(|never| match never {}).boxed_unsync())
}

pub(super) fn events(messages: impl Stream<Item = String> + Send + 'static) -> Response {
    streamed(EVENTS, messages.map(|message| Ok(format!("data: {message}\n\n").into())))
}

pub(super) fn result(id: &Value, result: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string()
}

/// `content` is JSON already, so that a large one costs this side little.
pub(super) fn answer(id: &Value, content: &str, receipt: &Receipt) -> String {
    let rest = format!(r#""resultType":"complete","structuredContent":{}"#, json!(receipt));
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{{rest},"content":{content}}}}}"#)
}

pub(super) fn flood(token: Value) -> Response {
    let text = "x".repeat(1000);
    events(stream::iter(0_u64..).map(move |progress| {
        let params =
            format!(r#"{{"progressToken":{token},"progress":{progress},"message":"{text}"}}"#);
        format!(r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{params}}}"#)
    }))
}

pub(super) fn stall(as_event: bool) -> Response {
    half_and_then(as_event, stream::pending())
}

pub(super) fn swell(as_event: bool) -> Response {
    half_and_then(as_event, stream::repeat(Bytes::from(vec![b'x'; 1 << 16])).map(Ok))
}

pub(super) fn die(as_event: bool) -> Response {
    let death = async {
        // Or the first half would never be sent.
        sleep(Duration::from_millis(1)).await;
        Err(io::ErrorKind::ConnectionAborted.into())
    };
    half_and_then(as_event, stream::once(death))
}

fn half_and_then(
    as_event: bool,
    rest: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Response {
    let (media_type, start) = if as_event { (EVENTS, "data: ") } else { (JSON, "") };
    streamed(media_type, stream::iter([Ok(format!("{start}{HALF_A_MESSAGE}").into())]).chain(rest))
}

fn streamed(
    media_type: &'static str,
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Response {
    typed(media_type, StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync())
}

fn typed(media_type: &'static str, body: UnsyncBoxBody<Bytes, io::Error>) -> Response {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
