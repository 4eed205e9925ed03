//! Strings that JSON allows and Rust does not.

use std::borrow::Cow;
use std::fmt;

use serde::de::Visitor;
use serde::{Deserialize, Deserializer};

/// The content of a valid JSON string, borrowed unless it has escapes.
pub(crate) fn unquote(string: &str) -> Cow<'_, str> {
    let inner = &string[1..string.len() - 1];
    if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
        return Cow::Borrowed(inner);
    }
    serde_json::from_str(string).map_or(Cow::Borrowed(inner), |Lossy(text)| Cow::Owned(text))
}

/// A string with any lone surrogate replaced.
///
/// JavaScript writes those when it cuts a text, and other parsers read them. If the proxy could
/// not, one would be enough to slip a value past a check.
struct Lossy(String);

impl<'de> Deserialize<'de> for Lossy {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(LossyVisitor)
    }
}

struct LossyVisitor;

impl Visitor<'_> for LossyVisitor {
    type Value = Lossy;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(Lossy(String::from_utf8_lossy(bytes).into_owned()))
    }
}
