//! One entry of an override's `arguments`: a fixed value, a computed one, or a default.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use wyegate_policy::{CelExpression, FoldedArgumentName};
use wyegate_wire::Json;

use crate::Diagnostic;
use crate::read::json_value::PositionedYamlValue;
use crate::read::secrets::{DetectedSecret, secrets_in};
use crate::read::{ConfigReader, ConfigResult, YamlKey, YamlMap, YamlScalar, even_if_empty};

/// Redacting a shorter value would blank ordinary words, and hide nothing of worth.
const MIN_SECRET_LENGTH: usize = 6;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "ArgumentOverride")]
pub(crate) struct RawArgumentOverride {
    /// A value of any type that the proxy always sends. Callers do not see the argument, and cannot
    /// set it. An argument needs exactly one of `value`, `from` and `default`. Default: none.
    #[serde(deserialize_with = "even_if_empty")]
    value: Option<PositionedYamlValue>,
    /// A CEL expression, such as `caller.user`, whose result the proxy always sends. Callers do not
    /// see the argument, and cannot set it. Default: none.
    from: Option<YamlScalar>,
    /// A value of any type that the proxy sends if the caller leaves the argument out. Default: none.
    #[serde(deserialize_with = "even_if_empty")]
    default: Option<PositionedYamlValue>,
}

/// What the proxy does with one argument of a tool.
#[derive(Clone, PartialEq)]
pub struct ArgumentOverride {
    /// The argument's name, or a path with dots to a member of an argument. The tool's schema
    /// decides which.
    pub key: String,
    /// Where the value comes from.
    pub source: ArgumentSource,
    /// Whether the value holds a secret, which a schema must not show.
    pub has_secret: bool,
    /// Whether the value still has a `${...}` in it, as it may only for an offline command.
    pub is_unresolved: bool,
}

/// Where an overridden argument's value comes from.
#[derive(Clone, PartialEq)]
pub enum ArgumentSource {
    /// `value`: always this.
    Fixed(Json),
    /// `from`: always this expression's result.
    Computed(Arc<CelExpression>),
    /// `default`: this, unless the caller gives a value.
    Default(Json),
}

impl ArgumentOverride {
    /// Whether the proxy sets the argument, so that no caller can.
    pub fn is_set_by_proxy(&self) -> bool {
        !matches!(self.source, ArgumentSource::Default(_))
    }

    /// The expression that computes the argument, if one does.
    pub fn expression(&self) -> Option<&CelExpression> {
        match &self.source {
            ArgumentSource::Computed(expression) => Some(expression),
            ArgumentSource::Fixed(_) | ArgumentSource::Default(_) => None,
        }
    }

    /// Why `other` would have no effect beside this argument, if it would have none.
    fn conflict_with(&self, other: &Self) -> Option<String> {
        let key = &self.key;
        if !self.is_set_by_proxy() {
            None
        } else if other.key.strip_prefix(key).is_some_and(|rest| rest.starts_with('.')) {
            Some(format!("all of `{key}` is already set; put this value in there"))
        } else if !other.is_set_by_proxy() && FoldedArgumentName::of(key).is_spelt_by(&other.key) {
            Some(format!("some servers take this for `{key}`, so it cannot be left to callers"))
        } else {
            None
        }
    }
}

/// Reads the values of one upstream's overrides, and collects the secrets in them.
pub(super) struct OverrideValueReader<'a> {
    reader: &'a ConfigReader<'a>,
    pub(super) secrets: Vec<DetectedSecret>,
    pub(super) unresolved_reference: Option<Diagnostic>,
}

impl<'a> OverrideValueReader<'a> {
    pub(super) fn new(reader: &'a ConfigReader<'a>) -> Self {
        Self { reader, secrets: Vec::new(), unresolved_reference: None }
    }

    pub(super) fn read_arguments(
        &mut self,
        file: &YamlMap<RawArgumentOverride>,
    ) -> ConfigResult<Vec<ArgumentOverride>> {
        self.reader.ensure_distinct(file)?;
        let arguments = file.iter().map(|(YamlKey(key), entry)| self.read_argument(key, entry));
        let mut arguments = arguments.collect::<ConfigResult<Vec<_>>>()?;
        for (YamlKey(key), argument) in file.keys().zip(&arguments) {
            if let Some(why) = arguments.iter().find_map(|other| other.conflict_with(argument)) {
                return Err(self.reader.error(key, why));
            }
        }
        // The default of `body` must be in place before `body.owner` is set.
        arguments.sort_by_key(|argument| argument.key.len());
        Ok(arguments)
    }

    fn read_argument(
        &mut self,
        at: &YamlScalar,
        file: &RawArgumentOverride,
    ) -> ConfigResult<ArgumentOverride> {
        let (reader, earlier_secrets) = (self.reader, self.secrets.len());
        let (key, mut is_unresolved) = (reader.non_empty(at)?, false);
        let mut json = |value| {
            reader.json(&key, value, &mut |name, scalar| {
                Ok(self.text(name, scalar).unwrap_or_else(|error| {
                    self.unresolved_reference.get_or_insert(error);
                    is_unresolved = true;
                    scalar.value.clone()
                }))
            })
        };
        let source = match (&file.value, &file.from, &file.default) {
            (Some(value), None, None) => ArgumentSource::Fixed(json(value)?),
            (None, None, Some(value)) => ArgumentSource::Default(json(value)?),
            (None, Some(from), None) => {
                let source = reader.text_with_secrets(from, &mut self.secrets)?;
                let expression = CelExpression::new(&source).map_err(|why| {
                    // The parser's message may quote the expression.
                    let secrets = self.secrets.iter().filter_map(redactable_text);
                    let why = secrets.fold(why, |why, secret| why.replace(secret, "[redacted]"));
                    reader.error(from, format!("this is not a usable expression: {why}"))
                })?;
                ArgumentSource::Computed(expression.into())
            }
            _ => {
                let why = "an argument needs exactly one of `value`, `from` and `default`";
                return Err(reader.error(at, why));
            }
        };
        let has_secret = self.secrets.len() > earlier_secrets;
        Ok(ArgumentOverride { key, source, has_secret, is_unresolved })
    }

    /// The text of a string that stands under the key `name`.
    fn text(&mut self, name: &str, value: &YamlScalar) -> ConfigResult<String> {
        let text = self.reader.text_with_secrets(value, &mut self.secrets)?;
        let by_name = secrets_in(name.rsplit('.').next().unwrap_or(name), &text).into_iter();
        // A value that is written out may be an id which only looks like a key, and results must
        // keep those.
        let is_written_out = text == value.value;
        self.secrets.extend(by_name.map(|secret| match is_written_out {
            true => DetectedSecret::Possible(secret.text().to_owned()),
            false => secret,
        }));
        Ok(text)
    }
}

pub(super) fn redactable_text(secret: &DetectedSecret) -> Option<&str> {
    Some(secret.text()).filter(|text| text.len() >= MIN_SECRET_LENGTH)
}
