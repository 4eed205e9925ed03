//! `PUT` and `DELETE /accounts/{upstream}`.

use serde_json::json;

use super::{
    ALICE_SECRET, BOB_SECRET, account_request, authorization_sent, bearer, bearer_upstream, client,
    config, put, remove, start, store,
};
use crate::support::assert::assert_refused;
use crate::support::client::pages::BrowserTab;
use crate::support::config::{granted_to_all, key_of};
use crate::support::oauth::{MockProvider, SEAL_KEY};
use crate::support::proxy::audit::{assert_audit_lines, audit_lines};
use crate::support::{Era, Mock, Proxy, Request};

#[tokio::test]
async fn each_persons_calls_carry_their_own_secret_until_they_replace_or_remove_it() {
    for era in Era::BOTH {
        let (mock, proxy) = start(era).await;
        let (alice, bob) = (client(&proxy, "alice"), client(&proxy, "bob"));
        store(&proxy, "alice", &format!(" \t{ALICE_SECRET}\r\n")).await;

        assert_eq!(authorization_sent(&alice, &mock).await, bearer(ALICE_SECRET));
        assert_refused(&bob.call("up__echo", json!({})).await, "not_connected", false);
        store(&proxy, "bob", BOB_SECRET).await;
        assert_eq!(authorization_sent(&bob, &mock).await, bearer(BOB_SECRET));
        store(&proxy, "alice", "her-next-t0ken").await;
        assert_eq!(authorization_sent(&alice, &mock).await, bearer("her-next-t0ken"));
        remove(&proxy, "alice").await;
        remove(&proxy, "alice").await;
        assert_refused(&alice.call("up__echo", json!({})).await, "not_connected", false);
        assert_eq!(authorization_sent(&bob, &mock).await, bearer(BOB_SECRET));

        let mut lines = audit_lines(&proxy).await;
        let everything = format!("{lines:?}{}", proxy.logs());
        assert!(!everything.contains("t0ken"), "{everything}");
        lines.retain(|line| line["event"] == "account");
        let changes = [
            ("alice", "connected"),
            ("bob", "connected"),
            ("alice", "connected"),
            ("alice", "disconnected"),
        ];
        let line = |(user, outcome)| json!({ "user": user, "upstream": "up", "outcome": outcome });
        assert_audit_lines(&lines, &changes.map(line));
    }
}

#[tokio::test]
async fn bad_secret_is_refused_without_being_repeated_and_the_stored_one_stays() {
    let (mock, proxy) = start(Era::Modern).await;
    store(&proxy, "alice", ALICE_SECRET).await;
    let with = |secret: &str| json!({ "secret": secret }).to_string();
    let cases = [
        (with("mark3d\r\nx-admin: 1"), 400, "line break"),
        (with("mark3d\0rest"), 400, "control character"),
        (with(" \n"), 400, "empty"),
        (with("abc"), 400, "too short"),
        (with(&"mark3d".repeat(700)), 400, "over 4096 bytes"),
        (with(&"mark3d".repeat(100)), 400, "repeats itself"),
        (with(&"mark3d".repeat(6000)), 413, "fixed maximum"),
        (json!("mark3d").to_string(), 400, "JSON object"),
        (json!({ "secret": "mark3d-token", "user": "bob" }).to_string(), 400, "only member"),
    ];

    for (body, status, words) in cases {
        let reply = put(&proxy, "alice", "").body(body).send().await;
        assert_eq!(reply.status, status, "{words}");
        let text = reply.text().await;
        assert!(text.contains(words) && !text.contains("mark3d"), "{text}");
    }

    assert_eq!(authorization_sent(&client(&proxy, "alice"), &mock).await, bearer(ALICE_SECRET));
    assert!(!proxy.logs().contains("mark3d"));
    let read = account_request("GET", &proxy, "/accounts/up", &key_of("alice")).send().await;
    assert_eq!((read.status.as_u16(), read.header("allow")), (405, Some("PUT, DELETE")));
}

#[tokio::test]
async fn hidden_upstream_looks_like_a_missing_one() {
    let mock = Mock::start(Era::Modern);
    let mut config = config(bearer_upstream(&mock), json!({}));
    config["upstreams"]["plain"] = json!({ "url": mock.url() });
    let proxy = Proxy::start(config).await;

    for method in ["PUT", "DELETE"] {
        let mut answers = Vec::new();
        for (user, name) in [("ops", "up"), ("ops", "missing"), ("alice", "plain")] {
            let request =
                account_request(method, &proxy, &format!("/accounts/{name}"), &key_of(user));
            let reply = request.body(json!({ "secret": ALICE_SECRET }).to_string()).send().await;
            answers.push((reply.status.as_u16(), reply.text().await));
        }
        assert!(answers.iter().all(|it| it.0 == 404 && *it == answers[0]), "{answers:?}");
    }
}

#[tokio::test]
async fn neither_a_cookie_nor_a_token_for_another_endpoint_is_enough() {
    let (mock, provider) = (Mock::start(Era::Modern), MockProvider::start());
    let mut config =
        config(bearer_upstream(&mock), json!({ "toolsets": { "few": { "upstreams": ["up"] } } }));
    let audiences = ["mcp/few", "mcp/up"];
    config["auth"]["issuers"] = json!([provider.as_issuer(json!({ "audiences": audiences }))]);
    let proxy = Proxy::start(config).await;
    let body = json!({ "secret": ALICE_SECRET }).to_string();

    let mut tab = BrowserTab::with_key(&proxy.url(""), &key_of("alice")).await;
    let url = proxy.url("/accounts/up");
    assert_eq!(
        tab.browser.send(&url, Request::new("PUT", &url).body(body.clone())).await.status,
        401
    );
    for (audience, status) in audiences.into_iter().zip([401, 204]) {
        let token = provider.token(json!({ "sub": "alice", "aud": audience }));
        let request = account_request("PUT", &proxy, "/accounts/up", &token);
        assert_eq!(request.body(body.clone()).send().await.status, status, "{audience}");
    }

    // The provider's alice is not the key's.
    assert_eq!(client(&proxy, "alice").tool_names().await, ["up__connect"]);
}

#[tokio::test]
async fn secret_belongs_to_one_tenant_and_one_upstream() {
    let mock = Mock::start(Era::Modern);
    let up = granted_to_all(bearer_upstream(&mock));
    let tenant = |name| {
        let auth = json!({ "api_keys": [{ "user": "alice", "key": key_of(name) }] });
        json!({ "auth": auth, "upstreams": { "up": up, "twin": up } })
    };
    let tenants = json!({ "a": tenant("a"), "b": tenant("b") });
    let proxy = Proxy::start(json!({ "seal_keys": [SEAL_KEY], "tenants": tenants })).await;
    let [of_a, of_b] = ["a", "b"].map(|name| client(&proxy, name).path(&format!("/t/{name}/mcp")));

    let request = account_request("PUT", &proxy, "/t/a/accounts/up", &key_of("a"));
    assert_eq!(
        request.body(json!({ "secret": ALICE_SECRET }).to_string()).send().await.status,
        204
    );

    assert_eq!(authorization_sent(&of_a, &mock).await, bearer(ALICE_SECRET));
    assert_refused(&of_a.call("twin__echo", json!({})).await, "not_connected", false);
    let refusal = of_b.call("up__echo", json!({})).await;
    assert_eq!(
        refusal["_meta"]["wyegate/refusal"]["url"],
        proxy.url("/t/b/ui/accounts?upstream=up")
    );
}
