//! Writes a tool's `inputSchema`, with as much detail as fits.

use std::collections::{HashMap, HashSet};

use super::model::{KeywordValue, SchemaAnnotations, SchemaId};
use super::plan::{PlannedSchema, SchemaDetail, plan};
use super::{SchemaGraph, definition_name};
use crate::document::limits::ReadError;
use crate::document::text::json_string;

/// The most subschemas within each other. A deeper one goes into `$defs`, since parsers limit depth.
const MAX_NESTING: usize = 20;
/// A schema up to this size, with no subschemas, is repeated at each use.
const MAX_REPEATED_BYTES: usize = 200;

/// Writes the schema `root`. Only one with very many arguments is larger than `max_bytes`.
pub(in crate::document) fn write_input_schema(
    graph: &mut SchemaGraph,
    root: SchemaId,
    max_bytes: usize,
) -> Result<String, ReadError> {
    for detail in SchemaDetail::STEPS {
        if let Some(json) = write(graph, root, detail, max_bytes)? {
            return Ok(json);
        }
    }
    Ok(write(graph, root, SchemaDetail::LEAST, usize::MAX)?.unwrap_or_default())
}

fn write(
    graph: &mut SchemaGraph,
    root: SchemaId,
    detail: SchemaDetail,
    max_bytes: usize,
) -> Result<Option<String>, ReadError> {
    let Some(planned) = plan(graph, root, detail, max_bytes)? else { return Ok(None) };
    let mut writer = SchemaWriter {
        graph,
        planned: &planned,
        detail,
        max_bytes,
        json: String::new(),
        definitions: Vec::new(),
        names: HashMap::new(),
        taken_names: HashSet::new(),
    };
    let fits = writer.whole(root).is_some();
    let json = writer.json;
    graph.writing_steps += json.len() / 16;
    Ok(fits.then_some(json))
}

/// Each method that writes returns `None` once the schema is too large.
struct SchemaWriter<'a, 'g> {
    graph: &'a SchemaGraph<'g>,
    planned: &'a HashMap<SchemaId, PlannedSchema>,
    detail: SchemaDetail,
    max_bytes: usize,
    json: String,
    /// The content of `$defs`, in order of first use.
    definitions: Vec<SchemaId>,
    names: HashMap<SchemaId, String>,
    taken_names: HashSet<String>,
}

impl SchemaWriter<'_, '_> {
    fn whole(&mut self, root: SchemaId) -> Option<()> {
        self.object(root, "", 0)?;
        if self.definitions.is_empty() {
            return Some(());
        }
        self.json.pop();
        self.key("$defs")?;
        self.push("{")?;
        let mut written = 0;
        while let Some(&id) = self.definitions.get(written) {
            let name = self.names.get(&id)?.clone();
            self.key(&name)?;
            self.object(id, &name, 0)?;
            written += 1;
        }
        self.push("}}")
    }

    /// Writes a schema, or a reference to it. `place` names it if the document does not.
    fn object(&mut self, mut id: SchemaId, place: &str, nesting: usize) -> Option<()> {
        let (planned, detail) = (self.planned, self.detail);
        let mut annotations = SchemaAnnotations::default();
        let mut is_definition = nesting == 0;
        self.push("{")?;
        let PlannedSchema { schema, depth, .. } = loop {
            let entry = planned.get(&id)?;
            if !is_definition && !is_inlined(entry, detail, nesting) {
                let name = self.define(id, place);
                self.member("$ref", &format!("\"#/$defs/{name}\""))?;
                self.annotations(&annotations)?;
                return self.push("}");
            }
            annotations =
                annotations.or(&detail.annotations(&entry.schema.annotations, entry.depth));
            match entry.schema.base {
                Some(base) => (id, is_definition) = (base, false),
                None => break entry,
            }
        };
        if let Some(types) = schema.types {
            self.member("type", &types.to_json())?;
        }
        self.annotations(&annotations)?;
        for (keyword, value) in schema.keywords.iter().filter(|it| detail.keeps(it, *depth)) {
            self.key(keyword)?;
            self.value(keyword, value, place, nesting + 1)?;
        }
        self.push("}")
    }

    fn value(
        &mut self,
        keyword: &str,
        value: &KeywordValue,
        place: &str,
        nesting: usize,
    ) -> Option<()> {
        match value {
            KeywordValue::Data(json) => self.push(json),
            KeywordValue::One(SchemaGraph::CLOSED) => self.push("false"),
            KeywordValue::One(SchemaGraph::OPEN) if keyword == "additionalProperties" => {
                self.push("true")
            }
            KeywordValue::One(id) => self.object(*id, place, nesting),
            KeywordValue::List(ids) => {
                self.push("[")?;
                for id in ids {
                    self.separate();
                    self.object(*id, place, nesting)?;
                }
                self.push("]")
            }
            KeywordValue::Map(named) => {
                self.push("{")?;
                for (name, id) in named {
                    self.key(name)?;
                    self.object(*id, name, nesting)?;
                }
                self.push("}")
            }
        }
    }

    fn annotations(&mut self, annotations: &SchemaAnnotations) -> Option<()> {
        let SchemaAnnotations { title, description, default, examples, is_deprecated } =
            annotations;
        for (keyword, text) in [("title", title), ("description", description)] {
            text.iter().try_for_each(|text| self.member(keyword, &json_string(text)))?;
        }
        for (keyword, json) in [("default", default), ("examples", examples)] {
            json.iter().try_for_each(|json| self.member(keyword, json))?;
        }
        if *is_deprecated { self.member("deprecated", "true") } else { Some(()) }
    }

    /// Gives the schema a place in `$defs`, and returns its name there.
    fn define(&mut self, id: SchemaId, place: &str) -> String {
        if let Some(name) = self.names.get(&id) {
            return name.clone();
        }
        let mut name = self.graph.name_of(id).unwrap_or_else(|| definition_name(place));
        while name.is_empty() || !self.taken_names.insert(name.clone()) {
            name = format!("{name}_{}", self.definitions.len());
        }
        self.definitions.push(id);
        self.names.insert(id, name.clone());
        name
    }

    fn member(&mut self, key: &str, json: &str) -> Option<()> {
        self.key(key)?;
        self.push(json)
    }

    fn key(&mut self, key: &str) -> Option<()> {
        if key.len() > self.max_bytes {
            return None;
        }
        self.separate();
        self.push(&json_string(key))?;
        self.push(":")
    }

    fn separate(&mut self) {
        if !self.json.ends_with(['{', '[']) {
            self.json.push(',');
        }
    }

    fn push(&mut self, json: &str) -> Option<()> {
        (self.json.len() + json.len() <= self.max_bytes).then(|| self.json.push_str(json))
    }
}

/// Whether a schema is written where it is used. One in a cycle is used twice, so it is not.
fn is_inlined(entry: &PlannedSchema, detail: SchemaDetail, nesting: usize) -> bool {
    let PlannedSchema { schema, depth, uses } = entry;
    let (mut bytes, mut is_leaf) =
        (detail.annotations(&schema.annotations, *depth).size(), schema.base.is_none());
    for (_, value) in schema.keywords.iter().filter(|it| detail.keeps(it, *depth)) {
        match value {
            KeywordValue::Data(json) => bytes += json.len(),
            KeywordValue::One(SchemaGraph::OPEN | SchemaGraph::CLOSED) => {}
            _ => is_leaf = false,
        }
    }
    match *uses {
        1 => is_leaf || nesting < MAX_NESTING,
        _ => is_leaf && bytes <= MAX_REPEATED_BYTES,
    }
}
