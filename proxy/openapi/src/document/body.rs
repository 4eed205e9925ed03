//! Turns an operation's request body into a tool's argument.

use std::collections::HashMap;

use http::Method;

use super::SpecVersion;
use super::form::FormReader;
use super::limits::ReadError;
use super::listing::ListedOperation;
use super::media_type::{MediaKind, MediaType, swagger_media_types};
use super::node::Node;
use super::parameters::{DeclaredParameter, schema_of};
use super::schema::{
    KeywordValue, Schema, SchemaAnnotations, SchemaGraph, SchemaId, TypeSet, object_schema,
};
use super::text::{json_string, quoted};
use crate::{BodyEncoding, RequestBody};

/// A body in the one media type that the proxy sends, whichever version has described it.
struct DeclaredBody {
    media_type: MediaType,
    schema: SchemaId,
    annotations: SchemaAnnotations,
    is_required: bool,
    /// For each field of a form, the object that says how it is written.
    encodings: HashMap<String, Node>,
}

/// The body's argument, which is called `body`, with its schema.
pub(super) fn body_argument(
    listed: &ListedOperation,
    declared: &[DeclaredParameter],
    version: SpecVersion,
    graph: &mut SchemaGraph,
) -> Result<Option<(RequestBody, SchemaId)>, ReadError> {
    let body = match listed.operation.get("requestBody") {
        Node::Null => swagger_body(listed, declared, graph)?,
        body => openapi_body(body, graph)?,
    };
    let Some(mut body) = body else { return Ok(None) };
    let content = graph.flattened(body.schema)?;
    let is_string = content.types.is_some_and(|types| types.is(TypeSet::STRING));
    let kind = match body.media_type.kind {
        MediaKind::Json if body.media_type.has_wildcard() && content.is_binary => {
            body.media_type = MediaType::of_kind(MediaKind::Binary);
            MediaKind::Binary
        }
        MediaKind::Form if is_string => MediaKind::Text,
        kind => kind,
    };
    // Some documents give every `GET` a form that has no fields.
    let is_empty =
        content.keywords.iter().all(|(_, it)| *it == KeywordValue::One(SchemaGraph::CLOSED));
    if listed.method == Method::GET && kind == MediaKind::Form && is_empty && !body.is_required {
        return Ok(None);
    }
    let (encoding, schema) = match kind {
        MediaKind::Json => (BodyEncoding::Json, body.schema),
        MediaKind::Form | MediaKind::Multipart => {
            FormReader::new(graph, &body.encodings, version, kind).read(body.schema)?
        }
        MediaKind::Text if is_string && !content.is_binary => (BodyEncoding::Text, body.schema),
        MediaKind::Text => (BodyEncoding::Text, graph.add(text_schema(&body, &content))),
        MediaKind::Binary => (BodyEncoding::Binary, graph.add(binary_schema(&body))),
    };
    let mut annotations = body.annotations;
    if matches!(kind, MediaKind::Text | MediaKind::Binary) {
        let essence = &body.media_type.essence;
        annotations.description = annotations.description.or(content.annotations.description);
        annotations.explain(&match kind {
            MediaKind::Text => format!("The text of the body, as `{essence}`."),
            _ => format!("The bytes of the body (`{essence}`), in base64."),
        });
    }
    let (media_type, is_required) = (body.media_type.to_header(), body.is_required);
    let request_body = RequestBody { argument: "body".into(), media_type, encoding, is_required };
    Ok(Some((request_body, graph.annotated(schema, annotations)?)))
}

fn openapi_body(body: &Node, graph: &mut SchemaGraph) -> Result<Option<DeclaredBody>, ReadError> {
    let body = graph.files.resolve(body, |key| key == "description")?;
    let content = body.get("content").members();
    graph.files.budget.add_steps(4 * content.len())?;
    let offered = content.iter().filter_map(|(name, media)| Some((MediaType::parse(name)?, media)));
    let Some((media_type, media)) = offered.min_by_key(|(media_type, _)| media_type.rank()) else {
        return match content.first().filter(|(name, _)| !name.is_empty()) {
            Some((name, _)) => {
                Err(ReadError::Operation(format!("its body's {} is no media type", quoted(name))))
            }
            None => Ok(None),
        };
    };
    let media = graph.files.resolve(media, |_| false)?;
    let mut encodings = HashMap::new();
    for (name, encoding) in media.get("encoding").members() {
        graph.files.budget.add_text(name)?;
        encodings.insert(name.to_string(), encoding.clone());
    }
    let mut annotations = SchemaAnnotations::of(&body);
    // In other media types, an example shows what is sent, and not what the argument is.
    if media_type.kind == MediaKind::Json {
        annotations = annotations.or(&SchemaAnnotations::of(&media));
    }
    let (schema, is_required) = (graph.id_of(media.get("schema"))?, body.get("required").is_true());
    Ok(Some(DeclaredBody { media_type, schema, annotations, is_required, encodings }))
}

/// The parameter that is `in: body`, or a form of those that are `in: formData`.
fn swagger_body(
    listed: &ListedOperation,
    declared: &[DeclaredParameter],
    graph: &mut SchemaGraph,
) -> Result<Option<DeclaredBody>, ReadError> {
    let consumes = swagger_media_types(listed, &graph.files.root(), "consumes");
    let (mut properties, mut encodings, mut has_file) = (Vec::new(), HashMap::new(), false);
    for DeclaredParameter { name, node, .. } in declared.iter().filter(|it| it.place == "formdata")
    {
        let (schema, _) = schema_of(node, SpecVersion::Swagger2, graph)?;
        has_file |=
            [node, node.get("items")].iter().any(|it| it.get("type").text() == Some("file"));
        properties.push((name.as_str().into(), schema, node.get("required").is_true()));
        encodings.insert(name.clone(), node.clone());
    }
    if let Some(DeclaredParameter { node, .. }) = declared.iter().find(|it| it.place == "body") {
        if !properties.is_empty() {
            let why = "it has both a `body` parameter and `formData` parameters";
            return Err(ReadError::Operation(why.into()));
        }
        let best = consumes.into_iter().min_by_key(MediaType::rank);
        return Ok(Some(DeclaredBody {
            media_type: best.unwrap_or_else(|| MediaType::of_kind(MediaKind::Json)),
            schema: schema_of(node, SpecVersion::Swagger2, graph)?.0,
            annotations: SchemaAnnotations::default(),
            is_required: node.get("required").is_true(),
            encodings,
        }));
    }
    let takes = |kind| consumes.iter().any(|media_type| media_type.kind == kind);
    let is_multipart = has_file || (takes(MediaKind::Multipart) && !takes(MediaKind::Form));
    let kind = if is_multipart { MediaKind::Multipart } else { MediaKind::Form };
    Ok((!properties.is_empty()).then(|| DeclaredBody {
        media_type: MediaType::of_kind(kind),
        schema: graph.add(object_schema(&properties)),
        annotations: SchemaAnnotations::default(),
        is_required: properties.iter().any(|(.., is_required)| *is_required),
        encodings,
    }))
}

/// A string that holds a document, such as one in XML, whose structure `content` describes.
fn text_schema(body: &DeclaredBody, content: &Schema) -> Schema {
    let schema = string_in(&body.media_type);
    match content.is_open() || content.is_binary {
        true => schema,
        false => schema.with("contentSchema", KeywordValue::One(body.schema)),
    }
}

fn binary_schema(body: &DeclaredBody) -> Schema {
    string_in(&body.media_type).with("contentEncoding", KeywordValue::Data(r#""base64""#.into()))
}

fn string_in(media_type: &MediaType) -> Schema {
    let name = KeywordValue::Data(json_string(&media_type.essence).into());
    Schema::of_type(TypeSet::STRING).with("contentMediaType", name)
}
