//! Converts a schema, and merges it with those that its `$ref` and `allOf` name.
//!
//! Merging gives a model one list of properties. It is also the only way to drop a property that
//! one part marks as `readOnly` and another part requires.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::assertions::{assertions, is_usable_pattern};
use super::model::{Keyword, KeywordValue, Schema, SchemaAnnotations, SchemaId, TypeSet};
use super::{SchemaGraph, name_list};
use crate::document::limits::ReadError;
use crate::document::node::Node;
use crate::document::references::reference_of;
use crate::document::text::{quoted, shortened};

impl SchemaGraph<'_> {
    pub(super) fn convert(&mut self, sources: &[Node]) -> Result<Schema, ReadError> {
        if let [source] = sources
            && let Some(schema) = self.annotated_reference(source)?
        {
            return Ok(schema);
        }
        let parts = self.parts(sources)?;
        self.files.budget.add_steps(16 * parts.len())?;
        let mut schema = Schema::default();
        for part in &parts {
            let annotations = SchemaAnnotations::of(part);
            self.files.budget.add_steps(annotations.size() / 32)?;
            schema.annotations = schema.annotations.or(&annotations);
        }
        let parts: Vec<Node> = parts.into_iter().filter(|part| self.has_keywords(part)).collect();
        let is_nullable = sources.iter().all(is_nullable);
        schema.types = merged_types(&parts, is_nullable);
        schema.is_binary = parts.iter().any(is_binary);
        self.add_properties(&mut schema, &parts)?;
        self.add_shared_subschemas(&mut schema, &parts)?;

        let identities: HashSet<usize> = parts.iter().map(Node::identity).collect();
        let mut separate = Vec::new();
        for part in &parts {
            let is_nullable = is_nullable || self::is_nullable(part);
            let mut groups = vec![assertions(part, is_nullable, self.files.budget)?];
            groups.push(self.conditions(part)?);
            for keyword in ["anyOf", "oneOf"] {
                groups.push(self.alternatives(part.get(keyword), is_nullable, &identities)?);
            }
            for mut keywords in groups {
                keywords.retain(|keyword| !schema.keywords.contains(keyword));
                if keywords.iter().any(|(keyword, _)| schema.keyword(keyword).is_some()) {
                    let part = Schema { keywords, ..Schema::default() };
                    self.files.budget.add_steps(8 + part.size() / 16)?;
                    separate.push(self.add(part));
                } else {
                    schema.keywords.extend(keywords);
                }
            }
        }
        if !separate.is_empty() {
            schema.keywords.push(("allOf", KeywordValue::List(separate)));
        }
        if let Some(sentence) = parts.first().and_then(discriminator_sentence) {
            schema.annotations.explain(&sentence);
        }
        Ok(schema)
    }

    /// Converts a schema that only describes one other, or makes it nullable. The other is not
    /// copied, so a tool that uses it in several places has it once.
    fn annotated_reference(&mut self, source: &Node) -> Result<Option<Schema>, ReadError> {
        self.files.budget.add_steps(source.members().len())?;
        let has_only = |keyword: &str| {
            source.members().iter().all(|(key, _)| &**key == keyword || is_annotation(key))
        };
        let target = match source.get("allOf").items() {
            [only] if has_only("allOf") => Some(only.clone()),
            _ if has_only("$ref") || !self.has_keywords(source) => self.files.target(source)?,
            _ => None,
        };
        let Some(target) = target else { return Ok(None) };
        let base = self.id_in_place(&target)?;
        let schema = Schema { annotations: SchemaAnnotations::of(source), ..Schema::default() };
        Ok(Some(match is_nullable(source) {
            true => schema.with("anyOf", KeywordValue::List(vec![base, Self::NULL])),
            false => Schema { base: Some(base), ..schema },
        }))
    }

    /// Whether more than the annotations of a schema count.
    fn has_keywords(&self, schema: &Node) -> bool {
        self.has_ref_siblings || reference_of(schema).is_none()
    }

    /// The sources, and all that they include by `$ref` and `allOf`. Each comes before its parts.
    fn parts(&mut self, sources: &[Node]) -> Result<Vec<Node>, ReadError> {
        let (mut parts, mut seen) = (Vec::new(), HashSet::new());
        let mut waiting: Vec<Node> = sources.iter().rev().cloned().collect();
        while let Some(part) = waiting.pop() {
            self.files.budget.add_steps(1)?;
            if !part.is_object() || !seen.insert(part.identity()) {
                continue;
            }
            if self.has_keywords(&part) {
                waiting.extend(part.get("allOf").items().iter().rev().cloned());
            }
            waiting.extend(self.files.target(&part)?);
            parts.push(part);
        }
        Ok(parts)
    }

    fn is_read_only(&mut self, id: SchemaId) -> Result<bool, ReadError> {
        if let Some(known) = self.read_only.get(&id) {
            return Ok(*known);
        }
        let parts = self.parts(&self.entries[id.0].sources.clone())?;
        let is_read_only = parts.iter().any(|part| part.get("readOnly").is_true());
        self.read_only.insert(id, is_read_only);
        Ok(is_read_only)
    }

    fn add_properties(&mut self, schema: &mut Schema, parts: &[Node]) -> Result<(), ReadError> {
        let (mut names, mut sources) = (Vec::new(), HashMap::<&str, Vec<Node>>::new());
        for (name, property) in parts.iter().flat_map(|part| part.get("properties").members()) {
            self.files.budget.add_text(name)?;
            let known = sources.entry(name).or_default();
            names.extend(known.is_empty().then_some(name));
            known.push(property.clone());
        }
        let mut required = Vec::new();
        for name in parts.iter().flat_map(|part| part.get("required").items()) {
            self.files.budget.add_text(name.text().unwrap_or_default())?;
            required.extend(name.text());
        }
        let (mut properties, mut read_only) = (Vec::new(), HashSet::<&str>::new());
        self.files.budget.add_steps(4 * names.len())?;
        for name in names {
            let sources = &sources[&**name];
            // A property that is left out need not have a `$ref` that can be followed.
            let is_marked = sources.iter().any(|source| source.get("readOnly").is_true());
            let id = if is_marked { Self::OPEN } else { self.id_of_all(sources)? };
            if is_marked || self.is_read_only(id)? {
                read_only.insert(name);
                continue;
            }
            properties.push((name.clone(), id));
            // Draft 3 marked a required property in this way, and many documents still do.
            if sources.iter().any(|source| source.get("required").is_true()) {
                required.push(name);
            }
        }
        if !properties.is_empty() {
            schema.keywords.push(("properties", KeywordValue::Map(properties)));
        }
        let required = name_list(required.into_iter().filter(|name| !read_only.contains(name)));
        schema.keywords.extend(required.map(|it| ("required", KeywordValue::Data(it.into()))));
        Ok(())
    }

    /// Adds the keywords whose subschemas can be merged across parts.
    fn add_shared_subschemas(
        &mut self,
        schema: &mut Schema,
        parts: &[Node],
    ) -> Result<(), ReadError> {
        let mut patterns: Vec<(Rc<str>, SchemaId)> = Vec::new();
        let (mut seen, mut has_lost_pattern) = (HashSet::new(), false);
        for (pattern, value) in parts.iter().flat_map(|it| it.get("patternProperties").members()) {
            self.files.budget.add_steps(1 + pattern.len() / 4)?;
            if !is_usable_pattern(pattern) {
                has_lost_pattern = true;
            } else if seen.insert(pattern) {
                patterns.push((pattern.clone(), self.id_of(value)?));
            }
        }
        if !patterns.is_empty() {
            schema.keywords.push(("patternProperties", KeywordValue::Map(patterns)));
        }
        // Older drafts write a tuple as a list in `items`, and the rest as `additionalItems`.
        let is_old_tuple = |part: &Node| matches!(part.get("items"), Node::Array(_));
        let mut tuples = parts.iter().flat_map(|it| [it.get("prefixItems"), it.get("items")]);
        if let Some(tuple) = tuples.find(|tuple| !tuple.items().is_empty()) {
            let ids = tuple.items().iter().map(|item| self.id_of(item));
            let ids = ids.collect::<Result<_, _>>()?;
            schema.keywords.push(("prefixItems", KeywordValue::List(ids)));
        }
        for keyword in [
            "items",
            "additionalProperties",
            "propertyNames",
            "unevaluatedItems",
            "unevaluatedProperties",
            "contentSchema",
        ] {
            let sources = parts.iter().filter_map(|part| match keyword {
                "items" if is_old_tuple(part) => part.member("additionalItems"),
                "additionalProperties" | "unevaluatedProperties" if has_lost_pattern => None,
                _ => part.member(keyword),
            });
            let sources: Vec<Node> = sources.cloned().collect();
            // Some model APIs refuse an array that has no `items`.
            let is_array = schema.types.is_some_and(|types| types.is(TypeSet::ARRAY));
            if !sources.is_empty() || (keyword == "items" && is_array) {
                schema.keywords.push((keyword, KeywordValue::One(self.id_of_all(&sources)?)));
            }
        }
        Ok(())
    }

    /// The keywords that test a value against a subschema.
    fn conditions(&mut self, part: &Node) -> Result<Vec<Keyword>, ReadError> {
        let mut keywords = Vec::new();
        for keyword in ["not", "if", "then", "else"] {
            let Some(node) = part.member(keyword) else { continue };
            let id = self.id_in_place(node)?;
            // A test that has lost its content here would refuse values that the API takes.
            match (keyword, self.get(id)?.is_open() && !node.members().is_empty()) {
                ("not", true) => {}
                ("if", true) => break,
                _ => keywords.push((keyword, KeywordValue::One(id))),
            }
        }
        if let Some(node) = part.member("contains") {
            keywords.push(("contains", KeywordValue::One(self.id_of(node)?)));
        }
        let mut dependent = Vec::new();
        for (name, node) in part.get("dependentSchemas").members() {
            dependent.push((name.clone(), self.id_in_place(node)?));
        }
        if !dependent.is_empty() {
            keywords.push(("dependentSchemas", KeywordValue::Map(dependent)));
        }
        Ok(keywords)
    }

    /// Converts `anyOf`, and `oneOf` to `anyOf`. Without their discriminator and their `readOnly`
    /// properties, alternatives overlap, and `oneOf` would refuse a value that matches two.
    fn alternatives(
        &mut self,
        list: &Node,
        is_nullable: bool,
        parts: &HashSet<usize>,
    ) -> Result<Vec<Keyword>, ReadError> {
        // `Cat` may include `Pet`, which is one of `Cat` and `Dog`. That choice is already made.
        for alternative in list.items() {
            if parts.contains(&self.skip_bare_references(alternative)?.identity()) {
                return Ok(Vec::new());
            }
        }
        let mut ids = Vec::new();
        for alternative in list.items() {
            ids.push(if alternative.is_null() {
                Self::NULL
            } else {
                self.id_in_place(alternative)?
            });
        }
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        ids.extend(is_nullable.then_some(Self::NULL));
        Ok(vec![("anyOf", KeywordValue::List(ids))])
    }
}

/// The types that all parts allow. Of parts that contradict each other, the first has its way.
fn merged_types(parts: &[Node], is_nullable: bool) -> Option<TypeSet> {
    let or_null = |types: TypeSet, is_nullable| match is_nullable {
        true => types.with(TypeSet::NULL),
        false => types,
    };
    let types = parts
        .iter()
        .filter_map(|part| Some(or_null(TypeSet::of(part.get("type"))?, self::is_nullable(part))));
    types.reduce(|all, next| all.common(next).unwrap_or(all)).map(|all| or_null(all, is_nullable))
}

fn is_nullable(schema: &Node) -> bool {
    schema.get("nullable").is_true() || schema.get("x-nullable").is_true()
}

fn is_binary(schema: &Node) -> bool {
    let is_raw =
        |media_type: &str| !media_type.ends_with("json") && schema.get("contentEncoding").is_null();
    schema.get("type").as_str() == Some("file")
        || matches!(schema.get("format").as_str(), Some("binary" | "file"))
        || schema.get("contentMediaType").as_str().is_some_and(is_raw)
}

fn is_annotation(key: &str) -> bool {
    key.starts_with("x-")
        || matches!(key, "title" | "description" | "summary" | "default" | "example" | "examples")
        || matches!(key, "deprecated" | "nullable" | "readOnly" | "writeOnly" | "externalDocs")
        || matches!(key, "xml" | "$comment")
}

/// Says in words what a `discriminator` says, since JSON Schema has no such keyword.
fn discriminator_sentence(schema: &Node) -> Option<String> {
    const MAX_VALUES: usize = 50;
    let discriminator = schema.get("discriminator");
    let property = discriminator.as_str().or_else(|| discriminator.get("propertyName").as_str())?;
    let mapping = discriminator.get("mapping").members();
    let alternatives = schema.get("oneOf").items().iter().chain(schema.get("anyOf").items());
    let values: Vec<String> = match mapping {
        [] => (alternatives.take(MAX_VALUES + 1))
            .filter_map(|alternative| reference_of(alternative)?.rsplit_once('/'))
            .map(|(_, name)| quoted(name))
            .collect(),
        _ => mapping.iter().take(MAX_VALUES + 1).map(|(value, _)| quoted(value)).collect(),
    };
    let (property, list) = (quoted(property), values.join(", "));
    Some(match values.len() {
        1..=MAX_VALUES => format!("{property} names the kind: {}.", shortened(&list, 1000)),
        _ => format!("{property} names the kind."),
    })
}
