//! Fingerprints a part of the file, so that a reload can leave running whatever has not changed.

use std::fmt;

use serde::de::{DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use serde_saphyr::NonFiniteFloatPolicy;

use super::digest::ConfigFingerprint;
use super::json_value::YamlValue;
use super::reader::ConfigReader;
use super::size_limit::YamlSizeLimit;

impl ConfigReader<'_> {
    /// The fingerprint of the part of the file at a JSON pointer.
    pub(crate) fn fingerprint(&self, pointer: &str) -> ConfigFingerprint {
        self.fingerprint_without(pointer, &[])
    }

    /// The fingerprint of the part of the file at a JSON pointer, less its `ignored_keys`.
    pub(crate) fn fingerprint_without(
        &self,
        pointer: &str,
        ignored_keys: &[&str],
    ) -> ConfigFingerprint {
        let Some(tree) = self.tree() else { return ConfigFingerprint::of(self.source) };
        let mut part: Value = tree.pointer(pointer).cloned().unwrap_or_default();
        if let Some(members) = part.as_object_mut() {
            members.retain(|key, _| !ignored_keys.contains(&key.as_str()));
        }
        self.resolve_references("", &mut part);
        ConfigFingerprint::of(part.to_string())
    }

    /// The keys that are written in the part at a JSON pointer.
    pub(crate) fn keys(&self, pointer: &str) -> impl Iterator<Item = &str> + use<'_> {
        let part = self.tree().and_then(|tree| tree.pointer(pointer)?.as_object());
        part.into_iter().flat_map(|members| members.keys().map(String::as_str))
    }

    fn tree(&self) -> Option<&Value> {
        self.tree.get_or_init(|| parse_verbatim(self.source)).as_ref()
    }

    /// Replaces references by their values, and the paths of certificates by their contents.
    fn resolve_references(&self, key: &str, part: &mut Value) {
        match part {
            Value::String(text) => {
                // A JSON Schema's strings are never expanded, so they need not be valid references.
                if let Ok(expanded) = self.expand(text) {
                    *text = expanded.text;
                }
                if matches!(key, "ca_file" | "client_cert" | "client_key") {
                    *text = self.read(&self.folder.join(&*text)).unwrap_or_default();
                }
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.resolve_references("", item))
            }
            Value::Object(members) => {
                members.iter_mut().for_each(|(key, member)| self.resolve_references(key, member))
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// Parses YAML with each scalar as the text that a setting would get, so that `3.1` is not `3.10`.
pub fn parse_verbatim(source: &str) -> Option<Value> {
    let options = || {
        let mut options = YamlSizeLimit::Configuration.parser_options(source);
        options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
        options
    };
    let YamlShape(shape) = serde_saphyr::from_str_with_options(source, options()).ok()?;
    serde_saphyr::with_deserializer_from_str_with_options(source, options(), |input| {
        VerbatimYamlDeserializeSeed(&shape).deserialize(input)
    })
    .ok()
}

/// A value as the first pass reads it. Unlike a [`Value`], it can hold an integer of any length.
struct YamlShape(Value);

impl<'de> Deserialize<'de> for YamlShape {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        YamlValue::<Self>::deserialize(input).map(|value| {
            Self(match value {
                YamlValue::Null | YamlValue::Text(_) => Value::Null,
                YamlValue::Boolean | YamlValue::Number => Value::Bool(true),
                YamlValue::List(items) => items.into_iter().map(|Self(item)| item).collect(),
                YamlValue::Map(members) => {
                    members.into_iter().map(|(key, it)| (key, it.0)).collect()
                }
            })
        })
    }
}

/// Parses a value again, guided by its shape from a first pass. The parser gives a scalar's text
/// only to a caller that knows it is a scalar.
struct VerbatimYamlDeserializeSeed<'a>(&'a Value);

impl<'de> DeserializeSeed<'de> for VerbatimYamlDeserializeSeed<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        match self.0 {
            Value::Object(_) => input.deserialize_map(self),
            Value::Array(_) => input.deserialize_seq(self),
            Value::Bool(_) | Value::Number(_) => String::deserialize(input).map(Value::String),
            Value::Null | Value::String(_) => Value::deserialize(input),
        }
    }
}

impl<'de> Visitor<'de> for VerbatimYamlDeserializeSeed<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(key) = input.next_key::<String>()? {
            let member = input.next_value_seed(VerbatimYamlDeserializeSeed(&self.0[&key]))?;
            members.insert(key, member);
        }
        Ok(members.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) =
            input.next_element_seed(VerbatimYamlDeserializeSeed(&self.0[items.len()]))?
        {
            items.push(item);
        }
        Ok(items.into())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::path::Path;

    use crate::ConfigFingerprint;
    use crate::read::ConfigReader;

    fn fingerprint(yaml: &str) -> ConfigFingerprint {
        let (inputs, variable) = (RefCell::default(), |_: &str| Some("3.10".to_owned()));
        let reader = ConfigReader::new(Path::new("a.yaml"), yaml, Some(&variable), &inputs);
        reader.fingerprint_without("/part", &["ignored"])
    }

    #[test]
    fn fingerprint_hashes_the_written_text_with_references_replaced() {
        let expected = ConfigFingerprint::of(r#"{"a":"3.10"}"#);
        assert_eq!(fingerprint("part: { a: 3.10 }"), expected);
        assert_eq!(fingerprint("part: { a: '${V}', ignored: 1 }\nother: 2"), expected);
        assert_ne!(fingerprint("part: { a: 3.1 }"), expected);
    }
}
