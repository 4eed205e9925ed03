use serde_json::json;

use super::{
    body_schema, input_schema, named, names, only, read, read_with, with_body, with_paths,
};
use crate::DocumentOptions;

#[test]
fn a_reference_is_relative_to_the_file_that_holds_it() {
    let root = with_paths(json!({ "/a": { "$ref": "paths/a%20b.yaml#/~1a~0" } }));
    let files = [
        (
            "paths/a b.yaml",
            "/a~:\n  parameters: [{ $ref: '#/list/0' }]\n  put: { requestBody: { $ref: body.json } }\n\
             list: [{ name: q, in: query, schema: { $ref: '../text.yaml' } }]",
        ),
        ("paths/body.json", r#"{"content":{"text/plain":{"schema":{"$ref":"../text.yaml#"}}}}"#),
        ("text.yaml", "{ type: string, maxLength: 3 }"),
    ];
    let api = read_with(root.to_string(), &DocumentOptions::default(), &files).unwrap();
    let properties = &input_schema(only(&api))["properties"];
    assert_eq!([&properties["q"]["maxLength"], &properties["body"]["maxLength"]], [3, 3]);
}

#[test]
fn identifiers_and_anchors_are_followed_without_the_loader() {
    let schemas = json!({
        "A": {
            "$id": "https://schemas.example/a",
            "prefixItems": [{ "$ref": "#/$defs/own" }, { "$ref": "#near" }, { "$ref": "b" }, named("C")],
            "$defs": { "own": { "const": 1 }, "other": { "$anchor": "near", "const": 2 } },
        },
        "B": { "$id": "https://schemas.example/b", "const": 3 },
        "C": { "const": 4 },
    });
    let items = [1, 2, 3, 4].map(|value| json!({ "const": value }));
    let api = read(with_body("3.1.0", named("A"), schemas));
    assert_eq!(body_schema(&api), json!({ "prefixItems": items }));
}

#[test]
fn a_reference_that_fails_costs_only_its_operation_and_shows_no_secret() {
    for (reference, cause) in [
        ("#/nowhere", "`#/nowhere` leads to nothing"),
        ("#/x-loop", "`#/x-loop` begins a loop"),
        (
            "https://u:hunter2@b.example/c?key=hunter2#/d",
            "`https://b.example/c#/d` cannot be followed",
        ),
        ("broken", "`broken` leads to a file that is not valid YAML at line 1"),
    ] {
        let reference = json!({ "$ref": reference });
        let content = json!({ "application/json": { "schema": { "items": reference } } });
        let mut root = with_paths(json!({
            "/a": reference,
            "/b": { "get": { "parameters": [reference] }, "put": { "requestBody": { "content": content } } },
            "/c": { "get": { "responses": { "200": reference } } },
        }));
        root["x-loop"] = json!({ "$ref": "#/x-loop" });
        let files = [("broken", "*hunter2")];
        let api = read_with(root.to_string(), &DocumentOptions::default(), &files).unwrap();
        assert_eq!((names(&api), api.left_out.len()), (vec!["get_c"], 3));
        for (line, label) in api.left_out.iter().zip(["`/a`", "`GET /b`", "`PUT /b`"]) {
            assert!(line.starts_with(&format!("{label}: the `$ref` to {cause}")), "{line}");
            assert!(!line.contains("hunter2"), "{line}");
        }
    }
}
