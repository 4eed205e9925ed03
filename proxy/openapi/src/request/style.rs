//! Writes a parameter's value in one of OpenAPI's styles.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use wyegate_wire::{Json, Text};

use super::text_of;
use crate::ParameterStyle;

/// Everything but RFC 3986's unreserved characters.
const STRICT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What `allowReserved` still escapes. That includes `&`, `;`, `#` and `+`, which would end or
/// change the value.
const KEEP_RESERVED: &AsciiSet = &STRICT
    .remove(b':')
    .remove(b'/')
    .remove(b'?')
    .remove(b'@')
    .remove(b'!')
    .remove(b'$')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b',');
pub(super) const TOO_LONG: &str = "has too many items, or items that are too long";
const MAX_DEEP_NAME_BYTES: usize = 1024;

/// Which characters of a value are percent-encoded.
#[derive(Clone, Copy)]
pub(super) enum Escaping {
    Strict,
    KeepReserved,
    /// For a header, which is not percent-encoded.
    None,
}

/// An argument, opened by one level. Styles define nothing deeper, so a nested value is written as
/// JSON, except by `deepObject`.
pub(super) enum ParameterValue {
    Scalar(Text),
    Array(Vec<Json>),
    Object(Vec<(Text, Json)>),
}

/// Appends `name=value` pairs to a query, a form or the cookies.
pub(super) struct PairWriter<'a> {
    pub(super) line: &'a mut String,
    pub(super) separator: &'static str,
    pub(super) escaping: Escaping,
    /// The most bytes in the line. A name is repeated for each item, so a small value can make a
    /// long line.
    pub(super) limit: usize,
}

impl Escaping {
    fn apply(self, text: &str) -> String {
        match self {
            Self::Strict => utf8_percent_encode(text, STRICT).to_string(),
            Self::KeepReserved => utf8_percent_encode(text, KEEP_RESERVED).to_string(),
            Self::None => text.to_owned(),
        }
    }

    fn apply_to(self, value: &Json) -> String {
        self.apply(&text_of(value))
    }
}

impl ParameterValue {
    /// Opens `value`. An item or a member that is `null` counts as absent.
    pub(super) fn of(value: &Json, style: ParameterStyle) -> Self {
        let opened = match value.raw().as_bytes().first() {
            _ if style == ParameterStyle::Json => return Self::Scalar(value.raw().into()),
            Some(b'[') => value.items().map(|mut items| {
                items.retain(|item| !item.is_null());
                Self::Array(items)
            }),
            Some(b'{') => value.object().map(|object| {
                let present = object.iter().filter(|(_, member)| !member.is_null());
                Self::Object(present.map(|(key, member)| (key.clone(), member.clone())).collect())
            }),
            _ => None,
        };
        opened.unwrap_or_else(|| Self::Scalar(text_of(value)))
    }

    /// Checks that a server will read the value as policy has judged it. The error reads as the end
    /// of "The argument ...".
    pub(super) fn check(
        &self,
        style: ParameterStyle,
        explode: bool,
        allows_key: impl Fn(&str) -> bool,
    ) -> Result<(), String> {
        let delimiter = delimiter(style, Escaping::None);
        let is_joined =
            style == ParameterStyle::Simple || !(explode || style == ParameterStyle::DeepObject);
        // Most servers decode a value before they split it, so escaping does not keep an item whole.
        let is_split = |text: &str| is_joined && text.contains(&delimiter);
        let has_split_item = match self {
            Self::Scalar(_) => false,
            Self::Array(items) => items.iter().any(|item| is_split(&text_of(item))),
            Self::Object(members) => {
                let mut keys = members.iter().map(|(key, _)| key);
                if let Some(key) =
                    keys.find(|key| style.spreads_objects(explode) && !allows_key(key))
                {
                    return Err(format!("may not be an object with the key `{key:.100}`"));
                }
                members.iter().any(|(key, member)| is_split(key) || is_split(&text_of(member)))
            }
        };
        match has_split_item {
            true => Err(format!("has an item with {delimiter:?}, which separates its items")),
            false => Ok(()),
        }
    }

    /// The value as one text, for a path or a header.
    pub(super) fn joined(
        &self,
        name: &str,
        style: ParameterStyle,
        explode: bool,
        escaping: Escaping,
    ) -> String {
        match style {
            ParameterStyle::Matrix => {
                let (name, parts) = (escaping.apply(name), self.parts(explode, escaping));
                match self {
                    Self::Object(_) if explode => parts.iter().flat_map(|it| [";", it]).collect(),
                    _ if explode => parts.iter().flat_map(|it| [";", &name, "=", it]).collect(),
                    _ => format!(";{name}={}", parts.join(",")),
                }
            }
            ParameterStyle::Label => {
                format!(".{}", self.parts(explode, escaping).join(if explode { "." } else { "," }))
            }
            _ => self.parts(explode, escaping).join(&delimiter(style, escaping)),
        }
    }

    /// The escaped items. An object's member is `key=value` with `explode`, and two items without.
    fn parts(&self, explode: bool, escaping: Escaping) -> Vec<String> {
        match self {
            Self::Scalar(text) => vec![escaping.apply(text)],
            Self::Array(items) => items.iter().map(|item| escaping.apply_to(item)).collect(),
            Self::Object(members) => {
                let escaped =
                    members.iter().map(|(key, it)| [escaping.apply(key), escaping.apply_to(it)]);
                match explode {
                    true => escaped.map(|member| member.join("=")).collect(),
                    false => escaped.flatten().collect(),
                }
            }
        }
    }
}

impl PairWriter<'_> {
    /// Writes the pairs of one parameter or field.
    pub(super) fn write(
        &mut self,
        name: &str,
        value: &ParameterValue,
        style: ParameterStyle,
        explode: bool,
    ) -> Result<(), &'static str> {
        let (name, escaping) = (Escaping::Strict.apply(name), self.escaping);
        if style == ParameterStyle::DeepObject {
            return self.write_deep(&name, value);
        }
        let parts = value.parts(explode, escaping);
        match value {
            ParameterValue::Object(_) if explode => {
                parts.iter().try_for_each(|it| self.push(&[it]))
            }
            _ if explode => parts.iter().try_for_each(|part| self.push(&[&name, "=", part])),
            _ if parts.is_empty() => Ok(()),
            _ => self.push(&[&name, "=", &parts.join(&delimiter(style, escaping))]),
        }
    }

    /// Writes `a[b][0]=c`, as the servers that take `deepObject` read nested values.
    fn write_deep(&mut self, name: &str, value: &ParameterValue) -> Result<(), &'static str> {
        if name.len() > MAX_DEEP_NAME_BYTES {
            return Err(TOO_LONG);
        }
        let mut write = |key: &str, value: &Json| {
            if key.contains(['[', ']']) {
                return Err("has a key with a bracket, which would make it another key");
            }
            let name = format!("{name}%5B{}%5D", Escaping::Strict.apply(key));
            self.write_deep(&name, &ParameterValue::of(value, ParameterStyle::DeepObject))
        };
        match value {
            ParameterValue::Scalar(text) => self.push(&[name, "=", &self.escaping.apply(text)]),
            ParameterValue::Array(items) => {
                items.iter().enumerate().try_for_each(|(index, it)| write(&index.to_string(), it))
            }
            ParameterValue::Object(members) => {
                members.iter().try_for_each(|(key, it)| write(key, it))
            }
        }
    }

    fn push(&mut self, pair: &[&str]) -> Result<(), &'static str> {
        if !self.line.is_empty() {
            self.line.push_str(self.separator);
        }
        self.line.extend(pair.iter().copied());
        if self.line.len() > self.limit { Err(TOO_LONG) } else { Ok(()) }
    }
}

/// What stands between the items of a value that is not exploded.
pub(super) fn delimiter(style: ParameterStyle, escaping: Escaping) -> String {
    match style {
        ParameterStyle::SpaceDelimited => escaping.apply(" "),
        ParameterStyle::PipeDelimited => escaping.apply("|"),
        ParameterStyle::TabDelimited => escaping.apply("\t"),
        _ => ",".to_owned(),
    }
}
