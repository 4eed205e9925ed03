//! Turns a call's arguments into the HTTP request of its operation.
//!
//! No argument can leave its place. Each value is percent-encoded for the part of the request that
//! it goes into, and the few values that encoding cannot make harmless are refused.

mod body;
mod path;
mod routes;
mod style;

use http::header::{ACCEPT, COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};
use wyegate_wire::{Json, JsonObject, OutgoingBytes};

pub use self::routes::RouteTable;
use self::style::{Escaping, PairWriter, ParameterValue, TooLong};
use crate::{Parameter, ParameterLocation, RestOperation};

/// Some frameworks take the request's method from this query parameter or form field.
const METHOD_OVERRIDE: &str = "_method";
/// The most bytes in a parameter's value, which servers would refuse in a request's head anyway.
const MAX_PARAMETER_BYTES: usize = 32 << 10;
const MAX_LISTED_ARGUMENTS: usize = 50;

/// The parts of a request that come from its operation and its arguments.
pub struct RestRequest {
    /// The path below the base URL.
    pub path: String,
    /// The query, without `?`. It may be empty.
    pub query: String,
    /// The header and cookie parameters, and `Accept`.
    pub headers: HeaderMap,
    /// The content type and the bytes of the body, if there is one.
    pub body: Option<(HeaderValue, OutgoingBytes)>,
}

/// Why a call's arguments make no request. It reads as a sentence for the model that has called.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ArgumentError(String);

impl ArgumentError {
    fn of(argument: &str, problem: impl std::fmt::Display) -> Self {
        Self(format!("The argument `{argument:.100}` {problem}."))
    }
}

impl RestOperation {
    /// The request for a call with `arguments`. `routes` has all the paths of the API, and
    /// `configured` the parameters that the proxy sends itself.
    pub fn request(
        &self,
        arguments: &JsonObject,
        routes: &RouteTable,
        configured: &[(ParameterLocation, String)],
    ) -> Result<RestRequest, ArgumentError> {
        self.check_argument_names(arguments)?;
        let (template, fixed_query) = self.path.split_once('?').unwrap_or((&self.path, ""));
        let path = path::fill(self, template, arguments, routes)?;
        let (mut query, mut cookies) = (fixed_query.to_owned(), String::new());
        let mut headers = HeaderMap::new();
        for parameter in &self.parameters {
            let Some(value) = arguments.get(&parameter.argument) else { continue };
            check_size(parameter, value)?;
            let value = ParameterValue::of(value, parameter.style);
            let (line, separator, escaping) = match parameter.location {
                ParameterLocation::Path => continue,
                ParameterLocation::Header => {
                    let (name, value) = header(parameter, &value)?;
                    headers.insert(name, value);
                    continue;
                }
                ParameterLocation::Cookie => (&mut cookies, "; ", Escaping::Strict),
                ParameterLocation::Query if parameter.allows_reserved => {
                    (&mut query, "&", Escaping::KeepReserved)
                }
                ParameterLocation::Query => (&mut query, "&", Escaping::Strict),
            };
            if let Some(key) = value
                .keys_sent_as_names(parameter.style, parameter.explode)
                .find(|key| self.is_name_taken(key, parameter, fixed_query, configured))
            {
                let problem = format!("may not have the key `{key:.100}`, which is a parameter");
                return Err(ArgumentError::of(&parameter.argument, problem));
            }
            let mut pairs = PairWriter { line, separator, escaping, limit: MAX_PARAMETER_BYTES };
            pairs.write(&parameter.name, &value, parameter.style, parameter.explode).map_err(
                |TooLong| ArgumentError::of(&parameter.argument, "makes the request too long"),
            )?;
        }
        if let Some(line) = HeaderValue::try_from(cookies).ok().filter(|line| !line.is_empty()) {
            headers.insert(COOKIE, line);
        }
        headers.extend(self.accept.clone().map(|accept| (ACCEPT, accept)));
        let body = self.body.as_ref().and_then(|body| {
            let value = arguments.get(&body.argument)?;
            Some(body::encode(body, value).map_err(|why| ArgumentError::of(&body.argument, why)))
        });
        Ok(RestRequest { path, query, headers, body: body.transpose()? })
    }

    /// Each argument's name, and whether a call must give it.
    fn arguments(&self) -> impl Iterator<Item = (&str, bool)> {
        let parameters = self.parameters.iter().map(|it| (it.argument.as_str(), it.is_required));
        parameters.chain(self.body.iter().map(|it| (it.argument.as_str(), it.is_required)))
    }

    /// An unknown argument is refused, because a misspelt filter that was dropped would widen the
    /// request. A repeated one is refused, because policy may have judged its other value.
    fn check_argument_names(&self, arguments: &JsonObject) -> Result<(), ArgumentError> {
        for (index, (given, _)) in arguments.iter().enumerate() {
            if self.arguments().all(|(name, _)| given != name) {
                let names = self.arguments().take(MAX_LISTED_ARGUMENTS);
                let names: Vec<_> = names.map(|(name, _)| format!("`{name}`")).collect();
                let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
                return Err(ArgumentError::of(
                    given,
                    format!("is unknown; the tool takes {known}"),
                ));
            }
            if arguments.iter().take(index).any(|(earlier, _)| earlier == given) {
                return Err(ArgumentError::of(given, "is given twice"));
            }
        }
        let mut required = self.arguments().filter(|&(_, is_required)| is_required);
        match required.find(|(name, _)| arguments.get(name).is_none()) {
            Some((name, _)) => Err(ArgumentError::of(name, "is required")),
            None => Ok(()),
        }
    }

    /// Whether a server could take `key`, a key of the object in `own`, for another parameter.
    fn is_name_taken(
        &self,
        key: &str,
        own: &Parameter,
        fixed_query: &str,
        configured: &[(ParameterLocation, String)],
    ) -> bool {
        // Many frameworks look a name up in the path, the query and the cookies alike.
        let others = self.parameters.iter().filter(|other| other.argument != own.argument);
        let others = others.map(|other| other.name.as_str());
        let fixed = fixed_query.split('&').filter_map(|pair| pair.split('=').next());
        let configured = configured.iter().map(|(_, name)| name.as_str());
        let mut names = others.chain(fixed).chain(configured).chain([METHOD_OVERRIDE]);
        names.any(|name| !name.is_empty() && is_read_as(key, name))
    }
}

fn check_size(parameter: &Parameter, value: &Json) -> Result<(), ArgumentError> {
    match value.raw().len() > MAX_PARAMETER_BYTES {
        true => Err(ArgumentError::of(
            &parameter.argument,
            format!("is over {MAX_PARAMETER_BYTES} bytes"),
        )),
        false => Ok(()),
    }
}

/// Whether some server reads the name `key` as `name`, or as a part of it such as `name[]`.
fn is_read_as(key: &str, name: &str) -> bool {
    // PHP turns dots and spaces into underscores, and ASP.NET ignores letter case.
    let normal = |text: &str| text.trim().replace(['.', ' '], "_").to_uppercase();
    let first_part = key.split(['[', ']', '\0']).find(|part| !part.is_empty());
    [Some(key), first_part].into_iter().flatten().any(|it| normal(it) == normal(name))
}

fn header(
    parameter: &Parameter,
    value: &ParameterValue,
) -> Result<(HeaderName, HeaderValue), ArgumentError> {
    let text = value.joined(&parameter.name, parameter.style, parameter.explode, Escaping::None);
    let (name, value) = (parameter.name.parse().ok(), HeaderValue::try_from(text).ok());
    name.zip(value).ok_or_else(|| {
        let problem = "goes into a header, so it cannot hold a line break or a control character";
        ArgumentError::of(&parameter.argument, problem)
    })
}

/// A string's content, or else the value as the caller wrote it, so that a number keeps its digits.
fn text_of(value: &Json) -> wyegate_wire::Text {
    value.text().unwrap_or_else(|| value.raw().into())
}

#[cfg(test)]
mod tests;
