//! Decides which kind of upstream an entry is, and refuses the keys of the other kinds.

use super::RawUpstreamConfig;
use crate::read::{ConfigReader, ConfigResult, YamlKey, YamlScalar};

/// The only keys that a built-in upstream takes, since it has no link of its own to keep.
const BUILT_IN_KEYS: [&str; 15] = [
    "access_grants",
    "cache",
    "enabled",
    "expose",
    "function_name_filter_list",
    "inbox",
    "max_calls",
    "max_candidates",
    "max_candidates_per_user",
    "overrides",
    "prefix",
    "router",
    "skills",
    "timeout",
    "tools",
];

/// The keys of a `url` that are about MCP, and so mean nothing for a REST API.
const MCP_ONLY_KEYS: [&str; 7] =
    ["elicitation", "isolation", "protocol", "roots", "sampling", "stateful", "transport"];

/// The kind of an upstream, with the value of the key that decides it.
pub(crate) enum UpstreamKind<'a> {
    Url(&'a YamlScalar),
    OpenApi(&'a YamlScalar),
    Command(&'a YamlScalar),
    Skills(&'a YamlScalar),
    Tools,
}

impl<'a> UpstreamKind<'a> {
    /// The kind of the entry at `pointer`. The entry must be of one kind, and have no key of
    /// another.
    pub(crate) fn of(
        YamlKey(key): &YamlKey,
        file: &'a RawUpstreamConfig,
        pointer: &str,
        reader: &ConfigReader,
    ) -> ConfigResult<Self> {
        let kinds = [
            ("command", file.command.as_ref().map(Self::Command)),
            ("url", file.url.as_ref().filter(|_| file.openapi.is_none()).map(Self::Url)),
            ("openapi", file.openapi.as_ref().map(Self::OpenApi)),
            ("skills", file.skills.as_ref().map(Self::Skills)),
            ("tools", (!file.tools.is_empty()).then_some(Self::Tools)),
        ];
        let mut kinds = kinds.into_iter().filter_map(|(name, kind)| Some((name, kind?)));
        let refuse = |problem: &str| {
            Err(reader.error(
                key,
                format!(
                    "upstream `{}` has {problem}; give it exactly one of these keys",
                    key.value
                ),
            ))
        };
        let (own, kind) = match (kinds.next(), kinds.next()) {
            (Some(only), None) => only,
            (Some((first, _)), Some((second, _))) => {
                return refuse(&format!("both `{first}` and `{second}`"));
            }
            (None, _) => {
                return refuse("neither `command` nor `url`, nor `openapi`, `skills` or `tools`");
            }
        };
        let mut keys = kind_specific_keys(key, file).into_iter();
        let takes_keys_of = |owner: &str| owner == own || (owner, own) == ("url", "openapi");
        if let Some((name, owner, Some(value))) =
            keys.find(|(_, owner, value)| !takes_keys_of(owner) && value.is_some())
        {
            return Err(reader.error(value, format!("`{name}` does nothing without `{owner}`")));
        }
        let is_useless = |name: &&str| match kind {
            Self::Skills(_) | Self::Tools => !BUILT_IN_KEYS.contains(name),
            Self::OpenApi(_) => MCP_ONLY_KEYS.contains(name),
            Self::Url(_) | Self::Command(_) => false,
        };
        if let Some(name) = reader.keys(pointer).find(is_useless) {
            return Err(reader.error(key, format!("`{name}` does nothing with `{own}`")));
        }
        Ok(kind)
    }
}

/// The keys that only one kind has: each key's name, the kind's key, and its value if it is
/// written.
fn kind_specific_keys<'a>(
    key: &'a YamlScalar,
    file: &'a RawUpstreamConfig,
) -> Vec<(&'static str, &'static str, Option<&'a YamlScalar>)> {
    vec![
        ("headers", "url", file.headers.keys().next().map(|YamlKey(key)| key)),
        ("transport", "url", file.transport.as_ref()),
        ("ca_file", "url", file.ca_file.as_ref()),
        ("client_cert", "url", file.client_cert.as_ref()),
        ("client_key", "url", file.client_key.as_ref()),
        ("oauth", "url", file.oauth.as_ref().map(|oauth| &oauth.grant)),
        ("identity", "url", file.identity.as_ref().map(|_| key)),
        ("openapi_refresh", "openapi", file.openapi_refresh.as_ref()),
        ("slashes_in", "openapi", file.slashes_in.first()),
        ("tags", "openapi", file.tags.as_ref().map(|_| key)),
        ("args", "command", file.args.first()),
        ("env", "command", file.env.keys().next().map(|YamlKey(key)| key)),
        ("cwd", "command", file.cwd.as_ref()),
        ("max_children", "command", file.max_children.as_ref()),
        ("sandbox", "command", file.sandbox.as_ref().map(|_| key)),
        ("router", "skills", file.router.as_ref()),
        ("inbox", "skills", file.inbox.as_ref()),
        ("max_candidates", "skills", file.max_candidates.as_ref()),
        ("max_candidates_per_user", "skills", file.max_candidates_per_user.as_ref()),
    ]
}
