//! `wyegate add`, `test` and `check` with a REST API, and mistakes in its settings.

use serde_json::{Value, json};

use super::{DOCUMENT_FILE, document, mock_api, operation, shop, url_at};
use crate::support::Setup;
use crate::support::assert::assert_contains_all;
use crate::support::config::{merged, single_upstream};
use crate::support::proxy::commands::{assert_diagnosed, check_report, run_in_folder};

/// 101 operations with the tag `many`, one without, and one that cannot be a tool.
fn large_document() -> String {
    let tagged = |id: String| merged(operation(&id, &[]), json!({ "tags": ["many"] }));
    let path = |number| (format!("/{number}"), json!({ "get": tagged(format!("get_{number}")) }));
    let mut paths = Value::Object((0..101).map(path).collect());
    paths["/other"] = json!({ "get": operation("other", &[]) });
    paths["/odd"] = json!({ "get": { "tags": ["many"], "parameters": [{ "$ref": "#/nowhere" }] } });
    document(paths).to_string()
}

#[tokio::test]
async fn add_and_test_count_the_tools_name_what_is_left_out_and_point_to_search() {
    let api = mock_api();
    let setup = Setup::new("upstreams: {}\n").file(DOCUMENT_FILE, large_document());
    let add = ["add", "shop", "--openapi", DOCUMENT_FILE, "--tag", "many", &url_at(&api, "/v2")];

    for run in [run_in_folder(&setup, &add).await, run_in_folder(&setup, &["test"]).await] {
        let said = format!("{}{}", run.stdout, run.stderr);
        assert!(run.status.success(), "{said}");
        let count = "101 of 103 operations became tools (1 not selected by `tags`)";
        assert_contains_all(&said, &[count, "search: true", "GET /odd", "#/nowhere"]);
        assert_eq!(said.matches("left out").count(), 1, "{said}");
    }
    let written = std::fs::read_to_string(setup.config_path()).unwrap();
    assert_contains_all(&written, &["openapi: specs/api.json", "many"]);
    assert!(api.requests().is_empty());
}

#[tokio::test]
async fn document_that_is_none_fails_check_and_test_with_its_cause() {
    let config = single_upstream(shop(&mock_api(), json!({})));
    let setup = Setup::new(config).file(DOCUMENT_FILE, "<html>Swagger UI</html>");

    let (report, test) = (check_report(&setup).await, setup.run(&["test"]).await);

    assert_contains_all(&report["errors"][0].to_string(), &["api.json", "its OpenAPI document"]);
    assert!(!test.status.success() && test.stdout.contains("not to a page"), "{test:?}");
}

#[tokio::test]
async fn mistakes_in_the_settings_are_named() {
    let with = |keys: &str| format!("upstreams:\n  up:\n    {}\n", keys.replace(" | ", "\n    "));
    let api = |keys: &str| {
        with(&format!("openapi: http://127.0.0.1:1/d | url: http://127.0.0.1:1 | {keys}"))
    };
    let oauth = |keys: &str| api(&format!("oauth: {{ client_id: a, client_secret: b, {keys} }}"));
    let cases = [
        (with("openapi: §http://127.0.0.1:1/d"), "must not choose where credentials go"),
        (with("openapi: §absent.yaml"), "cannot read"),
        (with("openapi: §."), "not a plain file"),
        (with("openapi: §wyegate.yaml"), "the document"),
        (with("openapi: a | command: b"), "both `command` and `openapi`"),
        (with("url: http://127.0.0.1:1 | tags: [a]"), "`tags` does nothing without `openapi`"),
        (api("tags:"), "selects no operation"),
        (api("isolation: user"), "`isolation` does nothing with `openapi`"),
        (oauth("grant: §client_credentials"), "set `issuer`, or `token_endpoint`"),
        (
            oauth("grant: §shared, token_endpoint: 'https://a.example/t'"),
            "needs `authorization_endpoint`",
        ),
        (oauth("grant: client_credentials, token_endpoint: §'http://a.example/t'"), "https://"),
    ];

    assert_diagnosed("errors", &cases).await;
}
