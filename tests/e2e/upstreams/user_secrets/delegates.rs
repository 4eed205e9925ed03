//! The secrets of people who come through a delegate.

use serde_json::{Value, json};

use super::{
    ALICE_SECRET, BOB_SECRET, authorization_sent, bearer, bearer_upstream, client, config,
    connect_text, put, store,
};
use crate::support::assert::{assert_contains_all, assert_refused};
use crate::support::client::pages::{BrowserTab, page_text};
use crate::support::config::{granted_to_all, key_of};
use crate::support::proxy::reload::reload;
use crate::support::{Era, Mock, Proxy};

/// A configuration in which the key of `chat` has these settings as a delegate, if any.
fn with_chat(mock: &Mock, delegate: Option<Value>) -> Value {
    let mut config = config(granted_to_all(bearer_upstream(mock)), json!({}));
    let mut key = json!({ "user": "chat", "key": key_of("chat") });
    if let Some(mut delegate) = delegate {
        delegate["user_header"] = "x-user".into();
        key["delegate"] = delegate;
    }
    config["auth"]["api_keys"].as_array_mut().unwrap().push(key);
    config
}

#[tokio::test]
async fn each_named_user_has_their_own_secret_and_gets_no_link_that_stores_one() {
    let mock = Mock::start(Era::Modern);
    let proxy = Proxy::start(with_chat(&mock, Some(json!({})))).await;
    let chat = client(&proxy, "chat").capabilities(json!({ "elicitation": { "url": {} } }));
    let [alice, bob] = ["alice", "bob"].map(|name| chat.clone().header("x-user", name));

    let text = connect_text(&alice).await;
    assert_contains_all(&text, &["whoever runs that application", "PUT"]);
    assert_eq!(text.lines().last().unwrap(), proxy.url("/accounts/up"));
    for (name, secret) in [("alice", ALICE_SECRET), ("bob", BOB_SECRET)] {
        assert_eq!(put(&proxy, "chat", secret).header("x-user", name).send().await.status, 204);
    }

    assert_eq!(authorization_sent(&alice, &mock).await, bearer(ALICE_SECRET));
    assert_eq!(authorization_sent(&bob, &mock).await, bearer(BOB_SECRET));
    assert_eq!(client(&proxy, "alice").tool_names().await, ["up__connect"]);
    let unnamed = put(&proxy, "chat", ALICE_SECRET).send().await;
    assert_eq!(unnamed.status, 403);
    assert!(unnamed.text().await.contains("names no user"));
}

#[tokio::test]
async fn delegate_that_may_name_nobody_neither_stores_nor_uses_a_secret() {
    let mock = Mock::start(Era::Modern);
    let proxy = Proxy::start(with_chat(&mock, None)).await;
    let chat = client(&proxy, "chat");
    store(&proxy, "chat", ALICE_SECRET).await;
    assert_eq!(authorization_sent(&chat, &mock).await, bearer(ALICE_SECRET));

    reload(&proxy, with_chat(&mock, Some(json!({ "allow_unnamed": true })))).await;

    assert_refused(&chat.call("up__echo", json!({})).await, "no_credential", false);
    let read = chat.clone().path("/mcp/up").error("resources/read", json!({ "uri": "a:b" })).await;
    assert!(read["message"].as_str().unwrap().contains("named nobody"), "{read}");
    assert_eq!(mock.received("tools/call").len() + mock.received("resources/read").len(), 1);
    assert_eq!(put(&proxy, "chat", BOB_SECRET).send().await.status, 403);
    let mut tab = BrowserTab::with_key(&proxy.url(""), &key_of("chat")).await;
    let page = tab.act("accounts", json!({ "store": "up", "secret": BOB_SECRET })).await;
    assert_contains_all(&page_text(&page), &["named nobody", "cannot have a secret of its own"]);
}
