//! Overrides that do not fit what the upstream lists.

use serde_json::json;

use super::{admin_tab, client_of, config, explain, file_ticket, sent, serve, tool, tracker};
use crate::support::assert::assert_contains_all;
use crate::support::policy::ObservedVerdict::Unknown;
use crate::support::policy::call_verdict;
use crate::support::proxy::commands::command_output;
use crate::support::proxy::logs::log_events;
use crate::support::proxy::reload::wait_for_tools;
use crate::support::{Era, Mock, Proxy, rpc};

const MESSAGE: &str = "an override does not fit the tools of the catalog";

#[tokio::test]
async fn missing_tool_or_argument_is_reported_with_the_nearest_name() {
    let mock = tracker();
    let overrides = json!({
        "create_isue": { "name": "file_ticket" },
        "get_issue": { "arguments": { "ower": { "default": "acme" } } },
    });
    let proxy = serve(&mock, overrides, json!({})).await;
    let causes = [
        "the upstream has no tool `create_isue`; the nearest is `create_issue`",
        "in `get_issue`, a default is not used, because it has no argument `ower`; the nearest is `owner`",
    ];

    proxy.wait_for_log(causes[1]).await;
    let page = admin_tab(&proxy).await.read("upstreams").await;

    assert_contains_all(&page, &["no tool `create_isue`", causes[1]]);
    assert_contains_all(&command_output(proxy.setup(), &["test"]).await, &causes);
    let logged: Vec<_> = log_events(&proxy, MESSAGE).iter().map(|it| it["cause"].clone()).collect();
    assert_eq!(logged, causes);
    assert_eq!(sent(&client_of(&proxy, "ann"), "up__get_issue", json!({})).await, json!({}));
}

#[tokio::test]
async fn tool_is_withheld_while_it_lacks_a_fixed_argument() {
    let mock = Mock::start(Era::Legacy);
    let list = |owner: &str| {
        let create = tool("create_issue", json!({ owner: {}, "reporter": {}, "labels": {} }));
        mock.set_list("tools", json!([create, tool("other", json!({}))]));
        mock.push(rpc::notification("notifications/tools/list_changed", json!({})))
    };
    drop(list("owner"));
    let proxy = serve(&mock, file_ticket(), json!({})).await;
    let ann = client_of(&proxy, "ann");
    assert_eq!(ann.tool_names().await, ["up__file_ticket", "up__other"]);

    list("org").await;

    wait_for_tools(&ann, &["up__other"]).await;
    for name in ["up__file_ticket", "up__create_issue"] {
        assert_eq!(call_verdict(&ann, name).await, Unknown);
    }
    assert_eq!(call_verdict(&ann.clone().path("/mcp/up"), "file_ticket").await, Unknown);
    let cause = "`create_issue` is withheld, because it has no argument `owner`";
    proxy.wait_for_log(cause).await;
    let mut admin = admin_tab(&proxy).await;
    assert_contains_all(&admin.read("upstreams").await, &[cause]);
    assert_contains_all(
        &admin.read("matrix?tool=up__file_ticket").await,
        &["override does not fit"],
    );
    let why = explain(&proxy, json!({ "user": "ann", "name": "up__file_ticket" })).await;
    assert_eq!(why["reason"], "withheld", "{why}");
    assert_contains_all(why["why"].as_str().unwrap(), &["it has no argument `owner`"]);
    assert!(mock.received("tools/call").is_empty());

    list("owner").await;
    wait_for_tools(&ann, &["up__file_ticket", "up__other"]).await;
}

#[tokio::test]
async fn tool_is_withheld_unless_its_schema_has_the_argument_or_takes_any() {
    let mock = Mock::start(Era::Modern);
    let cases = [
        ("open", "a", json!({ "properties": {}, "additionalProperties": true })),
        ("none", "a", json!({ "properties": {} })),
        ("closed", "a", json!({ "additionalProperties": false })),
        ("others", "a", json!({ "properties": { "b": {} }, "additionalProperties": true })),
        ("dotted", "a.b", json!({})),
        ("text", "a.b", json!({ "properties": { "a": { "type": "string" } } })),
        (
            "cycle",
            "a.b",
            json!({ "properties": { "a": { "allOf": [{ "$ref": "#/properties/a" }] } } }),
        ),
    ];
    let tools =
        cases.iter().map(|(name, _, schema)| json!({ "name": name, "inputSchema": schema }));
    mock.set_list("tools", tools.collect());
    let fixed = |key: &str| json!({ "arguments": { key: { "value": 1 } } });
    let overrides = cases.iter().map(|(name, key, _)| (*name, fixed(key))).collect();

    let proxy = serve(&mock, overrides, json!({})).await;

    assert_eq!(client_of(&proxy, "ann").tool_names().await, ["up__open"]);
    proxy.wait_for_log("`dotted` is withheld, because its schema does not say whether").await;
}

#[tokio::test]
async fn tool_can_replace_one_that_the_filter_removes_once_both_are_renamed() {
    let mock = Mock::start(Era::Modern);
    mock.set_tools(&["search", "search_v2"]);
    let mut config = config(&mock, json!({ "search_v2": { "name": "search" } }), json!({}));
    config["upstreams"]["up"]["expose"] = json!({ "except_tools": ["search"] });
    let proxy = Proxy::start(config.clone()).await;
    proxy.wait_for_log("to keep `search_v2`, give `search` a new name too").await;

    config["upstreams"]["up"]["overrides"]["search"] = json!({ "name": "old_search" });
    let proxy = Proxy::start(config).await;

    client_of(&proxy, "ann").call("up__search", json!({})).await;
    assert_eq!(mock.wait_for("tools/call").await.params()["name"], "search_v2");
    assert_eq!(log_events(&proxy, MESSAGE).len(), 0);
}
