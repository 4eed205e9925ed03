//! A reply that cannot be read is an error, never an empty result.

use serde_json::json;

use super::way::{Upstream, Way};
use super::{assert_down, assert_echoes, echo, reason, serve};
use crate::support::{Answer, Era, Mock, Received, rpc};

type Script = fn(&Received) -> Answer;

fn with_id(request: &Received, template: &str) -> Answer {
    Answer::json(template.replace("ID", &request.id().to_string()))
}

const UNREADABLE: [(&str, Script); 13] = [
    ("empty 200", |_| Answer::empty(200)),
    ("202", |_| Answer::empty(202)),
    ("page", |_| Answer::chunks("text/html", ["<h1>Sign in</h1>"])),
    ("502", |_| Answer::chunks("text/html", ["<h1>Bad gateway</h1>"]).status(502)),
    ("not UTF-8", |_| Answer::chunks("application/json", [&b"{\"a\":\"\xff\"}"[..]])),
    ("event that is not JSON", |_| Answer::events(["nonsense"])),
    ("other JSON", |_| Answer::json(json!({ "status": "ok" }))),
    ("empty batch", |_| Answer::json("[]")),
    ("other id", |_| Answer::json(rpc::result(&json!(987654), json!({ "tools": [] })))),
    ("cut", |request| with_id(request, r#"{"jsonrpc":"2.0","id":ID,"result":{"#)),
    ("null result", |request| with_id(request, r#"{"jsonrpc":"2.0","id":ID,"result":null}"#)),
    ("array result", |request| with_id(request, r#"{"jsonrpc":"2.0","id":ID,"result":[]}"#)),
    ("both", |request| with_id(request, r#"{"jsonrpc":"2.0","id":ID,"result":{},"error":{}}"#)),
];

#[tokio::test]
async fn unreadable_reply_fails_only_its_own_call() {
    for era in Era::BOTH {
        let mock = Mock::start(era);
        let proxy = serve(&mock).await;
        let client = proxy.connect(era).await;

        for (case, script) in UNREADABLE {
            mock.once("tools/call", script);
            let result = client.call("up__echo", json!({})).await;
            assert_eq!(result["isError"], true, "{era:?} {case}");
            assert_eq!(reason(&result), "upstream_error", "{era:?} {case}");

            mock.once("resources/read", script);
            let error = client.error("resources/read", json!({ "uri": "wyegate://up/a:b" })).await;
            assert_eq!(error["code"], -32603, "{era:?} {case}");
            assert_eq!(error["data"]["wyegate/refusal"]["reason"], "upstream_error");
        }
        assert_eq!(mock.received("tools/call").len(), UNREADABLE.len());
        assert_echoes(&proxy, era.name()).await;
    }
}

#[tokio::test]
async fn unreadable_list_is_a_failure_and_not_an_empty_list() {
    let shapeless: [(&str, Script); 3] = [
        ("no member", |list| list.reply(json!({}))),
        ("not an array", |list| list.reply(json!({ "tools": {} }))),
        ("bad cursor", |list| list.reply(json!({ "tools": [], "nextCursor": {} }))),
    ];
    for (case, script) in UNREADABLE.into_iter().chain(shapeless) {
        let mock = Mock::start(Era::Modern);
        mock.on("tools/list", script);
        let proxy = serve(&mock).await;

        assert_down(&proxy, case).await;
        assert!(!proxy.logs().contains("upstream is ready"), "{case}");
    }
}

#[tokio::test]
async fn unknown_result_type_is_not_passed_off_as_complete() {
    let mock = Mock::start(Era::Modern);
    mock.on("tools/call", |call| call.reply(json!({ "resultType": "later", "content": [] })));
    assert_eq!(reason(&echo(&serve(&mock).await).await), "upstream_error");
}

#[tokio::test]
async fn error_without_a_code_or_a_message_does_not_reach_a_client_as_it_is() {
    let mock = Mock::start(Era::Modern);
    mock.on("tools/call", |call| {
        with_id(call, r#"{"jsonrpc":"2.0","id":ID,"error":{"detail":"it broke"}}"#)
    });
    let proxy = serve(&mock).await;

    let call = proxy.connect(Era::Legacy).await.tool_call("up__echo", json!({}));
    let response = call.send().await.response().await;

    // A client's SDK cannot match such a response to its request, and so waits on.
    assert_eq!(reason(&response["result"]), "upstream_error", "{response}");
}

async fn assert_fails_at_once_on_a_shared_stream(template: &'static str) {
    for way in [Way::Sse, Way::Stdio(Era::Legacy), Way::Stdio(Era::Modern)] {
        let mut upstream = Upstream::start(way);
        upstream.settings["timeout"] = json!(10);
        upstream.mock.once("tools/call", move |call| with_id(call, template));
        let proxy = upstream.serve().await;

        assert_eq!(reason(&echo(&proxy).await), "upstream_error", "{way:?}");
        assert_echoes(&proxy, template).await;
    }
}

#[tokio::test]
async fn unreadable_response_on_a_shared_stream_fails_the_call_that_it_names() {
    assert_fails_at_once_on_a_shared_stream(r#"{"jsonrpc":"2.0","id":ID,"result":{"n":NaN}}"#)
        .await;
}

/// The TypeScript SDK writes the id last.
#[tokio::test]
async fn result_that_is_no_object_fails_its_call_wherever_the_id_stands() {
    assert_fails_at_once_on_a_shared_stream(r#"{"result":"ok","jsonrpc":"2.0","id":ID}"#).await;
}
