//! Decides which schemas one tool has, how much of each, and which of them go into `$defs`.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;

use super::SchemaGraph;
use super::model::{Keyword, KeywordValue, Schema, SchemaAnnotations, SchemaId, applies_in_place};
use crate::document::limits::ReadError;

const UNLIMITED: usize = usize::MAX;
/// The longest `enum` in a schema whose branches are cut.
const MAX_CUT_ENUM_BYTES: usize = 1000;

/// How much of its schemas a tool has. The arguments are at depth 1, and their properties at 2.
#[derive(Clone, Copy)]
pub(super) struct SchemaDetail {
    has_examples: bool,
    /// The last depth with descriptions.
    described_depth: usize,
    /// The depth at which a schema loses its subschemas.
    cut_depth: usize,
}

impl SchemaDetail {
    /// From the most detail to little.
    pub(super) const STEPS: [Self; 12] = [
        Self { has_examples: true, ..Self::new(UNLIMITED, UNLIMITED) },
        Self::new(UNLIMITED, UNLIMITED),
        Self::new(4, UNLIMITED),
        Self::new(3, UNLIMITED),
        Self::new(2, UNLIMITED),
        Self::new(2, 8),
        Self::new(2, 6),
        Self::new(2, 4),
        Self::new(2, 3),
        Self::new(2, 2),
        Self::new(1, 2),
        Self::new(1, 1),
    ];
    /// Only the arguments' names and types.
    pub(super) const LEAST: Self = Self::new(0, 1);

    const fn new(described_depth: usize, cut_depth: usize) -> Self {
        Self { has_examples: false, described_depth, cut_depth }
    }

    pub(super) fn annotations(self, all: &SchemaAnnotations, depth: usize) -> SchemaAnnotations {
        let is_described = depth <= self.described_depth;
        SchemaAnnotations {
            title: all.title.clone().filter(|_| is_described),
            description: all.description.clone().filter(|_| is_described),
            default: all.default.clone().filter(|_| self.described_depth > 0),
            examples: all.examples.clone().filter(|_| self.has_examples),
            is_deprecated: all.is_deprecated,
        }
    }

    /// Whether a keyword stays. What is left out only ever makes the schema allow more.
    pub(super) fn keeps(self, (keyword, value): &Keyword, depth: usize) -> bool {
        match (*keyword, value) {
            _ if self.cut_depth == UNLIMITED || depth == 0 => true,
            _ if self.described_depth == 0 => false,
            // These refuse more when the schemas that they depend on allow more.
            ("not" | "if" | "then" | "else" | "maxContains", _) => false,
            ("unevaluatedItems" | "unevaluatedProperties", _) => false,
            ("enum", KeywordValue::Data(json)) => json.len() <= MAX_CUT_ENUM_BYTES,
            ("required", _) => depth < self.cut_depth,
            (_, KeywordValue::Data(_)) => true,
            _ => depth < self.cut_depth,
        }
    }
}

pub(super) struct PlannedSchema {
    pub(super) schema: Rc<Schema>,
    /// The least depth at which the tool uses the schema.
    pub(super) depth: usize,
    pub(super) uses: usize,
}

/// The schemas that `root` leads to, unless they plainly take more than `max_bytes`.
pub(super) fn plan(
    graph: &mut SchemaGraph,
    root: SchemaId,
    detail: SchemaDetail,
    max_bytes: usize,
) -> Result<Option<HashMap<SchemaId, PlannedSchema>>, ReadError> {
    let mut planned = HashMap::<SchemaId, PlannedSchema>::new();
    // The queue is in order of depth, so each schema is first met at its least.
    let mut waiting = VecDeque::from([(root, 0)]);
    let (mut bytes, mut steps) = (0, 0);
    while let Some((id, depth)) = waiting.pop_front().filter(|_| bytes <= max_bytes) {
        if let Some(known) = planned.get_mut(&id) {
            known.uses += 1;
            continue;
        }
        let schema = graph.get(id)?;
        match schema.base {
            Some(base) => waiting.push_front((base, depth)),
            None => bytes += schema.types.map_or(0, |_| r#""type":"null""#.len()),
        }
        for (keyword, value) in schema.keywords.iter().filter(|it| detail.keeps(it, depth)) {
            bytes += keyword.len();
            for subschema in value.subschemas().take(max_bytes) {
                (bytes, steps) = (bytes + "{},".len(), steps + 1);
                match applies_in_place(keyword) {
                    true => waiting.push_front((subschema, depth)),
                    false => waiting.push_back((subschema, depth + 1)),
                }
            }
        }
        steps += 1;
        planned.insert(id, PlannedSchema { schema, depth, uses: 1 });
    }
    graph.writing_steps += steps;
    Ok((bytes <= max_bytes).then_some(planned))
}
