//! The OAuth grants for a REST API, which has no challenge that names its authorization server.

use serde_json::{Value, json};

use super::vendor::{MockVendor, TOKEN_MARK};
use super::{AccountServers, AccountsFixture, whoami};
use crate::support::config::merged;
use crate::support::{Answer, Era, Proxy, Setup};

const DOCUMENT: &str = "{openapi: 3.0.3, paths: {/me: {get: {operationId: whoami}}}}";

/// A proxy at which the vendor is a REST API. `oauth` is given the vendor's issuer.
async fn start(oauth: impl Fn(&str) -> Value) -> AccountsFixture {
    let servers = AccountServers::start(Era::Modern);
    servers.vendor.serve_rest_api();
    let client = json!({ "client_id": "ours", "client_secret": "our-secret" });
    let oauth = merged(client, oauth(&servers.vendor.issuer));
    let config = servers.config(json!({ "openapi": "api.yaml", "oauth": oauth }));
    let proxy: Proxy = Setup::new(config).file("api.yaml", DOCUMENT).start().await;
    AccountsFixture { proxy, servers }
}

fn api_paths(vendor: &MockVendor) -> Vec<String> {
    vendor.mcp.requests().into_iter().map(|request| request.path).collect()
}

#[tokio::test]
async fn client_credentials_need_only_a_token_endpoint_and_a_refused_token_is_replaced() {
    let named = |at: &str| json!({ "grant": "client_credentials", "token_endpoint": format!("{at}/token") });
    let fixture = start(named).await;
    let (alice, vendor) = (fixture.user(Era::Modern, "alice").await, &fixture.servers.vendor);

    assert_eq!(whoami(&alice).await, "the proxy");
    vendor.end_every_grant();
    assert_eq!(whoami(&alice).await, "the proxy");

    assert_eq!(api_paths(vendor), ["/mcp/me"; 3]);
    assert!(vendor.server.requests().iter().all(|request| request.path == "/token"));
    vendor.mcp.handle(|request| Some(Answer::json(json!([request.header("authorization")]))));
    let echoed = whoami(&alice).await;
    assert!(echoed.contains("[redacted]") && !echoed.contains(TOKEN_MARK), "{echoed}");
}

#[tokio::test]
async fn people_connect_their_own_accounts_by_the_issuer_or_by_named_endpoints() {
    let by_issuer = |at: &str| json!({ "grant": "per_user", "issuer": at });
    let by_endpoints = |at: &str| {
        let [authorize, token] = ["authorize", "token"].map(|path| format!("{at}/{path}"));
        json!({ "grant": "per_user", "authorization_endpoint": authorize, "token_endpoint": token })
    };
    for fixture in [start(by_issuer).await, start(by_endpoints).await] {
        for name in ["alice", "bob"] {
            let person = fixture.user(Era::Modern, name).await;
            assert_eq!(person.tool_names().await, ["up__connect"]);

            fixture.servers.connect(&person, name).await;

            assert_eq!(whoami(&person).await, format!("{name}@vendor"));
            assert_eq!(person.tool_names().await, ["up__whoami", "up__disconnect"]);
        }
        assert_eq!(api_paths(&fixture.servers.vendor), ["/mcp/me"; 2]);

        fixture.servers.vendor.end_every_grant();
        let alice = fixture.user(Era::Modern, "alice").await;
        assert!(whoami(&alice).await.contains("/oauth/connect?request="));
    }
}

#[tokio::test]
async fn callers_token_is_exchanged() {
    let fixture = start(|at| json!({ "grant": "token_exchange", "issuer": at })).await;
    let alice = fixture.user(Era::Modern, "alice").await;
    let token = fixture.servers.provider.script().access_tokens.iter().next().unwrap().clone();
    fixture.servers.vendor.state().exchangeable.insert(token, "alice".into());

    assert_eq!(whoami(&alice).await, "alice");
}
