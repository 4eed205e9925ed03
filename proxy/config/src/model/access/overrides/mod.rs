//! An upstream's `overrides`: new names, descriptions and arguments for its tools.
//!
//! They are read with the tenant's access settings, and are no part of the upstream's own. So the
//! offline policy commands know them, and a reload that changes them leaves the upstream running.

pub(crate) mod argument;

use std::collections::HashMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use wyegate_policy::{NamingScheme, ToolRenames};
use wyegate_wire::SecretSet;

use self::argument::{ArgumentOverride, OverrideValueReader, RawArgumentOverride};
use crate::Diagnostic;
use crate::model::upstream::RawUpstreamConfig;
use crate::read::secrets::DetectedSecret;
use crate::read::{ConfigReader, ConfigResult, YamlKey, YamlMap, YamlScalar};

/// The longest name of a tool that MCP advises.
const MAX_NAME_LENGTH: usize = 128;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "ToolOverride")]
pub(crate) struct RawToolOverride {
    /// The name to publish in place of the upstream's own, before the prefix is added. It may have
    /// letters, digits, `_` and `-`. Default: the upstream's own name.
    name: Option<YamlScalar>,
    /// The description to publish. Default: the upstream's own description.
    description: Option<YamlScalar>,
    /// A map from the names of the tool's arguments to what the proxy does with each. A name such
    /// as `body.owner` reaches into an object. Default: none.
    arguments: YamlMap<RawArgumentOverride>,
}

/// The `overrides` of all of a tenant's enabled upstreams.
#[derive(Default)]
pub struct TenantOverrides {
    upstreams: HashMap<String, UpstreamOverrides>,
    /// The tools that have new names.
    pub renames: ToolRenames,
    /// The secrets in the values of all upstreams' arguments. They are kept together because a
    /// workflow can pass its argument on to another upstream's tool.
    pub secrets: Option<SecretSet>,
}

/// One upstream's `overrides`.
struct UpstreamOverrides {
    tools: ToolOverrides,
    secrets: Vec<DetectedSecret>,
    /// The first `${...}` in an argument's value that could not be replaced.
    unresolved_reference: Option<Diagnostic>,
}

/// One upstream's overrides, by the upstream's own names for its tools.
pub type ToolOverrides = IndexMap<String, ToolOverride>;

/// The override of the tool `name`. A REST API's operation keeps its override when another
/// operation comes to want its name.
pub fn find_override<'a>(overrides: &'a ToolOverrides, name: &str) -> Option<&'a ToolOverride> {
    overrides.get(name).or_else(|| overrides.get(wyegate_policy::contested_name(name)?))
}

/// What the operator has changed about one tool.
#[derive(PartialEq)]
pub struct ToolOverride {
    /// The name to publish, without the prefix.
    pub name: Option<String>,
    /// The description to publish.
    pub description: Option<String>,
    /// The arguments that the proxy sets or has defaults for, with the shorter keys first.
    pub arguments: Vec<ArgumentOverride>,
}

impl TenantOverrides {
    pub(crate) fn read(
        upstreams: &[(&YamlKey, &RawUpstreamConfig)],
        reader: &ConfigReader,
    ) -> ConfigResult<Self> {
        let mut all = Self::default();
        for (YamlKey(name), file) in upstreams.iter().filter(|(_, it)| !it.overrides.is_empty()) {
            let overrides = UpstreamOverrides::read(&file.overrides, reader)?;
            for (own_name, tool) in &overrides.tools {
                tool.name.iter().for_each(|new| all.renames.insert(&name.value, own_name, new));
            }
            all.upstreams.insert(name.value.clone(), overrides);
        }
        let secrets = all.upstreams.values().flat_map(|upstream| &upstream.secrets);
        all.secrets = SecretSet::new(secrets.filter_map(argument::redactable_text));
        Ok(all)
    }

    /// Whether no upstream has overrides.
    pub fn is_empty(&self) -> bool {
        self.upstreams.is_empty()
    }

    /// An upstream's overrides, if it has any.
    pub fn at(&self, upstream: &str) -> Option<&ToolOverrides> {
        Some(&self.upstreams.get(upstream)?.tools)
    }

    /// The override of the tool that `upstream` calls `own_name`.
    pub fn of_tool(&self, upstream: &str, own_name: &str) -> Option<&ToolOverride> {
        find_override(self.at(upstream)?, own_name)
    }

    /// `text` without the secrets that are in the arguments' values.
    pub fn redact(&self, text: String) -> String {
        self.secrets.as_ref().and_then(|secrets| secrets.redact(&text)).unwrap_or(text)
    }

    /// The secrets that an upstream is sent as arguments. Fails if a value is not known, which only
    /// the offline commands put up with.
    pub(crate) fn secrets_at(&self, upstream: &str) -> ConfigResult<&[DetectedSecret]> {
        let Some(overrides) = self.upstreams.get(upstream) else { return Ok(&[]) };
        overrides.unresolved_reference.clone().map_or(Ok(&overrides.secrets), Err)
    }
}

impl UpstreamOverrides {
    fn read(file: &YamlMap<RawToolOverride>, reader: &ConfigReader) -> ConfigResult<Self> {
        reader.ensure_distinct(file)?;
        let (mut values, mut tools) = (OverrideValueReader::new(reader), ToolOverrides::new());
        let mut renamed = HashMap::new();
        for (YamlKey(key), entry) in file {
            if entry.name.is_none() && entry.description.is_none() && entry.arguments.is_empty() {
                let why = "this override changes nothing; give it `name`, `description` or \
                    `arguments`";
                return Err(reader.error(key, why));
            }
            let own_name = reader.non_empty(key)?;
            let name = new_name(&entry.name, reader)?;
            // Some clients turn `-` into `_`.
            if let Some((name, at)) = name.as_ref().zip(entry.name.as_ref())
                && let Some(other) = renamed.insert(name.replace('-', "_"), &key.value)
            {
                let why = format!("`{other}` is already renamed to this; choose a different name");
                return Err(reader.error(at, why));
            }
            let description = reader.optional_non_empty(&entry.description)?;
            let arguments = values.read_arguments(&entry.arguments)?;
            if tools.insert(own_name, ToolOverride { name, description, arguments }).is_some() {
                return Err(reader.error(key, "this tool already has an override; join the two"));
            }
        }
        let OverrideValueReader { secrets, unresolved_reference, .. } = values;
        Ok(Self { tools, secrets, unresolved_reference })
    }
}

fn new_name(value: &Option<YamlScalar>, reader: &ConfigReader) -> ConfigResult<Option<String>> {
    let expected = format!("a name of 1 to {MAX_NAME_LENGTH} letters, digits, `_` and `-`");
    reader.optional(value, &expected, |name| {
        ((1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(NamingScheme::is_safe))
            .then(|| name.to_owned())
    })
}
