//! REST APIs as upstreams, from their OpenAPI documents.

mod calls;
mod commands;
mod documents;
mod fastapi;
mod gitea;
mod governance;
mod sources;

use serde_json::{Value, json};

use crate::support::config::{merged, single_upstream};
use crate::support::{Answer, Era, Mock, Proxy, Setup};

const DOCUMENT_FILE: &str = "specs/api.json";

/// A document with these paths.
fn document(paths: Value) -> Value {
    json!({ "openapi": "3.1.0", "info": { "title": "Shop", "version": "2" }, "paths": paths })
}

/// An operation with these parameters, each given as `LOCATION NAME`.
fn operation(id: &str, parameters: &[&str]) -> Value {
    let parameter = |text: &&str| {
        let (location, name) = text.split_once(' ').unwrap();
        json!({ "in": location, "name": name, "required": location == "path", "schema": {} })
    };
    json!({ "operationId": id, "parameters": parameters.iter().map(parameter).collect::<Value>() })
}

fn shop_document() -> Value {
    let parameters =
        ["path id", "query q", "query api_key", "header X-Note", "header X-Key", "cookie c"];
    let body = json!({ "requestBody": { "content": { "application/json": { "schema": {} } } } });
    document(json!({
        "/items/{id}": {
            "get": operation("get_item", &parameters),
            "delete": operation("delete_item", &["path id"]),
        },
        "/items": { "post": merged(operation("add_item", &[]), body) },
    }))
}

/// A server that answers every request with the request's path, in a JSON object.
fn mock_api() -> Mock {
    let api = Mock::start(Era::Modern);
    api.handle(|request| Some(Answer::json(json!({ "path": request.path }))));
    api
}

fn url_at(server: &Mock, path: &str) -> String {
    server.url().replace("/mcp", path)
}

/// The settings of an upstream for the shop at `api`, with `more`.
fn shop(api: &Mock, more: Value) -> Value {
    merged(json!({ "openapi": DOCUMENT_FILE, "url": url_at(api, "/v2") }), more)
}

/// A folder with `config` and the shop's document.
fn shop_setup(config: Value) -> Setup {
    Setup::new(config).file(DOCUMENT_FILE, shop_document().to_string())
}

/// A proxy whose upstream `up` is the shop at `api`.
async fn serve_shop(api: &Mock, more: Value) -> Proxy {
    shop_setup(single_upstream(shop(api, more))).start().await
}
