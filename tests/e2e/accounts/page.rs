//! The page of a person's accounts.

use serde_json::json;

use super::{Rig, whoami};
use crate::pages::{Tab, assert_has};
use crate::support::Era;

#[tokio::test]
async fn account_is_connected_and_disconnected_there() {
    let rig = Rig::start(Era::Modern).await;
    let alice = rig.user(Era::Modern, "alice").await;
    let mut tab = Tab::with_provider(&rig.proxy.url("")).await;

    rig.parties.follow(tab.get("accounts").await.after("primary\" href=\""), "alice").await;

    assert_eq!(whoami(&alice).await, "alice@vendor");
    assert_has(&tab.read("accounts").await, &["up connected 127.0.0.1", "Disconnect"]);
    assert_has(&tab.read("tools").await, &["up__whoami"]);
    assert_eq!(tab.post("accounts", json!({ "upstream": "up" })).await.status, 303);
    assert_eq!(alice.tool_names().await, ["up__connect"]);
}
