use serde_json::{Map, Value, json};

use super::{body_schema, input_schema, only, read, with_paths};
use crate::{BodyEncoding, ParameterStyle, RequestBody, RestApi};

fn with_content(content: impl Into<Value>) -> RestApi {
    read(with_paths(json!({ "/a": { "post": { "requestBody": { "content": content.into() } } } })))
}

fn body(api: &RestApi) -> &RequestBody {
    only(api).body.as_ref().unwrap()
}

#[test]
fn the_best_media_type_is_chosen() {
    let ranked = [
        ("application/vnd.a+json", "application/vnd.a+json", "Json"),
        ("*/*", "application/json", "Json"),
        ("application/x-www-form-urlencoded", "application/x-www-form-urlencoded", "Form([])"),
        ("multipart/form-data; boundary=a", "multipart/form-data", "Multipart([])"),
        ("Text/XML; charset=latin1", "text/xml; charset=utf-8", "Text"),
        ("image/*", "application/octet-stream", "Binary"),
    ];
    for (at, (_, sent, encoding)) in ranked.iter().enumerate() {
        let content: Map<_, _> = ranked[at..].iter().map(|it| (it.0.into(), json!({}))).collect();
        let api = with_content(content);
        assert_eq!(body(&api).media_type, sent);
        assert_eq!(format!("{:?}", body(&api).encoding), *encoding);
    }
}

#[test]
fn a_binary_body_is_said_to_be_base64() {
    let api =
        with_content(json!({ "*/*": { "schema": { "type": "string", "format": "binary" } } }));
    let expected = json!({
        "type": "string",
        "description": "The bytes of the body (`application/octet-stream`), in base64.",
        "contentMediaType": "application/octet-stream",
        "contentEncoding": "base64",
    });
    assert_eq!(body_schema(&api), expected);
}

#[test]
fn each_spelling_of_a_file_becomes_a_file_object() {
    let binary = json!({ "type": "string", "format": "binary" });
    let properties = json!({
        "a": binary,
        "b": { "type": "array", "items": binary },
        "c": { "anyOf": [{ "contentMediaType": "application/octet-stream" }, { "type": "null" }] },
        "d": {},
        "e": { "type": "string", "format": "byte" },
    });
    let encoding = json!({ "a": { "contentType": "image/png, image/gif" }, "d": { "contentType": "image/png" } });
    let media =
        json!({ "schema": { "allOf": [{ "properties": properties }] }, "encoding": encoding });
    let api = with_content(json!({ "multipart/form-data": media }));
    let BodyEncoding::Multipart(fields) = &body(&api).encoding else { panic!() };
    let found: Vec<_> = fields.iter().map(|it| (it.is_file, it.media_type.is_some())).collect();
    assert_eq!(found, [(true, false), (true, false), (true, false), (true, true), (false, false)]);
    let (schema, file) = (input_schema(only(&api)), json!({ "$ref": "#/$defs/a" }));
    let fields = &schema["properties"]["body"]["properties"];
    assert_eq!([&fields["a"], &fields["b"]["items"], &fields["c"], &fields["d"]], [&file; 4]);
    assert_eq!(schema["$defs"]["a"]["required"], json!(["filename"]));
}

#[test]
fn swaggers_form_data_is_a_form_unless_it_has_a_file() {
    let with_type = |kind: &str| {
        let field = json!({
            "in": "formData", "name": "a", "type": kind, "required": true, "collectionFormat": "pipes",
        });
        let paths = json!({ "/a": { "post": { "parameters": [field] } } });
        read(json!({ "swagger": "2.0", "consumes": ["application/json"], "paths": paths }))
    };
    let form = with_type("array");
    let BodyEncoding::Form(fields) = &body(&form).encoding else { panic!() };
    assert_eq!((fields[0].style, body(&form).is_required), (ParameterStyle::PipeDelimited, true));
    assert_eq!(body_schema(&form)["required"], json!(["a"]));
    assert!(
        matches!(&body(&with_type("file")).encoding, BodyEncoding::Multipart(it) if it[0].is_file)
    );
}

#[test]
fn a_get_keeps_its_body_unless_that_is_an_empty_form() {
    let empty =
        json!({ "schema": { "type": "object", "properties": {}, "additionalProperties": false } });
    for (media_type, has_body) in
        [("application/json", true), ("application/x-www-form-urlencoded", false)]
    {
        let get = json!({ "requestBody": { "content": { media_type: empty } } });
        let api = read(with_paths(json!({ "/a": { "get": get } })));
        assert_eq!(only(&api).body.is_some(), has_body);
    }
}

#[test]
fn an_object_in_a_form_is_json_unless_it_has_a_style() {
    let object = json!({ "type": "object" });
    let media = json!({
        "schema": { "properties": { "a": object, "b": object, "c": { "type": "array" } } },
        "encoding": { "b": { "style": "deepObject" } },
    });
    let api = with_content(json!({ "application/x-www-form-urlencoded": media }));
    let BodyEncoding::Form(fields) = &body(&api).encoding else { panic!() };
    let styles: Vec<_> = fields.iter().map(|field| field.style).collect();
    assert_eq!(styles, [ParameterStyle::Json, ParameterStyle::DeepObject, ParameterStyle::Form]);
}
