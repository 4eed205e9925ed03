//! Follows the `$ref`s in a tool's input schema, and keeps them valid when the schema is edited.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};

use percent_encoding::percent_decode_str;
use wyegate_wire::{Json, JsonObject, Text};

/// How many bytes of a schema may be read for one tool, counting each time that a part is opened.
const MAX_BYTES_READ: usize = 64 << 20;
/// How many bytes may be copied from the targets of references into one tool's schema.
const MAX_BYTES_COPIED: usize = 1 << 20;
/// How deeply references and keywords such as `allOf` may be nested. It also ends a cycle.
const MAX_DEPTH: usize = 32;
const DEFINITION_KEYWORDS: [&str; 2] = ["$defs", "definitions"];

/// A schema is too large, too deep or too circular to be edited.
pub(super) struct SchemaTooComplex;

impl From<SchemaTooComplex> for String {
    fn from(_: SchemaTooComplex) -> Self {
        "its schema is too large or too deeply nested to be changed".into()
    }
}

/// Reads one tool's input schema as its upstream wrote it, within a bound on the work.
pub(super) struct SchemaReader<'a> {
    pub(super) root: &'a Json,
    targets: RefCell<HashMap<String, Option<Json>>>,
    bytes_read: Cell<usize>,
    bytes_copied: Cell<usize>,
}

impl<'a> SchemaReader<'a> {
    pub(super) fn new(root: &'a Json) -> Self {
        Self { root, targets: RefCell::default(), bytes_read: 0.into(), bytes_copied: 0.into() }
    }

    /// The members of a part of the schema that is nested `depth` deep. `None` if it is no object.
    pub(super) fn open(
        &self,
        schema: &Json,
        depth: usize,
    ) -> Result<Option<JsonObject>, SchemaTooComplex> {
        // Opening a part has a cost of its own, however short its text is.
        charge(&self.bytes_read, schema.raw().len() + 256, MAX_BYTES_READ)?;
        match schema.object() {
            _ if depth > MAX_DEPTH => Err(SchemaTooComplex),
            None if schema.is_object() => Err(SchemaTooComplex),
            object => Ok(object),
        }
    }

    /// Counts a part that is copied to where it is referred to.
    pub(super) fn note_copy(&self, schema: &Json) -> Result<(), SchemaTooComplex> {
        charge(&self.bytes_copied, schema.raw().len(), MAX_BYTES_COPIED)
    }

    /// What the `$ref` of `schema` leads to, if it has one that points into the same schema.
    pub(super) fn target_of(&self, schema: &JsonObject) -> Result<Option<Json>, SchemaTooComplex> {
        let Some(reference) = schema.text("$ref") else { return Ok(None) };
        if let Some(known) = self.targets.borrow().get(&*reference) {
            return Ok(known.clone());
        }
        let target = self.resolve(self.root, &reference)?;
        self.targets.borrow_mut().insert(reference.to_string(), target.clone());
        Ok(target)
    }

    fn resolve(&self, root: &Json, reference: &str) -> Result<Option<Json>, SchemaTooComplex> {
        let Some(steps) = pointer_steps(reference) else { return Ok(None) };
        let mut target = root.clone();
        for step in steps {
            let next = match self.open(&target, 0)? {
                Some(object) => object.get(&step).cloned(),
                None => step.parse().ok().and_then(|at| target.items()?.into_iter().nth(at)),
            };
            let Some(next) = next else { return Ok(None) };
            target = next;
        }
        Ok(Some(target))
    }
}

fn charge(used: &Cell<usize>, bytes: usize, max: usize) -> Result<(), SchemaTooComplex> {
    used.set(used.get() + bytes);
    if used.get() > max { Err(SchemaTooComplex) } else { Ok(()) }
}

/// The keys along a reference such as `#/$defs/Issue`.
fn pointer_steps(reference: &str) -> Option<Vec<String>> {
    let pointer = percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
    let mut steps = pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~"));
    steps.next().filter(String::is_empty).map(|_| steps.collect())
}

/// Makes each reference in the `edited` schema mean what it meant before, and drops the
/// definitions that only the removed arguments used.
///
/// Zod writes a type that two arguments share as a reference from the second to the first. If the
/// first is removed, its schema moves to `$defs`.
pub(super) fn mend_references(
    reader: &SchemaReader,
    edited: &Json,
) -> Result<Json, SchemaTooComplex> {
    let (mut moved, mut copies) = (HashMap::new(), Vec::new());
    let (mut pending, mut seen) = (Vec::from_iter(references_in(edited)), BTreeSet::new());
    while let Some(reference) = pending.pop() {
        // Definitions are never edited in place.
        if definition_of(&reference).is_some() || !seen.insert(reference.clone()) {
            continue;
        }
        let Some(target) = reader.resolve(reader.root, &reference)? else { continue };
        if reader.resolve(edited, &reference)?.as_ref() != Some(&target) {
            reader.note_copy(&target)?;
            pending.extend(references_in(&target));
            let name = format!("wyegate_shared_{}", copies.len());
            moved.insert(reference, format!("#/$defs/{name}"));
            copies.push((Text::from(name), without_header_annotation(target)));
        }
    }
    let mut schema = reader.open(edited, 0)?.unwrap_or_default();
    if !copies.is_empty() {
        let mut definitions = schema.object("$defs").unwrap_or_default();
        copies.into_iter().for_each(|(name, copy)| definitions.insert(name, copy));
        schema.set("$defs", definitions);
        let rewritten = schema.to_json().map_strings(|text| moved.get(text).cloned());
        schema = reader.open(&rewritten, 0)?.unwrap_or_default();
    }
    let used_before = used_definitions(&reader.open(reader.root, 0)?.unwrap_or_default());
    let used_now = used_definitions(&schema);
    // A reference to an anchor does not say which definition it uses.
    for keyword in DEFINITION_KEYWORDS.into_iter().filter(|_| !edited.contains_text("$anchor")) {
        let Some(mut definitions) = schema.object(keyword) else { continue };
        definitions.retain(|name| {
            let definition = (keyword, name.to_owned());
            used_now.contains(&definition) || !used_before.contains(&definition)
        });
        schema.set_or_remove(keyword, (!definitions.is_empty()).then(|| definitions.into()));
    }
    Ok(schema.to_json())
}

/// `x-mcp-header` is valid only on a property.
fn without_header_annotation(schema: Json) -> Json {
    let Some(mut object) = schema.object() else { return schema };
    object.take("x-mcp-header");
    object.to_json()
}

/// Every string in `schema` that has the form of a reference to a part of the schema.
fn references_in(schema: &Json) -> BTreeSet<String> {
    let found = RefCell::new(BTreeSet::new());
    schema.map_strings(|text| {
        found.borrow_mut().extend(text.starts_with("#/").then(|| text.to_owned()));
        None
    });
    found.into_inner()
}

/// The keyword and the name of the definition that a reference points at or into.
fn definition_of(reference: &str) -> Option<(&'static str, String)> {
    let steps = pointer_steps(reference)?;
    let keyword = DEFINITION_KEYWORDS.into_iter().find(|it| steps.first().is_some_and(|s| s == it));
    Some((keyword?, steps.get(1)?.clone()))
}

/// The definitions that a schema refers to, directly or through other definitions.
fn used_definitions(schema: &JsonObject) -> BTreeSet<(&'static str, String)> {
    let (mut rest, mut unused) = (schema.clone(), HashMap::new());
    for keyword in DEFINITION_KEYWORDS {
        let definitions = rest.take(keyword).and_then(|it| it.object()).unwrap_or_default();
        unused
            .extend(definitions.iter().map(|(name, it)| ((keyword, name.to_string()), it.clone())));
    }
    let (mut pending, mut used) = (vec![rest.to_json()], BTreeSet::new());
    while let Some(part) = pending.pop() {
        for definition in references_in(&part).iter().filter_map(|it| definition_of(it)) {
            pending.extend(unused.remove(&definition));
            used.insert(definition);
        }
    }
    used
}
