//! Arguments in schemas that are more than a list of properties, and members of an argument.

use serde_json::{Value, json};

use super::{call_raw, client_of, first_tool, sent, serve, tool};
use crate::support::config::merged;
use crate::support::{Era, Mock};

/// Each schema before and after `owner` is fixed.
fn schemas_with_owner() -> Vec<(Value, Value)> {
    let text = json!({ "type": "string" });
    vec![
        (json!({}), json!({})),
        (
            json!({
                "properties": { "owner": text, "Owner": text, "a": text }, "minProperties": 2,
                "dependentRequired": { "owner": ["a"], "a": ["owner"] }, "examples": [{ "owner": "x", "a": "y" }],
                "if": { "required": ["owner"] }, "then": { "required": ["a"] },
            }),
            json!({
                "properties": { "a": text }, "minProperties": 1, "dependentRequired": { "a": [] },
                "examples": [{ "a": "y" }],
            }),
        ),
        (
            json!({ "oneOf": [{ "properties": { "owner": { "const": "x" } }, "required": ["owner"] }, { "required": ["a"] }] }),
            json!({ "anyOf": [{ "properties": {} }, { "required": ["a"] }] }),
        ),
        (
            json!({ "$ref": "#/$defs/In", "$defs": { "In": { "properties": { "owner": text, "a": text } } } }),
            json!({ "properties": { "a": text } }),
        ),
        (
            json!({ "properties": { "owner": text, "a": { "$ref": "#/properties/owner" } } }),
            json!({ "properties": { "a": { "$ref": "#/$defs/wyegate_shared_0" } }, "$defs": { "wyegate_shared_0": text } }),
        ),
        (
            json!({ "properties": { "a": { "properties": { "owner": text } }, "owner": text } }),
            json!({ "properties": { "a": { "properties": { "owner": text } } } }),
        ),
    ]
}

#[tokio::test]
async fn fixed_argument_is_taken_out_wherever_the_schema_names_it() {
    let (mock, cases) = (Mock::start(Era::Modern), schemas_with_owner());
    let object = |schema: &Value| merged(json!({ "type": "object" }), schema.clone());
    let names = || (0..cases.len()).map(|index| format!("t{index}"));
    let tools = names()
        .zip(&cases)
        .map(|(name, (it, _))| json!({ "name": name, "inputSchema": object(it) }));
    mock.set_list("tools", tools.collect());
    let fixed = json!({ "arguments": { "owner": { "value": "acme" } } });
    let proxy = serve(&mock, names().map(|name| (name, fixed.clone())).collect(), json!({})).await;
    let ann = client_of(&proxy, "ann");

    let listed = ann.result("tools/list", json!({})).await;

    for (index, (_, expected)) in cases.iter().enumerate() {
        assert_eq!(listed["tools"][index]["inputSchema"], object(expected), "t{index}");
        let arguments = sent(&ann, &format!("up__t{index}"), json!({ "Owner": "theirs" })).await;
        assert_eq!(arguments, json!({ "owner": "acme" }));
    }
    proxy.wait_for_log("in `t1`, callers cannot give `Owner` either").await;
}

#[tokio::test]
async fn key_with_a_dot_reaches_into_an_object_unless_an_argument_has_that_name() {
    let mock = Mock::start(Era::Modern);
    let issue = json!({
        "type": "object", "required": ["owner", "state"],
        "properties": { "owner": {}, "state": {}, "parent": { "$ref": "#/$defs/Issue" } },
    });
    let mut create = tool("create", json!({ "body": { "$ref": "#/$defs/Issue" }, "body.id": {} }));
    create["inputSchema"]["$defs"] = json!({ "Issue": issue });
    mock.set_list("tools", json!([create]));
    let arguments = json!({
        "body.owner": { "from": "caller.user" }, "body.state": { "default": "open" }, "body.id": { "value": 7 },
    });
    let proxy = serve(&mock, json!({ "create": { "arguments": arguments } }), json!({})).await;
    let ann = client_of(&proxy, "ann");

    let schema = first_tool(&ann).await["inputSchema"].take();
    let members = json!({ "state": { "default": "open" }, "parent": { "$ref": "#/$defs/Issue" } });
    assert_eq!(
        schema["properties"],
        json!({ "body": { "type": "object", "properties": members } })
    );
    assert_eq!(schema["$defs"]["Issue"], issue);
    let expected = |state| json!({ "body": { "owner": "ann", "state": state }, "body.id": 7 });
    let posing = json!({ "body": { "OWNER": "bob", "state": "shut" }, "body.owner": "bob" });
    assert_eq!(sent(&ann, "up__create", posing).await, expected("shut"));
    assert_eq!(sent(&ann, "up__create", json!({})).await, expected("open"));
    for unclear in [
        r#"{"body":{},"body":{"owner":"bob"}}"#,
        r#"{"Body":{"owner":"bob"}}"#,
        r#"{"body":"owner=bob"}"#,
    ] {
        assert_eq!(
            call_raw(&ann, "up__create", unclear).await["error"]["code"],
            -32602,
            "{unclear}"
        );
    }
    assert_eq!(mock.received("tools/call").len(), 2);
}
