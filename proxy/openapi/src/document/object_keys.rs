//! Finds the keys that a parameter's schema gives an object.

use super::limits::ReadError;
use super::schema::{KeywordValue, SchemaGraph, SchemaId, TypeSet};
use crate::{ObjectKeys, ParameterStyle};

/// How far the search goes into alternatives.
const MAX_DEPTH: usize = 4;

/// The keys that the schema `id` describes, if the style sends them as names of their own. A schema
/// that does not say "object" describes none.
pub(super) fn spread_keys(
    id: SchemaId,
    style: ParameterStyle,
    explode: bool,
    graph: &mut SchemaGraph,
) -> Result<ObjectKeys, ReadError> {
    let mut names = Vec::new();
    let is_open = style.spreads_objects(explode) && add_keys(id, graph, 0, &mut names)?;
    Ok(if is_open { ObjectKeys::Any } else { ObjectKeys::Only(names) })
}

/// Adds the schema's properties to `names`, and returns whether it is meant to have any other key.
fn add_keys(
    id: SchemaId,
    graph: &mut SchemaGraph,
    depth: usize,
    names: &mut Vec<String>,
) -> Result<bool, ReadError> {
    let schema = graph.flattened(id)?;
    let before = names.len();
    let mut is_open = false;
    for (keyword, value) in &schema.keywords {
        match (*keyword, value) {
            ("properties", KeywordValue::Map(properties)) => {
                graph
                    .files
                    .budget
                    .add_steps(properties.iter().map(|(name, _)| name.len() / 8).sum())?;
                names.extend(properties.iter().map(|(name, _)| name.to_string()));
            }
            ("additionalProperties", KeywordValue::One(other)) => {
                is_open |= *other != SchemaGraph::CLOSED;
            }
            ("anyOf" | "allOf", parts) if depth < MAX_DEPTH => {
                for part in parts.subschemas() {
                    is_open |= add_keys(part, graph, depth + 1, names)?;
                }
            }
            _ => {}
        }
    }
    let is_object = schema.types.is_some_and(|types| types.common(TypeSet::OBJECT).is_some());
    let is_free_form = names.len() == before && schema.keyword("additionalProperties").is_none();
    Ok(is_open || (is_object && is_free_form))
}
