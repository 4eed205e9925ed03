//! The browser steps of connecting an account, and who can take them.

use serde_json::{Value, json};

use super::{AccountServers, AccountsFixture, link, whoami};
use crate::support::assert::assert_contains_all;
use crate::support::config::{key_of, user_client};
use crate::support::oauth::{Browser, encode_form, patched, query_of};
use crate::support::proxy::revoke::revocation_request;
use crate::support::{Era, Proxy, Request};

fn changed(url: &str, changes: Value) -> String {
    format!("{}?{}", url.split_once('?').unwrap().0, encode_form(&patched(query_of(url), changes)))
}

#[tokio::test]
async fn link_that_somebody_else_opens_connects_nobody() {
    let fixture = AccountsFixture::start(Era::Modern).await;
    let (alice, bob) =
        (fixture.user(Era::Modern, "alice").await, fixture.user(Era::Modern, "bob").await);

    let page = fixture.servers.confirm(&mut Browser::default(), &link(&alice).await, "bob").await;

    assert!(
        page.is_error_page() && page.status == 403 && page.html.contains("somebody else"),
        "{page:?}"
    );
    assert_contains_all(&page.html, &["attempt to connect an account has failed", "/ui/accounts"]);
    assert!(fixture.servers.vendor.server.requests().is_empty());
    assert_eq!([alice.tool_names().await, bob.tool_names().await], [["up__connect"]; 2]);
}

#[tokio::test]
async fn every_step_needs_the_browser_of_the_first_and_the_last_works_once() {
    let fixture = AccountsFixture::start(Era::Modern).await;
    let alice = fixture.user(Era::Modern, "alice").await;
    let (link, mut own, mut other) = (link(&alice).await, Browser::default(), Browser::default());
    other.open(&link).await;

    let page = own.open(&link).await;
    assert!(other.decide(&page, "allow").await.is_error_page());
    let callback = own.until_callback(&link).await;
    assert!(other.open(&callback).await.is_error_page());
    let answer = fixture.servers.until_answer(&mut own, &link, "alice").await;
    for stranger in [&mut other, &mut Browser::default()] {
        assert!(stranger.open(&answer).await.is_error_page());
    }

    assert!(fixture.servers.vendor.received("/token").is_empty());
    assert_contains_all(&own.open(&answer).await.html, &["is connected", "/ui/accounts"]);
    assert_contains_all(&own.open(&answer).await.html, &["is connected"]);
    assert_eq!(fixture.servers.vendor.received("/token").len(), 1);
    assert_eq!(whoami(&alice).await, "alice@vendor");
    alice.call("up__disconnect", json!({})).await;
    assert!(own.open(&answer).await.is_error_page());
}

#[tokio::test]
async fn answer_from_another_server_or_for_another_upstream_is_not_redeemed() {
    let fixture = AccountsFixture::start(Era::Modern).await;
    let (link, mut browser) =
        (link(&fixture.user(Era::Modern, "alice").await).await, Browser::default());
    let changes = [
        json!({ "iss": null }),
        json!({ "iss": format!("{}/", fixture.servers.vendor.issuer) }),
        json!({ "state": "made-up" }),
        json!({ "error": "access_denied" }),
    ];

    for changes in changes {
        let answer = fixture.servers.until_answer(&mut browser, &link, "alice").await;
        assert!(
            browser
                .open(&answer.replace("/connected/up", "/connected/other"))
                .await
                .is_error_page()
        );
        assert!(browser.open(&changed(&answer, changes)).await.is_error_page());
    }

    assert!(fixture.servers.vendor.received("/token").is_empty());
}

#[tokio::test]
async fn explanation_of_connect_is_a_refusal_for_somebody_who_cannot_sign_in() {
    let servers = AccountServers::start(Era::Modern);
    let mut config = servers.config(json!({}));
    config["auth"]["api_keys"] = json!([{ "user": "ci", "key": key_of("ci") }]);
    config["auth"]["admins"] = json!({ "users": ["ci"] });
    let proxy = Proxy::start(config).await;

    let called = user_client(&proxy, Era::Modern, "ci").call("up__connect", json!({})).await;
    let question = json!({ "user": "ci", "name": "up__connect" });
    let asked = revocation_request(&proxy.url("/admin/explain"), &key_of("ci"), question);
    let answer: Value = serde_json::from_str(&asked.send().await.text().await).unwrap();

    assert_eq!(called["isError"], true, "{called}");
    assert_eq!(answer["decision"], "deny", "{answer}");
}

#[tokio::test]
async fn page_names_the_user_as_text_and_a_link_is_no_credential() {
    let fixture = AccountsFixture::start(Era::Modern).await;
    let link = link(&fixture.user(Era::Modern, "<b>alice").await).await;

    let page = Browser::default().open(&link).await;

    assert!(page.html.contains("b&#62;alice") && !page.html.contains("<b>alice"), "{page:?}");
    assert_eq!(page.header("x-frame-options"), "DENY");
    let as_token =
        fixture.proxy.client(Era::Modern).key(query_of(&link)["request"].as_str().unwrap());
    assert_eq!(as_token.request("tools/list", json!({})).send().await.status, 401);
    assert!(Browser::default().open(&format!("{link}x")).await.is_error_page());
}

#[tokio::test]
async fn registered_client_and_authorize_params_are_used_and_its_redirect_uri_is_printed() {
    let oauth = json!({ "grant": "per_user", "client_id": "ours", "client_secret": "our-secret", "scopes": ["a", "b"], "authorize_params": { "access_type": "offline" } });
    let fixture = AccountsFixture::with(Era::Modern, json!({ "oauth": oauth })).await;

    fixture.connected(Era::Modern, "alice").await;

    let (vendor, printed) =
        (&fixture.servers.vendor, fixture.proxy.wait_for_log("to register for up").await);
    let asked = query_of(&vendor.received("/authorize")[0].path);
    assert_eq!(
        [&asked["client_id"], &asked["scope"], &asked["access_type"]],
        ["ours", "a b", "offline"]
    );
    assert_eq!(
        [&asked["resource"], &asked["redirect_uri"]],
        [&vendor.mcp.url(), printed.rsplit(' ').next().unwrap()]
    );
    assert_eq!(
        vendor.received("/token")[0].header("authorization"),
        Some("Basic b3VyczpvdXItc2VjcmV0")
    );
    assert!(vendor.received("/register").is_empty());
}

#[tokio::test]
async fn client_metadata_document_is_served_for_any_name_under_https() {
    let servers = AccountServers::start(Era::Modern);
    let proxy = Proxy::start(patched(
        servers.config(json!({})),
        json!({ "public_url": "https://mcp.example" }),
    ))
    .await;

    for name in ["up", "absent"] {
        let reply = Request::new("GET", &proxy.url(&format!("/oauth/client/{name}"))).send().await;
        let document: Value = serde_json::from_str(&reply.text().await).unwrap();

        assert_eq!(document["client_id"], format!("https://mcp.example/oauth/client/{name}"));
        assert_eq!(
            document["redirect_uris"],
            json!([format!("https://mcp.example/oauth/connected/{name}")])
        );
    }
}
