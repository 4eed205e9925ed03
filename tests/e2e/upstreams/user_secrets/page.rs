//! Entering, replacing and removing a secret on the Accounts page.

use serde_json::json;

use super::{
    ALICE_SECRET, BOB_SECRET, HELP, authorization_sent, bearer, bearer_upstream, client, start,
};
use crate::support::assert::assert_contains_all;
use crate::support::client::pages::{BrowserTab, page_text};
use crate::support::config::{granted_to_all, key_of};
use crate::support::fleet::browser::BrowserFleet;
use crate::support::{Era, Mock};

#[tokio::test]
async fn person_with_a_key_stores_a_secret_once_and_only_for_themselves() {
    let (mock, proxy) = start(Era::Modern).await;
    let mut tab = BrowserTab::with_key(&proxy.url(""), &key_of("alice")).await;
    let (alice, origin) = (client(&proxy, "alice"), tab.origin());
    let form = json!({ "token": tab.token().await, "store": "up", "secret": ALICE_SECRET });
    assert_eq!(
        tab.send("accounts", json!({ "store": "up", "secret": BOB_SECRET }), Some(&origin))
            .await
            .status,
        403
    );

    let answer = tab.send("accounts", form.clone(), Some(&origin)).await;
    let page = tab.follow(&answer).await;

    assert_contains_all(&page_text(&page), &["has been stored", "secret stored", HELP]);
    assert!(!format!("{answer:?}{page:?}").contains(ALICE_SECRET));
    assert_eq!(authorization_sent(&alice, &mock).await, bearer(ALICE_SECRET));
    assert_eq!(client(&proxy, "bob").tool_names().await, ["up__connect"]);

    for (secret, words) in [("mark3d\nrest", "line break"), ("", "is empty")] {
        let page = tab.act("accounts", json!({ "store": "up", "secret": secret })).await;
        assert_contains_all(&page_text(&page), &[words, "secret stored"]);
        assert!(!page.html.contains("mark3d"));
    }
    tab.act("accounts", json!({ "remove": "up" })).await;
    assert_eq!(tab.send("accounts", form, Some(&origin)).await.status, 303);
    assert_eq!(alice.tool_names().await, ["up__connect"]);

    let mut ops = BrowserTab::with_key(&proxy.url(""), &key_of("ops")).await;
    let hidden = ops.read("accounts?upstream=up").await;
    assert_contains_all(&hidden, &["not among yours"]);
    assert_eq!(hidden, ops.read("accounts?upstream=missing").await);
}

#[tokio::test]
async fn person_follows_the_link_in_chromium_and_replaces_and_removes_their_secret() {
    let mock = Mock::start(Era::Modern);
    let upstreams = json!({
        "gitea": granted_to_all(bearer_upstream(&mock)),
        "notion": granted_to_all(json!({ "url": mock.url(), "oauth": { "grant": "per_user" } })),
    });
    let fleet = BrowserFleet::start(json!({ "upstreams": upstreams })).await;
    let was_sent = |secret| {
        mock.requests().iter().any(|it| it.header("authorization") == Some(&bearer(secret)))
    };

    assert_contains_all(&fleet.open("/ui/accounts?upstream=gitea").await, &[HELP]);
    fleet.photograph("accounts-no-secret").await;
    fleet.fill("Your secret for gitea", ALICE_SECRET).await;
    assert_contains_all(&fleet.press("Store").await, &["Your secret for gitea has been stored"]);
    fleet.photograph("accounts-secret-stored").await;
    assert_contains_all(&fleet.open("/ui/tools").await, &["gitea__echo"]);
    assert!(was_sent(ALICE_SECRET));

    fleet.open("/ui/accounts").await;
    fleet.fill("A new secret for gitea", BOB_SECRET).await;
    fleet.press("Replace").await;
    fleet.open("/ui/tools").await;
    assert!(was_sent(BOB_SECRET));

    fleet.open("/ui/accounts").await;
    assert_contains_all(&fleet.press("Remove").await, &["has been removed"]);
    assert_contains_all(&fleet.open("/ui/tools").await, &["gitea__connect"]);
    fleet.close().await;
}
