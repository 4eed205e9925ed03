//! What a REST API is sent for a call, and what its caller gets back.

use serde_json::json;

use super::{DOCUMENT_FILE, document, mock_api, serve_shop, shop, shop_setup, url_at};
use crate::support::assert::{assert_refused, assert_tool_error};
use crate::support::config::{merged, single_upstream};
use crate::support::{Answer, Era, eventually, rpc};

const KEY: &str = "kq7Zr2mXv9LbT4wN";

#[tokio::test]
async fn nothing_is_sent_until_a_call_and_then_only_its_request() {
    let api = mock_api();
    let proxy = serve_shop(&api, json!({})).await;
    let client = proxy.connect(Era::Legacy).await.header("x-callers-own", "1");
    assert_eq!(client.tool_names().await, ["up__add_item", "up__delete_item", "up__get_item"]);
    assert!(api.requests().is_empty());

    client.call("up__add_item", json!({})).await;

    let [request] = &api.requests()[..] else { panic!("not one request") };
    let mut names: Vec<_> = request.headers.keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    assert_eq!(names, ["content-length", "host", "user-agent"]);
    assert_eq!((request.http_method.as_str(), &*request.path), ("POST", "/v2/items"));
}

#[tokio::test]
async fn numbers_keep_their_digits_in_both_directions() {
    const NUMBER: &str = "12345678901234567890123.10";
    let api = mock_api();
    api.handle(|request| Some(Answer::json(&request.body)));
    let proxy = serve_shop(&api, json!({})).await;
    let client = proxy.client(Era::Modern);
    let send = async |tool: &str, arguments| {
        let call = client.message("tools/call", json!({ "name": tool, "arguments": arguments }));
        let request = client.tool_call(tool, json!({}));
        request.body(call.to_string().replace("\"N\"", NUMBER)).send().await.text().await
    };

    let reply = send("up__add_item", json!({ "body": { "n": "N" } })).await;
    send("up__get_item", json!({ "id": "N", "q": "N" })).await;

    assert!(reply.contains(&format!(r#""structuredContent":{{"n":{NUMBER}}}"#)), "{reply}");
    assert_eq!(api.requests()[1].path, format!("/v2/items/{NUMBER}?q={NUMBER}"));
}

#[tokio::test]
async fn configured_headers_cookies_and_query_are_no_arguments_and_are_redacted() {
    let api = mock_api();
    api.handle(|request| {
        let link = format!("<{}&page=2>; rel=next", request.path);
        Some(Answer::json(json!({ "url": request.path })).header("link", &link))
    });
    let headers =
        json!({ "x-key": KEY, "cookie": "session=own", "accept": "application/vnd.shop" });
    let url = url_at(&api, &format!("/v2/?api_key={KEY}"));
    let proxy = serve_shop(&api, json!({ "url": url, "headers": headers })).await;
    let client = proxy.client(Era::Modern);

    let result = client.call("up__get_item", json!({ "id": 1, "q": "a", "c": "b" })).await;
    for arguments in [
        json!({ "id": 1, "X-Key": "mine" }),
        json!({ "id": 1, "api_key": "mine" }),
        json!({ "id": 1, "q": { "api_key": "mine" } }),
        json!({ "id": 1, "q": { "sudo": "root" } }),
        json!({ "id": 1, "c": { "session": "mine" } }),
        json!({ "id": 1, "X-Note": "a\r\nX-Key: mine" }),
    ] {
        assert_tool_error(&client.call("up__get_item", arguments).await, "The call did not run.");
    }

    let [request] = &api.requests()[..] else { panic!("not one request") };
    assert_eq!(request.path, format!("/v2/items/1?api_key={KEY}&q=a"));
    let sent =
        ["x-key", "cookie", "accept"].map(|name| Vec::from_iter(request.headers.get_all(name)));
    assert_eq!(sent, [[KEY], ["session=own; c=b"], ["application/vnd.shop"]]);
    assert_eq!(result["structuredContent"]["url"], "/v2/items/1?api_key=[redacted]&q=a");
    assert!(rpc::text_of(&result).contains("[redacted]&q=a&page=2>"), "{result}");
    assert!(!result.to_string().contains(KEY) && !proxy.logs().contains(KEY));
}

#[tokio::test]
async fn credential_is_kept_out_of_failures_and_binary_bodies() {
    let api = mock_api();
    let proxy = serve_shop(&api, json!({ "headers": { "x-key": KEY } })).await;
    let client = proxy.client(Era::Modern);
    let long = "x".repeat(2000);

    let body = format!("{long} {KEY}");
    api.handle(move |_| Some(Answer::chunks("text/plain", [body.clone()]).status(500)));
    let failed = client.call("up__get_item", json!({ "id": 1 })).await;
    api.handle(|_| Some(Answer::chunks("application/zip", [format!("\0{KEY}")])));
    let binary = client.call("up__get_item", json!({ "id": 1 })).await;

    assert_tool_error(&failed, &format!("HTTP 500 Internal Server Error: {long} [redacted]"));
    assert_tool_error(&binary, "its binary body holds a credential");
}

#[tokio::test]
async fn redirect_is_followed_only_on_the_same_origin() {
    let (api, elsewhere) = (mock_api(), mock_api());
    let away = url_at(&elsewhere, "/stolen");
    api.handle(move |request| {
        let target = match request.path.trim_end_matches("?v=1") {
            "/v2/items/moved" => "/v2/items/new",
            "/v2/items/away" => &away,
            _ => return None,
        };
        Some(Answer::empty(302).header("location", target))
    });
    let proxy = serve_shop(&api, json!({ "url": url_at(&api, "/v2?v=1") })).await;
    let client = proxy.client(Era::Modern);

    let moved = client.call("up__get_item", json!({ "id": "moved" })).await;
    let away = client.call("up__get_item", json!({ "id": "away" })).await;
    let deleted = client.call("up__delete_item", json!({ "id": "moved" })).await;

    assert_eq!(moved["structuredContent"]["path"], "/v2/items/new?v=1");
    assert_tool_error(&away, "it redirects to another origin");
    assert_tool_error(&deleted, "HTTP 302 Found");
    assert!(elsewhere.requests().is_empty());
}

#[tokio::test]
async fn cookie_that_the_api_sets_is_never_sent_for_the_next_caller() {
    let api = mock_api();
    api.handle(|_| Some(Answer::json("{}").header("set-cookie", "session=first")));
    let proxy = serve_shop(&api, json!({})).await;

    for _ in 0..2 {
        let result = proxy.client(Era::Modern).call("up__get_item", json!({ "id": 1 })).await;
        assert!(!result.to_string().contains("first"), "{result}");
    }

    assert_eq!(api.requests()[1].header("cookie"), None);
}

#[tokio::test]
async fn call_that_times_out_is_not_sent_again() {
    let api = mock_api();
    api.handle(|_| Some(Answer::Hang));
    let proxy = serve_shop(&api, json!({ "timeout": "300ms" })).await;

    let result = proxy.client(Era::Modern).call("up__add_item", json!({})).await;

    assert_refused(&result, "timeout", true);
    eventually("one request", async || api.requests().len() == 1).await;
}

#[tokio::test]
async fn exploded_object_has_only_the_keys_of_its_schema() {
    let api = mock_api();
    let object = |name, more| json!({ "in": "query", "name": name, "schema": merged(json!({ "type": "object" }), more) });
    let parameters =
        [object("filter", json!({ "properties": { "state": {} } })), object("extra", json!({}))];
    let paths = json!({ "/find": { "get": { "operationId": "find", "parameters": parameters } } });
    let setup = shop_setup(single_upstream(shop(&api, json!({}))));
    let proxy = setup.file(DOCUMENT_FILE, document(paths).to_string()).start().await;
    let find = async |arguments| proxy.client(Era::Modern).call("up__find", arguments).await;

    let found = find(json!({ "filter": { "state": "open" }, "extra": { "any": 1 } })).await;

    assert_eq!(found["structuredContent"]["path"], "/v2/find?state=open&any=1");
    assert_tool_error(&find(json!({ "filter": { "sudo": 1 } })).await, "the key `sudo`");
    assert_tool_error(&find(json!({ "extra": { "State": "all" } })).await, "the key `State`");
}
