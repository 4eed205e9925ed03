//! A real FastAPI application, driven by the official clients.

use serde_json::{Value, json};

use crate::support::assert::{assert_contains_all, assert_tool_error};
use crate::support::config::{merged, single_upstream};
use crate::support::peers::HttpServer;
use crate::support::peers::sdk::Sdk;
use crate::support::{Era, Proxy, rpc};

async fn serve(api: &HttpServer, more: Value) -> Proxy {
    let settings =
        json!({ "openapi": format!("{}/openapi.json", api.url), "url": api.url, "prefix": "" });
    Proxy::start(single_upstream(merged(settings, more))).await
}

#[tokio::test]
async fn every_kind_of_parameter_body_and_reply_works_with_the_official_clients() {
    let api = HttpServer::rest_api().await;
    let proxy = serve(&api, json!({})).await;
    let parameters = json!({ "number": "a b?#é", "tag": ["x&y", "z"], "paid": true, "x-tenant": "acme", "theme": "dark" });
    let line = json!({ "text": "a", "amount": "0.10", "parts": [{ "text": "b", "amount": null, "parts": [] }] });
    let files = json!([{ "filename": "a.txt", "content_type": "text/plain", "text": "hi" }, { "filename": "b", "base64": "AP8=" }]);
    let calls = [
        ("get_invoice", parameters),
        ("create_invoice", json!({ "body": line })),
        ("send_form", json!({ "body": { "name": "a&b=c", "size": [1, 2] } })),
        ("upload", json!({ "body": { "note": "two\r\nlines", "files": files } })),
        ("put_note", json!({ "body": "café" })),
        ("put_blob", json!({ "body": "AP8=" })),
        ("get_logo", json!({})),
        ("delete_invoice", json!({ "number": 7 })),
        ("get_invoice", json!({ "number": "missing" })),
    ];

    for (sdk, era) in [(Sdk::TypeScript, Era::Legacy), (Sdk::Python, Era::Modern)] {
        let report = sdk.run(era, &proxy.url("/mcp"), &calls).await;

        assert_eq!(report.tools.len(), 10);
        let results: Vec<_> = report.outcomes.iter().map(|outcome| &outcome.result).collect();
        let uploaded =
            json!([["a.txt", "text/plain", "6869"], ["b", "application/octet-stream", "00ff"]]);
        let expected = [
            json!({ "number": "a b?#é", "tag": ["x&y", "z"], "paid": true, "tenant": "acme", "theme": "dark" }),
            line.clone(),
            json!({ "name": "a&b=c", "size": [1, 2] }),
            json!({ "note": "two\r\nlines", "files": uploaded }),
        ];
        for (result, expected) in results.iter().zip(expected) {
            assert_eq!(result["structuredContent"], expected, "{result}");
        }
        assert_contains_all(&rpc::text_of(results[0]), &[r#"link: </invoices/2>; rel="next""#]);
        assert_eq!(rpc::text_of(results[4]), "CAFÉ");
        assert_eq!(results[5]["content"][0]["resource"]["blob"], "/wA=", "{}", results[5]);
        assert_eq!(results[6]["content"][0]["type"], "image");
        assert_eq!(rpc::text_of(results[7]), "HTTP 204 No Content");
        assert_tool_error(
            results[8],
            "HTTP 404 Not Found\n\n{\"detail\":\"There is no such invoice\"}",
        );
    }
}

/// Starlette decodes `%2F` before it routes, so encoding a slash does not keep it in its place.
#[tokio::test]
async fn argument_cannot_reach_an_operation_that_is_no_tool() {
    let api = HttpServer::rest_api().await;
    let proxy = serve(&api, json!({ "tags": ["invoices"], "slashes_in": ["number"] })).await;
    let client = proxy.client(Era::Modern);

    assert_eq!(client.tool_names().await.len(), 3);
    for number in ["secret", "7/audit", "7/", "../logo", ""] {
        let result = client.call("get_invoice", json!({ "number": number })).await;
        assert_tool_error(&result, "The call did not run.");
    }
}

#[tokio::test]
async fn slash_reaches_an_undocumented_route_only_if_the_operator_allows_slashes() {
    let api = HttpServer::rest_api().await;
    let call = async |more| {
        let proxy = serve(&api, more).await;
        proxy.client(Era::Modern).call("get_invoice", json!({ "number": "7/internal" })).await
    };

    assert_tool_error(&call(json!({})).await, "`slashes_in`");
    let allowed = call(json!({ "slashes_in": ["number"] })).await;
    assert_eq!(allowed["structuredContent"]["internal"], "7");
}
