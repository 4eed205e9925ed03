//! Parses a file as JSON or YAML. No error quotes the file, which may be a secret that a `$ref`
//! names by mistake.

mod builder;
mod json;
mod number;
mod yaml;

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use wyegate_wire::blank_json_comments;

use self::builder::TreeBuilder;
pub(super) use self::number::json_number;
use super::DocumentError;
use super::limits::ReadBudget;
use super::node::Node;

/// Why a file cannot be parsed. Each reads as the end of "The file ...".
pub(super) enum ParseError {
    Syntax(String),
    Limit(DocumentError),
}

impl From<DocumentError> for ParseError {
    fn from(error: DocumentError) -> Self {
        Self::Limit(error)
    }
}

impl From<ParseError> for DocumentError {
    fn from(error: ParseError) -> Self {
        match error {
            ParseError::Syntax(why) => Self(why),
            ParseError::Limit(error) => error,
        }
    }
}

/// Parses a whole file. Its objects get `scope`.
pub(super) fn parse(bytes: &[u8], scope: usize, budget: &ReadBudget) -> Result<Node, ParseError> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        ParseError::Syntax(format!("is not UTF-8 at line {line}"))
    })?;
    let text = text.trim_start_matches('\u{FEFF}');
    let builder = TreeBuilder::new(scope, budget);
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => Ok(json::parse_valid(text, builder)?),
        // YAML also takes JSON with trailing commas.
        Err(json_error) => {
            yaml::parse(&blank_json_comments(text), builder, |_| false).map_err(|error| match error
            {
                ParseError::Syntax(_) if text.trim_start().starts_with('{') => {
                    ParseError::Syntax(format!("is not valid JSON: {json_error}"))
                }
                error => error,
            })
        }
    }
}

/// Parses as little as will give the top-level members that name the document's server.
pub(super) fn parse_server_members(text: &str) -> Result<Node, ParseError> {
    const SWAGGER_KEYS: [&str; 4] = ["swagger", "schemes", "host", "basePath"];
    const OPENAPI_KEYS: [&str; 2] = ["openapi", "servers"];
    let (text, budget) = (text.trim_start_matches('\u{FEFF}'), ReadBudget::default());
    if let Ok(top) = serde_json::from_str::<HashMap<String, &RawValue>>(text) {
        let mut members = Vec::new();
        for key in SWAGGER_KEYS.into_iter().chain(OPENAPI_KEYS) {
            if let Some(value) = top.get(key) {
                let value = json::parse_valid(value.get(), TreeBuilder::new(0, &budget))?;
                members.push((key.into(), value));
            }
        }
        return Ok(Node::object(members, 0));
    }
    let mut missing = [SWAGGER_KEYS.to_vec(), OPENAPI_KEYS.to_vec()];
    yaml::parse(&blank_json_comments(text), TreeBuilder::new(0, &budget), |key| {
        missing.iter_mut().for_each(|keys| keys.retain(|missing| *missing != key));
        missing.iter().any(Vec::is_empty)
    })
}
