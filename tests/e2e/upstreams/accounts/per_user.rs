//! `grant: per_user`, as a client meets it.

use serde_json::json;

use super::vendor::TOKEN_MARK;
use super::{AccountServers, AccountsFixture, link, whoami};
use crate::support::assert::{assert_refused, tells_of_restart};
use crate::support::config::{granted_to_all, key_of};
use crate::support::oauth::{connect_link_in, query_of};
use crate::support::{Answer, Era, Mock, Proxy, ReceivedRequest, eventually, rpc};

const CONNECTED: [&str; 3] = ["up__whoami", "up__write", "up__disconnect"];

#[tokio::test]
async fn tools_appear_for_the_one_who_has_connected_and_their_stream_is_told() {
    for (era, upstream) in
        Era::BOTH.into_iter().flat_map(|era| Era::BOTH.map(|upstream| (era, upstream)))
    {
        let fixture = AccountsFixture::start(upstream).await;
        let (alice, bob) = (fixture.user(era, "alice").await, fixture.user(era, "bob").await);
        assert_eq!(alice.tool_names().await, ["up__connect"]);
        assert!(fixture.servers.vendor.mcp.requests().is_empty());
        let mut stream = alice.listen(json!({ "toolsListChanged": true })).await;

        fixture.servers.connect(&alice, "alice").await;

        assert_eq!(stream.next().await["method"], "notifications/tools/list_changed");
        assert_eq!(alice.tool_names().await, CONNECTED);
        assert_eq!(bob.tool_names().await, ["up__connect"]);
        assert_refused(&bob.call("up__whoami", json!({})).await, "not_connected", false);
        fixture.servers.connect(&bob, "bob").await;
        assert_eq!([whoami(&alice).await, whoami(&bob).await], ["alice@vendor", "bob@vendor"]);
        assert_eq!(fixture.servers.vendor.received("/register").len(), 1);
    }
}

#[tokio::test]
async fn each_client_session_has_its_own_session_at_the_account_from_its_first_call() {
    let fixture = AccountsFixture::start(Era::Legacy).await;
    let mcp = &fixture.servers.vendor.mcp;
    let clients =
        [fixture.connected(Era::Legacy, "alice").await, fixture.user(Era::Legacy, "alice").await];
    for client in &clients {
        assert_eq!(client.tool_names().await, CONNECTED);
    }
    assert_eq!(mcp.received("initialize").len(), 1);

    for client in clients.iter().cycle().take(4) {
        assert_eq!(whoami(client).await, "alice@vendor");
    }

    let sessions = mcp.sessions_of("tools/call");
    assert!(sessions[0] != sessions[1] && sessions[..2] == sessions[2..], "{sessions:?}");
}

#[tokio::test]
async fn modern_client_gets_the_link_by_url_elicitation_and_its_retry_reaches_no_tool() {
    let fixture = AccountsFixture::start(Era::Modern).await;
    fixture.servers.vendor.mcp.set_tools(&["connect", "disconnect"]);
    let alice = fixture
        .user(Era::Modern, "alice")
        .await
        .capabilities(json!({ "elicitation": { "url": {} } }));
    let retry = |action| {
        alice.result("tools/call", json!({ "name": "up__connect", "inputResponses": { "wyegate/connect": { "action": action } } }))
    };

    let asked = alice.call("up__connect", json!({})).await;
    let params = &asked["inputRequests"]["wyegate/connect"]["params"];
    assert_eq!([&asked["resultType"], &params["mode"]], ["input_required", "url"]);
    assert!(rpc::text_of(&retry("decline").await).contains("chose not to"));
    let (result, ()) = tokio::join!(
        retry("accept"),
        fixture.servers.follow(params["url"].as_str().unwrap(), "alice")
    );

    assert!(rpc::text_of(&result).contains("is connected"), "{result}");
    assert!(rpc::text_of(&retry("accept").await).contains("is connected"));
    assert_eq!(
        alice.tool_names().await,
        ["up__connect", "up__disconnect", "up__disconnect_account"]
    );
    assert!(fixture.servers.vendor.mcp.received("tools/call").is_empty());
}

#[tokio::test]
async fn legacy_client_gets_the_link_by_url_elicitation_and_one_with_only_forms_as_text() {
    let fixture = AccountsFixture::start(Era::Modern).await;
    let token = fixture.servers.token(&fixture.proxy.url(""), "alice").await;
    let with = |mode: &str| {
        fixture
            .proxy
            .client(Era::Legacy)
            .key(&token)
            .capabilities(json!({ "elicitation": { mode: {} } }))
            .connect()
    };
    assert!(link(&with("form").await).await.starts_with(&fixture.proxy.url("/oauth/connect?")));

    let alice = with("url").await;
    let mut stream = alice.listen(json!({})).await;
    let mut reply = alice.tool_call("up__connect", json!({})).send().await;
    let question = reply.next().await;
    assert_eq!([&question["method"], &question["params"]["mode"]], ["elicitation/create", "url"]);
    alice.answer(&question, json!({ "action": "accept" })).await;
    fixture.servers.follow(question["params"]["url"].as_str().unwrap(), "alice").await;

    assert!(rpc::text_of(&reply.result().await).contains("is connected"));
    while stream.next().await["params"]["elicitationId"] != question["params"]["elicitationId"] {}
}

#[tokio::test]
async fn refused_token_is_refreshed_and_an_ended_grant_asks_to_connect_again() {
    let fixture = AccountsFixture::start(Era::Legacy).await;
    let (alice, bob, vendor) = (
        fixture.connected(Era::Modern, "alice").await,
        fixture.connected(Era::Modern, "bob").await,
        &fixture.servers.vendor,
    );
    assert_eq!([whoami(&alice).await, whoami(&bob).await], ["alice@vendor", "bob@vendor"]);

    vendor.state().access_tokens.clear();
    assert_eq!(whoami(&alice).await, "alice@vendor");
    assert_eq!(vendor.grants("refresh_token").len(), 1);
    vendor.state().refresh_tokens.clear();
    let refusal = bob.call("up__whoami", json!({})).await;

    assert_refused(&refusal, "not_connected", false);
    eventually("his tools to go", async || bob.tool_names().await == ["up__connect"]).await;
    assert_eq!(whoami(&alice).await, "alice@vendor");
    fixture.servers.follow(&connect_link_in(&refusal), "bob").await;
    let result = bob.call("up__whoami", json!({})).await;
    assert!(result["content"][0]["text"] == "bob@vendor" && tells_of_restart(&result), "{result}");
}

#[tokio::test]
async fn outage_of_the_server_or_of_the_upstream_costs_nobody_their_account_or_their_tools() {
    let mut fixture = AccountsFixture::start(Era::Modern).await;
    let alice = fixture.connected(Era::Modern, "alice").await;
    assert_eq!(alice.tool_names().await, CONNECTED);

    fixture.servers.vendor.state().access_tokens.clear();
    fixture.servers.vendor.state().is_broken = true;
    assert_refused(&alice.call("up__whoami", json!({})).await, "no_credential", false);
    fixture.servers.vendor.state().is_broken = false;
    eventually("a refresh", async || whoami(&alice).await == "alice@vendor").await;
    fixture.servers.vendor.mcp.stop().await;
    assert_eq!(alice.call("up__whoami", json!({})).await["isError"], true);
    fixture.proxy.wait_for_log("a user's link is down").await;

    assert_eq!(alice.tool_names().await, CONNECTED);
    fixture.servers.vendor.mcp.restart().await;
    eventually("the upstream", async || whoami(&alice).await == "alice@vendor").await;
}

#[tokio::test]
async fn missing_scope_asks_once_for_it_together_with_the_earlier_ones() {
    let fixture = AccountsFixture::start(Era::Modern).await;
    let (alice, vendor) = (fixture.connected(Era::Modern, "alice").await, &fixture.servers.vendor);

    let refusal = alice.call("up__write", json!({})).await;
    assert_refused(&refusal, "not_connected", false);
    assert_eq!(whoami(&alice).await, "alice@vendor");
    fixture.servers.follow(&connect_link_in(&refusal), "alice").await;

    assert_eq!(query_of(&vendor.received("/authorize")[1].path)["scope"], "read write");
    assert_eq!(rpc::text_of(&alice.call("up__write", json!({})).await), "alice@vendor");
    vendor.mcp.on("tools/call", |_| {
        Answer::empty(403)
            .header("www-authenticate", r#"Bearer error="insufficient_scope", scope="write""#)
    });
    assert_refused(&alice.call("up__write", json!({})).await, "upstream_error", false);
}

#[tokio::test]
async fn disconnecting_revokes_the_grant_and_the_next_account_gets_none_of_its_cached_results() {
    let fixture =
        AccountsFixture::with(Era::Modern, json!({ "cache": [{ "tools": ["*"], "ttl": "1h" }] }))
            .await;
    let alice = fixture.connected(Era::Modern, "alice").await;
    assert_eq!([whoami(&alice).await, whoami(&alice).await], ["alice@vendor"; 2]);
    assert_eq!(fixture.servers.vendor.mcp.received("tools/call").len(), 1);

    alice.call("up__disconnect", json!({})).await;

    assert_eq!(alice.tool_names().await, ["up__connect"]);
    assert!(fixture.servers.vendor.received("/revoke")[0].body.contains(TOKEN_MARK));
    assert_refused(&alice.call("up__whoami", json!({})).await, "not_connected", false);
    fixture.servers.connect(&alice, "alice").await;
    whoami(&alice).await;
    assert_eq!(fixture.servers.vendor.mcp.received("tools/call").len(), 2);
}

#[tokio::test]
async fn no_token_or_challenge_crosses_the_proxy_in_either_direction() {
    let fixture = AccountsFixture::start(Era::Modern).await;
    let (alice, mcp) = (fixture.connected(Era::Modern, "alice").await, &fixture.servers.vendor.mcp);
    let quote = |request: &ReceivedRequest| {
        format!("you sent {}", request.header("authorization").unwrap())
    };
    let answers: [fn(&ReceivedRequest, &str) -> Answer; 4] = [
        |request, said| request.reply(rpc::text_result(said)),
        |request, said| Answer::events([request.response(rpc::text_result(said))]),
        |request, said| request.fail(-32000, said),
        |_, said| {
            Answer::json(said).status(403).header(
                "www-authenticate",
                &format!(r#"Bearer realm="vendor-realm", error_description="{said}""#),
            )
        },
    ];

    for answer in answers {
        mcp.once("tools/call", move |request| answer(request, &quote(request)));
        let reply = alice.tool_call("up__whoami", json!({})).send().await;

        assert_eq!((reply.status.as_u16(), reply.header("www-authenticate")), (200, None));
        let text = reply.text().await;
        assert!(text.contains("you sent Bearer [redacted]") || text.contains("403"), "{text}");
        assert!(!text.contains(TOKEN_MARK) && !text.contains("vendor-realm"), "{text}");
    }
    assert!(!fixture.proxy.logs().contains(TOKEN_MARK));
    assert!(mcp.requests().iter().all(|request| !format!("{request:?}").contains("wya_")));
}

#[tokio::test]
async fn only_people_whom_the_upstream_is_granted_to_can_connect_whatever_its_filter() {
    let servers = AccountServers::start(Era::Modern);
    let grants = ["alice", "robot"].map(
        |user| json!({ "principal_type": "user", "principal_id": user, "permission": "read" }),
    );
    let mut config =
        servers.config(json!({ "access_grants": grants, "function_name_filter_list": "whoami" }));
    config["auth"]["api_keys"] = json!([{ "user": "robot", "key": key_of("robot") }]);
    let fixture = AccountsFixture { proxy: Proxy::start(config).await, servers };
    let (bob, robot) = (
        fixture.user(Era::Modern, "bob").await,
        fixture.proxy.client(Era::Modern).key(&key_of("robot")),
    );

    assert_eq!(
        fixture.connected(Era::Modern, "alice").await.tool_names().await,
        ["up__whoami", "up__disconnect"]
    );
    assert!(bob.tool_names().await.is_empty());
    for tool in ["up__connect", "up__whoami"] {
        assert_eq!(
            bob.error("tools/call", json!({ "name": tool })).await["message"],
            format!("Unknown tool: {tool}")
        );
        assert_refused(&robot.call(tool, json!({})).await, "no_credential", false);
    }
}

#[tokio::test]
async fn refresh_that_fails_for_a_mistake_of_the_operators_loses_no_account() {
    let fixture = AccountsFixture::start(Era::Modern).await;
    let (alice, vendor) = (fixture.connected(Era::Modern, "alice").await, &fixture.servers.vendor);
    vendor.state().access_tokens.clear();
    vendor
        .server
        .once("POST", |_| Answer::json(json!({ "error": "incorrect_client_credentials" })));

    assert_refused(&alice.call("up__whoami", json!({})).await, "not_connected", false);

    eventually("her account", async || whoami(&alice).await == "alice@vendor").await;
}

#[tokio::test]
async fn account_can_be_disconnected_while_its_upstream_is_down() {
    let mut fixture = AccountsFixture::start(Era::Modern).await;
    let alice = fixture.connected(Era::Modern, "alice").await;
    fixture.servers.vendor.mcp.stop().await;

    assert_eq!(alice.tool_names().await, ["up__connect", "up__disconnect"]);
    assert_refused(&alice.call("up__whoami", json!({})).await, "upstream_unavailable", false);
    alice.call("up__disconnect", json!({})).await;

    assert_eq!(
        (alice.tool_names().await, fixture.servers.vendor.received("/revoke").len()),
        (vec!["up__connect".into()], 1)
    );
}

#[tokio::test]
async fn one_users_429_pauses_only_that_user() {
    let fixture = AccountsFixture::start(Era::Modern).await;
    let (alice, bob) = (
        fixture.connected(Era::Modern, "alice").await,
        fixture.connected(Era::Modern, "bob").await,
    );
    fixture
        .servers
        .vendor
        .mcp
        .once("tools/call", |_| Answer::empty(429).header("retry-after", "600"));

    whoami(&alice).await;

    assert_refused(&alice.call("up__whoami", json!({})).await, "upstream_busy", false);
    assert_eq!(whoami(&bob).await, "bob@vendor");
}

#[tokio::test]
async fn fallback_passes_over_an_account_that_is_not_connected_and_gives_its_link() {
    let (servers, other) = (AccountServers::start(Era::Modern), Mock::start(Era::Modern));
    let mut config = servers.config(json!({}));
    config["upstreams"]["other"] = granted_to_all(json!({ "url": other.url() }));
    config["fallbacks"] =
        json!({ "who": { "steps": [{ "tool": "up__whoami" }, { "tool": "other__echo" }] } });
    let fixture = AccountsFixture { proxy: Proxy::start(config).await, servers };
    let alice = fixture.user(Era::Modern, "alice").await;

    let first = alice.call("who", json!({})).await["_meta"]["wyegate/attempts"][0].clone();

    assert_eq!(first["outcome"], "not_connected");
    fixture
        .servers
        .follow(first["error"].as_str().unwrap().rsplit(' ').next().unwrap(), "alice")
        .await;
    assert_eq!(rpc::text_of(&alice.call("who", json!({})).await), "alice@vendor");
}

#[tokio::test]
async fn overrides_apply_to_each_persons_own_catalog() {
    let overrides = json!({
        "whoami": { "name": "me", "arguments": { "who": { "from": "caller.user" } } },
        "wirte": { "name": "put" },
        "connect": { "name": "join" },
    });
    let fixture = AccountsFixture::with(Era::Modern, json!({ "overrides": overrides })).await;
    let alice = fixture.user(Era::Modern, "alice").await;
    assert_refused(&alice.call("up__me", json!({})).await, "not_connected", false);

    fixture.servers.connect(&alice, "alice").await;

    assert_eq!(alice.tool_names().await, ["up__me", "up__write", "up__disconnect"]);
    alice.call("up__me", json!({ "who": "bob" })).await;
    let call = fixture.servers.vendor.mcp.wait_for("tools/call").await;
    assert_eq!(call.params()["arguments"], json!({ "who": "alice" }));
    assert_eq!(alice.error("tools/call", json!({ "name": "up__whoami" })).await["code"], -32602);
    fixture.proxy.wait_for_log("no tool `wirte`; the nearest is `write`").await;
}
