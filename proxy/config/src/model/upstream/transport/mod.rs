//! How an upstream is reached: at a URL, as a child process, or inside the proxy.

pub(crate) mod headers;
pub(crate) mod openapi;
pub(crate) mod program;
pub(crate) mod proxy_files;
pub(crate) mod remote;
pub(crate) mod sandbox;

use std::sync::Arc;

use self::openapi::OpenApiConfig;
use self::program::ChildProcessConfig;
use self::remote::HttpUpstreamConfig;
use super::RawUpstreamConfig;
use super::kind::UpstreamKind;
use crate::read::secrets::DetectedSecret;
use crate::read::{ConfigReader, ConfigResult};
use crate::{AuthConfig, ModelConfig, ModelToolConfig, SkillsConfig};

/// How an upstream is reached. It holds secrets, so it has no `Debug`.
pub enum TransportConfig {
    /// Over HTTP, to an MCP server or to a REST API.
    Remote(Box<HttpUpstreamConfig>),
    /// Over a child's standard input and output.
    Program(Arc<ChildProcessConfig>),
    /// The proxy's built-in server of skills.
    Skills(Arc<SkillsConfig>),
    /// The proxy's built-in server of these model tools.
    Tools(Arc<[ModelToolConfig]>),
}

impl TransportConfig {
    /// Reads the keys of the upstream's own kind, and adds the secrets in them to `secrets`.
    pub(super) fn read(
        kind: UpstreamKind,
        file: &RawUpstreamConfig,
        auth: Option<&AuthConfig>,
        models: &[ModelConfig],
        secrets: &mut Vec<DetectedSecret>,
        reader: &ConfigReader,
    ) -> ConfigResult<Self> {
        Ok(match kind {
            UpstreamKind::Url(url) => Self::Remote(
                HttpUpstreamConfig::read(url, None, file, auth, secrets, reader)?.into(),
            ),
            UpstreamKind::OpenApi(document) => {
                let (api, base) = OpenApiConfig::read(document, file, secrets, reader)?;
                let remote =
                    HttpUpstreamConfig::read(&base, Some(api), file, auth, secrets, reader)?;
                Self::Remote(remote.into())
            }
            UpstreamKind::Command(command) => Self::Program(
                ChildProcessConfig::read(command, file, auth.is_some(), secrets, reader)?.into(),
            ),
            UpstreamKind::Skills(folder) => {
                Self::Skills(SkillsConfig::read(folder, file, reader)?.into())
            }
            UpstreamKind::Tools => {
                Self::Tools(ModelToolConfig::read_all(&file.tools, models, reader)?.into())
            }
        })
    }
}
