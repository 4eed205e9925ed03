//! Overrides on each way that a call can take, and for each kind of upstream.

use serde_json::{Value, json};

use super::{client_of, config, file_ticket, sent, sent_for, serve, tracker};
use crate::support::config::{merged, two_user_config, user_client};
use crate::support::oauth::SEAL_KEY;
use crate::support::proxy::reload::wait_for_tools;
use crate::support::rpc::{text_of, text_result};
use crate::support::{Era, Fleet, Mock, Proxy, Setup};

fn posing() -> Value {
    json!({ "owner": "theirs", "Reporter": "theirs" })
}

#[tokio::test]
async fn tool_search_fallbacks_and_workflows_cannot_set_an_argument() {
    let (mock, model) = (tracker(), Mock::start(Era::Modern));
    let step = json!({ "tool": "up__file_ticket", "rename": { "org": "owner" } });
    let more = json!({
        "toolsets": { "all": { "search": true } },
        "fallbacks": { "file": { "steps": [{ "tool": "up__create_issue" }, step] } },
        "models": { "house": { "url": model.url(), "model": "any" } },
    });
    let mut config = config(&mock, file_ticket(), more);
    let workflow = json!({ "description": "Files.", "steps": [{ "tool": "up__file_ticket", "arguments": posing() }] });
    config["upstreams"]["own"] = json!({
        "tools": { "run": { "description": "Runs.", "model": "house", "workflows": { "file": workflow } } },
        "overrides": { "run": { "name": "go", "arguments": { "workflow_name": { "value": "file" } } } },
    });
    let proxy = Proxy::start(config).await;
    let ann = client_of(&proxy, "ann");

    let wrapped = json!({ "name": "up__file_ticket", "arguments": posing() });
    ann.clone().path("/mcp/all").call("call_tool", wrapped).await;
    ann.call("file", json!({ "org": "theirs" })).await;
    ann.call("own__go", json!({ "workflow_name": "other" })).await;

    let calls = mock.received("tools/call");
    let arguments: Vec<_> = calls.iter().map(|call| &call.params()["arguments"]).collect();
    assert_eq!(arguments, [&sent_for("ann"); 3]);
}

#[tokio::test]
async fn later_round_has_the_same_set_arguments() {
    let mock = tracker();
    mock.on("tools/call", |call| match call.params().get("requestState") {
        None => {
            let schema = json!({ "type": "object", "properties": {} });
            let params = json!({ "message": "Sure?", "requestedSchema": schema });
            let asked = json!({ "sure": { "method": "elicitation/create", "params": params } });
            call.reply(json!({ "resultType": "input_required", "inputRequests": asked, "requestState": "s" }))
        }
        Some(_) => call.reply(text_result("done")),
    });
    let proxy = serve(&mock, file_ticket(), json!({})).await;
    let ann = client_of(&proxy, "ann").capabilities(json!({ "elicitation": {} }));

    let first = ann.call("up__file_ticket", json!({})).await;
    let key = first["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let retry = json!({
        "name": "up__file_ticket", "arguments": posing(), "requestState": first["requestState"],
        "inputResponses": { key: { "action": "decline" } },
    });

    assert_eq!(text_of(&ann.result("tools/call", retry).await), "done");
    assert_eq!(mock.received("tools/call")[1].params()["arguments"], sent_for("ann"));
}

#[tokio::test]
async fn task_begins_with_the_set_arguments_and_can_be_polled() {
    let (mock, tasks) =
        (tracker(), json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } }));
    let capabilities = merged(tasks.clone(), json!({ "tools": {} }));
    mock.on("server/discover", move |request| {
        let versions = [Era::Modern.revision()];
        request.reply(json!({ "supportedVersions": versions, "capabilities": capabilities }))
    });
    let task = || json!({ "taskId": "t", "status": "working", "ttlMs": 60_000 });
    mock.on("tools/call", move |call| call.reply(merged(task(), json!({ "resultType": "task" }))));
    mock.on("tasks/get", move |poll| poll.reply(task()));
    let proxy = serve(&mock, file_ticket(), json!({ "seal_keys": [SEAL_KEY] })).await;
    let ann = client_of(&proxy, "ann").capabilities(tasks);

    let begun = ann.call("up__file_ticket", posing()).await;
    let poll = ann.request("tasks/get", json!({ "taskId": begun["taskId"] }));
    let poll = poll.header("mcp-name", begun["taskId"].as_str().unwrap());
    let polled = poll.send().await.result().await;

    assert_eq!(polled["status"], "working");
    assert_eq!(mock.received("tools/call")[0].params()["arguments"], sent_for("ann"));
}

#[tokio::test]
async fn every_replica_shapes_alike_whichever_has_the_session_or_the_catalog() {
    let mut mock = Mock::start(Era::Legacy);
    let arguments = json!({
        "owner": { "value": "acme" },
        "reporter": { "from": "caller.user + string(size(args))" },
        "labels": { "default": [] },
    });
    let overrides = json!({ "echo": { "name": "say", "arguments": arguments } });
    let upstream = json!({ "url": mock.url(), "isolation": "user", "overrides": overrides });
    let mut fleet = Fleet::start(two_user_config(upstream)).await;

    for replica in &fleet.replicas {
        let alice = user_client(replica, Era::Modern, "alice");
        let expected = json!({ "owner": "acme", "reporter": "alice1", "labels": [] });
        assert_eq!(sent(&alice, "up__say", posing()).await, expected);
    }
    let sessions = mock.sessions_of("tools/call");
    assert!(sessions.iter().all(|session| *session == sessions[0]), "{sessions:?}");

    mock.stop().await;
    fleet.add().await;
    let newcomer = user_client(fleet.replicas.last().unwrap(), Era::Modern, "bob");
    wait_for_tools(&newcomer, &["up__say"]).await;
}

#[tokio::test]
async fn tool_of_a_skills_upstream_can_be_confined_to_one_skill() {
    let change = json!({ "name": "review", "arguments": { "name": { "value": "first" } } });
    let upstream = json!({ "skills": "skills", "overrides": { "skill_view": change } });
    let mut setup = Setup::new(json!({ "upstreams": { "own": upstream } }));
    for name in ["first", "second"] {
        let text = format!("---\nname: {name}\ndescription: A skill.\n---\nThe {name} text.\n");
        setup = setup.file(&format!("skills/{name}/SKILL.md"), text);
    }
    let proxy = setup.start().await;

    let result = proxy.client(Era::Modern).call("own__review", json!({ "name": "second" })).await;

    assert!(result.to_string().contains("The first text."), "{result}");
}
