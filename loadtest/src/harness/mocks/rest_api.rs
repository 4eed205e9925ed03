//! The upstream as a REST API: its OpenAPI document, and the answer to each of its operations.

use serde_json::{Value, json};

use super::catalog;
use crate::harness::setup::LoadSetup;

pub(crate) const DOCUMENT_PATH: &str = "/openapi.json";

/// A document with the setup's tools as operations. `project` is in the path, and every other
/// argument in the query.
pub(super) fn document(setup: &LoadSetup) -> Value {
    let parameter = |(name, schema): (&String, &Value)| {
        let location = if name == "project" { "path" } else { "query" };
        json!({ "name": name, "in": location, "required": name == "project", "schema": schema })
    };
    let path = |tool: &Value| {
        let properties = tool["inputSchema"]["properties"].as_object().into_iter().flatten();
        let operation = json!({
            "operationId": tool["name"],
            "description": tool["description"],
            "parameters": properties.map(parameter).collect::<Value>(),
        });
        let name = tool["name"].as_str().unwrap_or_default();
        (format!("/{name}/{{project}}"), json!({ "get": operation }))
    };
    let paths = Value::Object(catalog::tools(setup, "").iter().map(path).collect());
    json!({ "openapi": "3.1.0", "info": { "title": "fast", "version": "1.0.0" }, "paths": paths })
}

/// The body with which every operation answers.
pub(super) fn body() -> Value {
    json!({ "status": "All 12 checks have passed." })
}

/// What the proxy must make of that body.
pub(crate) fn result() -> Value {
    json!({ "content": [{ "type": "text", "text": body().to_string() }], "structuredContent": body() })
}
