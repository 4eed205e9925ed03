//! Turns a document's schemas into JSON Schema 2020-12.
//!
//! Each schema is converted once, when a tool first needs it, into a graph that may have cycles.
//! `writer` then writes the part of the graph that one tool uses.

mod assertions;
mod merge;
mod model;
mod plan;
mod writer;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

pub(super) use self::model::{KeywordValue, Schema, SchemaAnnotations, SchemaId, TypeSet};
pub(super) use self::writer::write_input_schema;
use super::limits::ReadError;
use super::node::Node;
use super::references::{DocumentFiles, MAX_CHAIN, endless_chain, reference_of};
use super::text::json_string;

/// The most alternatives and conditions within each other. Deeper ones allow any value.
const MAX_IN_PLACE_DEPTH: usize = 24;
/// The most bytes of a definition's name in `$defs`.
const MAX_NAME_BYTES: usize = 64;

enum ConversionState {
    Waiting,
    Converting,
    Done(Result<Rc<Schema>, ReadError>),
}

struct GraphEntry {
    /// The document's schemas that a value must match. Holding them keeps their identities unique.
    sources: Vec<Node>,
    state: ConversionState,
}

/// The schemas of one document.
pub(super) struct SchemaGraph<'a> {
    pub(super) files: DocumentFiles<'a>,
    /// Whether keywords beside a `$ref` count, as they do since OpenAPI 3.1.
    has_ref_siblings: bool,
    entries: Vec<GraphEntry>,
    /// Each entry, by the identities of its sources.
    by_sources: HashMap<Vec<usize>, SchemaId>,
    /// The name of each schema in the document's list of schemas, by its identity.
    names: HashMap<usize, Rc<str>>,
    /// Whether a property's schema is `readOnly`.
    read_only: HashMap<SchemaId, bool>,
    in_place_depth: usize,
    /// The work that has gone into writing schemas, including those that did not fit.
    pub(super) writing_steps: usize,
}

impl<'a> SchemaGraph<'a> {
    /// Allows every value.
    pub(super) const OPEN: SchemaId = SchemaId(0);
    /// Allows no value.
    pub(super) const CLOSED: SchemaId = SchemaId(1);
    const NULL: SchemaId = SchemaId(2);

    pub(super) fn new(files: DocumentFiles<'a>, has_ref_siblings: bool) -> Self {
        let root = files.root();
        let named = [root.get("definitions"), root.get("components").get("schemas")];
        let names = named.into_iter().flat_map(Node::members);
        let mut graph = Self {
            names: names.map(|(name, schema)| (schema.identity(), name.clone())).collect(),
            files,
            has_ref_siblings,
            entries: Vec::new(),
            by_sources: HashMap::new(),
            read_only: HashMap::new(),
            in_place_depth: 0,
            writing_steps: 0,
        };
        graph.add(Schema::default());
        graph.add(Schema::default().with("not", KeywordValue::One(Self::OPEN)));
        graph.add(Schema::of_type(TypeSet::NULL));
        graph
    }

    /// Adds a schema that is not in the document.
    pub(super) fn add(&mut self, schema: Schema) -> SchemaId {
        let state = ConversionState::Done(Ok(Rc::new(schema)));
        self.entries.push(GraphEntry { sources: Vec::new(), state });
        SchemaId(self.entries.len() - 1)
    }

    /// Adds `base` with other annotations, such as the description of a parameter.
    pub(super) fn annotated(
        &mut self,
        base: SchemaId,
        annotations: SchemaAnnotations,
    ) -> Result<SchemaId, ReadError> {
        if annotations == SchemaAnnotations::default() {
            return Ok(base);
        }
        self.files.budget.add_steps(4 + annotations.size() / 32)?;
        Ok(self.add(Schema { annotations, base: Some(base), ..Schema::default() }))
    }

    /// The number of one of the document's schemas.
    pub(super) fn id_of(&mut self, node: &Node) -> Result<SchemaId, ReadError> {
        self.id_of_all(std::slice::from_ref(node))
    }

    /// The number of the schema for values that match all of `nodes`.
    fn id_of_all(&mut self, nodes: &[Node]) -> Result<SchemaId, ReadError> {
        let (mut sources, mut seen) = (Vec::new(), HashSet::new());
        for node in nodes {
            match self.skip_bare_references(node)? {
                Node::Bool(false) => return Ok(Self::CLOSED),
                node if node.members().is_empty() || !seen.insert(node.identity()) => {}
                node => sources.push(node),
            }
        }
        if sources.is_empty() {
            return Ok(Self::OPEN);
        }
        let identities: Vec<_> = sources.iter().map(Node::identity).collect();
        if let Some(known) = self.by_sources.get(&identities) {
            return Ok(*known);
        }
        self.files.budget.add_steps(8)?;
        let id = SchemaId(self.entries.len());
        self.entries.push(GraphEntry { sources, state: ConversionState::Waiting });
        self.by_sources.insert(identities, id);
        Ok(id)
    }

    /// Follows references that have nothing beside them.
    fn skip_bare_references(&mut self, start: &Node) -> Result<Node, ReadError> {
        let mut node = start.clone();
        for _ in 0..MAX_CHAIN {
            self.files.budget.add_steps(1)?;
            if node.members().len() > 1 || reference_of(&node).is_none() {
                return Ok(node);
            }
            node = self.files.target(&node)?.unwrap_or_default();
        }
        Err(endless_chain(start))
    }

    /// The number of a subschema that applies to the same value as the schema that is being
    /// converted. A cycle of those would make a validator recurse for ever, so it is cut.
    fn id_in_place(&mut self, node: &Node) -> Result<SchemaId, ReadError> {
        let id = self.id_of(node)?;
        let is_cycle = matches!(self.entries[id.0].state, ConversionState::Converting);
        if is_cycle || self.in_place_depth >= MAX_IN_PLACE_DEPTH {
            return Ok(Self::OPEN);
        }
        self.get(id).map(|_| id)
    }

    pub(super) fn get(&mut self, id: SchemaId) -> Result<Rc<Schema>, ReadError> {
        let entry = &mut self.entries[id.0];
        if let ConversionState::Done(schema) = &entry.state {
            return schema.clone();
        }
        entry.state = ConversionState::Converting;
        let sources = entry.sources.clone();
        self.in_place_depth += 1;
        let schema = self.convert(&sources).and_then(|schema| {
            self.files.budget.add_steps(schema.size() / 16)?;
            Ok(Rc::new(schema))
        });
        self.in_place_depth -= 1;
        self.entries[id.0].state = ConversionState::Done(schema.clone());
        schema
    }

    /// The schema with the content of those that it only annotates.
    pub(super) fn flattened(&mut self, id: SchemaId) -> Result<Schema, ReadError> {
        let mut schema = Schema { base: Some(id), ..Schema::default() };
        while let Some(base) = schema.base {
            let base = self.get(base)?;
            let subschemas = base.keywords.iter().flat_map(|(_, value)| value.subschemas());
            self.files.budget.add_steps(16 + subschemas.count())?;
            let annotations = schema.annotations.or(&base.annotations);
            schema = Schema { annotations, ..Schema::clone(&base) };
        }
        Ok(schema)
    }

    /// The document's name for a schema, in characters that need no escaping in a `$ref`.
    fn name_of(&self, id: SchemaId) -> Option<String> {
        let [source] = &self.entries[id.0].sources[..] else { return None };
        self.names.get(&source.identity()).map(|name| definition_name(name))
    }
}

fn definition_name(name: &str) -> String {
    // Long names, such as `io.k8s.api.core.v1.Pod`, differ at their ends.
    let end = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..];
    end.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_")
}

/// A schema for an object with these properties, each with whether it is required.
pub(super) fn object_schema(properties: &[(Rc<str>, SchemaId, bool)]) -> Schema {
    let named = properties.iter().map(|(name, id, _)| (name.clone(), *id));
    let schema =
        Schema::of_type(TypeSet::OBJECT).with("properties", KeywordValue::Map(named.collect()));
    let required = properties.iter().filter(|(.., is_required)| *is_required);
    match name_list(required.map(|(name, ..)| &**name)) {
        Some(names) => schema.with("required", KeywordValue::Data(names.into())),
        None => schema,
    }
}

/// The distinct names as a JSON array, unless there are none.
fn name_list<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut seen = HashSet::new();
    let names: Vec<_> = names.filter(|name| seen.insert(*name)).map(json_string).collect();
    (!names.is_empty()).then(|| format!("[{}]", names.join(",")))
}
