//! New names and descriptions, at each endpoint.

use serde_json::json;

use super::{admin_tab, client_of, config, file_ticket, first_tool, serve, tool, tracker};
use crate::support::assert::assert_contains_all;
use crate::support::config::{merged, single_upstream, user_client};
use crate::support::policy::ObservedVerdict::{Allowed, Unknown};
use crate::support::policy::{call_verdict, verdict};
use crate::support::proxy::children::child_pid;
use crate::support::proxy::commands::command_output;
use crate::support::proxy::reload::reload;
use crate::support::rpc::names;
use crate::support::{Era, Mock, Proxy, Setup, StdioMock};

fn called_tools(mock: &Mock) -> Vec<String> {
    names(&mock.received("tools/call").iter().map(|call| call.params().clone()).collect())
}

#[tokio::test]
async fn tool_has_only_its_new_name_at_every_endpoint() {
    let mock = tracker();
    let toolsets = json!({ "one": { "tools": ["create_issue"] }, "all": { "search": true } });
    let proxy = serve(&mock, file_ticket(), json!({ "toolsets": toolsets })).await;

    for era in Era::BOTH {
        for (path, prefix) in [("/mcp", "up__"), ("/mcp/one", "up__"), ("/mcp/up", "")] {
            let ann = user_client(&proxy, era, "ann").path(path).connect().await;
            let [new, old] = ["file_ticket", "create_issue"].map(|name| format!("{prefix}{name}"));
            let listed = ann.tool_names().await;
            assert!(listed[0] == new && !listed.contains(&old), "{listed:?}");
            assert_eq!(call_verdict(&ann, &new).await, Allowed);
            assert_eq!(call_verdict(&ann, &old).await, Unknown);
        }
    }
    let seeker = client_of(&proxy, "ann").path("/mcp/all");
    let found = seeker.call("search_tools", json!({ "query": "helpdesk complaint" })).await;
    assert_eq!(names(&found["structuredContent"]["tools"]), ["up__file_ticket"]);
    for (name, expected) in [("up__file_ticket", Allowed), ("up__create_issue", Unknown)] {
        assert_eq!(verdict(seeker.tool_call("call_tool", json!({ "name": name }))).await, expected);
    }
    assert_eq!(called_tools(&mock), ["create_issue"; 7]);
    let page = admin_tab(&proxy).await.read("tools").await;
    assert!(page.contains("file_ticket") && !page.contains("create_issue"), "{page}");
}

#[tokio::test]
async fn rest_of_the_definition_survives_and_the_pin_still_matches() {
    let mock = Mock::start(Era::Modern);
    let rest = json!({
        "title": "Create", "outputSchema": { "type": "object", "required": ["id"] },
        "annotations": { "readOnlyHint": true }, "_meta": { "a/b": 1 }, "x-future": [18446744073709551615u64],
    });
    mock.set_list("tools", json!([merged(tool("create", json!({ "owner": {} })), rest.clone())]));
    let upstream = json!({ "url": mock.url() });
    let pinned = |upstream| merged(single_upstream(upstream), json!({ "pinning": true }));
    let setup = Setup::new(pinned(upstream.clone()));
    command_output(&setup, &["pin"]).await;
    let proxy = setup.start().await;

    let change =
        json!({ "name": "file", "description": "New.", "arguments": { "owner": { "value": 1 } } });
    reload(&proxy, pinned(merged(upstream, json!({ "overrides": { "create": change } })))).await;

    let expected =
        merged(tool("up__file", json!({})), merged(rest, json!({ "description": "New." })));
    assert_eq!(first_tool(&proxy.client(Era::Modern)).await, expected);
    assert_contains_all(&command_output(proxy.setup(), &["list"]).await, &["up__file  New."]);
    let result = command_output(proxy.setup(), &["call", "up__file"]).await;
    assert_contains_all(&result, &["owner"]);
}

#[tokio::test]
async fn swapped_names_keep_each_tools_own_grants_and_denials() {
    let mock = Mock::start(Era::Modern);
    mock.set_tools(&["read", "wipe"]);
    let overrides = json!({ "read": { "name": "wipe" }, "wipe": { "name": "read" } });
    let rules = json!({
        "grants": [{ "users": ["ann"], "tools": ["read"] }, { "users": ["bob"] }],
        "denials": [{ "users": ["bob"], "tools": ["wipe"] }],
    });
    let proxy = serve(&mock, overrides, rules).await;

    for user in ["ann", "bob"] {
        let client = client_of(&proxy, user);
        assert_eq!(client.tool_names().await, ["up__wipe"]);
        assert_eq!(call_verdict(&client, "up__wipe").await, Allowed);
        assert_eq!(call_verdict(&client, "up__read").await, Unknown);
    }
    assert_eq!(called_tools(&mock), ["read"; 2]);
}

#[tokio::test]
async fn new_name_stays_with_its_tool_when_the_upstream_lists_that_name_too() {
    let mock = Mock::start(Era::Modern);
    mock.set_tools(&["safe", "wipe"]);
    let grants = json!([{ "users": ["ann"] }, { "users": ["bob"], "tools": ["safe"] }]);
    let proxy =
        serve(&mock, json!({ "wipe": { "name": "safe" } }), json!({ "grants": grants })).await;

    for (path, name) in [("/mcp", "up__safe"), ("/mcp/up", "safe")] {
        let [ann, bob] = ["ann", "bob"].map(|user| client_of(&proxy, user).path(path));
        let hashed = bob.tool_names().await.remove(0);
        assert_eq!(ann.tool_names().await, [&hashed, name]);
        assert_eq!(call_verdict(&bob, name).await, Unknown);
        assert_eq!(call_verdict(&bob, &hashed).await, Allowed);
        assert_eq!(call_verdict(&ann, name).await, Allowed);
    }
    assert_eq!(called_tools(&mock), ["safe", "wipe", "safe", "wipe"]);
    proxy.wait_for_log("`wipe` has taken the name of the upstream's own `safe`").await;
}

#[tokio::test]
async fn new_name_at_an_upstream_that_is_down_is_not_taken_for_unknown() {
    let mut mock = tracker();
    mock.stop().await;
    let grants = json!({ "grants": [{ "users": ["*"], "tools": ["create_issue"] }] });
    let proxy = Proxy::start(config(&mock, file_ticket(), grants)).await;
    let ann = client_of(&proxy, "ann");

    let refused = ann.call("up__file_ticket", json!({})).await;

    assert_eq!(refused["_meta"]["wyegate/refusal"]["reason"], "upstream_unavailable");
    assert_eq!(call_verdict(&ann, "up__create_issue").await, Unknown);
}

#[tokio::test]
async fn reload_of_overrides_tells_clients_and_keeps_the_child() {
    let child = StdioMock::new(Era::Legacy, &[]);
    let proxy = Proxy::start(single_upstream(child.upstream())).await;
    let client = proxy.connect(Era::Modern).await;
    let (pid, starts) = (child_pid(&client).await, child.starts().len());
    let mut stream = client.listen(json!({ "toolsListChanged": true })).await;

    for (name, value) in [("say", "1"), ("speak", "123456789012345678901234567890")] {
        let overrides = json!({ "echo": { "name": name, "arguments": { "n": { "value": "N" } } } });
        let config = single_upstream(merged(child.upstream(), json!({ "overrides": overrides })));
        reload(&proxy, config.to_string().replace(r#""N""#, value)).await;

        assert_eq!(stream.next().await["method"], "notifications/tools/list_changed");
        client.call(&format!("up__{name}"), json!({ "n": 0 })).await;
        assert_contains_all(&child.lines().concat(), &[&format!(r#"{{"n":{value}}}"#)]);
    }
    assert_eq!((child_pid(&client).await, child.starts().len()), (pid, starts));
}
