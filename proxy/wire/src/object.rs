//! A JSON object that is parsed one level deep: its keys are read, and its values stay raw text.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::lossy::unquote;
use crate::scan::{JsonScanError, JsonScanner};
use crate::{Json, OutgoingBytes, SplicedJsonArray, Text};

/// The most members of one object. Each parsed member takes many times the memory of its text.
const MAX_MEMBERS: usize = 10_000;

/// The members of an object in their order, with keys unescaped and values untouched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(transparent)]
pub struct JsonObject(
    Vec<(Text, Json)>,
    /// A first member that is only ever written. See [`Self::of_spliced_array`].
    #[serde(skip)]
    Option<Box<(&'static str, SplicedJsonArray)>>,
);

/// A key that some receiver could take for one that the proxy has read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the key `{0}` is repeated, or spelt in another case")]
pub struct AmbiguousJsonKey(pub &'static str);

impl JsonObject {
    /// An object with no members.
    pub const fn new() -> Self {
        Self(Vec::new(), None)
    }

    /// An object with `array` at `key`, for a reply. The array is written with the object, and
    /// cannot be read back from it. `key` must need no escapes.
    pub fn of_spliced_array(key: &'static str, array: SplicedJsonArray) -> Self {
        Self(Vec::new(), Some(Box::new((key, array))))
    }

    /// Parses the scanner's next value as an object. `source` is the text that is being scanned.
    pub(crate) fn read(
        scanner: &mut JsonScanner<'_>,
        source: &Text,
    ) -> Result<Self, JsonScanError> {
        let mut members = Vec::new();
        scanner.members(|scanner, key| {
            match members.len() {
                // Most objects have a few members, and the proxy adds a few on the way.
                0 => members.reserve(8),
                MAX_MEMBERS => return Err(JsonScanError::Shape),
                _ => {}
            }
            let key = match unquote(key) {
                Cow::Borrowed(key) => source.slice_ref(key),
                Cow::Owned(key) => key.into(),
            };
            members.push((key, Json::read(scanner, source)?));
            Ok(())
        })?;
        Ok(Self(members, None))
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty() && self.1.is_none()
    }

    /// The members, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Json)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    /// The value at `key`. As in MCP's schemas, `null` counts as absent.
    pub fn get(&self, key: &str) -> Option<&Json> {
        let (_, value) = self.0.iter().find(|(name, _)| name == key)?;
        (!value.is_null()).then_some(value)
    }

    /// The string at `key`.
    pub fn text(&self, key: &str) -> Option<Text> {
        self.get(key)?.text()
    }

    /// The object at `key`.
    pub fn object(&self, key: &str) -> Option<JsonObject> {
        self.get(key)?.object()
    }

    /// Removes `key` and any repeats of it, and returns what [`get`](Self::get) would have.
    pub fn take(&mut self, key: &str) -> Option<Json> {
        let mut taken = self.0.extract_if(.., |(name, _)| name == key);
        let (_, value) = taken.next()?;
        taken.for_each(drop);
        (!value.is_null()).then_some(value)
    }

    /// Keeps only the members whose keys pass `keep`.
    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|(key, _)| keep(key));
    }

    /// Makes `value` the only value of `key`, in the place that the key had.
    pub fn set(&mut self, key: &'static str, value: impl Into<Json>) {
        let place = self.0.iter().position(|(name, _)| name == key);
        if place.is_some() {
            self.take(key);
        }
        self.0.insert(place.unwrap_or(self.0.len()), (Text::from_static(key), value.into()));
    }

    /// Like [`set`](Self::set), for a key that is not written in the source.
    pub fn insert(&mut self, key: Text, value: Json) {
        let place = self.0.iter().position(|(name, _)| *name == key);
        self.take(&key);
        self.0.insert(place.unwrap_or(self.0.len()), (key, value));
    }

    /// Sets `key` to `value`, or removes `key` if `value` is `None`.
    pub fn set_or_remove(&mut self, key: &'static str, value: Option<Json>) {
        match value {
            Some(value) => self.set(key, value),
            None => _ = self.take(key),
        }
    }

    /// Replaces each object in the array at `key` for which `change` returns a new one.
    pub fn replace_items(&mut self, key: &'static str, change: impl Fn(Self) -> Option<Self>) {
        let Some(mut items) = self.get(key).and_then(Json::items) else { return };
        for item in &mut items {
            if let Some(changed) = item.object().and_then(&change) {
                *item = changed.into();
            }
        }
        self.set(key, Json::array(&items));
    }

    /// Sets `key` and returns the object, for building one in a single expression.
    #[must_use]
    pub fn with(mut self, key: &'static str, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    /// Refuses an object in which a receiver might read one of `keys` differently: parsers
    /// disagree on which of two equal keys wins, and Go's matches keys in any case.
    pub fn ensure_unambiguous(&self, keys: &[&'static str]) -> Result<(), AmbiguousJsonKey> {
        for &key in keys {
            let mut alike = self.0.iter().filter(|(name, _)| equals_ignoring_case(name, key));
            if alike.next().is_some_and(|(name, _)| name != key) || alike.next().is_some() {
                return Err(AmbiguousJsonKey(key));
            }
        }
        Ok(())
    }

    /// About how many bytes the object takes as JSON.
    pub fn size(&self) -> usize {
        self.0.iter().map(|(key, value)| key.len() + value.raw().len() + 4).sum::<usize>()
            + self.1.as_deref().map_or(0, |(key, array)| key.len() + array.size() + 4)
            + 2
    }

    /// Serialises the object into one JSON value.
    pub fn to_json(&self) -> Json {
        let mut text = String::with_capacity(self.size());
        self.pieces(|piece| match piece {
            JsonOutputPiece::Syntax(syntax) => text.push_str(syntax),
            JsonOutputPiece::Value(value) => text.push_str(value.raw()),
            JsonOutputPiece::Spliced(array) => text.push_str(array.to_json().raw()),
        });
        Json::trusted(text.into())
    }

    pub(crate) fn write(&self, rope: &mut OutgoingBytes) {
        self.pieces(|piece| match piece {
            JsonOutputPiece::Syntax(syntax) => rope.push_str(syntax),
            JsonOutputPiece::Value(value) => rope.push_json(value),
            JsonOutputPiece::Spliced(array) => rope.push_spliced(array),
        });
    }

    fn pieces(&self, mut put: impl FnMut(JsonOutputPiece<'_>)) {
        put(JsonOutputPiece::Syntax("{"));
        if let Some((key, array)) = self.1.as_deref() {
            ["\"", key, "\":"].into_iter().for_each(|part| put(JsonOutputPiece::Syntax(part)));
            put(JsonOutputPiece::Spliced(array));
        }
        for (index, (key, value)) in self.0.iter().enumerate() {
            if index > 0 || self.1.is_some() {
                put(JsonOutputPiece::Syntax(","));
            }
            if key.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
                put(JsonOutputPiece::Value(&Json::from(key.as_str())));
                put(JsonOutputPiece::Syntax(":"));
            } else {
                ["\"", key, "\":"].into_iter().for_each(|part| put(JsonOutputPiece::Syntax(part)));
            }
            put(JsonOutputPiece::Value(value));
        }
        put(JsonOutputPiece::Syntax("}"));
    }
}

enum JsonOutputPiece<'a> {
    Syntax(&'a str),
    Value(&'a Json),
    Spliced(&'a SplicedJsonArray),
}

/// Whether `name` equals the ASCII `key` under Unicode case folding.
#[inline]
pub(crate) fn equals_ignoring_case(name: &str, key: &str) -> bool {
    if name.len() == key.len() {
        return name.eq_ignore_ascii_case(key);
    }
    name.len() > key.len() && !name.is_ascii() && equals_ignoring_unicode_case(name, key)
}

#[cold]
fn equals_ignoring_unicode_case(name: &str, key: &str) -> bool {
    // The only other characters whose simple case mappings reach ASCII.
    let fold = |c: char| match c {
        '\u{17f}' => 's',
        '\u{212a}' => 'k',
        '\u{130}' | '\u{131}' => 'i',
        _ => c.to_ascii_lowercase(),
    };
    name.chars().map(fold).eq(key.chars().map(fold))
}

impl From<JsonObject> for Json {
    fn from(object: JsonObject) -> Self {
        object.to_json()
    }
}

impl FromIterator<(Text, Json)> for JsonObject {
    fn from_iter<I: IntoIterator<Item = (Text, Json)>>(members: I) -> Self {
        Self(members.into_iter().collect(), None)
    }
}
