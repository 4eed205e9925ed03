//! Gitea's own Swagger 2.0 API, used by two people with their own tokens.

use serde_json::json;

use crate::support::assert::assert_refused;
use crate::support::config::{config_with_admin, key_of, user_client};
use crate::support::peers::gitea::Gitea;
use crate::support::peers::sdk::Sdk;
use crate::support::{Era, Proxy, Request};

#[tokio::test]
async fn two_people_each_create_an_issue_as_themselves_under_a_rule_and_an_override() {
    let gitea = Gitea::start(&["staff"]).await;
    for repository in ["tracker", "payroll"] {
        gitea.api("POST", "orgs/acme/repos", json!({ "name": repository })).await;
    }
    let upstream = json!({
        "openapi": format!("{}/swagger.v1.json", gitea.origin()),
        "url": format!("{}/api/v1", gitea.origin()),
        "user_secret": { "header": "Authorization", "format": "token {secret}" },
        "overrides": {
            "issueCreateIssue": { "name": "file_ticket", "arguments": { "owner": { "value": "acme" } } },
        },
    });
    let grant =
        json!({ "users": ["*"], "tools": ["issueCreateIssue"], "when": "args.repo == 'tracker'" });
    let proxy = Proxy::start(config_with_admin(upstream, json!({ "grants": [grant] }))).await;

    for (name, sdk) in [("alice", Sdk::TypeScript), ("bob", Sdk::Python)] {
        gitea.add_user(name, name, "staff").await;
        let token = gitea.issue_token(name).await;
        let stored = Request::new("PUT", &proxy.url("/accounts/up"))
            .header("authorization", &format!("Bearer {}", key_of(name)))
            .header("content-type", "application/json")
            .body(json!({ "secret": token }).to_string());
        let stored = stored.send().await;
        assert!(stored.status.is_success(), "{}", stored.text().await);
        let ticket = |repo| json!({ "owner": name, "repo": repo, "body": { "title": format!("From {name}") } });
        let calls =
            [("up__file_ticket", ticket("tracker")), ("up__file_ticket", ticket("payroll"))];

        let report = sdk.run_with_key(Era::Modern, &proxy.url("/mcp"), &key_of(name), &calls).await;

        assert!(report.tools.contains(&"up__file_ticket".to_owned()), "{:?}", report.tools);
        let created = &report.outcomes[0].result;
        assert_eq!(created["structuredContent"]["user"]["login"], name, "{created}");
        assert_refused(&report.outcomes[1].result, "denied", false);
        assert!(!proxy.logs().contains(&token));
    }

    let issues = gitea.api("GET", "repos/acme/tracker/issues", json!({})).await;
    let author = |at: usize| [&issues[at]["title"], &issues[at]["user"]["login"]];
    assert_eq!([author(0), author(1)], [["From bob", "bob"], ["From alice", "alice"]]);
    assert_eq!(gitea.api("GET", "repos/acme/payroll/issues", json!({})).await, json!([]));
    assert!(
        !user_client(&proxy, Era::Modern, "ops")
            .tool_names()
            .await
            .contains(&"up__file_ticket".into())
    );
}
