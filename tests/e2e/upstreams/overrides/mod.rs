//! `overrides`: renamed tools, and arguments that the proxy sets.

mod arguments;
mod faults;
mod mistakes;
mod names;
mod paths;
mod rules;
mod schemas;

use serde_json::{Value, json};

use crate::support::client::pages::BrowserTab;
use crate::support::config::{key_of, merged, user_client};
use crate::support::policy::policy_config;
use crate::support::proxy::revoke::revocation_request;
use crate::support::{Client, Era, Mock, Proxy};

/// A tool that takes these `properties`.
fn tool(name: &str, properties: Value) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object", "properties": properties } })
}

/// A modern upstream with `create_issue` and `get_issue`, which return their arguments.
fn tracker() -> Mock {
    let (mock, text) = (Mock::start(Era::Modern), json!({ "type": "string" }));
    let properties =
        json!({ "title": text, "owner": text, "reporter": text, "labels": { "type": "array" } });
    let mut create = tool("create_issue", properties);
    create["inputSchema"]["required"] = json!(["title", "owner", "reporter", "labels"]);
    mock.set_list("tools", json!([create, tool("get_issue", json!({ "owner": text }))]));
    mock
}

/// Renames `create_issue`, and has an argument of each kind.
fn file_ticket() -> Value {
    json!({ "create_issue": {
        "name": "file_ticket",
        "description": "Files a complaint with the helpdesk.",
        "arguments": {
            "owner": { "value": "acme" },
            "reporter": { "from": "caller.user" },
            "labels": { "default": ["triage"] },
        },
    }})
}

/// What the upstream gets when `user` calls [`file_ticket`] with no arguments.
fn sent_for(user: &str) -> Value {
    json!({ "owner": "acme", "reporter": user, "labels": ["triage"] })
}

/// `mock` is `up`, which has these `overrides`. Everybody may use it, and `ann` is an admin.
fn config(mock: &Mock, overrides: Value, more: Value) -> Value {
    let mut config = policy_config(mock, merged(json!({ "grants": [{ "users": ["*"] }] }), more));
    // The admin API refuses to explain a name that is also a key.
    for entry in config["auth"]["api_keys"].as_array_mut().unwrap() {
        entry["key"] = key_of(entry["user"].as_str().unwrap()).into();
    }
    config["auth"]["admins"] = json!({ "users": ["ann"] });
    config["upstreams"]["up"]["overrides"] = overrides;
    config
}

async fn serve(mock: &Mock, overrides: Value, more: Value) -> Proxy {
    Proxy::start(config(mock, overrides, more)).await
}

fn client_of(proxy: &Proxy, user: &str) -> Client {
    user_client(proxy, Era::Modern, user)
}

async fn admin_tab(proxy: &Proxy) -> BrowserTab {
    BrowserTab::with_key(&proxy.url(""), &key_of("ann")).await
}

async fn first_tool(client: &Client) -> Value {
    client.result("tools/list", json!({})).await["tools"][0].take()
}

/// The arguments that a call reaches its upstream with.
async fn sent(client: &Client, tool: &str, arguments: Value) -> Value {
    let mut result = client.call(tool, arguments).await;
    assert_ne!(result["isError"], true, "{result}");
    result["structuredContent"].take()
}

/// The response to a call whose arguments are sent byte for byte.
async fn call_raw(client: &Client, tool: &str, arguments: &str) -> Value {
    let message = client.message("tools/call", json!({ "name": tool, "arguments": "ARGUMENTS" }));
    client
        .post(message.to_string().replace(r#""ARGUMENTS""#, arguments))
        .send()
        .await
        .response()
        .await
}

/// What the admin API says that a call would get.
async fn explain(proxy: &Proxy, question: Value) -> Value {
    let url = proxy.url("/admin/explain");
    let reply = revocation_request(&url, &key_of("ann"), question).send().await;
    serde_json::from_str(&reply.text().await).unwrap()
}
