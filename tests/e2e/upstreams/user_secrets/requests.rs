//! How a secret travels to an upstream at a URL, and what comes back.

use serde_json::json;

use super::{
    ALICE_SECRET, BOB_SECRET, CONNECTED, authorization_sent, bearer, bearer_upstream, client,
    config, start, store,
};
use crate::support::assert::{assert_contains_all, assert_refused};
use crate::support::config::merged;
use crate::support::oauth::connect_link_in;
use crate::support::proxy::revoke::revoke;
use crate::support::{Answer, Era, Mock, Proxy, Setup, eventually, rpc};

#[tokio::test]
async fn secret_that_the_upstream_repeats_is_redacted_in_results_and_errors() {
    let (mock, proxy) = start(Era::Modern).await;
    store(&proxy, "alice", ALICE_SECRET).await;
    let alice = client(&proxy, "alice");

    mock.once("tools/call", |call| {
        call.reply(rpc::text_result(call.header("authorization").unwrap()))
    });
    assert_eq!(rpc::text_of(&alice.call("up__echo", json!({})).await), "[redacted]");
    for status in [200, 500] {
        mock.once("tools/call", move |call| {
            call.fail(-32000, call.header("authorization").unwrap()).status(status)
        });
        let error = alice.error("tools/call", json!({ "name": "up__echo" })).await;
        assert_eq!(error["message"], "[redacted]");
    }

    let echoed = alice.call("up__echo", json!({ "bare": ALICE_SECRET })).await;
    assert_eq!(echoed["structuredContent"]["bare"], "[redacted]");
    assert!(!proxy.logs().contains(ALICE_SECRET));
}

#[tokio::test]
async fn secret_in_the_query_is_encoded_and_follows_redirects_only_within_the_origin() {
    let (mock, other) = (Mock::start(Era::Modern), Mock::start(Era::Modern));
    let up = json!({ "url": format!("{}?v=1", mock.url()), "user_secret": { "query": "api_key" } });
    let proxy = Proxy::start(config(up, json!({}))).await;
    store(&proxy, "alice", "t0ken &admin=1#é/+").await;
    let alice = client(&proxy, "alice");
    let pair = "api_key=t0ken%20%26admin%3D1%23%C3%A9%2F%2B";

    mock.on("tools/call", |call| call.reply(rpc::text_result(&call.path)));
    mock.once("tools/call", |_| Answer::empty(307).header("location", "/moved?api%5Fkey=x&a=%20"));
    let result = alice.call("up__echo", json!({})).await;

    let paths: Vec<_> = mock.received("tools/call").into_iter().map(|call| call.path).collect();
    assert_eq!(paths, [format!("/mcp?v=1&{pair}"), format!("/moved?a=%20&{pair}")]);
    assert_eq!(rpc::text_of(&result), "/moved?a=%20&api_key=[redacted]");

    let elsewhere = format!("{}?{pair}", other.url());
    mock.once("tools/call", move |_| Answer::empty(307).header("location", &elsewhere));
    let result = alice.call("up__echo", json!({})).await;
    assert!(rpc::text_of(&result).contains("redirects to another origin"), "{result}");
    assert!(other.requests().is_empty());
    assert!(!format!("{result}{}", proxy.logs()).contains("t0ken"));
}

#[tokio::test]
async fn refused_secret_is_kept_and_costs_only_its_owner() {
    for era in Era::BOTH {
        let mock = Mock::start(era);
        let up = merged(bearer_upstream(&mock), json!({ "breaker": { "failures": 1 } }));
        let proxy = Proxy::start(config(up, json!({}))).await;
        let (alice, bob) = (client(&proxy, "alice"), client(&proxy, "bob"));
        store(&proxy, "alice", ALICE_SECRET).await;
        store(&proxy, "bob", BOB_SECRET).await;
        assert_eq!(alice.tool_names().await, CONNECTED);
        let refuses = std::sync::Arc::new(());
        let while_refusing = std::sync::Arc::downgrade(&refuses);
        mock.handle(move |request| {
            let is_hers = request.header("authorization") == Some(&bearer(ALICE_SECRET));
            (is_hers && while_refusing.strong_count() > 0).then(|| Answer::empty(401))
        });

        for _ in 0..3 {
            let refusal = alice.call("up__echo", json!({})).await;
            assert_refused(&refusal, "not_connected", false);
            assert_contains_all(&rpc::text_of(&refusal), &["has refused your secret"]);
            assert_eq!(connect_link_in(&refusal), proxy.url("/ui/accounts?upstream=up"));
        }
        assert_eq!(authorization_sent(&bob, &mock).await, bearer(BOB_SECRET));

        drop(refuses);
        eventually("her secret to work", async || {
            alice.call("up__echo", json!({})).await["isError"] != true
        })
        .await;
    }
}

#[tokio::test]
async fn rest_api_gets_the_secret_in_its_query_and_its_401_leads_to_the_page() {
    let api = Mock::start(Era::Modern);
    api.handle(|request| {
        let is_valid = request.path.ends_with(ALICE_SECRET);
        Some(Answer::json(json!({ "path": request.path })).status(if is_valid { 200 } else { 401 }))
    });
    let key = json!({ "in": "query", "name": "key", "schema": {} });
    let paths = json!({ "/me": { "get": { "operationId": "me", "parameters": [key] } } });
    let document =
        json!({ "openapi": "3.1.0", "info": { "title": "A", "version": "1" }, "paths": paths });
    let up = json!({ "openapi": "api.json", "url": api.url(), "user_secret": { "query": "key" } });
    let proxy =
        Setup::new(config(up, json!({}))).file("api.json", document.to_string()).start().await;
    let alice = client(&proxy, "alice");
    assert_eq!(alice.tool_names().await, ["up__connect"]);

    store(&proxy, "alice", BOB_SECRET).await;
    let refusal = alice.call("up__me", json!({})).await;
    assert_refused(&refusal, "not_connected", false);
    assert_contains_all(&rpc::text_of(&refusal), &["has refused your secret", "/ui/accounts"]);

    store(&proxy, "alice", ALICE_SECRET).await;
    let result = alice.call("up__me", json!({})).await;
    assert_eq!(result["structuredContent"]["path"], "/mcp/me?key=[redacted]", "{result}");
}

#[tokio::test]
async fn revoking_a_person_ends_their_session_and_the_use_of_their_secret() {
    let (mock, proxy) = start(Era::Legacy).await;
    store(&proxy, "alice", ALICE_SECRET).await;
    assert_eq!(client(&proxy, "alice").tool_names().await, CONNECTED);

    assert_eq!(revoke(&proxy, json!({ "user": "alice" })).await, 200);

    mock.wait_for("DELETE").await;
    assert_eq!(super::put(&proxy, "alice", BOB_SECRET).send().await.status, 401);
}
