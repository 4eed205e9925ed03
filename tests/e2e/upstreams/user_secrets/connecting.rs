//! What a person's client is told before and after they have entered a secret.

use serde_json::json;

use super::{
    ALICE_SECRET, CONNECTED, HELP, authorization_sent, bearer, bearer_upstream, client, config,
    connect_text, start, store,
};
use crate::support::assert::{assert_contains_all, assert_refused};
use crate::support::config::user_client;
use crate::support::oauth::connect_link_in;
use crate::support::{Era, Mock, Proxy, rpc};

#[tokio::test]
async fn connect_links_to_the_page_and_clients_are_told_when_the_list_changes() {
    let (mock, proxy) = start(Era::Legacy).await;
    let forms_only = json!({ "elicitation": { "form": {} } });
    let alice = user_client(&proxy, Era::Legacy, "alice").capabilities(forms_only).connect().await;
    let mut stream = alice.listen(json!({})).await;
    assert_eq!(alice.tool_names().await, ["up__connect"]);

    // A secret that a model passes is not taken.
    let result = alice.call("up__connect", json!({ "secret": ALICE_SECRET })).await;
    assert_eq!(connect_link_in(&result), proxy.url("/ui/accounts?upstream=up"));
    assert_contains_all(&rpc::text_of(&result), &[HELP, "Never ask for the secret"]);
    assert_eq!(alice.tool_names().await, ["up__connect"]);
    assert!(mock.requests().is_empty());

    store(&proxy, "alice", ALICE_SECRET).await;
    while stream.next().await["method"] != "notifications/tools/list_changed" {}
    assert_eq!(alice.tool_names().await, CONNECTED);

    alice.call("up__disconnect", json!({})).await;
    assert_eq!(alice.tool_names().await, ["up__connect"]);
    assert_refused(&alice.call("up__echo", json!({})).await, "not_connected", false);
}

#[tokio::test]
async fn client_with_url_elicitation_gets_the_link_that_way() {
    let (_mock, proxy) = start(Era::Modern).await;
    let alice = client(&proxy, "alice").capabilities(json!({ "elicitation": { "url": {} } }));

    let asked = alice.call("up__connect", json!({})).await;
    let params = &asked["inputRequests"]["wyegate/connect"]["params"];
    assert_eq!([&params["mode"], &params["url"]], ["url", &proxy.url("/ui/accounts?upstream=up")]);

    let answers = json!({ "wyegate/connect": { "action": "accept" } });
    let retry =
        alice.result("tools/call", json!({ "name": "up__connect", "inputResponses": answers }));
    let (result, ()) = tokio::join!(retry, store(&proxy, "alice", ALICE_SECRET));
    assert!(rpc::text_of(&result).contains("is connected"), "{result}");
}

#[tokio::test]
async fn without_the_pages_connect_describes_the_api() {
    let mock = Mock::start(Era::Modern);
    let proxy = Proxy::start(config(bearer_upstream(&mock), json!({ "pages": false }))).await;
    let alice = client(&proxy, "alice").capabilities(json!({ "elicitation": { "url": {} } }));

    let words = ["web pages are turned off", "PUT", &proxy.url("/accounts/up")];
    assert_contains_all(&connect_text(&alice).await, &words);
    assert_contains_all(&rpc::text_of(&alice.call("up__echo", json!({})).await), &words);

    store(&proxy, "alice", ALICE_SECRET).await;
    assert_eq!(authorization_sent(&alice, &mock).await, bearer(ALICE_SECRET));
}
