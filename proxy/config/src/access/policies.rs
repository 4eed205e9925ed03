//! `policies`: the teams' files, and what happens when one is broken.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;
use wyegate_policy::{Effect, Limit, Rule};

use super::rule::{self, List, RuleFile};
use super::test::{self, TestFile};
use super::{Reach, Test};
use crate::file::{Value, even_if_empty};
use crate::limits::{self, LimitFile};
use crate::reader::{Checked, Reader};
use crate::{Diagnostic, Inputs};

/// The version of a policy file's format. A file that states none has version 1.
const VERSION: &str = "1";

/// An entry of `policies`, in either of its forms.
pub(crate) enum Entry {
    Path(String),
    Full(Box<EntryFile>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EntryFile {
    path: Value,
    #[serde(default, deserialize_with = "even_if_empty")]
    upstreams: List,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicyFile {
    version: Option<Value>,
    grants: Vec<Spanned<RuleFile>>,
    denials: Vec<Spanned<RuleFile>>,
    limits: Vec<Spanned<LimitFile>>,
    tests: Vec<Spanned<TestFile>>,
}

/// What one file, or all of them, holds.
pub(super) struct Sections {
    pub(super) rules: Vec<Rule>,
    pub(super) limits: Vec<Limit>,
    pub(super) tests: Vec<Test>,
}

impl Sections {
    pub(super) fn read(
        rules: [&[Spanned<RuleFile>]; 2],
        limits: &[Spanned<LimitFile>],
        tests: &[Spanned<TestFile>],
        reach: &Reach,
        reader: &Reader,
    ) -> Checked<Self> {
        let entries = rules.into_iter().zip([Effect::Grant, Effect::Denial]);
        let rules = entries.flat_map(|(entries, effect)| {
            entries.iter().map(move |entry| rule::read(entry, effect, reach, reader))
        });
        Ok(Self {
            rules: rules.collect::<Checked<_>>()?,
            limits: limits::read(limits, reach, reader)?,
            tests: tests.iter().map(|entry| test::read(entry, reader)).collect::<Checked<_>>()?,
        })
    }

    /// `file` is its path within the configuration's folder.
    fn add(&mut self, other: Self, file: &Path) {
        self.rules.extend(other.rules);
        self.tests.extend(other.tests);
        // Counters of its own, or a file could refill another's by giving a limit the same name.
        self.limits.extend(
            other
                .limits
                .into_iter()
                .map(|limit| Limit { id: format!("{} in {}", limit.id, file.display()), ..limit }),
        );
    }
}

/// Adds every file to `all`. Returns the errors that it could go on after, and the upstreams that
/// those have closed.
pub(super) fn read_into(
    all: &mut Sections,
    entries: &[Spanned<Entry>],
    tenant: &Reach,
    earlier: &Inputs,
    reader: &Reader,
) -> Checked<(Vec<Diagnostic>, HashSet<String>)> {
    let (mut broken, mut closed, mut seen) = (Vec::new(), HashSet::new(), HashSet::new());
    let folder = reader.file.parent().unwrap_or(Path::new(""));
    for entry in entries {
        let (path, confined) = match &entry.value {
            Entry::Path(path) => {
                (Spanned::new(path.clone(), entry.referenced, entry.defined), None)
            }
            Entry::Full(file) => (
                file.path.clone(),
                rule::upstreams(&file.upstreams, tenant, reader)?.map(Vec::from_iter),
            ),
        };
        let root = folder.join(reader.word(&path)?);
        let reach = Reach {
            upstreams: confined.as_deref().unwrap_or(tenant.upstreams),
            is_confined: confined.is_some(),
            ..*tenant
        };
        let listed = reader.inputs.borrow_mut().list(&root);
        // A folder that has vanished or cannot be listed is broken, and its files have not been removed.
        let (before, mut is_sound) = (earlier.good_under(&root), true);
        let files = match listed {
            Ok(files) if root.exists() || before.is_empty() => files,
            Ok(_) => before,
            Err(error) => {
                let error = reader.error(entry, format!("cannot read {}: {error}", root.display()));
                if !reach.is_confined {
                    return Err(error);
                }
                broken.push(error);
                is_sound = earlier.sound.contains(&root);
                before
            }
        };
        for file in files {
            if !seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())) {
                return Err(reader.error(
                    entry,
                    format!(
                        "an earlier entry also has {}, and would undo any confinement",
                        file.display()
                    ),
                ));
            }
            let text = reader.read(&file).map_err(|error| {
                Diagnostic::new(&file, None, format!("cannot read the file: {error}"))
            });
            let sections =
                text.and_then(|text| read_file(&file, text, &reach, reader)).or_else(|error| {
                    broken.push(error.clone());
                    earlier
                        .good
                        .get(&file)
                        .and_then(|text| read_file(&file, text.clone(), &reach, reader).ok())
                        .ok_or(error)
                });
            match sections {
                Ok(sections) => all.add(sections, file.strip_prefix(folder).unwrap_or(&file)),
                Err(error) if !reach.is_confined => return Err(error),
                // A new file in a folder that is in force. Its absence is its last good state.
                Err(_) if earlier.sound.contains(&root) && !earlier.good.contains_key(&file) => {}
                Err(_) => is_sound = false,
            }
        }
        match is_sound {
            true => _ = reader.inputs.borrow_mut().sound.insert(root),
            false => closed.extend(reach.upstreams.iter().cloned()),
        }
    }
    Ok((broken, closed))
}

fn read_file(path: &Path, text: String, reach: &Reach, outer: &Reader) -> Checked<Sections> {
    let reader = Reader::new(path, &text, None, outer.inputs);
    let file: PolicyFile = reader.parse()?;
    reader.choice(&file.version, &[(VERSION, ())])?;
    let sections =
        Sections::read([&file.grants, &file.denials], &file.limits, &file.tests, reach, &reader)?;
    reader.warnings.take().into_iter().for_each(|warning| outer.warn(warning));
    outer.inputs.borrow_mut().good.insert(path.to_owned(), text);
    Ok(sections)
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(EntryVisitor)
    }
}

struct EntryVisitor;

impl<'de> Visitor<'de> for EntryVisitor {
    type Value = Entry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a path, or `path` and `upstreams`")
    }

    fn visit_str<E>(self, path: &str) -> Result<Entry, E> {
        Ok(Entry::Path(path.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Entry, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(map)).map(Entry::Full)
    }
}
