//! The keys of an upstream that is a child process.

use std::path::PathBuf;
use std::sync::Arc;

use super::proxy_files::ProxyOwnFilePaths;
use super::sandbox::SandboxConfig;
use crate::USER_DIR;
use crate::model::upstream::RawUpstreamConfig;
use crate::model::upstream::user_secret::UserSecretConfig;
use crate::read::secrets::{DetectedSecret, secrets_among, secrets_in};
use crate::read::{ConfigReader, ConfigResult, YamlKey, YamlScalar};

/// The settings of an upstream that the proxy starts as a child process.
#[derive(Clone)]
pub struct ChildProcessConfig {
    /// An absolute path, or a bare name to look up in `PATH`.
    pub command: PathBuf,
    /// The program's arguments.
    pub args: Vec<String>,
    /// Variables to add to the few that every child inherits.
    pub env: Vec<(String, String)>,
    /// The variable that has each person's own secret.
    pub user_secret: Option<UserSecretConfig>,
    /// The child's working directory: absolute, or starting with [`USER_DIR`].
    pub cwd: PathBuf,
    /// How many children may run at once.
    pub max_children: usize,
    /// What each child can reach.
    pub sandbox: SandboxConfig,
    /// The proxy's files, which children are kept from. Every program of a configuration has the
    /// same list.
    pub proxy_files: Arc<ProxyOwnFilePaths>,
}

impl ChildProcessConfig {
    pub(crate) fn read(
        command: &YamlScalar,
        file: &RawUpstreamConfig,
        has_auth: bool,
        secrets: &mut Vec<DetectedSecret>,
        reader: &ConfigReader,
    ) -> ConfigResult<Self> {
        let args = file.args.iter().map(|value| reader.text_with_secrets(value, secrets));
        let args: Vec<String> = args.collect::<ConfigResult<_>>()?;
        secrets.extend(secrets_among(args.iter().map(String::as_str)));
        // A whole command line here is a common mistake, and the failure to start it quotes it.
        let line = reader.text_with_secrets(command, secrets)?;
        secrets.extend(secrets_among(line.split_whitespace()));
        let mut env = Vec::new();
        for (YamlKey(key), value) in file.env.iter() {
            let is_name = |text: &str| !text.is_empty() && !text.contains(['=', '\0']);
            let name = reader
                .parsed(key, "a variable's name", |text| is_name(text).then(|| text.to_owned()))?;
            let content = reader.text_with_secrets(value, secrets)?;
            secrets.extend(secrets_in(&name, &content));
            env.push((name, content));
        }
        let user_secret =
            UserSecretConfig::read_for_command(file, (&line, &args), &env, secrets, reader)?;
        let command =
            reader.parsed(command, "the name or path of a program", |text| match text {
                "" => None,
                path if path.contains('/') => Some(reader.folder.join(path)),
                name => Some(name.into()),
            })?;
        let cwd = reader.optional(&file.cwd, "a folder", |path| {
            Some(if path.starts_with(USER_DIR) { path.into() } else { reader.folder.join(path) })
        })?;
        let max_children = reader.count(&file.max_children)?.unwrap_or(64);
        Ok(Self {
            command,
            args,
            env,
            user_secret,
            cwd: cwd.unwrap_or_else(|| reader.folder.clone()),
            max_children,
            sandbox: SandboxConfig::read(&file.sandbox, has_auth, reader)?,
            proxy_files: Arc::default(),
        })
    }
}
