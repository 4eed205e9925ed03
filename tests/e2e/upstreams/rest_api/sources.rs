//! Where a document and its `$ref`s may come from, and what happens when they change.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{DOCUMENT_FILE, document, mock_api, operation, shop, shop_setup, url_at};
use crate::support::assert::assert_contains_all;
use crate::support::config::{config_with_admin, merged, single_upstream};
use crate::support::files::{make_pipe, replace_file};
use crate::support::proxy::commands::check_report;
use crate::support::proxy::reload::wait_for_tools;
use crate::support::{Answer, Era, Mock, Proxy, Setup, eventually};

/// A document with a GET operation of each name.
fn document_of(names: &[&str]) -> Value {
    let path = |name: &&str| (format!("/{name}"), json!({ "get": operation(name, &[]) }));
    document(Value::Object(names.iter().map(path).collect()))
}

/// A document whose operations each have one parameter, which is behind a `$ref`.
fn document_with_references(references: &[(&str, &str)]) -> Value {
    let path = |(name, target): &(&str, &str)| {
        let get = json!({ "operationId": name, "parameters": [{ "$ref": target }] });
        (format!("/{name}"), json!({ "get": get }))
    };
    document(Value::Object(references.iter().map(path).collect()))
}

fn parameter(name: &str) -> Value {
    json!({ "in": "query", "name": name, "schema": { "type": "string" } })
}

/// Serves whatever the returned cell holds as a document, or 503 while that is `null`.
fn serve_document(server: &Mock, first: Value) -> Arc<Mutex<Value>> {
    let cell = Arc::new(Mutex::new(first));
    let served = cell.clone();
    server.handle(move |request| {
        let document = served.lock().unwrap();
        let etag = format!("\"{}\"", document.to_string().len());
        (request.path == "/openapi.json").then(|| match request.header("if-none-match") {
            _ if document.is_null() => Answer::empty(503),
            Some(known) if known == etag => Answer::empty(304),
            _ => Answer::json(&*document).header("etag", &etag),
        })
    });
    cell
}

#[tokio::test]
async fn file_is_read_again_when_it_or_a_file_beside_it_changes_and_the_last_good_one_is_kept() {
    let api = mock_api();
    let setup = Setup::new(single_upstream(shop(&api, json!({}))))
        .file(DOCUMENT_FILE, document_with_references(&[("a", "parts/q.json")]).to_string())
        .file("specs/parts/q.json", parameter("before").to_string());
    let proxy = setup.start().await;
    let client = proxy.client(Era::Modern);
    let mut stream = client.listen(json!({ "toolsListChanged": true })).await;

    replace_file(proxy.folder(), "specs/parts/q.json", parameter("after"));
    assert_eq!(stream.next().await["method"], "notifications/tools/list_changed");
    replace_file(proxy.folder(), DOCUMENT_FILE, "{ \"openapi\": ");
    proxy.wait_for_log("cannot use the OpenAPI document").await;

    let result = client.call("up__a", json!({ "after": "x" })).await;
    assert_eq!(result["structuredContent"]["path"], "/v2/a?after=x");
    replace_file(proxy.folder(), DOCUMENT_FILE, document_of(&["a", "b"]));
    wait_for_tools(&client, &["up__a", "up__b"]).await;
}

#[tokio::test]
async fn local_document_names_the_server_and_is_followed_when_that_changes() {
    let [first, second] = [mock_api(), mock_api()];
    let naming =
        |api| merged(document_of(&["a"]), json!({ "servers": [{ "url": url_at(api, "/v1") }] }));
    let setup = Setup::new(single_upstream(json!({ "openapi": DOCUMENT_FILE })));
    let proxy = setup.file(DOCUMENT_FILE, naming(&first).to_string()).start().await;
    let call = async || proxy.client(Era::Modern).call("up__a", json!({})).await;

    call().await;
    assert_eq!(first.requests()[0].path, "/v1/a");
    replace_file(proxy.folder(), DOCUMENT_FILE, naming(&second));
    eventually("the other server", async || {
        call().await.is_object() && !second.requests().is_empty()
    })
    .await;
}

#[tokio::test]
async fn reference_reaches_neither_other_folders_nor_the_network_nor_the_proxys_own_files() {
    let (api, secret) = (mock_api(), parameter("leaked-secret").to_string());
    let references = [
        ("beside", "q.json"),
        ("above", "../above.json"),
        ("encoded", "%2e%2e/above.json"),
        ("linked", "link.json"),
        ("own", "key.json"),
        ("alias", "alias.json"),
        ("hidden", ".env"),
        ("pipe", "pipe"),
        ("remote", &url_at(&api, "/q.json")),
    ];
    let headers = json!({ "headers": { "x-key": "${file:specs/key.json}" } });
    let mut setup = Setup::new(single_upstream(shop(&api, headers)))
        .file(DOCUMENT_FILE, document_with_references(&references).to_string())
        .file("specs/q.json", parameter("q").to_string());
    for file in ["above.json", "specs/key.json", "specs/.env"] {
        setup = setup.file(file, &secret);
    }
    let specs = setup.folder().join("specs");
    std::os::unix::fs::symlink("../above.json", specs.join("link.json")).unwrap();
    std::os::unix::fs::symlink("key.json", specs.join("alias.json")).unwrap();
    make_pipe(&specs.join("pipe")).await;

    let report = check_report(&setup).await;
    let proxy = setup.start().await;

    assert_eq!(proxy.client(Era::Modern).tool_names().await, ["up__beside"]);
    assert_eq!(report["warnings"].as_array().unwrap().len(), references.len() - 1, "{report}");
    assert_contains_all(&report.to_string(), &["the proxy's own files", "the document's folder"]);
    assert!(!format!("{report}{}", proxy.logs()).contains("leaked-secret"));
    assert!(api.requests().is_empty());
}

#[tokio::test]
async fn fetched_document_is_refreshed_and_outlasts_its_server() {
    let api = mock_api();
    let served = serve_document(&api, Value::Null);
    let settings = json!({ "openapi": url_at(&api, "/openapi.json"), "openapi_refresh": "50ms", "headers": { "x-key": "k" } });
    let proxy = Proxy::start(single_upstream(shop(&api, settings))).await;
    let client = proxy.client(Era::Modern);
    let serve = |document| *served.lock().unwrap() = document;

    serve(document_of(&["a"]));
    wait_for_tools(&client, &["up__a"]).await;
    let is_conditional = async || api.requests().last().unwrap().header("if-none-match").is_some();
    eventually("a conditional request", is_conditional).await;
    serve(Value::Null);
    proxy.wait_for_log("the last good one is in use").await;
    assert_eq!(client.call("up__a", json!({})).await["isError"], false);
    serve(document_of(&["a", "b"]));

    wait_for_tools(&client, &["up__a", "up__b"]).await;
    assert_eq!(api.requests()[0].header("x-key"), Some("k"));
}

#[tokio::test]
async fn document_on_another_origin_gets_no_credential_and_chooses_no_server_or_file() {
    let [api, host, other] = [mock_api(), mock_api(), mock_api()];
    host.handle(|_| Some(Answer::json(parameter("q"))));
    let (elsewhere, folder) = (url_at(&other, "/q.json"), tempfile::tempdir().unwrap());
    replace_file(folder.path(), "q.json", parameter("q"));
    let file = format!("file://{}/q.json", folder.path().display());
    let document =
        document_with_references(&[("own", "q.json"), ("other", &elsewhere), ("file", &file)]);
    serve_document(&host, merged(document, json!({ "servers": [{ "url": url_at(&other, "/") }] })));
    let settings =
        json!({ "openapi": url_at(&host, "/openapi.json"), "headers": { "x-key": "k" } });
    let proxy = shop_setup(single_upstream(shop(&api, settings))).start().await;
    let client = proxy.client(Era::Modern);

    assert_eq!(client.tool_names().await, ["up__own"]);
    client.call("up__own", json!({ "q": "1" })).await;

    assert_eq!(api.requests()[0].header("x-key"), Some("k"));
    assert!(host.requests().iter().all(|request| request.header("x-key").is_none()));
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn document_is_checked_even_where_each_person_has_their_own_token() {
    let overrides = json!({ "get_itme": { "name": "get" } });
    let settings = json!({ "user_secret": { "header": "X-Key" }, "overrides": overrides });
    let setup = shop_setup(config_with_admin(shop(&mock_api(), settings), json!({})));
    // The API need not answer for the document to be compared.
    assert_contains_all(&setup.run(&["test"]).await.stdout, &["has no tool `get_itme`"]);
    let proxy = setup.start().await;

    replace_file(proxy.folder(), DOCUMENT_FILE, "openapi: 3.0.3");

    let line = proxy.wait_for_log("upstream is degraded").await;
    assert_contains_all(&line, &["has no operation"]);
}
