use serde_json::json;

use super::{body_schema, names, only, read, read_with, refusal};
use crate::{DocumentOptions, default_server_url};

const YAML: &str = "\
swagger: 2.0
info: { title: Pets, version: 1.10 }
x-shared: &shared { in: query, type: string, description: shared }
paths:
  /a:
    get:
      operationId: first
      operationId: 404
      parameters:
        - { name: on, <<: *shared, enum: [on, no, 2024-01-31, 1.0, 007] }
        - { <<: [*shared], name: n, type: number, maximum: 0x10, minimum: .5 }
      responses:
        200: { description: Fine }
---
";

#[test]
fn yaml_is_read_as_people_save_it() {
    let crlf = format!("\u{FEFF}{}", YAML.replace('\n', "\r\n"));
    for text in [YAML.as_bytes(), crlf.as_bytes()] {
        let api = read_with(text, &DocumentOptions::default(), &[]).unwrap();
        assert_eq!((names(&api), api.version.as_deref()), (vec!["404"], Some("1.10")));
        let words = ["on", "no", "2024-01-31", "1.0", "007"];
        let expected = json!({
            "on": { "type": "string", "description": "shared", "enum": words },
            "n": { "type": "number", "description": "shared", "minimum": 0.5, "maximum": 16 },
        });
        assert_eq!(super::input_schema(only(&api))["properties"], expected);
    }
}

#[test]
fn numbers_keep_their_digits_and_properties_their_order() {
    let properties =
        r#"{"z":{"maximum":18446744073709551617},"a":{"default":0.10000000000000000001}}"#;
    let json = format!(
        r#"{{"openapi":"3.1.0","paths":{{"/a":{{"put":{{"requestBody":
        {{"content":{{"*/*":{{"schema":{{"properties":{properties}}}}}}}}}}}}}}}}}"#
    );
    for text in [json.clone(), format!("# YAML\n{json}")] {
        assert!(only(&read(text)).definition.raw().contains(properties));
    }
}

#[test]
fn half_a_surrogate_pair_is_replaced() {
    let text = super::with_body("3.0.0", json!({ "title": "HALF" }), json!({})).to_string();
    let schema = body_schema(&read(text.replace("HALF", r"a\ud83d")));
    assert!(schema["title"].as_str().unwrap().starts_with("a\u{FFFD}"));
}

#[test]
fn errors_give_the_place_and_no_content() {
    for (text, expected) in [
        ("a: b\nhunter2: [*hunter2", "is not valid YAML at line 2"),
        (
            "{\"a\": \"hunter2\" \"b\"}",
            "is not valid JSON: expected `,` or `}` at line 1 column 17",
        ),
        ("hunter2", "is not an OpenAPI document"),
        ("", "is not an OpenAPI document"),
        ("openapi: hunter2", "is in a version other than"),
        ("openapi: 3.0.0\n---\nhunter2: 1", "has a second YAML document at line 3"),
        ("openapi: 3.0.0\npaths: hunter2", "has `paths` that is not an object"),
    ] {
        let error = refusal(text);
        assert!(error.starts_with(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn json_may_have_comments_and_trailing_commas() {
    let text = "// Shop\n{\"openapi\": \"3.0.3\", /* a */ \"servers\": [{\"url\": \"http://a/\"}],\n\
                \"paths\": {\"/a\": {\"get\": {}}},}";

    assert_eq!(names(&read(text)), ["get_a"]);
    assert_eq!(default_server_url(text).unwrap().unwrap().as_str(), "http://a/");
}

#[test]
fn the_default_server_is_the_first_absolute_one() {
    let variables = "{ url: 'https://{region}.example:{port}/v1?k=1', \
                     variables: { region: { default: eu }, port: { default: 8443 } } }";
    for (text, url, base_path) in [
        (
            format!(
                "openapi: 3.0.0\nservers: [{{ url: /v3/ }}, {{ url: 'https://{{a}}' }}, {variables}]"
            ),
            Some("https://eu.example:8443/v1"),
            "/v3",
        ),
        (r#"{"openapi":"3.1.0","servers":[{"url":"v2"}]}"#.into(), None, "/v2"),
        (r#"{"openapi":"3.1.0","servers":[{"url":"ftp://a.example"}]}"#.into(), None, ""),
        (
            "swagger: '2.0'\nschemes: [http, https]\nhost: a.example\nbasePath: /v1".into(),
            Some("https://a.example/v1"),
            "/v1",
        ),
        (r#"{"swagger":"2.0","schemes":["http"],"host":"a:1"}"#.into(), Some("http://a:1/"), ""),
        (
            "openapi: 3.0.0\nservers: [{ url: 'http://a/' }, { url: 'https://b' }, { url: 'https://a' }]".into(),
            Some("https://a/"),
            "",
        ),
        ("swagger: '2.0'\nbasePath: /api/v1".into(), None, "/api/v1"),
    ] {
        let found = default_server_url(&text).unwrap();
        assert_eq!(found.as_ref().map(url::Url::as_str), url, "{text}");
        assert_eq!(read(&text).base_path, base_path, "{text}");
    }
}
