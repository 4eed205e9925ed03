//! Converts the keywords that hold no subschema, such as `minimum` and `enum`.
//!
//! A keyword with an invalid value is left out. The API checks its own input, so a looser schema
//! costs nothing but a hint.

use std::collections::HashSet;

use super::model::{Keyword, KeywordValue, as_declared_type};
use super::name_list;
use crate::document::DocumentError;
use crate::document::limits::ReadBudget;
use crate::document::node::Node;
use crate::document::syntax::json_number;
use crate::document::text::json_string;

/// The longest `enum`, `const` or `dependentRequired`.
const MAX_VALUE_BYTES: usize = 16 << 10;
/// The longest `pattern`, `format` or media type.
const MAX_TEXT_BYTES: usize = 1000;
/// The most groups in a pattern. The check of a pattern recurses into each.
const MAX_PATTERN_GROUPS: usize = 64;

const COUNTS: [&str; 8] = [
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
];

pub(super) fn assertions(
    schema: &Node,
    is_nullable: bool,
    budget: &ReadBudget,
) -> Result<Vec<Keyword>, DocumentError> {
    let mut keywords = Vec::new();
    let mut add = |keyword, json: Option<String>| {
        keywords.extend(json.map(|json| (keyword, KeywordValue::Data(json.into()))));
    };
    let text = |key| schema.get(key).as_str().filter(|text| text.len() <= MAX_TEXT_BYTES);
    let number = |key| json_number(schema.get(key).text()?);
    let size = |json: &str| json.parse::<f64>().unwrap_or_default();

    for keyword in ["format", "contentEncoding", "contentMediaType"] {
        add(keyword, text(keyword).map(json_string));
    }
    match schema.member("const") {
        Some(value) if is_nullable => {
            add("enum", enumeration(schema, std::slice::from_ref(value), true, budget)?);
        }
        Some(value) => add("const", bounded_json(value, budget)?),
        None => add("enum", enumeration(schema, schema.get("enum").items(), is_nullable, budget)?),
    }
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        // Before OpenAPI 3.1, the second keyword is a flag that changes the first.
        if schema.get(exclusive).is_true() {
            add(exclusive, number(bound));
        } else {
            add(bound, number(bound));
            add(exclusive, number(exclusive));
        }
    }
    add("multipleOf", number("multipleOf").filter(|json| size(json) > 0.0));
    for keyword in COUNTS {
        add(keyword, number(keyword).filter(|it| size(it) >= 0.0 && size(it).fract() == 0.0));
    }
    budget.add_steps(text("pattern").map_or(0, str::len) / 4)?;
    add("pattern", text("pattern").filter(|pattern| is_usable_pattern(pattern)).map(json_string));
    add("uniqueItems", schema.get("uniqueItems").is_true().then(|| "true".into()));
    add("dependentRequired", dependent_required(schema.get("dependentRequired"), budget)?);
    Ok(keywords)
}

/// Whether the pattern is in JSON Schema's dialect. Documents also have Java's and Ruby's.
pub(super) fn is_usable_pattern(pattern: &str) -> bool {
    pattern.len() <= MAX_TEXT_BYTES
        && pattern.matches('(').count() <= MAX_PATTERN_GROUPS
        // With the delimiters of a JavaScript literal, it would match nothing.
        && !pattern.starts_with("/^")
        && jsonschema_regex::is_valid_ecma_regex(pattern)
}

fn bounded_json(value: &Node, budget: &ReadBudget) -> Result<Option<String>, DocumentError> {
    let json = value.to_json(MAX_VALUE_BYTES);
    budget.add_steps(1 + json.as_ref().map_or(MAX_VALUE_BYTES, String::len) / 32)?;
    Ok(json)
}

fn enumeration(
    schema: &Node,
    values: &[Node],
    is_nullable: bool,
    budget: &ReadBudget,
) -> Result<Option<String>, DocumentError> {
    // A common slip puts the `enum` of an array's items on the array.
    let is_misplaced = schema.get("type").as_str() == Some("array")
        && values.first().is_some_and(|value| value.text().is_some());
    if values.is_empty() || is_misplaced {
        return Ok(None);
    }
    let (mut seen, mut list) = (HashSet::new(), String::new());
    for value in values.iter().chain(is_nullable.then_some(&Node::Null)) {
        let json = bounded_json(&as_declared_type(schema, value), budget)?;
        let Some(json) = json.filter(|_| list.len() < MAX_VALUE_BYTES) else { return Ok(None) };
        if seen.insert(json.clone()) {
            list.extend([if list.is_empty() { "[" } else { "," }, &json]);
        }
    }
    Ok(Some(list + "]"))
}

fn dependent_required(value: &Node, budget: &ReadBudget) -> Result<Option<String>, DocumentError> {
    if value.members().is_empty() || bounded_json(value, budget)?.is_none() {
        return Ok(None);
    }
    let members = value.members().iter().filter_map(|(name, others)| {
        let others = name_list(others.items().iter().filter_map(Node::text))?;
        Some(format!("{}:{others}", json_string(name)))
    });
    Ok(Some(format!("{{{}}}", members.collect::<Vec<_>>().join(","))))
}
