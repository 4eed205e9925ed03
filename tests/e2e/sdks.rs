//! The official SDKs' clients and real servers, with the proxy between them.
//!
//! Clients of each era meet upstreams of each era, which makes all four pairings.

use serde_json::{Value, json};

use crate::support::Era::{self, Legacy, Modern};
use crate::support::Proxy;
use crate::support::peers::{self, HttpServer};
use crate::support::sdk::{Outcome, Sdk};

#[tokio::test]
async fn legacy_typescript_client_uses_upstreams_of_every_era_and_transport() {
    assert_uses_every_upstream(Sdk::TypeScript, Legacy).await;
}

#[tokio::test]
async fn modern_typescript_client_uses_upstreams_of_every_era_and_transport() {
    assert_uses_every_upstream(Sdk::TypeScript, Modern).await;
}

#[tokio::test]
async fn legacy_python_client_uses_upstreams_of_every_era_and_transport() {
    assert_uses_every_upstream(Sdk::Python, Legacy).await;
}

#[tokio::test]
async fn modern_python_client_uses_upstreams_of_every_era_and_transport() {
    assert_uses_every_upstream(Sdk::Python, Modern).await;
}

#[tokio::test]
async fn legacy_rust_client_uses_upstreams_of_every_era_and_transport() {
    assert_uses_every_upstream(Sdk::Rust, Legacy).await;
}

#[tokio::test]
async fn modern_rust_client_uses_upstreams_of_every_era_and_transport() {
    assert_uses_every_upstream(Sdk::Rust, Modern).await;
}

#[tokio::test]
async fn legacy_upstream_reports_progress_to_and_gets_input_from_legacy_clients() {
    assert_legacy_upstream_is_relayed(Legacy).await;
}

#[tokio::test]
async fn legacy_upstream_reports_progress_to_and_gets_input_from_modern_clients() {
    assert_legacy_upstream_is_relayed(Modern).await;
}

#[tokio::test]
async fn modern_upstream_reports_progress_to_and_gets_input_from_legacy_clients() {
    assert_modern_upstream_is_relayed(Legacy).await;
}

#[tokio::test]
async fn modern_upstream_reports_progress_to_and_gets_input_from_modern_clients() {
    assert_modern_upstream_is_relayed(Modern).await;
}

async fn assert_uses_every_upstream(sdk: Sdk, era: Era) {
    let (http, sse, fixture) =
        tokio::join!(HttpServer::everything(), HttpServer::everything_sse(), HttpServer::fixture());
    // The Python servers speak both eras. The others' era and transport are left to detection.
    let proxy = Proxy::start(json!({ "upstreams": {
        "stdio": peers::node_upstream(&peers::node_bin("mcp-server-everything")),
        "http": { "url": http.url },
        "sse": { "url": sse.url },
        "time": { "command": peers::python_bin("mcp-server-time"), "protocol": Modern },
        "fixture": { "url": fixture.url, "protocol": Modern },
    }}))
    .await;
    let noon =
        json!({ "source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo" });
    let calls = [
        ("stdio__echo", json!({ "message": "over stdio" })),
        ("http__get-sum", json!({ "a": 19, "b": 23 })),
        ("sse__echo", json!({ "message": "over SSE" })),
        ("time__convert_time", noon),
        ("fixture__test_simple_text", json!({})),
    ];

    let [stdio, http, sse, time, fixture] = list_and_call(sdk, era, &proxy, calls).await;

    stdio.assert_says("Echo: over stdio");
    http.assert_says("42");
    sse.assert_says("Echo: over SSE");
    time.assert_says("T21:00:00+09:00");
    fixture.assert_says("simple text response");
}

async fn assert_legacy_upstream_is_relayed(client_era: Era) {
    let everything = HttpServer::everything().await;
    let mut roots = peers::node_upstream(&peers::script("roots_server.cjs"));
    roots["roots"] = json!(true);
    let upstreams = json!({ "all": { "url": everything.url }, "roots": roots });
    let proxy = Proxy::start(json!({ "upstreams": upstreams })).await;

    for sdk in [Sdk::TypeScript, Sdk::Python] {
        let calls = [
            ("all__trigger-long-running-operation", json!({ "duration": 0.3, "steps": 3 })),
            ("all__trigger-sampling-request", json!({ "prompt": "Hello" })),
            ("all__trigger-elicitation-request", json!({})),
            ("roots__list", json!({})),
        ];

        let [slow, sampling, elicitation, roots] =
            list_and_call(sdk, client_era, &proxy, calls).await;

        assert_progress(&slow, [1.0, 2.0]);
        sampling.assert_says("sampled by the client");
        elicitation.assert_says("Name: Ada");
        roots.assert_says("file:///client/root");
    }
}

async fn assert_modern_upstream_is_relayed(client_era: Era) {
    let fixture = HttpServer::fixture().await;
    let upstream = json!({ "url": fixture.url, "protocol": Modern, "roots": true });
    let proxy = Proxy::start(json!({ "upstreams": { "py": upstream } })).await;

    for sdk in [Sdk::TypeScript, Sdk::Python] {
        let calls = [
            ("py__test_tool_with_progress", json!({})),
            ("py__test_input_required_result_sampling", json!({})),
            ("py__test_input_required_result_elicitation", json!({})),
            ("py__test_input_required_result_list_roots", json!({})),
        ];

        let [slow, sampling, elicitation, roots] =
            list_and_call(sdk, client_era, &proxy, calls).await;

        assert_progress(&slow, [0.0, 50.0]);
        sampling.assert_says("sampled by the client");
        elicitation.assert_says("Hello, Ada!");
        roots.assert_says("1 root");
    }
}

/// Also asserts that the client stayed in its era, and that it found every tool in the list.
async fn list_and_call<const N: usize>(
    sdk: Sdk,
    era: Era,
    proxy: &Proxy,
    calls: [(&str, Value); N],
) -> [Outcome; N] {
    println!("with the {sdk:?} client");
    let report = sdk.run(era, &proxy.url("/mcp"), &calls).await;
    assert_eq!(report.revision, era.revision());
    for (tool, _) in calls {
        assert!(report.tools.iter().any(|listed| listed == tool), "no {tool}: {:?}", report.tools);
    }
    report.outcomes.try_into().unwrap()
}

/// The last update is left out: a client may handle the result, which is just behind it, first.
#[track_caller]
fn assert_progress(outcome: &Outcome, first_updates: [f64; 2]) {
    assert!(outcome.progress.starts_with(&first_updates), "{outcome:?}");
}
