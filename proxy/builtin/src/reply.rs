//! What the built-in tools' definitions, arguments and results have in common.

use rmcp::handler::server::common::schema_for_type;
use rmcp::model::{
    CallToolResult, ContentBlock, Implementation, JsonObject, MetaObject, ServerCapabilities,
    ServerConfig, Tool, ToolAnnotations,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use wyegate_wire::meta;

use crate::Setback;

/// What becomes of a call. A setback is a result too, so that the caller's model gets to read it.
pub(crate) type Answer = Result<CallToolResult, Setback>;

pub(crate) fn server(name: &str, capabilities: ServerCapabilities) -> ServerConfig {
    ServerConfig::new(capabilities)
        .with_server_info(Implementation::new(name, env!("CARGO_PKG_VERSION")))
}

/// A tool whose arguments are an `A`.
pub(crate) fn tool<A: JsonSchema + 'static>(
    name: &'static str,
    description: &'static str,
    is_read_only: bool,
) -> Tool {
    let mut schema = JsonObject::clone(&schema_for_type::<A>());
    schema.retain(|key, _| !matches!(key.as_str(), "$schema" | "title"));
    Tool::new(name, description, schema)
        .with_annotations(ToolAnnotations::new().read_only(is_read_only))
}

pub(crate) fn arguments<A: DeserializeOwned>(given: JsonObject) -> Result<A, Setback> {
    serde_path_to_error::deserialize(serde_json::Value::Object(given))
        .map_err(|error| invalid(&format!("{:.300}", error.to_string())))
}

pub(crate) fn invalid(why: &str) -> Setback {
    format!("Invalid arguments: {why}.").into()
}

/// Refuses an argument of more than `most` characters.
pub(crate) fn ensure_within(name: &str, text: &str, most: usize) -> Result<(), Setback> {
    match text.chars().nth(most) {
        Some(_) => Err(invalid(&format!("`{name}` is longer than {most} characters"))),
        None => Ok(()),
    }
}

pub(crate) fn conclude(answer: Answer) -> CallToolResult {
    answer.unwrap_or_else(|Setback { text, facts }| {
        let facts = facts.map(|facts| JsonObject::from_iter([(meta::REFUSAL.into(), facts)]));
        CallToolResult::error(vec![ContentBlock::text(text)]).with_meta(facts.map(MetaObject))
    })
}
