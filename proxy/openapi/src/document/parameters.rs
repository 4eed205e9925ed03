//! Turns an operation's parameters into a tool's arguments.

use std::collections::{HashMap, HashSet};

use http::HeaderName;

use super::limits::ReadError;
use super::listing::ListedOperation;
use super::media_type::{MediaKind, MediaType};
use super::node::Node;
use super::object_keys::spread_keys;
use super::path::{PathTemplate, placeholder_name};
use super::schema::{Schema, SchemaAnnotations, SchemaGraph, SchemaId, TypeSet};
use super::text::quoted;
use super::{DocumentOptions, SpecVersion};
use crate::{Parameter, ParameterLocation, ParameterStyle};

/// The most parameters of one operation.
const MAX_PARAMETERS: usize = 2000;
const MAX_NAME_BYTES: usize = 256;

/// The locations, in the order in which they get a name that several want.
const LOCATIONS: [(&str, ParameterLocation); 4] = [
    ("path", ParameterLocation::Path),
    ("query", ParameterLocation::Query),
    ("header", ParameterLocation::Header),
    ("cookie", ParameterLocation::Cookie),
];

/// Headers that carry credentials, frame or route the message, or replace its method or its path.
const RESERVED_HEADERS: [&str; 26] = [
    "accept",
    "accept-encoding",
    "authorization",
    "baggage",
    "connection",
    "content-length",
    "content-type",
    "cookie",
    "expect",
    "forwarded",
    "host",
    "http2-settings",
    "keep-alive",
    "te",
    "traceparent",
    "tracestate",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "via",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-real-ip",
    "x-rewrite-url",
];
const RESERVED_HEADER_PREFIXES: [&str; 2] = ["proxy-", "x-forwarded-"];

/// A parameter object, with its `$ref` followed.
pub(super) struct DeclaredParameter {
    pub(super) name: String,
    /// Its `in`, in lower case.
    pub(super) place: String,
    pub(super) node: Node,
}

/// The parameters of the path item and of the operation, which replace those of the same name.
pub(super) fn declared_parameters(
    listed: &ListedOperation,
    graph: &mut SchemaGraph,
) -> Result<Vec<DeclaredParameter>, ReadError> {
    let (mut declared, mut positions) = (Vec::new(), HashMap::new());
    for owner in [&listed.path_item, &listed.operation] {
        let list = graph.files.resolve(owner.get("parameters"), |_| false)?;
        let list = if list.members().is_empty() { list.items() } else { list.one_or_many() };
        if list.len() > MAX_PARAMETERS {
            return Err(fault(format!("it has more than {MAX_PARAMETERS} parameters")));
        }
        for node in list.iter().filter(|node| !node.is_null()) {
            let node = graph.files.resolve(node, |key| key == "description")?;
            let text = |key| node.get(key).text().filter(|text| text.len() <= MAX_NAME_BYTES);
            let place = text("in").unwrap_or_default().to_ascii_lowercase();
            // An operation has one body, whatever it is called.
            let name = if place == "body" { Some("body") } else { text("name") };
            let Some(name) = name.filter(|name| !name.is_empty()).map(str::to_owned) else {
                // Documents that are converted from Postman have its blank rows as parameters.
                if text("name") == Some("") && !node.get("required").is_true() {
                    continue;
                }
                return Err(fault("one of its parameters has no usable `name`".into()));
            };
            graph.files.budget.add_steps(4 + name.len() / 8)?;
            let key = if place == "header" { name.to_ascii_lowercase() } else { name.clone() };
            let position = *positions.entry((place.clone(), key)).or_insert(declared.len());
            let parameter = DeclaredParameter { name, place, node };
            match declared.get_mut(position) {
                Some(replaced) => *replaced = parameter,
                None => declared.push(parameter),
            }
        }
    }
    Ok(declared)
}

/// The arguments other than the body, each with its schema.
pub(super) fn arguments(
    declared: &[DeclaredParameter],
    path: &mut PathTemplate,
    version: SpecVersion,
    options: &DocumentOptions,
    graph: &mut SchemaGraph,
) -> Result<Vec<(Parameter, SchemaId)>, ReadError> {
    for DeclaredParameter { name, place, .. } in declared {
        let is_body = matches!(&**place, "body" | "formdata");
        if !is_body && !LOCATIONS.iter().any(|(known, _)| known == place) {
            let (name, place) = (quoted(name), quoted(place));
            return Err(fault(format!("its parameter {name} has the unsupported `in` {place}")));
        }
    }
    let is_configured = |location, name: &str| {
        options.configured.iter().any(|(place, configured)| match location {
            ParameterLocation::Header => *place == location && is_same_header(configured, name),
            _ => *place == location && configured == name,
        })
    };
    path.fixed_query.retain(|(name, _)| !is_configured(ParameterLocation::Query, name));
    let fixed: HashSet<&str> = path.fixed_query.iter().map(|(name, _)| &**name).collect();

    let mut arguments = Vec::new();
    for (location, name, node, is_implied) in wanted(declared, path) {
        let is_required = is_implied || node.get("required").is_true();
        let is_token = HeaderName::from_bytes(name.as_bytes()).is_ok();
        let is_argument = match location {
            ParameterLocation::Path => true,
            _ if is_configured(location, name) => false,
            ParameterLocation::Query => !fixed.contains(name),
            ParameterLocation::Header if is_reserved_header(name) => false,
            _ if is_required && !is_token => {
                let name = quoted(name);
                return Err(fault(format!("{name} is not a valid name of a header or a cookie")));
            }
            _ => is_token,
        };
        if is_argument {
            let (schema, is_json) = schema_of(node, version, graph)?;
            let (style, explode) = match is_json {
                true => (ParameterStyle::Json, false),
                false => style_of(node, location, version),
            };
            let only_value = path.value_in_fragment(name).map(str::to_owned);
            let parameter = Parameter {
                argument: name.into(),
                name: name.into(),
                location,
                style,
                explode,
                spread_keys: spread_keys(schema, style, explode, graph)?,
                allows_reserved: node.get("allowReserved").is_true()
                    || (location == ParameterLocation::Path
                        && (node.get("x-multi-segment").is_true()
                            || options.slashes_in.iter().any(|listed| listed == name))),
                is_required: is_required || only_value.is_some(),
                only_value,
            };
            arguments.push((parameter, schema));
        }
    }
    rename_collisions(&mut arguments);
    Ok(arguments)
}

/// Each value that a request can carry: its location, its name, its parameter object or `null`, and
/// whether the path makes it required.
fn wanted<'a>(
    declared: &'a [DeclaredParameter],
    path: &'a PathTemplate,
) -> Vec<(ParameterLocation, &'a str, &'a Node, bool)> {
    let at = |place: &'static str| declared.iter().filter(move |it| it.place == place);
    let in_path: HashMap<&str, &Node> =
        at("path").map(|it| (placeholder_name(&it.name), &it.node)).collect();
    let node_of = |name: &str| in_path.get(name).copied().unwrap_or(const { &Node::Null });
    let mut wanted = Vec::new();
    for name in &path.placeholders {
        wanted.push((ParameterLocation::Path, &**name, node_of(name), true));
    }
    let mut in_query: HashSet<&str> = at("query").map(|it| &*it.name).collect();
    for (name, placeholder, is_required) in &path.open_query {
        if in_query.insert(name) {
            wanted.push((ParameterLocation::Query, name, node_of(placeholder), *is_required));
        }
    }
    for (place, location) in &LOCATIONS[1..] {
        wanted.extend(at(place).map(|it| (*location, &*it.name, &it.node, false)));
    }
    wanted
}

/// A parameter's schema with its description, and whether the value is sent as JSON.
pub(super) fn schema_of(
    parameter: &Node,
    version: SpecVersion,
    graph: &mut SchemaGraph,
) -> Result<(SchemaId, bool), ReadError> {
    let content = parameter.get("content").members().first();
    let is_json = content.and_then(|(name, _)| MediaType::parse(name));
    let is_json = is_json.is_some_and(|media_type| media_type.kind == MediaKind::Json);
    let schema = content.map_or(parameter, |(_, media)| media).get("schema");
    let id = match schema {
        // Swagger has the keywords of a schema in the parameter itself.
        Node::Null if version == SpecVersion::Swagger2 || !parameter.get("type").is_null() => {
            graph.id_of(parameter)?
        }
        _ => graph.id_of(schema)?,
    };
    let is_text = parameter.is_null() || (content.is_some() && !is_json);
    let id = match is_text && graph.flattened(id)?.types != Some(TypeSet::STRING) {
        true => graph.add(Schema::of_type(TypeSet::STRING)),
        false => id,
    };
    Ok((graph.annotated(id, SchemaAnnotations::of(parameter))?, is_json))
}

/// The style and `explode` of a parameter, or of an entry of a form's `encoding`.
pub(super) fn style_of(
    node: &Node,
    location: ParameterLocation,
    version: SpecVersion,
) -> (ParameterStyle, bool) {
    use ParameterLocation::{Cookie, Path, Query};
    let plain = match location {
        Query | Cookie => ParameterStyle::Form,
        _ => ParameterStyle::Simple,
    };
    if version == SpecVersion::Swagger2 {
        return match node.get("collectionFormat").as_str() {
            Some("multi") if location == Query => (plain, true),
            Some("ssv") => (ParameterStyle::SpaceDelimited, false),
            Some("tsv") => (ParameterStyle::TabDelimited, false),
            Some("pipes") => (ParameterStyle::PipeDelimited, false),
            _ => (plain, false),
        };
    }
    let style = match (node.get("style").as_str(), location) {
        (Some("label"), Path) => ParameterStyle::Label,
        (Some("matrix"), Path) => ParameterStyle::Matrix,
        (Some("spaceDelimited"), Query) => ParameterStyle::SpaceDelimited,
        (Some("pipeDelimited"), Query) => ParameterStyle::PipeDelimited,
        (Some("deepObject"), Query) => return (ParameterStyle::DeepObject, true),
        (Some("simple"), Query) => return (plain, false),
        _ => plain,
    };
    (style, node.get("explode").flag().unwrap_or(style == ParameterStyle::Form))
}

/// Renames each argument whose name an earlier one has to `{in}_{name}`.
fn rename_collisions(arguments: &mut [(Parameter, SchemaId)]) {
    let mut taken: HashSet<String> = arguments.iter().map(|(it, _)| it.name.clone()).collect();
    let mut seen = HashSet::new();
    for (parameter, _) in arguments.iter_mut().filter(|(it, _)| !seen.insert(it.name.clone())) {
        let place = LOCATIONS.iter().find(|(_, location)| *location == parameter.location);
        while !taken.insert(parameter.argument.clone()) {
            parameter.argument = format!("{}_{}", place.map_or("", |it| it.0), parameter.argument);
        }
    }
}

/// Servers that follow CGI read `X_Key` as `X-Key`.
fn is_same_header(a: &str, b: &str) -> bool {
    a.replace('_', "-").eq_ignore_ascii_case(&b.replace('_', "-"))
}

fn is_reserved_header(name: &str) -> bool {
    let name = name.replace('_', "-").to_ascii_lowercase();
    RESERVED_HEADERS.contains(&&*name)
        || RESERVED_HEADER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn fault(why: String) -> ReadError {
    ReadError::Operation(why)
}
