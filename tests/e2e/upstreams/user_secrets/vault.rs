//! How secrets are stored, by a lone replica and by a fleet.

use std::fs;

use serde_json::{Value, json};

use super::{
    ALICE_SECRET, BOB_SECRET, authorization_sent, bearer, bearer_upstream, client, config, put,
    remove, store,
};
use crate::support::assert::{assert_contains_all, assert_refused};
use crate::support::config::{merged, two_user_config};
use crate::support::files::replace_file;
use crate::support::oauth::SEAL_KEY;
use crate::support::proxy::CONFIG_FILE;
use crate::support::proxy::reload::wait_for_refused_reload;
use crate::support::{Answer, Era, Fleet, Mock, Proxy, eventually, rpc};

async fn restarted(proxy: Proxy, config: &Value) -> Proxy {
    proxy.crash().await.file(CONFIG_FILE, config.to_string()).start().await
}

#[tokio::test]
async fn secret_outlasts_a_crash_and_a_new_seal_key_and_follows_no_name_to_another_url() {
    let (mock, other) = (Mock::start(Era::Modern), Mock::start(Era::Modern));
    // With no admins, only the secrets call for a state file.
    let mut config =
        merged(two_user_config(bearer_upstream(&mock)), json!({ "seal_keys": [SEAL_KEY] }));
    let proxy = Proxy::start(&config).await;
    store(&proxy, "alice", ALICE_SECRET).await;
    let state = fs::read(proxy.folder().join("wyegate.state")).unwrap();
    assert!(!String::from_utf8_lossy(&state).contains(ALICE_SECRET));

    let new_key = "A".repeat(43) + "=";
    config["seal_keys"] = json!([new_key, SEAL_KEY]);
    let proxy = restarted(proxy, &config).await;
    config["seal_keys"] = json!([new_key]);
    let proxy = restarted(proxy, &config).await;
    assert_eq!(authorization_sent(&client(&proxy, "alice"), &mock).await, bearer(ALICE_SECRET));

    config["upstreams"]["up"]["url"] = other.url().into();
    let proxy = restarted(proxy, &config).await;
    assert_eq!(client(&proxy, "alice").tool_names().await, ["up__connect"]);
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn reload_does_not_add_secrets_that_no_state_file_would_keep() {
    let mock = Mock::start(Era::Modern);
    let sealed = |up| merged(two_user_config(up), json!({ "seal_keys": [SEAL_KEY] }));
    let proxy = Proxy::start(sealed(json!({ "url": mock.url() }))).await;

    replace_file(proxy.folder(), CONFIG_FILE, sealed(bearer_upstream(&mock)));

    wait_for_refused_reload(&proxy, "`user_secret` needs a restart").await;
}

#[tokio::test]
async fn refusal_of_a_secret_keeps_its_words_on_the_way_between_replicas() {
    let mock = Mock::start(Era::Legacy);
    let fleet = Fleet::start(config(bearer_upstream(&mock), json!({}))).await;
    store(&fleet.replicas[0], "alice", ALICE_SECRET).await;
    assert_eq!(
        authorization_sent(&client(&fleet.replicas[0], "alice"), &mock).await,
        bearer(ALICE_SECRET)
    );
    mock.on("tools/call", |_| Answer::empty(401));

    let refusal = client(&fleet.replicas[1], "alice").call("up__echo", json!({})).await;

    assert_contains_all(&rpc::text_of(&refusal), &["has refused your secret", "/ui/accounts"]);
    let sessions = mock.sessions_of("tools/call");
    assert_eq!(sessions[0], sessions[1], "the call was not forwarded");
}

#[tokio::test]
async fn fleet_seals_a_secret_and_drops_cached_results_when_it_changes() {
    let mock = Mock::start(Era::Modern);
    mock.on("tools/call", |call| {
        let is_first = call.header("authorization") == Some(&bearer(ALICE_SECRET));
        call.reply(rpc::text_result(if is_first { "first" } else { "second" }))
    });
    let up =
        merged(bearer_upstream(&mock), json!({ "cache": [{ "tools": ["echo"], "ttl": "1h" }] }));
    let mut fleet = Fleet::start(config(up, json!({}))).await;
    let call = async |replica: &Proxy| client(replica, "alice").call("up__echo", json!({})).await;
    store(&fleet.replicas[0], "alice", ALICE_SECRET).await;
    for replica in &fleet.replicas {
        assert_eq!(rpc::text_of(&call(replica).await), "first");
    }
    assert!(mock.received("tools/call").len() < 3, "no result was cached");
    let keys = fleet.redis.cli(&["KEYS", "*records*"]).await;
    assert_eq!(keys.lines().count(), 1, "{keys}");
    assert!(!fleet.redis.cli(&["HGETALL", keys.trim()]).await.contains(ALICE_SECRET));

    // The waits are far shorter than the minute after which a replica reads the vault by itself.
    let soon = std::time::Duration::from_secs(20);
    store(&fleet.replicas[1], "alice", BOB_SECRET).await;
    for replica in &fleet.replicas {
        let changed =
            eventually("the new secret", async || rpc::text_of(&call(replica).await) == "second");
        tokio::time::timeout(soon, changed).await.unwrap();
    }
    remove(&fleet.replicas[2], "alice").await;
    for replica in &fleet.replicas {
        let is_gone =
            async || call(replica).await["_meta"]["wyegate/refusal"]["reason"] == "not_connected";
        tokio::time::timeout(soon, eventually("the removal", is_gone)).await.unwrap();
    }

    fleet.redis.kill().await;
    assert_eq!(put(&fleet.replicas[0], "bob", BOB_SECRET).send().await.status, 503);
    let unknown = client(&fleet.replicas[0], "bob").call("up__echo", json!({})).await;
    assert_refused(&unknown, "upstream_unavailable", false);
}
