//! An upstream's `user_secret`: where the token goes that each person enters for themselves.

use http::{HeaderMap, HeaderName};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::RawUpstreamConfig;
use super::transport::headers::header_name;
use crate::ConfigFingerprint;
use crate::read::secrets::DetectedSecret;
use crate::read::{ConfigReader, ConfigResult, Spanned, YamlScalar};

const PLACEHOLDER: &str = "{secret}";
const MAX_HELP_CHARS: usize = 1000;
/// Variables that decide which code a child runs, or where its files are.
const PROGRAM_VARIABLES: [&str; 7] =
    ["BASH_ENV", "HOME", "LD_LIBRARY_PATH", "LD_PRELOAD", "NODE_OPTIONS", "PATH", "PYTHONPATH"];
/// A variable with one of these words in its name tells a child which service to talk to.
const ADDRESS_WORDS: [&str; 6] = ["DOMAIN", "ENDPOINT", "HOST", "SERVER", "URI", "URL"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "UserSecret")]
pub(crate) struct RawUserSecretConfig {
    /// For a `url`: the header that carries the secret. `user_secret` needs exactly one of
    /// `header`, `query` and `env`. Default: none.
    header: Option<YamlScalar>,
    /// For a `url`: the query parameter that carries the secret. Default: none.
    query: Option<YamlScalar>,
    /// For a `command`: the environment variable that carries the secret. Default: none.
    env: Option<YamlScalar>,
    /// The value to send, in which `{secret}` stands for the secret, as in `Bearer {secret}`.
    /// Default: `{secret}`.
    format: Option<YamlScalar>,
    /// A few words for the person who enters the secret, such as where to make a token.
    /// Default: none.
    help: Option<YamlScalar>,
}

/// How an upstream is given each person's own secret.
#[derive(Clone)]
pub struct UserSecretConfig {
    /// What carries the secret.
    pub carrier: UserSecretCarrier,
    /// The operator's words for the person who enters a secret.
    pub help: Option<String>,
    /// Identifies the server or the program that gets the secret. A secret is stored under it, so
    /// that none follows an upstream's name elsewhere.
    pub destination: ConfigFingerprint,
    format: String,
}

/// The part of a request, or of a child's environment, that carries a person's secret.
#[derive(Clone)]
pub enum UserSecretCarrier {
    /// A header of every request.
    Header(HeaderName),
    /// The query parameter with this name, in every request.
    Query(String),
    /// The child's environment variable with this name.
    Variable(String),
}

impl UserSecretConfig {
    /// The value that the carrier has for `secret`.
    pub fn formatted(&self, secret: &str) -> String {
        self.format.replace(PLACEHOLDER, secret)
    }

    /// The header that carries the secret, if one does.
    pub fn header(&self) -> Option<&HeaderName> {
        if let UserSecretCarrier::Header(name) = &self.carrier { Some(name) } else { None }
    }

    /// The name of the query parameter that carries the secret, if one does.
    pub fn query(&self) -> Option<&str> {
        if let UserSecretCarrier::Query(name) = &self.carrier { Some(name) } else { None }
    }

    /// Reads the `user_secret` of an upstream at `url`, which already gets `headers`.
    pub(crate) fn read_for_url(
        upstream: &RawUpstreamConfig,
        url: &Url,
        headers: &HeaderMap,
        secrets: &mut Vec<DetectedSecret>,
        reader: &ConfigReader,
    ) -> ConfigResult<Option<Self>> {
        let Some(file) = &upstream.user_secret else { return Ok(None) };
        if upstream.oauth.is_some() {
            let rule = "`user_secret` and `oauth` both give the upstream a credential; remove one";
            return Err(reader.error(file, rule));
        }
        let carrier = match (&file.value.header, &file.value.query, &file.value.env) {
            (_, _, Some(env)) => {
                let rule = "`env` is for a `command`; for a `url`, give `header` or `query`";
                return Err(reader.error(env, rule));
            }
            (Some(header), None, _) => {
                let name = header_name(header, reader)?;
                if headers.contains_key(&name) {
                    return Err(
                        reader.error(header, "`headers` sets this header too; remove it there")
                    );
                }
                UserSecretCarrier::Header(name)
            }
            (None, Some(query), _) => {
                let name = reader.non_empty(query)?;
                if url.query_pairs().any(|(own, _)| own == name) {
                    return Err(
                        reader.error(query, "`url` has this parameter too; remove it there")
                    );
                }
                UserSecretCarrier::Query(name)
            }
            _ => {
                let rule = "`user_secret` needs exactly one of `header` and `query`";
                return Err(reader.error(file, rule));
            }
        };
        // The query is left out, because it may hold a key that the operator rotates.
        let destination = ConfigFingerprint::of(&url[..url::Position::AfterPath]);
        Self::read(file, carrier, destination, secrets, reader).map(Some)
    }

    /// Reads the `user_secret` of a program. `invocation` is its `command` and its `args`.
    pub(crate) fn read_for_command(
        upstream: &RawUpstreamConfig,
        invocation: (&str, &[String]),
        env: &[(String, String)],
        secrets: &mut Vec<DetectedSecret>,
        reader: &ConfigReader,
    ) -> ConfigResult<Option<Self>> {
        let Some(file) = &upstream.user_secret else { return Ok(None) };
        if let Some(value) = file.value.header.as_ref().or(file.value.query.as_ref()) {
            let rule = "`header` and `query` are for a `url`; for a `command`, give `env`";
            return Err(reader.error(value, rule));
        }
        let Some(variable) = &file.value.env else {
            return Err(reader.error(file, "`user_secret` needs `env`, the name of a variable"));
        };
        let name = reader.parsed(variable, "a variable's name", |text| {
            (!text.is_empty() && !text.contains(['=', '\0'])).then(|| text.to_owned())
        })?;
        if env.iter().any(|(own, _)| *own == name) {
            return Err(reader.error(variable, "`env` sets this variable too; remove it there"));
        }
        if PROGRAM_VARIABLES.contains(&&*name) {
            let rule = "this variable would let each person choose the code that the child runs";
            return Err(reader.error(variable, rule));
        }
        let cwd = upstream.cwd.as_ref().map(|cwd| reader.text(cwd)).transpose()?;
        let mut addresses: Vec<_> = env.iter().filter(|variable| is_address(variable)).collect();
        addresses.sort_unstable();
        let parts = serde_json::json!([invocation, cwd, addresses]);
        let destination = ConfigFingerprint::of(parts.to_string());
        Self::read(file, UserSecretCarrier::Variable(name), destination, secrets, reader).map(Some)
    }

    fn read(
        file: &Spanned<RawUserSecretConfig>,
        carrier: UserSecretCarrier,
        destination: ConfigFingerprint,
        secrets: &mut Vec<DetectedSecret>,
        reader: &ConfigReader,
    ) -> ConfigResult<Self> {
        let mut format = PLACEHOLDER.to_owned();
        if let Some(value) = &file.value.format {
            format = reader.text_with_secrets(value, secrets)?.trim().to_owned();
            if !format.contains(PLACEHOLDER) || format.contains(char::is_control) {
                let rule =
                    "`format` must be one line that contains {secret}, as in \"Bearer {secret}\"";
                return Err(reader.error(value, rule));
            }
        }
        let help = reader.optional(&file.value.help, "at most 1,000 characters", |text| {
            (text.chars().count() <= MAX_HELP_CHARS).then(|| text.trim().to_owned())
        })?;
        Ok(Self { carrier, help: help.filter(|help| !help.is_empty()), destination, format })
    }
}

/// Whether a variable may tell a child where to send the secret, as `GITHUB_HOST` does.
fn is_address((name, value): &(String, String)) -> bool {
    let name = name.to_ascii_uppercase();
    value.contains("://") || name.split('_').any(|word| ADDRESS_WORDS.contains(&word))
}
