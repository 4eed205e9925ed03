//! An upstream that is a child process.

use std::path::PathBuf;

use super::secrets::{secrets_among, secrets_in};
use crate::file::{self, Name, Value};
use crate::reader::{Checked, Reader};

/// An upstream that the proxy starts.
pub struct Program {
    /// An absolute path, or a bare name to look up in `PATH`.
    pub command: PathBuf,
    /// Its arguments.
    pub args: Vec<String>,
    /// Added to the few variables that every child inherits.
    pub env: Vec<(String, String)>,
    /// Its working directory.
    pub cwd: PathBuf,
    /// How many copies may run at once.
    pub max_children: usize,
}

impl Program {
    pub(crate) fn read(
        command: &Value,
        file: &file::Upstream,
        secrets: &mut Vec<String>,
        reader: &Reader,
    ) -> Checked<Self> {
        let args = file.args.iter().map(|value| reader.text_with_secrets(value, secrets));
        let args: Vec<String> = args.collect::<Checked<_>>()?;
        secrets.extend(secrets_among(args.iter().map(String::as_str)));
        // A whole command line here is a common mistake, and the failure to start it quotes it.
        let line = reader.text_with_secrets(command, secrets)?;
        secrets.extend(secrets_among(line.split_whitespace()));
        let mut env = Vec::new();
        for (Name(key), value) in file.env.iter() {
            let is_name = |text: &str| !text.is_empty() && !text.contains(['=', '\0']);
            let name = reader
                .parsed(key, "a variable's name", |text| is_name(text).then(|| text.to_owned()))?;
            let content = reader.text_with_secrets(value, secrets)?;
            secrets.extend(secrets_in(&name, &content));
            env.push((name, content));
        }
        let command =
            reader.parsed(command, "the name or path of a program", |text| match text {
                "" => None,
                path if path.contains('/') => Some(reader.folder.join(path)),
                name => Some(name.into()),
            })?;
        let cwd = reader.optional(&file.cwd, "a folder", |path| Some(reader.folder.join(path)))?;
        let max_children = reader.count(&file.max_children)?.unwrap_or(64);
        Ok(Self {
            command,
            args,
            env,
            cwd: cwd.unwrap_or_else(|| reader.folder.clone()),
            max_children,
        })
    }
}
