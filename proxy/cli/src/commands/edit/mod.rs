//! `wyegate init`, `add` and `remove` write the configuration file, and `schema` prints its schema.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use wyegate_config::Diagnostic;
use wyegate_import::{ConfigEditor, EditedConfig, NewYamlValue};

use crate::commands::embedded::rest_api;
use crate::commands::options::CliTenantOptions;
use crate::config_source::config_source;
use crate::output::styled;
use crate::output::{self, escape_for_display};

#[derive(Args)]
pub(crate) struct UpstreamEditCommandOptions {
    /// The upstream's name in the configuration, such as `github`
    name: String,
    #[command(flatten)]
    common: CliTenantOptions,
}

// The values are parsed here and not by clap, whose errors would quote a secret.
#[derive(Args)]
pub(crate) struct AddCommandOptions {
    #[command(flatten)]
    target: UpstreamEditCommandOptions,
    /// The URL of the upstream's MCP endpoint, or with `--openapi` the API's base. Leave it out if
    /// you give a command
    url: Option<String>,
    /// The path or the URL of a REST API's OpenAPI document. A URL needs the API's base too
    #[arg(long, value_name = "DOCUMENT")]
    openapi: Option<String>,
    /// Make tools only of the operations that have one of these tags, separated by commas
    #[arg(long = "tag", value_name = "NAME", value_delimiter = ',', requires = "openapi")]
    tags: Vec<String>,
    /// A header to send with every request to the URL. Repeat the flag for more headers
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// `http` for Streamable HTTP, or `sse` for the older HTTP+SSE [default: detected]
    #[arg(long, value_parser = ["http", "sse"])]
    transport: Option<String>,
    /// An environment variable for the command. Repeat the flag for more variables
    #[arg(long, short, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Grant the whole upstream to these groups, separated by commas. Needs `auth`
    #[arg(long = "group", short, value_name = "NAME", value_delimiter = ',')]
    groups: Vec<String>,
    /// The program that runs the upstream, and its arguments. Put `--` before the program
    #[arg(last = true)]
    command: Vec<String>,
}

pub(crate) fn init(path: &Path) -> anyhow::Result<()> {
    let write = |mut file: File| {
        // Half a file would stop the next attempt.
        file.write_all(include_bytes!("example.yaml"))
            .inspect_err(|_| _ = std::fs::remove_file(path))
    };
    match File::create_new(path).and_then(write) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!(
                "{} already exists, and was not changed; to write another file, pass --config",
                path.display()
            )
        }
        written => written.with_context(|| format!("cannot write {}", path.display()))?,
    }
    output::line(format!(
        "Wrote {}. To add an upstream, edit that file or run `wyegate add`.",
        path.display()
    ));
    Ok(())
}

pub(crate) fn schema() -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{:#}", wyegate_config::schema()) {
        // A closed output, as after `| head`, is no error.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub(crate) fn add(path: &Path, options: &AddCommandOptions) -> anyhow::Result<()> {
    let (target, settings) = (&options.target, options.settings(path)?);
    let mut warnings = edit_file(path, target, |draft| draft.add(&target.name, settings))?;
    let mut words = format!("Added {} to {}.", target.name, path.display());
    let mut facts = json!({});
    match options.openapi.as_ref().map(|_| rest_api::read(path, &target.common, &target.name)) {
        Some(Ok(summary)) => {
            words += &format!(" {}.", rest_api::describe(&summary));
            facts["tools"] = summary.tools.into();
            warnings.extend(rest_api::left_out(&summary).chain(rest_api::advice(&summary)));
        }
        Some(Err(cause)) => warnings.push(format!("its operations cannot be counted: {cause:#}")),
        None => {}
    }
    words += &format!(" Try it with `wyegate test {}`.", target.name);
    target.report("added", &words, &warnings, facts);
    Ok(())
}

pub(crate) fn remove(path: &Path, target: &UpstreamEditCommandOptions) -> anyhow::Result<()> {
    ensure!(path.exists(), "{} does not exist", path.display());
    let warnings = edit_file(path, target, |draft| draft.remove(&target.name))?;
    target.report(
        "removed",
        &format!("Removed {} from {}.", target.name, path.display()),
        &warnings,
        json!({}),
    );
    Ok(())
}

impl UpstreamEditCommandOptions {
    /// `facts` has any further members of the JSON output.
    fn report(&self, outcome: &str, words: &str, warnings: &[String], mut facts: Value) {
        if self.common.json {
            (facts["upstream"], facts["outcome"]) = (json!(self.name), json!(outcome));
            facts["warnings"] = json!(warnings);
            return output::json(&facts);
        }
        warnings.iter().for_each(|warning| styled::warning(warning));
        output::line(words);
    }
}

impl AddCommandOptions {
    fn settings(&self, config: &Path) -> anyhow::Result<Vec<(String, NewYamlValue)>> {
        let text = |text: &str| NewYamlValue::Text(text.to_owned());
        let mut settings = match (&self.url, self.command.split_first()) {
            (Some(url), None) if url.contains("://") || url.contains("${") => {
                vec![("url", text(url))]
            }
            (None, None) if self.openapi.is_some() => Vec::new(),
            (None, Some((program, args))) => vec![
                ("command", text(program)),
                ("args", NewYamlValue::List(args.iter().map(|arg| text(arg)).collect())),
            ],
            _ => bail!("give either an http:// or https:// URL, or `--` and then a command"),
        };
        if let Some(document) = &self.openapi {
            let tags = NewYamlValue::List(self.tags.iter().map(|tag| text(tag)).collect());
            settings.insert(0, ("openapi", text(&as_seen_from(config, document)?)));
            settings.push(("tags", tags));
        }
        let grant = |group: &String| {
            let keys = [
                ("principal_type", "group"),
                ("principal_id", group.as_str()),
                ("permission", "read"),
            ];
            NewYamlValue::Map(keys.map(|(key, value)| (key.to_owned(), text(value))).into())
        };
        settings.extend(self.transport.as_deref().map(|name| ("transport", text(name))));
        settings.extend([
            (
                "headers",
                parse_pairs(&self.headers, ':')
                    .context("write each --header once, as 'NAME: VALUE'")?,
            ),
            ("env", parse_pairs(&self.env, '=').context("write each --env once, as NAME=VALUE")?),
            ("access_grants", NewYamlValue::List(self.groups.iter().map(grant).collect())),
        ]);
        settings.retain(|(_, setting)| match setting {
            NewYamlValue::Text(_) => true,
            NewYamlValue::List(items) => !items.is_empty(),
            NewYamlValue::Map(keys) => !keys.is_empty(),
        });
        Ok(settings.into_iter().map(|(key, setting)| (key.to_owned(), setting)).collect())
    }
}

/// A document's location as the file `config` must have it, since a path there is relative to that
/// file's folder and not to the current one.
fn as_seen_from(config: &Path, document: &str) -> anyhow::Result<String> {
    if !Path::new(document).is_file() {
        return Ok(document.to_owned());
    }
    let (config, path) = (std::path::absolute(config)?, std::path::absolute(document)?);
    let below = config.parent().and_then(|folder| path.strip_prefix(folder).ok());
    Ok(below.unwrap_or(&path).to_str().context("the document's path is not UTF-8")?.to_owned())
}

fn parse_pairs(written: &[String], separator: char) -> Option<NewYamlValue> {
    let mut keys: Vec<(String, NewYamlValue)> = Vec::new();
    for pair in written {
        let (name, value) = pair.split_once(separator)?;
        if keys.iter().any(|(known, _)| known == name) {
            return None;
        }
        let value = if separator == ':' { value.trim() } else { value };
        keys.push((name.to_owned(), NewYamlValue::Text(value.to_owned())));
    }
    Some(NewYamlValue::Map(keys))
}

/// Replaces the file in one step, since a running proxy may read it at any moment.
fn edit_file(
    path: &Path,
    target: &UpstreamEditCommandOptions,
    edit: impl FnOnce(&ConfigEditor) -> Result<EditedConfig, Diagnostic>,
) -> anyhow::Result<Vec<String>> {
    let cannot = || format!("cannot change {}", path.display());
    // The target of a symbolic link is replaced, so that the link stays a link.
    let real = if path.is_symlink() { path.canonicalize() } else { std::path::absolute(path) };
    let real = real.with_context(cannot)?;
    let folder = real.parent().with_context(cannot)?;
    // Without a lock, one of two concurrent commands would undo the other. The folder is locked
    // because the file itself gets replaced.
    let lock = File::open(folder).with_context(cannot)?;
    lock.lock().with_context(cannot)?;

    let (old, text) = read(&real).with_context(cannot)?;
    let source = config_source(path);
    let edited = ConfigEditor::new(&source, &text, target.common.tenant.as_deref())
        .and_then(|draft| edit(&draft));
    let edited = edited.map_err(|error| anyhow!(escape_for_display(&error.to_string())))?;

    let write = || {
        let mut new = NamedTempFile::new_in(folder)?;
        if let Some(old) = old {
            fchown(&new, Some(old.uid()), Some(old.gid()))?;
            new.as_file().set_permissions(old.permissions())?;
        }
        new.write_all(edited.text.as_bytes())?;
        new.as_file().sync_all()?;
        new.persist(&real)?;
        io::Result::Ok(())
    };
    write().with_context(cannot)?;
    Ok(edited.warnings)
}

/// Reads a file's metadata and text. A file that does not exist yet counts as empty.
fn read(path: &Path) -> anyhow::Result<(Option<std::fs::Metadata>, String)> {
    let mut text = String::new();
    // The file is opened for writing too, so that a read-only file is refused.
    let mut file = match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok((None, text)),
        file => file?,
    };
    let found = file.metadata()?;
    ensure!(found.is_file(), "it is not a plain file");
    file.read_to_string(&mut text)?;
    Ok((Some(found), text))
}
