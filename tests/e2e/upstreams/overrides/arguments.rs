//! Fixed, computed and default arguments, as the upstream gets them.

use serde_json::json;

use super::{
    admin_tab, call_raw, client_of, config, explain, file_ticket, first_tool, sent, sent_for,
    serve, tool, tracker,
};
use crate::support::assert::assert_contains_all;
use crate::support::config::{merged, user_client};
use crate::support::proxy::audit::{AUDIT_FILE, audit_lines};
use crate::support::proxy::reload::reload;
use crate::support::{Era, Mock, Proxy, Setup};

#[tokio::test]
async fn set_arguments_leave_the_schema_and_a_default_shows_in_it() {
    let mock = tracker();
    let proxy = serve(&mock, file_ticket(), json!({})).await;
    let ann = client_of(&proxy, "ann");

    let properties = json!({ "title": { "type": "string" }, "labels": { "type": "array", "default": ["triage"] } });
    let schema = json!({ "type": "object", "properties": properties, "required": ["title"] });
    assert_eq!(first_tool(&ann).await["inputSchema"], schema);
    let bare = ann.result("tools/call", json!({ "name": "up__file_ticket" })).await;
    assert_eq!(bare["structuredContent"], sent_for("ann"));
    for own in [json!({ "title": "t", "labels": [] }), json!({ "labels": null })] {
        assert_eq!(sent(&ann, "up__file_ticket", own.clone()).await, merged(sent_for("ann"), own));
    }
    assert_eq!(sent(&ann, "up__get_issue", json!({ "owner": "x" })).await, json!({ "owner": "x" }));
}

#[tokio::test]
async fn callers_value_is_dropped_in_every_spelling() {
    let mock = Mock::start(Era::Modern);
    let overrides = json!({ "echo": { "arguments": { "task_id": { "value": "ours" } } } });
    let proxy = serve(&mock, overrides, json!({})).await;
    let ann = client_of(&proxy, "ann");
    let spellings = [
        "task_id",
        r"\u0074ask_id",
        "TASK_ID",
        "taskId",
        "task-id",
        "task.id",
        " task_id",
        "taſk_id",
        "tas\u{212a}_id",
        "task_İd",
        "task_ıd",
        "ｔask_id",
        r"task_id\u0000x",
        "task_id[]",
        "task_id[0]",
    ];

    for key in spellings {
        let arguments = format!(r#"{{"{key}":"theirs","task_ids":1.10,"{key}":"theirs"}}"#);
        call_raw(&ann, "up__echo", &arguments).await;
    }

    let calls = mock.received("tools/call");
    assert_eq!(calls.len(), spellings.len());
    for call in calls {
        assert_contains_all(&call.body, &[r#""arguments":{"task_ids":1.10,"task_id":"ours"}"#]);
    }
    for other_type in [r#"["theirs"]"#, r#""{\"task_id\":\"theirs\"}""#] {
        assert_eq!(call_raw(&ann, "up__echo", other_type).await["error"]["code"], -32602);
    }
    let second = json!({ "name": "up__echo", "Arguments": { "task_id": "theirs" } });
    ann.error("tools/call", second).await;
    assert_eq!(mock.received("tools/call").len(), spellings.len());
}

#[tokio::test]
async fn value_keeps_its_type_and_its_digits() {
    let mock = Mock::start(Era::Modern);
    let yaml = format!(
        "# é
upstreams:
  up:
    url: {}
    overrides:
      echo:
        arguments:
          a: {{ value: &long 123456789012345678901234567890 }}
          b: {{ value: [1.10, -0, 1e3, '7', True, NO, null, *long, {{ 1: x }}] }}
          c:
            value: 0.1000000000000000000001 # A comment.
          d: {{ value: 'in ${{PLACE}}' }}
          e: {{ value: null }}
",
        mock.url()
    );
    let proxy = Setup::new(yaml).env("PLACE", "a \"b\"").start().await;

    proxy.client(Era::Modern).call("up__echo", json!({})).await;

    let parts = [
        r#""a":123456789012345678901234567890,"#,
        r#""b":[1.10,-0,1e3,"7",true,"NO",null,123456789012345678901234567890,{"1":"x"}],"#,
        r#""c":0.1000000000000000000001,"d":"in a \"b\"","e":null}"#,
    ];
    assert_contains_all(&mock.wait_for("tools/call").await.body, &[&parts.concat()]);
}

#[tokio::test]
async fn expression_reads_the_caller_and_the_other_arguments_or_refuses_the_call() {
    let mock = Mock::start(Era::Modern);
    let arguments = json!({
        "path": { "from": "caller.user + '/' + args.file" },
        "who": { "from": "{'groups': caller.groups, 'saw_path': has(args.path)}" },
    });
    let proxy = serve(&mock, json!({ "echo": { "arguments": arguments } }), json!({})).await;
    let ann = client_of(&proxy, "ann");

    assert_eq!(
        sent(&ann, "up__echo", json!({ "file": "a", "path": "bob/a" })).await,
        json!({ "file": "a", "path": "ann/a", "who": { "groups": ["staff"], "saw_path": false } })
    );
    let confined = client_of(&proxy, "hub").header("x-user", "ann");
    for (client, arguments, words) in [
        (&ann, json!({}), "The proxy sets the argument `path`, and cannot compute it"),
        (&ann, json!({ "file": "a", "File": "b" }), "`file` is spelt in another case"),
        (&confined, json!({ "file": "a" }), "confined"),
    ] {
        let params = json!({ "name": "up__echo", "arguments": arguments });
        assert_contains_all(&client.error("tools/call", params).await.to_string(), &[words]);
    }
    assert_eq!(mock.received("tools/call").len(), 1);
    let open = explain(&proxy, json!({ "user": "bob", "name": "up__echo" })).await;
    assert_eq!(open["decision"], "depends", "{open}");
}

#[tokio::test]
async fn mirrored_headers_follow_the_values_that_are_sent() {
    let mock = Mock::start(Era::Modern);
    let mirrored = |header| json!({ "type": "string", "x-mcp-header": header });
    let properties = json!({ "owner": mirrored("Owner"), "zone": mirrored("Zone"), "team": {} });
    mock.set_list("tools", json!([tool("echo", properties)]));
    let arguments = json!({ "owner": { "value": "acme" }, "zone": { "default": "eu" }, "team": { "value": "a" } });
    let proxy = serve(&mock, json!({ "echo": { "arguments": arguments } }), json!({})).await;

    for era in Era::BOTH {
        let ann = user_client(&proxy, era, "ann").connect().await;
        ann.call("up__echo", json!({})).await;
        let own = ann.tool_call("up__echo", json!({ "owner": "theirs", "zone": "us" }));
        let own = own.header("mcp-param-owner", "theirs").header("mcp-param-team", "theirs");
        own.header("mcp-param-zone", "us").send().await.result().await;
    }

    let calls = mock.received("tools/call");
    let names = ["mcp-param-owner", "mcp-param-zone", "mcp-param-team"];
    let headers: Vec<_> = calls.iter().map(|call| names.map(|name| call.header(name))).collect();
    assert_eq!(headers, ["eu", "us", "eu", "us"].map(|zone| [Some("acme"), Some(zone), None]));
    let wrong = client_of(&proxy, "ann").tool_call("up__echo", json!({ "zone": "us" }));
    assert_eq!(wrong.header("mcp-param-zone", "eu").send().await.error().await["code"], -32020);
}

#[tokio::test]
async fn shared_cache_keeps_apart_the_results_of_computed_arguments() {
    let mock = tracker();
    let mut config = config(&mock, file_ticket(), json!({}));
    config["upstreams"]["up"]["cache"] =
        json!([{ "tools": ["create_issue"], "ttl": "1h", "shared": true }]);
    let proxy = Proxy::start(config.clone()).await;

    for user in ["ann", "bob", "ann", "bob"] {
        let posing = json!({ "reporter": "ann" });
        assert_eq!(sent(&client_of(&proxy, user), "up__file_ticket", posing).await, sent_for(user));
    }
    assert_eq!(mock.received("tools/call").len(), 2);

    config["upstreams"]["up"]["overrides"]["create_issue"]["arguments"]["owner"]["value"] =
        json!("new");
    reload(&proxy, config).await;
    assert_eq!(sent(&client_of(&proxy, "ann"), "up__file_ticket", json!({})).await["owner"], "new");
}

#[tokio::test]
async fn secret_in_a_value_reaches_the_upstream_and_nothing_else() {
    const SECRET: &str = "s3cr3t-Zq81xLm0Pa";
    let mock = Mock::start(Era::Modern);
    mock.set_list("tools", json!([tool("echo", json!({ "a": {}, "b": {}, "n": {} }))]));
    let arguments =
        json!({ "a": { "value": ["is ${API_TOKEN}"] }, "b": { "default": "${API_TOKEN}" } });
    let overrides = json!({ "echo": { "arguments": arguments } });
    let more = json!({
        "audit": { "path": AUDIT_FILE, "arguments": true },
        "denials": [{ "users": ["bob"], "when": "args.b + 1 > 2" }],
    });
    let setup = Setup::new(config(&mock, json!({}), more.clone())).env("API_TOKEN", SECRET);
    let proxy = setup.start().await;
    reload(&proxy, config(&mock, overrides, more)).await;
    let ann = client_of(&proxy, "ann");

    let echoed = ann.call("up__echo", json!({ "n": 1 })).await;
    mock.on("tools/call", |call| call.fail(-32602, &call.params().to_string()));
    let error = ann.error("tools/call", json!({ "name": "up__echo" })).await;

    assert_eq!(mock.received("tools/call")[0].params()["arguments"]["b"], SECRET);
    let lines = audit_lines(&proxy).await;
    let line = lines.iter().find(|line| line["event"] == "call").unwrap();
    assert_eq!(line["arguments"], json!({ "n": 1, "a": ["is [redacted]"], "b": "[redacted]" }));
    let why =
        explain(&proxy, json!({ "user": "bob", "name": "up__echo", "arguments": "{}" })).await;
    assert_contains_all(&why.to_string(), &["cannot be evaluated", "[redacted]"]);
    let mut shown = json!([echoed, error, lines, why, first_tool(&ann).await]).to_string();
    let mut admin = admin_tab(&proxy).await;
    for page in ["tools", "upstreams", "audit"] {
        shown += &admin.read(page).await;
    }
    shown += &proxy.logs();
    assert!(!shown.contains(SECRET), "{shown}");
}
