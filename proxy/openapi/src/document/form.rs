//! Finds the fields of a form or a multipart body, and gives its files a schema that JSON can hold.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::SpecVersion;
use super::limits::ReadError;
use super::media_type::{MediaKind, MediaType};
use super::node::Node;
use super::object_keys::spread_keys;
use super::parameters::style_of;
use super::schema::{
    KeywordValue, Schema, SchemaAnnotations, SchemaGraph, SchemaId, TypeSet, object_schema,
};
use crate::{BodyEncoding, FormField, ParameterLocation, ParameterStyle};

/// How far the search for fields and files goes into alternatives.
const MAX_DEPTH: usize = 4;

pub(super) struct FormReader<'r, 'g> {
    graph: &'r mut SchemaGraph<'g>,
    encodings: &'r HashMap<String, Node>,
    version: SpecVersion,
    is_multipart: bool,
    fields: Vec<FormField>,
    seen: HashSet<Rc<str>>,
    /// The schema of one file, once a field has needed it.
    file: Option<SchemaId>,
}

impl<'r, 'g> FormReader<'r, 'g> {
    pub(super) fn new(
        graph: &'r mut SchemaGraph<'g>,
        encodings: &'r HashMap<String, Node>,
        version: SpecVersion,
        kind: MediaKind,
    ) -> Self {
        let (fields, seen) = Default::default();
        let is_multipart = kind == MediaKind::Multipart;
        Self { graph, encodings, version, is_multipart, fields, seen, file: None }
    }

    /// The body's encoding, and the schema of its argument.
    pub(super) fn read(mut self, body: SchemaId) -> Result<(BodyEncoding, SchemaId), ReadError> {
        let mut schema = self.with_files(body, 0)?;
        if schema.types.is_some_and(|types| !types.is(TypeSet::OBJECT)) {
            // The document names no field. A lone file is by custom sent as `file`.
            let fields = [("file".into(), body, true)];
            let fields = if schema.is_binary && self.is_multipart { &fields[..] } else { &[] };
            let form = self.graph.add(object_schema(fields));
            schema = self.with_files(form, 0)?;
        }
        schema.types = Some(TypeSet::OBJECT);
        let encoding = if self.is_multipart { BodyEncoding::Multipart } else { BodyEncoding::Form };
        Ok((encoding(self.fields), self.graph.add(schema)))
    }

    /// Notes the fields of an object and of its alternatives, and replaces the schemas of files.
    fn with_files(&mut self, id: SchemaId, depth: usize) -> Result<Schema, ReadError> {
        let mut schema = self.graph.flattened(id)?;
        if self.is_multipart {
            // They would show a file as a string.
            schema.annotations.examples = None;
        }
        for (keyword, value) in &mut schema.keywords {
            match (*keyword, value) {
                ("properties", KeywordValue::Map(properties)) => {
                    for (name, property) in properties {
                        *property = self.field(name, *property)?;
                    }
                }
                ("anyOf" | "allOf", KeywordValue::List(parts)) if depth < MAX_DEPTH => {
                    for part in parts {
                        let replaced = self.with_files(*part, depth + 1)?;
                        *part = self.graph.add(replaced);
                    }
                }
                _ => {}
            }
        }
        Ok(schema)
    }

    fn field(&mut self, name: &Rc<str>, id: SchemaId) -> Result<SchemaId, ReadError> {
        self.graph.files.budget.add_steps(4)?;
        let encoding = self.encodings.get(&**name).unwrap_or(const { &Node::Null });
        let named = encoding.get("contentType").as_str();
        let media_type = named.and_then(MediaType::parse);
        let is_of_kind = |kind| media_type.as_ref().is_some_and(|it| it.kind == kind);
        let file = match self.is_multipart {
            true => self.as_file(id, is_of_kind(MediaKind::Binary), 0)?,
            false => None,
        };
        let (mut style, explode) = style_of(encoding, ParameterLocation::Query, self.version);
        let has_style = ["style", "explode"].iter().any(|key| !encoding.get(key).is_null());
        if !self.is_multipart && !has_style {
            // A field with no style is written in its media type, which for an object is JSON.
            let is_object =
                self.graph.flattened(id)?.types.is_some_and(|it| it.is(TypeSet::OBJECT));
            if is_of_kind(MediaKind::Json) || (is_object && named.is_none()) {
                style = ParameterStyle::Json;
            }
        }
        let is_one = named.is_some_and(|it| !it.contains([',', '*']));
        if self.seen.insert(name.clone()) {
            self.fields.push(FormField {
                name: name.to_string(),
                style,
                explode: explode || file.is_some(),
                spread_keys: spread_keys(id, style, explode && !self.is_multipart, self.graph)?,
                is_file: file.is_some(),
                media_type: media_type.filter(|_| is_one).map(|it| it.to_header()),
            });
        }
        Ok(file.unwrap_or(id))
    }

    /// The schema to use in the place of `id`, if that describes a file or an array of files.
    fn as_file(
        &mut self,
        id: SchemaId,
        has_binary_type: bool,
        depth: usize,
    ) -> Result<Option<SchemaId>, ReadError> {
        let schema = self.graph.flattened(id)?;
        let description = schema.annotations.description.clone();
        let annotations = SchemaAnnotations { description, ..SchemaAnnotations::default() };
        // OpenAPI 3.1 describes raw bytes by a schema that has no type.
        let is_untyped = schema.is_open() && has_binary_type;
        let is_array = schema.types.is_some_and(|types| types.is(TypeSet::ARRAY));
        let file = match (schema.keyword("items"), schema.keyword("anyOf")) {
            _ if (schema.is_binary && !is_array) || is_untyped => Some(self.file_schema()),
            _ if depth == MAX_DEPTH => None,
            (Some(KeywordValue::One(item)), _) => {
                self.as_file(*item, has_binary_type, depth + 1)?.map(|item| {
                    let array = Schema::of_type(TypeSet::ARRAY);
                    self.graph.add(array.with("items", KeywordValue::One(item)))
                })
            }
            (_, Some(alternatives)) => {
                let mut files = Vec::new();
                for alternative in alternatives.subschemas() {
                    files.extend(self.as_file(alternative, has_binary_type, depth + 1)?);
                }
                match files[..] {
                    [] | [_] => files.pop(),
                    _ => Some(
                        self.graph.add(Schema::default().with("anyOf", KeywordValue::List(files))),
                    ),
                }
            }
            _ => None,
        };
        file.map(|file| self.graph.annotated(file, annotations)).transpose()
    }

    fn file_schema(&mut self) -> SchemaId {
        *self.file.get_or_insert_with(|| {
            let properties = [
                ("filename", "The file's name."),
                ("content_type", "The file's media type."),
                ("text", "The content, if it is text. Give either this or `base64`."),
                ("base64", "The content, in base64. Give either this or `text`."),
            ];
            let properties = properties.map(|(name, description)| {
                let mut schema = Schema::of_type(TypeSet::STRING);
                schema.annotations.explain(description);
                (name.into(), self.graph.add(schema), name == "filename")
            });
            let closed = KeywordValue::One(SchemaGraph::CLOSED);
            self.graph.add(object_schema(&properties).with("additionalProperties", closed))
        })
    }
}
