//! Each of these runs on a test's thread, whose stack has 2 MiB.

use bytes::Bytes;
use serde_json::{Map, Value, json};
use url::Url;

use super::{body_schema, input_schema, named, only, read, read_with, refusal, with_body};
use crate::{DocumentOptions, RestApi, ToolListBounds};

/// A document whose body is `S0`. Each schema is made from a reference to the next.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let mut schemas: Map<_, _> =
        (0..length).map(|at| (format!("S{at}"), link(named(&format!("S{}", at + 1))))).collect();
    schemas.insert(format!("S{length}"), json!({ "type": "string" }));
    with_body("3.1.0", named("S0"), schemas.into())
}

#[test]
fn aliases_that_expand_without_end_are_refused() {
    let mut bomb = "openapi: 3.0.0\na0: &a0 [1]\n".to_owned();
    let mut tower = bomb.clone();
    for at in 1..300 {
        bomb += &format!("a{at}: &a{at} [*a{0}, *a{0}]\n", at - 1);
        tower += &format!("a{at}: &a{at} [*a{}]\n", at - 1);
    }
    assert!(refusal(bomb).starts_with("has more than 4000000 values"));
    assert!(refusal(tower).starts_with("is nested more than 200 levels deep at line 201"));
    assert!(refusal("a: &a [*a]").starts_with("has a YAML alias inside its own anchor"));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(64));
    assert!(refusal(long).starts_with("is larger than 64 MiB"));
}

#[test]
fn nesting_is_read_up_to_the_limit() {
    let nested = |depth: usize| {
        let schema = format!("{}{{}}{}", r#"{"items":"#.repeat(depth), "}".repeat(depth));
        with_body("3.0.0", "HERE".into(), json!({})).to_string().replace(r#""HERE""#, &schema)
    };
    assert!(body_schema(&read(nested(190)))["items"]["items"].is_object());
    assert!(refusal(nested(100_000)).starts_with("is nested more than 200 levels deep"));
}

#[test]
fn files_without_end_are_refused() {
    let root = with_body("3.0.0", json!({ "$ref": "0" }), json!({})).to_string().into();
    let mut loaded = 0;
    let mut load = |_: &Url| {
        loaded += 1;
        let schema = json!({ "allOf": [{ "$ref": loaded.to_string() }, {}] });
        Ok(Bytes::from(schema.to_string()))
    };
    let location = Url::parse("file:///root").unwrap();
    let error =
        RestApi::read(&root, &location, &DocumentOptions::default(), &mut load).unwrap_err();
    assert_eq!(error.to_string(), "is spread over more than 5000 files, as found at `POST /a`");
}

#[test]
fn long_and_doubling_chains_of_schemas_give_small_tools() {
    let links: [fn(Value) -> Value; 5] = [
        |next| json!({ "properties": { "a": next, "b": next } }),
        |next| json!({ "items": next }),
        |next| json!({ "allOf": [next, next] }),
        |next| json!({ "oneOf": [next, next] }),
        |next| json!({ "allOf": [next], "title": "A" }),
    ];
    for link in links {
        let api = read(chain(3000, link));
        assert!(input_schema(only(&api)).to_string().len() <= 64 << 10);
    }
}

#[test]
fn merging_that_grows_with_the_square_is_refused() {
    let own = json!({ "description": "d".repeat(2000) });
    let mut root = chain(600, |next| json!({ "allOf": [next, own] }));
    let paths = (0..600).map(|at| {
        let parameter = json!({ "in": "query", "name": "a", "schema": named(&format!("S{at}")) });
        (format!("/{at}"), json!({ "get": { "parameters": [parameter] } }))
    });
    root["paths"] = paths.collect::<Map<_, _>>().into();
    assert!(refusal(root).starts_with("expands too far"));
}

#[test]
fn a_large_schema_loses_deep_descriptions_before_it_loses_branches() {
    let with_width = |width: usize| {
        let leaf = json!({ "type": "string", "description": "d".repeat(100), "example": "e" });
        let object = |value: Value| {
            let properties: Map<_, _> =
                (0..width).map(|at| (format!("p{at}"), value.clone())).collect();
            json!({ "type": "object", "description": "An object.", "properties": properties })
        };
        body_schema(&read(with_body("3.0.0", object(object(leaf)), json!({}))))["properties"]["p0"]
            .take()
    };
    assert_eq!(with_width(5)["properties"]["p0"]["examples"], json!(["e"]));
    assert_eq!(with_width(40)["properties"]["p0"], json!({ "type": "string" }));
    assert_eq!(with_width(80), json!({ "type": "object", "description": "An object." }));
}

#[test]
fn the_tools_together_fit_the_bounds_on_a_list() {
    let mut root =
        chain(100, |next| json!({ "properties": { "a": next }, "title": "t".repeat(200) }));
    let item = root["paths"]["/a"].take();
    root["paths"] =
        (0..20).map(|at| (format!("/{at}"), item.clone())).collect::<Map<_, _>>().into();
    let within = |items, bytes| {
        let bounds = ToolListBounds { items, bytes };
        read_with(root.to_string(), &DocumentOptions { bounds, ..DocumentOptions::default() }, &[])
    };
    let tools = within(20, 100_000).unwrap().operations;
    let total: usize = tools.iter().map(|tool| tool.definition.raw().len()).sum();
    assert!(tools.len() == 20 && total < 100_000);
    assert!(within(19, 100_000).unwrap_err().to_string().contains("`bounds.list_items` allows 19"));
    assert!(within(20, 1000).unwrap_err().to_string().contains("`bounds.upstream_message_size`"));
}
