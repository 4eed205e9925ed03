//! `user_secret`: the tokens that people enter for themselves.

mod api;
mod children;
mod commands;
mod connecting;
mod delegates;
mod mistakes;
mod page;
mod requests;
mod vault;

use serde_json::{Value, json};

use crate::support::config::{config_with_admin, key_of, merged, user_client};
use crate::support::{Client, Era, Mock, Proxy, Request, rpc};

const ALICE_SECRET: &str = "alices-t0ken-4f9c";
const BOB_SECRET: &str = "bobs-t0ken-81d2";
const HELP: &str = "Make a token under Settings, <Developer>.";
const CONNECTED: [&str; 2] = ["up__echo", "up__disconnect"];

/// The settings of an upstream at `mock` that takes each person's secret as a bearer token.
fn bearer_upstream(mock: &Mock) -> Value {
    let user_secret =
        json!({ "header": "Authorization", "format": "Bearer {secret}", "help": HELP });
    json!({ "url": mock.url(), "user_secret": user_secret })
}

/// A configuration in which `alice` and `bob` may use `up`, and everything is logged.
fn config(up: Value, more: Value) -> Value {
    config_with_admin(up, merged(json!({ "log": { "level": "debug" } }), more))
}

/// A mock, and a proxy at which it is the [`bearer_upstream`] `up`.
async fn start(era: Era) -> (Mock, Proxy) {
    let mock = Mock::start(era);
    let proxy = Proxy::start(config(bearer_upstream(&mock), json!({}))).await;
    (mock, proxy)
}

fn account_request(method: &str, proxy: &Proxy, path: &str, credential: &str) -> Request {
    Request::new(method, &proxy.url(path)).header("authorization", &format!("Bearer {credential}"))
}

/// The PUT with which `user` stores `secret` for `up`.
fn put(proxy: &Proxy, user: &str, secret: &str) -> Request {
    account_request("PUT", proxy, "/accounts/up", &key_of(user))
        .header("content-type", "application/json")
        .body(json!({ "secret": secret }).to_string())
}

async fn store(proxy: &Proxy, user: &str, secret: &str) {
    let reply = put(proxy, user, secret).send().await;
    assert_eq!(reply.status.as_u16(), 204, "{}", reply.text().await);
}

async fn remove(proxy: &Proxy, user: &str) {
    let reply = account_request("DELETE", proxy, "/accounts/up", &key_of(user)).send().await;
    assert_eq!(reply.status.as_u16(), 204, "{}", reply.text().await);
}

fn client(proxy: &Proxy, user: &str) -> Client {
    user_client(proxy, Era::Modern, user)
}

/// The `Authorization` header with which a call by `client` reaches `mock`.
async fn authorization_sent(client: &Client, mock: &Mock) -> String {
    let before = mock.received("tools/call").len();
    let result = client.call("up__echo", json!({})).await;
    let call = mock.received("tools/call").into_iter().nth(before);
    let call = call.unwrap_or_else(|| panic!("the call was not sent: {result}"));
    call.header("authorization").unwrap().to_owned()
}

fn bearer(secret: &str) -> String {
    format!("Bearer {secret}")
}

async fn connect_text(client: &Client) -> String {
    rpc::text_of(&client.call("up__connect", json!({})).await)
}
