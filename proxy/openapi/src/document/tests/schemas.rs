use serde_json::{Value, json};

use super::{body_schema, input_schema, named, only, read, with_body};

fn converted(version: &str, schema: Value) -> Value {
    body_schema(&read(with_body(version, schema, json!({}))))
}

#[test]
fn keywords_of_openapi_become_those_of_json_schema() {
    for (schema, expected) in [
        (
            json!({ "type": "string", "nullable": true, "enum": ["a"], "example": "a", "xml": {} }),
            json!({ "type": ["string", "null"], "enum": ["a", null], "examples": ["a"] }),
        ),
        (
            json!({ "type": "integer", "x-nullable": true, "x-mcp-header": "A", "$id": "a" }),
            json!({ "type": ["integer", "null"] }),
        ),
        (
            json!({ "minimum": 1, "exclusiveMinimum": true, "maximum": 9, "exclusiveMaximum": false }),
            json!({ "exclusiveMinimum": 1, "maximum": 9 }),
        ),
        (
            json!({ "items": [{ "type": "file" }], "additionalItems": false }),
            json!({ "prefixItems": [{ "type": "string" }], "items": false }),
        ),
        (
            json!({ "properties": { "a": { "required": true }, "b": false } }),
            json!({ "properties": { "a": {}, "b": { "not": {} } }, "required": ["a"] }),
        ),
        (
            json!({ "type": "odd", "pattern": "(", "minLength": -1, "enum": [], "required": [] }),
            json!({}),
        ),
        (json!({ "not": { "pattern": "(" } }), json!({})),
        (
            json!({ "type": "array", "maxItems": "3" }),
            json!({ "type": "array", "items": {}, "maxItems": 3 }),
        ),
    ] {
        assert_eq!(converted("3.0.0", schema), expected);
    }
}

#[test]
fn names_and_data_that_look_like_keywords_stay() {
    let data = json!({ "$ref": "#/nowhere", "readOnly": true, "x-mcp-header": "A" });
    let text = json!({ "type": "string" });
    let schema = json!({
        "properties": { "$ref": text, "type": text, "example": text, "readOnly": text, "$id": text },
        "required": ["$ref", "readOnly"],
        "default": data,
        "enum": [data],
        "additionalProperties": { "const": data },
    });
    assert_eq!(converted("3.1.0", schema.clone()), schema);
}

#[test]
fn read_only_properties_go_whichever_part_marks_or_requires_them() {
    let schemas = json!({
        "Id": { "type": "integer", "readOnly": true },
        "Base": {
            "type": "object",
            "required": ["owner", "name"],
            "properties": { "id": { "allOf": [named("Id")] }, "owner": {}, "name": { "type": "string" } },
        },
    });
    let own = json!({
        "required": ["id"],
        "properties": { "owner": { "readOnly": true }, "name": { "maxLength": 3 } },
    });
    let api = read(with_body("3.0.0", json!({ "allOf": [named("Base"), own] }), schemas));
    let name = json!({ "type": "string", "maxLength": 3 });
    let expected =
        json!({ "type": "object", "properties": { "name": name }, "required": ["name"] });
    assert_eq!(body_schema(&api), expected);
}

#[test]
fn parts_that_set_one_keyword_both_apply() {
    let schema = json!({ "allOf": [{ "type": "number", "minimum": 1 }, { "type": "integer", "minimum": 5 }] });
    let expected = json!({ "type": "integer", "minimum": 1, "allOf": [{ "minimum": 5 }] });
    assert_eq!(converted("3.0.0", schema), expected);
}

#[test]
fn only_shared_and_circular_schemas_are_definitions() {
    let schemas = json!({
        "Tree": { "properties": { "children": { "items": named("Tree") }, "once": named("Once") } },
        "Once": { "properties": { "a": named("Small"), "b": named("Small") } },
        "Small": { "type": "string" },
        "Unused": { "$ref": "#/nowhere" },
    });
    let body = json!({ "description": "A tree.", "nullable": true, "allOf": [named("Tree")] });
    let (tree, text) = (json!({ "$ref": "#/$defs/Tree" }), json!({ "type": "string" }));
    let once = json!({ "properties": { "a": text, "b": text } });
    let expected = json!({
        "type": "object",
        "properties": { "body": { "description": "A tree.", "anyOf": [tree, { "type": "null" }] } },
        "additionalProperties": false,
        "$defs": { "Tree": { "properties": { "children": { "items": tree }, "once": once } } },
    });
    assert_eq!(input_schema(only(&read(with_body("3.0.0", body, schemas)))), expected);
}

#[test]
fn keywords_beside_a_reference_count_since_3_1() {
    let body = json!({ "$ref": "#/components/schemas/A", "maxLength": 3, "description": "Own." });
    for (version, length) in [("3.0.0", Value::Null), ("3.1.0", json!(3))] {
        let schemas = json!({ "A": { "type": "string", "description": "Shared." } });
        let schema = body_schema(&read(with_body(version, body.clone(), schemas)));
        let found = [&schema["type"], &schema["description"], &schema["maxLength"]];
        assert_eq!(found, [&json!("string"), &json!("Own."), &length]);
    }
}

#[test]
fn subtypes_that_include_their_parent_make_no_endless_schema() {
    let kind = |property: &str| json!({ "allOf": [named("Pet"), { "required": [property] }] });
    let schemas = json!({
        "Pet": { "oneOf": [named("Cat"), named("Dog")], "discriminator": { "propertyName": "kind" } },
        "Cat": kind("purrs"),
        "Dog": kind("barks"),
    });
    let expected = json!({
        "description": "`kind` names the kind: `Cat`, `Dog`.",
        "anyOf": [{ "required": ["purrs"] }, { "required": ["barks"] }],
    });
    assert_eq!(body_schema(&read(with_body("3.0.0", named("Pet"), schemas))), expected);
}
