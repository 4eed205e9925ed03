//! The pages, at an upstream where people have accounts.

use serde_json::json;

use super::{AccountServers, AccountsFixture, whoami};
use crate::support::assert::assert_contains_all;
use crate::support::client::pages::{BrowserTab, page_text};
use crate::support::{Era, Proxy};

#[tokio::test]
async fn account_is_connected_and_disconnected_there() {
    let fixture = AccountsFixture::start(Era::Modern).await;
    let alice = fixture.user(Era::Modern, "alice").await;
    let mut tab = BrowserTab::with_provider(&fixture.proxy.url("")).await;

    fixture.servers.follow(tab.get("accounts").await.after("primary\" href=\""), "alice").await;

    assert_eq!(whoami(&alice).await, "alice@vendor");
    assert_contains_all(&tab.read("accounts").await, &["up connected 127.0.0.1", "Disconnect"]);
    assert_contains_all(&tab.read("tools").await, &["up__whoami"]);
    let page = tab.act("accounts", json!({ "upstream": "up" })).await;
    assert_contains_all(&page_text(&page), &["Your account at up has been disconnected"]);
    assert_eq!(alice.tool_names().await, ["up__connect"]);
}

#[tokio::test]
async fn why_knows_who_has_connected_an_account_and_never_uses_it() {
    let servers = AccountServers::start(Era::Modern);
    let mut config = servers.config(json!({}));
    config["auth"]["admins"] = json!({ "users": ["alice"] });
    let proxy = Proxy::start(config).await;
    let mut tab = BrowserTab::with_provider(&proxy.url("")).await;
    let question = "why?tool=up__whoami&user=alice";
    assert_contains_all(&tab.read(question).await, &["Refused: this person has not connected"]);

    servers.follow(tab.get("accounts").await.after("primary\" href=\""), "alice").await;

    let before = servers.vendor.mcp.requests().len();
    let unread = ["Allowed, as far as", "check the spelling", "has connected an account"];
    assert_contains_all(&tab.read(question).await, &unread);
    assert_eq!(servers.vendor.mcp.requests().len(), before);
    assert_contains_all(&tab.read("tools").await, &["up__whoami"]);
    assert_contains_all(&tab.read(question).await, &["Allowed."]);
    let misspelt = tab.read("why?tool=up/whoam&user=alice").await;
    assert_contains_all(&misspelt, &["Refused: the upstream up does not list this name"]);
}
