//! Writes a request's body from its argument.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use http::HeaderValue;
use wyegate_wire::{Json, JsonObject, OutgoingBytes, Text};

use super::names::RequestNames;
use super::style::{self, Escaping, PairWriter, ParameterValue, TOO_LONG};
use super::text_of;
use crate::{BodyEncoding, FormField, ParameterStyle, RequestBody};

const NOT_BASE64: &str = "must be a string in base64";
/// The most items in one list of a multipart body.
const MAX_PARTS: usize = 10_000;
/// The most bytes in the lists and objects of a form, together. Opened, they take many times that.
const MAX_NESTED_FORM_BYTES: usize = 256 << 10;

/// The body's content type and bytes. An error reads as the end of "The argument `body` ...".
pub(super) fn encode(
    body: &RequestBody,
    value: &Json,
    names: &RequestNames,
) -> Result<(HeaderValue, OutgoingBytes), String> {
    let bytes = match &body.encoding {
        BodyEncoding::Json => {
            let mut bytes = OutgoingBytes::default();
            bytes.push_json(value);
            bytes
        }
        BodyEncoding::Text => value.text().ok_or("must be a string")?.as_str().into(),
        BodyEncoding::Binary => decode_base64(value.text()).ok_or(NOT_BASE64)?.into(),
        BodyEncoding::Form(described) => {
            form(described, &fields_of(value, described, names)?, names)?.into_bytes().into()
        }
        BodyEncoding::Multipart(described) => {
            return multipart(&body.media_type, described, &fields_of(value, described, names)?);
        }
    };
    Ok((body.media_type.clone(), bytes))
}

/// The body's fields. One that the document does not describe must not pass for anything else.
fn fields_of(
    value: &Json,
    described: &[FormField],
    names: &RequestNames,
) -> Result<JsonObject, String> {
    let fields = value.object().ok_or("must be an object with the form's fields")?;
    let described: HashSet<&str> = described.iter().map(|field| field.name.as_str()).collect();
    let given = fields.iter().map(|(name, _)| name.as_str());
    if let Some(name) = given.filter(|name| !described.contains(name)).find(|it| !names.is_free(it))
    {
        return Err(format!("may not have the field `{name:.100}`"));
    }
    Ok(fields)
}

/// Escaping at most triples a form. Beyond that it grows only by repeating names for many items.
fn max_encoded_size(fields: &JsonObject) -> usize {
    3 * fields.size() + (256 << 10)
}

fn form(
    described: &[FormField],
    fields: &JsonObject,
    names: &RequestNames,
) -> Result<String, String> {
    let nested =
        fields.iter().map(|(_, value)| value.raw()).filter(|it| it.starts_with(['[', '{']));
    if nested.map(str::len).sum::<usize>() > MAX_NESTED_FORM_BYTES {
        return Err(TOO_LONG.to_owned());
    }
    let (mut line, limit) = (String::new(), max_encoded_size(fields));
    let mut pairs =
        PairWriter { line: &mut line, separator: "&", escaping: Escaping::Strict, limit };
    for (name, json) in fields.iter().filter(|(_, value)| !value.is_null()) {
        let field = described.iter().find(|field| *name == field.name);
        let default_style =
            if json.is_object() { ParameterStyle::Json } else { ParameterStyle::Form };
        let (style, explode) = field.map_or((default_style, true), |it| (it.style, it.explode));
        let value = ParameterValue::of(json, style);
        let allows_key = |key: &str| field.is_some_and(|it| names.allow(key, &it.spread_keys));
        let checked = value.check(style, explode, allows_key);
        checked.map_err(|why| format!("has a `{name:.100}` that {why}"))?;
        pairs.write(name, &value, style, explode)?;
    }
    Ok(line)
}

/// One part of a multipart body.
struct Part {
    filename: Option<Text>,
    media_type: Option<HeaderValue>,
    content: Vec<u8>,
}

fn multipart(
    media_type: &HeaderValue,
    described: &[FormField],
    fields: &JsonObject,
) -> Result<(HeaderValue, OutgoingBytes), String> {
    // A caller who could guess the boundary could add parts that policy has not seen.
    let mut random = [0; 16];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| "cannot be sent, for lack of a boundary")?;
    let boundary = format!("{:032x}", u128::from_be_bytes(random));
    let (mut bytes, limit) = (Vec::new(), max_encoded_size(fields));
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        let field = described.iter().find(|field| *name == field.name);
        let parts =
            parts_of(field, value).map_err(|why| format!("has a `{name:.100}` that {why}"))?;
        for Part { filename, media_type, content } in parts {
            let mut head =
                format!("--{boundary}\r\nContent-Disposition: form-data; name={}", quoted(name));
            head.extend(filename.map(|filename| format!("; filename={}", quoted(&filename))));
            bytes.extend(head.as_bytes());
            if let Some(media_type) = media_type {
                bytes.extend([b"\r\nContent-Type: ", media_type.as_bytes()].concat());
            }
            bytes.extend(b"\r\n\r\n".iter().chain(&content).chain(b"\r\n"));
            if bytes.len() > limit {
                return Err(TOO_LONG.to_owned());
            }
        }
    }
    bytes.extend(format!("--{boundary}--\r\n").as_bytes());
    let with_boundary = [media_type.as_bytes(), b"; boundary=", boundary.as_bytes()].concat();
    let with_boundary = HeaderValue::try_from(with_boundary).map_err(|error| error.to_string())?;
    Ok((with_boundary, bytes.into()))
}

fn parts_of(field: Option<&FormField>, value: &Json) -> Result<Vec<Part>, &'static str> {
    let media_type = field.and_then(|field| field.media_type.clone());
    let part = |value: &Json| {
        let is_nested = value.raw().starts_with(['{', '[']);
        let json = is_nested.then_some(HeaderValue::from_static("application/json"));
        let content = text_of(value).as_bytes().to_vec();
        Part { filename: None, media_type: media_type.clone().or(json), content }
    };
    if value.is_longer_than(MAX_PARTS) {
        return Err(TOO_LONG);
    }
    match (field, value.items()) {
        (Some(field), items) if field.is_file => {
            items.unwrap_or_else(|| vec![value.clone()]).iter().map(|it| file(field, it)).collect()
        }
        (Some(field), _) if field.style == ParameterStyle::Json => {
            Ok(vec![Part { content: value.raw().into(), ..part(value) }])
        }
        (Some(field), Some(items)) if !field.explode => {
            let items: Vec<_> = items.iter().map(|item| text_of(item).to_string()).collect();
            let delimiter = style::delimiter(field.style, Escaping::None);
            if items.iter().any(|item| item.contains(&delimiter)) {
                return Err("has an item with the character that separates its items");
            }
            let content = items.join(&delimiter).into();
            Ok(vec![Part { filename: None, media_type: None, content }])
        }
        (_, Some(items)) => Ok(items.iter().map(part).collect()),
        (_, None) => Ok(vec![part(value)]),
    }
}

fn file(field: &FormField, value: &Json) -> Result<Part, &'static str> {
    let file = value.object().ok_or("is not an object with `filename`, and `text` or `base64`")?;
    let content = match (file.text("text"), file.text("base64")) {
        (Some(text), None) => text.as_bytes().to_vec(),
        (None, encoded @ Some(_)) => decode_base64(encoded).ok_or("has invalid `base64`")?,
        _ => return Err("needs either `text` or `base64`"),
    };
    let given = file.text("content_type").map(|text| HeaderValue::from_str(&text));
    let given = given.transpose().map_err(|_| "has a `content_type` with a control character")?;
    let binary = HeaderValue::from_static("application/octet-stream");
    Ok(Part {
        filename: Some(file.text("filename").unwrap_or_else(|| field.name.as_str().into())),
        media_type: given.or_else(|| field.media_type.clone()).or(Some(binary)),
        content,
    })
}

/// Quotes a name in a part's header as browsers do. A backslash is escaped too, since some servers
/// would take it for the escape of the closing quote.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' | '\0'..='\x1f' => format!("%{:02X}", u32::from(c)),
        other => other.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

/// Decodes base64 with or without padding and line breaks.
fn decode_base64(text: Option<Text>) -> Option<Vec<u8>> {
    let digits: String = text?.trim_end().trim_end_matches('=').split_ascii_whitespace().collect();
    BASE64_STANDARD_NO_PAD.decode(digits).ok()
}
