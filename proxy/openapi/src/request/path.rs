//! Fills in the placeholders of an operation's path, and makes sure that it is still that operation's.

use percent_encoding::percent_decode_str;
use wyegate_wire::JsonObject;

use super::style::{Escaping, ParameterValue};
use super::{ArgumentError, RouteTable, check_size};
use crate::{ParameterLocation, RestOperation};

/// The path that `template` gives with `arguments`.
pub(super) fn fill(
    operation: &RestOperation,
    template: &str,
    arguments: &JsonObject,
    routes: &RouteTable,
) -> Result<String, ArgumentError> {
    if !template.contains('{') {
        return Ok(template.to_owned());
    }
    let (mut path, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('{') {
        let (name, after) = after.split_once('}').unwrap_or((after, ""));
        path.push_str(before);
        path.push_str(&placeholder_text(operation, name, arguments)?);
        rest = after;
    }
    path.push_str(rest);
    // Many servers decode `%2F` before they route, and some take a backslash for a slash.
    let decoded = percent_decode_str(&path).decode_utf8_lossy().replace('\\', "/");
    if decoded.split('/').any(is_dot_segment) {
        let problem =
            "An argument that goes into the path cannot make a segment of it `.` or `..`.";
        return Err(ArgumentError(problem.into()));
    }
    if routes.leads_elsewhere(&operation.method, template, &decoded) {
        let problem =
            "With these arguments, the path would be that of another operation of the API.";
        return Err(ArgumentError(problem.into()));
    }
    Ok(path)
}

fn placeholder_text(
    operation: &RestOperation,
    name: &str,
    arguments: &JsonObject,
) -> Result<String, ArgumentError> {
    let mut parameters = operation.parameters.iter();
    let parameter = parameters.find(|it| it.location == ParameterLocation::Path && it.name == name);
    let Some((parameter, value)) =
        parameter.and_then(|it| Some((it, arguments.get(&it.argument)?)))
    else {
        return Err(ArgumentError::of(name, "is required"));
    };
    check_size(parameter, value)?;
    let value = ParameterValue::of(value, parameter.style);
    let text = value.joined(name, parameter.style, parameter.explode, Escaping::Strict);
    // The document need not have every route, so only refusing a slash keeps the route certain.
    if !parameter.allows_reserved && (text.contains("%2F") || text.contains("%5C")) {
        let problem = "goes into the path, so it cannot have a slash unless the proxy's operator \
            lists it in `slashes_in`";
        return Err(ArgumentError::of(&parameter.argument, problem));
    }
    // Servers drop empty segments, or redirect to the path without them. `admin/` would then be
    // `admin` to the API and not to policy, and an empty id would name the whole collection.
    let decoded = percent_decode_str(&text).decode_utf8_lossy().replace("://", ":");
    let is_blank = |segment: &str| segment.chars().all(|c| c.is_whitespace() || c.is_control());
    if decoded.split(['/', '\\']).any(is_blank) {
        let problem =
            "goes into the path, so it cannot be empty, or have a slash with nothing beside it";
        return Err(ArgumentError::of(&parameter.argument, problem));
    }
    Ok(text)
}

/// Java's servers drop what follows a `;` in a segment, and so read `..;` as `..`.
fn is_dot_segment(segment: &str) -> bool {
    matches!(segment.split(';').next().map(str::trim), Some("." | ".."))
}
