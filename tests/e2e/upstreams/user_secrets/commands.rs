//! What the commands and the admins' pages say about an upstream with `user_secret`.

use serde_json::{Value, json};

use super::{ALICE_SECRET, CONNECTED, bearer_upstream, client, config, start, store};
use crate::support::assert::assert_contains_all;
use crate::support::client::pages::BrowserTab;
use crate::support::config::key_of;
use crate::support::{Era, Mock, Process, Proxy, eventually};

#[tokio::test]
async fn commands_say_that_each_person_has_their_own_secret_and_pin_reads_with_one() {
    let mock = Mock::start(Era::Modern);
    let proxy = Proxy::start(config(bearer_upstream(&mock), json!({ "pinning": true }))).await;
    let setup = proxy.setup();
    proxy.wait_for_log("per user").await;
    assert_contains_all(&setup.run(&["test"]).await.stdout, &["each person's own token"]);
    assert_contains_all(&setup.run(&["list"]).await.stdout, &["each person has their own tools"]);
    assert_contains_all(&setup.run(&["login", "up"]).await.stderr, &["Accounts page"]);
    assert_contains_all(&setup.run(&["pin", "--as", "alice"]).await.stderr, &["stored a secret"]);
    assert!(mock.requests().is_empty());

    store(&proxy, "alice", ALICE_SECRET).await;
    let pinned: Value = setup.run(&["pin", "--as", "alice", "--json"]).await.json();

    assert!(pinned["changes"].to_string().contains("echo"), "{pinned}");
    eventually("the pin", async || client(&proxy, "alice").tool_names().await == CONNECTED).await;
    let mut list = setup.command(&["list"]);
    list.env("WYEGATE_TOKEN", key_of("alice"));
    assert_contains_all(&Process::spawn(list).finish().await.stdout, &["up__echo"]);
}

#[tokio::test]
async fn why_refused_knows_who_has_stored_a_secret_and_never_uses_it() {
    let (mock, proxy) = start(Era::Modern).await;
    let mut tab = BrowserTab::with_key(&proxy.url(""), &key_of("ops")).await;
    let question = "why?tool=up__echo&user=alice";
    assert_eq!(client(&proxy, "alice").tool_names().await, ["up__connect"]);
    assert_contains_all(
        &tab.read(question).await,
        &["Refused: this person has not stored a secret"],
    );

    store(&proxy, "alice", ALICE_SECRET).await;

    assert_contains_all(&tab.read(question).await, &["Allowed, as far as", "has stored a secret"]);
    assert_contains_all(&tab.read("matrix").await, &["each person has their own tools there"]);
    assert!(mock.requests().is_empty());
}
