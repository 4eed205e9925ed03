mod bodies;
mod limits;
mod operations;
mod references;
mod schemas;
mod syntax;

use bytes::Bytes;
use serde_json::{Value, json};
use url::Url;

use crate::{DocumentError, DocumentOptions, RestApi, RestOperation};

/// Reads `text` as `file:///api/root`, with `files` beside it.
fn read_with(
    text: impl AsRef<[u8]>,
    options: &DocumentOptions,
    files: &[(&str, &str)],
) -> Result<RestApi, DocumentError> {
    let location = Url::parse("file:///api/root").unwrap();
    let mut load = |url: &Url| {
        let file = files.iter().find(|(name, _)| location.join(name).unwrap() == *url);
        file.map(|(_, text)| Bytes::from(text.to_string())).ok_or("it is not allowed".to_owned())
    };
    RestApi::read(&Bytes::copy_from_slice(text.as_ref()), &location, options, &mut load)
}

fn read(text: impl ToString) -> RestApi {
    read_with(text.to_string(), &DocumentOptions::default(), &[]).unwrap()
}

fn refusal(text: impl ToString) -> String {
    read_with(text.to_string(), &DocumentOptions::default(), &[]).unwrap_err().to_string()
}

fn with_paths(paths: Value) -> Value {
    json!({ "openapi": "3.0.3", "paths": paths })
}

/// A document whose one operation takes a JSON body.
fn with_body(version: &str, body: Value, schemas: Value) -> Value {
    let body = json!({ "content": { "application/json": { "schema": body } } });
    json!({
        "openapi": version,
        "paths": { "/a": { "post": { "requestBody": body } } },
        "components": { "schemas": schemas },
    })
}

fn named(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn only(api: &RestApi) -> &RestOperation {
    assert_eq!((api.operations.len(), &api.left_out[..]), (1, &[][..]));
    &api.operations[0]
}

fn input_schema(operation: &RestOperation) -> Value {
    operation.definition.decode::<Value>().unwrap()["inputSchema"].take()
}

fn body_schema(api: &RestApi) -> Value {
    input_schema(only(api))["properties"]["body"].take()
}

fn names(api: &RestApi) -> Vec<&str> {
    api.operations.iter().map(|operation| &*operation.name).collect()
}
