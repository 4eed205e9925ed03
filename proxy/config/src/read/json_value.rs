//! Reads a YAML value of any type as JSON, with its numbers as they are written.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use wyegate_wire::{Json, JsonObject, Text};

use super::{ConfigReader, ConfigResult, Spanned, YamlScalar};

/// A value of any type. Numbers, booleans and nulls are read from the file's text afterwards,
/// because the parser rounds a long number, and takes the country `NO` for `false`.
pub(crate) enum YamlValue<Inner> {
    Null,
    Boolean,
    Number,
    Text(String),
    List(Vec<Inner>),
    Map(Vec<(String, Inner)>),
}

/// A value of any type, with the position of each of its parts.
#[derive(Deserialize)]
#[serde(transparent)]
pub(crate) struct PositionedYamlValue(Spanned<YamlValue<PositionedYamlValue>>);

/// Gives the text of a string, from the key that it stands under and the string as it is written.
type StringReader<'a> = &'a mut dyn FnMut(&str, &YamlScalar) -> ConfigResult<String>;

impl ConfigReader<'_> {
    /// The value that stands under `key`, as JSON.
    pub(crate) fn json(
        &self,
        key: &str,
        PositionedYamlValue(value): &PositionedYamlValue,
        read_string: StringReader,
    ) -> ConfigResult<Json> {
        let written = self.written_text(value).unwrap_or_default();
        let refuse = |why: &str| Err(self.error(value, why));
        match &value.value {
            YamlValue::Null if written == "~" || written.eq_ignore_ascii_case("null") => {
                Ok(Json::NULL)
            }
            YamlValue::Null => refuse("the value is missing; write `null` if you mean that"),
            YamlValue::Boolean => Ok(match written.to_ascii_lowercase().parse::<bool>() {
                Ok(flag) => flag.into(),
                Err(_) => written.into(),
            }),
            YamlValue::Number => match Json::parse(written).filter(|it| it.text().is_none()) {
                Some(number) => Ok(number),
                None => refuse(
                    "JSON has no number of this form; write it in plain decimal digits, or put \
                     quotes around it to make it a string",
                ),
            },
            YamlValue::Text(text) => {
                let scalar = Spanned::new(text.clone(), value.referenced, value.defined);
                Ok(read_string(key, &scalar)?.as_str().into())
            }
            YamlValue::List(items) => {
                let items = items.iter().map(|item| self.json(key, item, read_string));
                Ok(Json::array(&items.collect::<ConfigResult<Vec<_>>>()?))
            }
            YamlValue::Map(members) => {
                let members = members.iter().map(|(key, member)| {
                    Ok((Text::from(key.as_str()), self.json(key, member, read_string)?))
                });
                Ok(members.collect::<ConfigResult<JsonObject>>()?.into())
            }
        }
    }

    /// The part of the file that a scalar was parsed from.
    fn written_text<T>(&self, value: &Spanned<T>) -> Option<&str> {
        let span = value.defined.span();
        let start = usize::try_from(span.byte_offset()?).ok()?;
        self.source.get(start..)?.get(..usize::try_from(span.byte_len()?).ok()?)
    }
}

impl<'de, Inner: Deserialize<'de>> Deserialize<'de> for YamlValue<Inner> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(YamlValueVisitor(PhantomData))
    }
}

struct YamlValueVisitor<Inner>(PhantomData<Inner>);

impl<'de, Inner: Deserialize<'de>> Visitor<'de> for YamlValueVisitor<Inner> {
    type Value = YamlValue<Inner>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(YamlValue::Null)
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(YamlValue::Null)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self::Value, E> {
        Ok(YamlValue::Boolean)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self::Value, E> {
        Ok(YamlValue::Number)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self::Value, E> {
        Ok(YamlValue::Number)
    }

    fn visit_i128<E>(self, _: i128) -> Result<Self::Value, E> {
        Ok(YamlValue::Number)
    }

    fn visit_u128<E>(self, _: u128) -> Result<Self::Value, E> {
        Ok(YamlValue::Number)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self::Value, E> {
        Ok(YamlValue::Number)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(YamlValue::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Self::Value, A::Error> {
        let items = std::iter::from_fn(|| input.next_element().transpose());
        items.collect::<Result<_, _>>().map(YamlValue::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Self::Value, A::Error> {
        let members = std::iter::from_fn(|| input.next_entry().transpose());
        members.collect::<Result<_, _>>().map(YamlValue::Map)
    }
}

impl JsonSchema for PositionedYamlValue {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "AnyValue".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        Schema::default()
    }
}
