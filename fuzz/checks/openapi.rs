//! Checks that the reader of OpenAPI documents either refuses a file, or makes tools whose schemas
//! are complete and whose paths can be sent.

use std::collections::BTreeSet;

use http::uri::PathAndQuery;
use serde_json::Value;
use url::Url;
use wyegate_openapi::{
    DocumentOptions, ParameterLocation, RestApi, RestOperation, default_server_url,
};

pub(super) fn check(input: &[u8]) {
    if let Ok(Some(server)) = default_server_url(&String::from_utf8_lossy(input)) {
        assert!(matches!(server.scheme(), "http" | "https"), "{server}");
    }
    let (text, location) = (input.to_vec().into(), Url::parse("file:///api/root").unwrap());
    let mut files = 0..8;
    let mut load = |_: &Url| files.next().map(|_| input.to_vec().into()).ok_or("no more".into());
    let Ok(api) = RestApi::read(&text, &location, &DocumentOptions::default(), &mut load) else {
        return;
    };
    for cause in api.left_out.iter().chain(&api.warnings) {
        assert!(!cause.contains(char::is_control), "{cause:?}");
        assert!(!cause.ends_with("its schema cannot be written"), "{cause}");
    }
    let mut names = BTreeSet::new();
    for operation in &api.operations {
        assert!(names.insert(&operation.name), "{operation:?}");
        assert_arguments_match_schema(operation);
        assert_path_can_be_sent(operation);
    }
}

fn assert_arguments_match_schema(operation: &RestOperation) {
    let tool: Value = serde_json::from_str(operation.definition.raw()).unwrap();
    let schema = &tool["inputSchema"];
    let parameters = operation.parameters.iter().map(|parameter| &parameter.argument);
    let mut arguments: Vec<_> =
        parameters.chain(operation.body.iter().map(|body| &body.argument)).collect();
    arguments.sort();
    let properties: BTreeSet<_> = schema["properties"].as_object().unwrap().keys().collect();
    assert!(properties.into_iter().eq(arguments), "{operation:?}");
    assert_references_resolve(schema, schema);
}

fn assert_references_resolve(schema: &Value, root: &Value) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let subschemas: Vec<&Value> = match (keyword.as_str(), value) {
            ("$ref", _) => {
                let pointer = value.as_str().unwrap().strip_prefix('#').unwrap();
                assert!(root.pointer(pointer).is_some_and(Value::is_object), "{root}");
                continue;
            }
            ("const" | "default" | "enum" | "examples" | "dependentRequired", _) => continue,
            ("properties" | "patternProperties" | "dependentSchemas" | "$defs", _) => {
                value.as_object().unwrap().values().collect()
            }
            (_, Value::Array(items)) => items.iter().collect(),
            _ => vec![value],
        };
        subschemas.into_iter().for_each(|subschema| assert_references_resolve(subschema, root));
    }
}

fn assert_path_can_be_sent(operation: &RestOperation) {
    let mut target = operation.path.clone();
    for parameter in operation.parameters.iter().filter(|it| it.location == ParameterLocation::Path)
    {
        let placeholder = format!("{{{}}}", parameter.name);
        assert!(target.contains(&placeholder), "{operation:?}");
        target = target.replace(&placeholder, "x");
    }
    assert!(target.starts_with('/') && !target.contains(['{', '}', '#']), "{operation:?}");
    let target: PathAndQuery = target.parse().unwrap();
    let path = target.path().to_ascii_lowercase().replace("%2e", ".");
    assert!(!path.split('/').any(|segment| matches!(segment, "." | "..")), "{operation:?}");
}
