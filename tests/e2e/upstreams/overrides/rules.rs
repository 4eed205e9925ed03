//! Policy, limits and the audit log beside overrides, and what explains them.

use serde_json::{Value, json};

use super::{admin_tab, client_of, config, explain, file_ticket, sent_for, serve, tracker};
use crate::support::assert::{assert_contains_all, assert_refused};
use crate::support::policy::ObservedVerdict::{Allowed, Denied, Unknown};
use crate::support::policy::{call_verdict, verdict};
use crate::support::proxy::audit::{AUDIT_FILE, assert_audit_lines, audit_lines};
use crate::support::proxy::commands::{command_output, json_output};
use crate::support::proxy::reload::{reload, wait_for_tools};
use crate::support::{Proxy, Setup};

#[tokio::test]
async fn restriction_takes_the_old_or_the_new_name_in_every_form() {
    let mock = tracker();
    mock.set_list("prompts", json!([{ "name": "create_issue" }]));
    let proxy = serve(&mock, file_ticket(), json!({})).await;
    let ann = client_of(&proxy, "ann");
    // With many rules, a decision tries only those that an index finds.
    let others = (0..100).map(|n| json!({ "tools": [format!("other_{n}")] }));

    for name in [
        "create_issue",
        "up__create_issue",
        "file_ticket",
        "file_*",
        "up__file_ticket",
        "up/file_ticket",
    ] {
        let denial = json!({ "tools": [name], "prompts": ["file_*", "up__file_ticket"] });
        let denials: Value = others.clone().chain([denial]).collect();
        reload(&proxy, config(&mock, file_ticket(), json!({ "denials": denials }))).await;

        assert_eq!(ann.tool_names().await, ["up__get_issue"], "{name}");
        assert_eq!(call_verdict(&ann, "up__file_ticket").await, Unknown, "{name}");
        assert_eq!(call_verdict(&ann.clone().path("/mcp/up"), "file_ticket").await, Unknown);
        ann.result("prompts/get", json!({ "name": "up__create_issue" })).await;
    }
    assert!(mock.received("tools/call").is_empty());
}

#[tokio::test]
async fn filter_follows_a_rename_that_a_reload_adds_or_takes_back() {
    let mock = tracker();
    let filtered = |overrides| {
        let mut config = config(&mock, overrides, json!({}));
        config["upstreams"]["up"]["expose"] = json!({ "except_tools": ["file_ticket"] });
        config
    };
    let proxy = Proxy::start(filtered(file_ticket())).await;
    let ann = client_of(&proxy, "ann");
    assert_eq!(ann.tool_names().await, ["up__get_issue"]);

    reload(&proxy, filtered(json!({}))).await;

    wait_for_tools(&ann, &["up__create_issue", "up__get_issue"]).await;
}

#[tokio::test]
async fn policy_audit_and_why_refused_all_have_the_arguments_that_are_sent() {
    let mock = tracker();
    let when = "args.owner == 'acme' && args.reporter == 'ann' && 'triage' in args.labels";
    let more = json!({
        "grants": [{ "users": ["*"], "tools": ["create_issue"], "when": when }],
        "limits": [{ "per": "user", "rate": "2/day", "tools": ["create_issue"] }],
        "audit": { "path": AUDIT_FILE, "arguments": true },
    });
    let proxy = serve(&mock, file_ticket(), more).await;
    let posing = json!({ "owner": "theirs", "reporter": "ann" });

    for (user, real, explained) in [("ann", Allowed, "allow"), ("bob", Denied, "deny")] {
        let call = client_of(&proxy, user).tool_call("up__file_ticket", posing.clone());
        assert_eq!(verdict(call).await, real);
        for name in ["up__file_ticket", "up/create_issue"] {
            let question = json!({ "user": user, "name": name, "arguments": posing.to_string() });
            let answer = explain(&proxy, question).await;
            assert_eq!(
                [&answer["decision"], &answer["name"]],
                [explained, "create_issue"],
                "{answer}"
            );
        }
    }

    let line = |user, decision| json!({ "tool": "create_issue", "published": "up__file_ticket", "decision": decision, "arguments": sent_for(user) });
    let mut lines = audit_lines(&proxy).await;
    lines.retain(|line| line["event"] == "call");
    assert_audit_lines(&lines, &[line("ann", "allow"), line("bob", "deny")]);
    let old = explain(&proxy, json!({ "user": "ann", "name": "up__create_issue" })).await;
    assert_eq!(old["reason"], "unknown", "{old}");
    let anybody = json!({ "groups": ["staff"], "name": "up__file_ticket", "arguments": "{}" });
    assert_eq!(explain(&proxy, anybody).await["decision"], "depends");
    let page = admin_tab(&proxy).await.read("matrix").await;
    assert!(page.contains("up__file_ticket") && !page.contains("up__create_issue"), "{page}");
    let ann = client_of(&proxy, "ann");
    ann.call("up__file_ticket", json!({})).await;
    assert_refused(&ann.call("up__file_ticket", json!({})).await, "rate_limited", false);
}

#[tokio::test]
async fn offline_commands_know_the_names_and_the_arguments_and_need_no_secret() {
    let mock = tracker();
    let mut overrides = file_ticket();
    overrides["create_issue"]["arguments"]["title"] = json!({ "value": "${NOT_SET}" });
    let test = |user, call, expect| json!({ "as": { "user": user }, "call": call, "args": { "reporter": "ann" }, "expect": expect });
    let more = json!({
        "grants": [{ "users": ["*"], "when": "args.owner == 'acme' && args.reporter == 'ann'" }],
        "denials": [{ "users": ["cy"], "when": "args.title == 'x'" }],
        "tests": [
            test("ann", "up__file_ticket", "allow"),
            test("ann", "up/create_issue", "allow"),
            test("bob", "up__file_ticket", "deny"),
            test("ann", "up__create_issue", "deny"),
        ],
    });
    let setup = Setup::new(config(&mock, overrides, more));

    assert_contains_all(&command_output(&setup, &["policy", "test"]).await, &["4 passed"]);
    let answer = setup.run(&["policy", "explain", "-u", "ann", "up__file_ticket", "--json"]).await;
    assert_eq!(json_output(&answer)["name"], "create_issue");
    let unknown = setup.run(&["policy", "explain", "-u", "cy", "up__file_ticket"]).await;
    assert_contains_all(&unknown.stderr, &["a condition reads `title`"]);
    assert_contains_all(&setup.run(&["check"]).await.stderr, &["NOT_SET is not set"]);
}

#[tokio::test]
async fn diff_shows_who_loses_a_tool_by_its_rename() {
    let mock = tracker();
    let denials = json!({ "denials": [{ "groups": ["guests"], "tools": ["file_*"] }] });
    let [old, new] =
        [json!({}), file_ticket()].map(|it| Setup::new(config(&mock, it, denials.clone())));

    let diff = command_output(&new, &["policy", "diff", old.folder().to_str().unwrap()]).await;

    assert_contains_all(&diff, &["group guests\n  loses   up tools: create_issue\n"]);
}
