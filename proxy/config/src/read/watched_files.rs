//! Records the files that a configuration was read from, so that a change to one is noticed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::diagnostic::Diagnostic;
use super::digest::ConfigFingerprint;
use super::size_limit::YamlSizeLimit;

/// How deep the folders in a folder of policies are followed. This also ends a loop of links.
const MAX_FOLDER_DEPTH: usize = 8;
const MAX_POLICY_BYTES: u64 = 4 << 20;

/// The files that one load has read, and the policy files that the next load falls back on.
#[derive(Clone, Default)]
pub struct WatchedFiles {
    /// The fingerprint of each file or listing; `None` if it could not be read.
    seen: BTreeMap<(PathBuf, WatchedFileKind), Option<ConfigFingerprint>>,
    /// The files' texts. Each file is read once, so that a setting and its fingerprint agree. Only
    /// the texts of pipes outlast the load.
    texts: HashMap<PathBuf, String>,
    /// The policy files that are in force, with their texts.
    pub(crate) policy_texts: BTreeMap<PathBuf, String>,
    /// The paths of the entries of `policies` in which no broken file closed an upstream.
    pub(crate) healthy_entries: HashSet<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum WatchedFileKind {
    Text,
    Policy,
    Listing,
}

impl WatchedFiles {
    /// An empty record for the load that follows `earlier`.
    pub(crate) fn after(earlier: &Self) -> Self {
        Self { texts: earlier.texts.clone(), ..Self::default() }
    }

    /// Whether a load has filled this record.
    pub(crate) fn has_read_anything(&self) -> bool {
        !self.seen.is_empty()
    }

    /// Ends a load, and drops the texts that can be read again.
    pub(crate) fn finish(mut self) -> Self {
        self.texts.retain(|path, _| is_pipe(path));
        self
    }

    /// Reads a file and watches it from now on. The text has no BOM.
    pub fn read(&mut self, path: &Path) -> io::Result<String> {
        let text = self.texts.get(path).cloned().map_or_else(|| std::fs::read_to_string(path), Ok);
        self.record(path, WatchedFileKind::Text, text)
    }

    /// Reads and watches a configuration file, and blanks its JSON comments.
    pub fn read_config(&mut self, path: &Path) -> Result<String, Diagnostic> {
        let text = self.read(path).map_err(|error| {
            let message = match error.kind() {
                io::ErrorKind::InvalidData => {
                    "the file is not UTF-8 text; save it as UTF-8, or if it is Open WebUI's \
                     database, convert it with `wyegate import`"
                        .to_owned()
                }
                _ => format!("cannot read the file: {error}"),
            };
            Diagnostic::new(path, None, message)
        })?;
        super::unusual_spaces::refuse_unusual_spaces(path, &text, YamlSizeLimit::Configuration)?;
        Ok(wyegate_wire::blank_json_comments(&text))
    }

    /// Reads and watches a team's policy file, which must not be able to block or exhaust the proxy.
    pub(crate) fn read_policy(&mut self, path: &Path) -> io::Result<String> {
        let text = path.metadata().and_then(|found| {
            match found.is_file() && found.len() <= MAX_POLICY_BYTES {
                true => std::fs::read_to_string(path),
                false => Err(io::Error::other("it is not a plain file of at most 4 MiB")),
            }
        });
        self.record(path, WatchedFileKind::Policy, text)
    }

    fn record(
        &mut self,
        path: &Path,
        kind: WatchedFileKind,
        text: io::Result<String>,
    ) -> io::Result<String> {
        self.seen
            .entry((path.to_owned(), kind))
            .or_insert_with(|| text.as_ref().ok().map(ConfigFingerprint::of));
        let text = self.texts.entry(path.to_owned()).or_insert(text?);
        Ok(text.trim_start_matches('\u{feff}').to_owned())
    }

    /// Lists and watches the YAML files under a folder, sorted by name. A file lists itself.
    pub(crate) fn list(&mut self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let files = yaml_files(path, 0);
        self.seen.insert(
            (path.to_owned(), WatchedFileKind::Listing),
            files.as_ref().ok().map(|files| ConfigFingerprint::of(format!("{files:?}"))),
        );
        files
    }

    /// Every file and folder that has been read, or looked for.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.seen.keys().map(|(path, _)| path.as_path())
    }

    /// The policy files in force at or under `root`, in the order of their names.
    pub(crate) fn policies_under(&self, root: &Path) -> Vec<PathBuf> {
        let from_root = self.policy_texts.range(root.to_owned()..).map(|(file, _)| file);
        from_root.take_while(|file| file.starts_with(root)).cloned().collect()
    }

    /// Reads the same files again. It compares contents, and so notices a ConfigMap's swap of
    /// links.
    #[must_use]
    pub fn read_again(&self) -> Self {
        let mut now = Self::default();
        for (key @ (path, kind), before) in &self.seen {
            match kind {
                WatchedFileKind::Text if is_pipe(path) => _ = now.seen.insert(key.clone(), *before),
                WatchedFileKind::Text => _ = now.read(path),
                WatchedFileKind::Policy => _ = now.read_policy(path),
                WatchedFileKind::Listing => _ = now.list(path),
            }
        }
        now.finish()
    }

    /// Whether both records found the same contents.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.seen == other.seen
    }
}

/// Whether the path is a pipe, or anything else that can be read only once.
fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn yaml_files(path: &Path, depth: usize) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    if depth > MAX_FOLDER_DEPTH {
        return Err(io::Error::other(format!("its folders are over {MAX_FOLDER_DEPTH} deep")));
    }
    let mut files = Vec::new();
    for entry in std::fs::read_dir(path)? {
        let entry = entry?;
        let is_yaml = |extension: &std::ffi::OsStr| {
            ["yaml", "yml"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        };
        // This skips editors' files, and the second name that each file has in a ConfigMap's
        // `..data`.
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        if !is_hidden && (entry.path().is_dir() || entry.path().extension().is_some_and(is_yaml)) {
            files.extend(yaml_files(&entry.path(), depth + 1)?);
        }
    }
    files.sort();
    Ok(files)
}
