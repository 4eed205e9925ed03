//! One skill, as its front matter describes it.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use serde_saphyr::{MessageFormatter, UserMessageFormatter};

use crate::Terms;

/// As in the specification.
const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 1024;
const MOST_TAGS: usize = 32;

pub(super) struct Skill {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) category: Option<String>,
    pub(super) tags: Vec<String>,
    /// Its `SKILL.md`, which is read again for each use.
    pub(super) file: PathBuf,
    pub(super) terms: Terms,
}

/// Why a skill is left out, with the line of its file.
pub(super) type Fault = (Option<u64>, String);

#[derive(Default, Deserialize)]
#[serde(default)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
    category: Value,
    tags: Value,
    metadata: Value,
}

/// The YAML between the `---` lines at the start of a text, and what follows.
pub(super) fn split(text: &str) -> Option<(&str, &str)> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let mut lines = text.split_inclusive('\n');
    let (mut end, mut closing) = (lines.next().filter(|line| is_fence(line))?.len(), None);
    for line in lines {
        if is_fence(line) {
            closing = Some(line);
            break;
        }
        end += line.len();
    }
    // With the opening line, so that the parser counts lines as the file does.
    Some((&text[..end], &text[end + closing?.len()..]))
}

/// What two names have in common if people would take them for one.
pub(super) fn key(name: &str) -> String {
    name.trim().to_lowercase().replace([' ', '_'], "-")
}

impl Skill {
    pub(super) fn read(file: &Path, text: &str) -> Result<Self, Fault> {
        let fault = |message: &str| (Some(1), message.to_owned());
        let (yaml, _) = split(text).ok_or_else(|| {
            fault("a skill starts with YAML front matter between two `---` lines")
        })?;
        let options = serde_saphyr::options! { with_snippet: false, strict_booleans: true };
        let front: Option<FrontMatter> = serde_saphyr::from_str_with_options(yaml, options)
            .map_err(|error| {
                let why = UserMessageFormatter.format_message(error.original_error());
                (
                    error.location().map(|at| at.line()),
                    format!("its front matter is not valid: {why}"),
                )
            })?;
        let FrontMatter { name, description, category, tags, metadata } = front.unwrap_or_default();

        let home = file.parent().unwrap_or(file);
        let name = name.or_else(|| Some(home.file_name()?.to_str()?.to_owned()));
        let name = name.filter(|name| is_name(name)).ok_or_else(|| {
            fault("`name` is 1 to 64 letters, digits, `-`, `_` and `.`, and starts with a letter or digit")
        })?;
        let description = description.as_deref().map(str::trim).filter(|text| !text.is_empty());
        let description = description.ok_or_else(|| fault("it has no `description`"))?;
        if description.chars().count() > LONGEST_DESCRIPTION {
            return Err(fault("its `description` is over 1,024 characters"));
        }
        // The specification leaves both to `metadata`, and Hermes has a section of its own there.
        let first = |own: &Value, key: &str| {
            let written = [own, &metadata[key], &metadata["hermes"][key]].map(words);
            written.into_iter().find(|words| !words.is_empty()).unwrap_or_default()
        };
        let folders = home.parent().and_then(Path::to_str).filter(|path| !path.is_empty());
        let category =
            folders.map(str::to_owned).or(first(&category, "category").into_iter().next());
        let tags = first(&tags, "tags");
        let searched = [description, category.as_deref().unwrap_or(""), &tags.join(" ")].join(" ");
        Ok(Self {
            terms: Terms::of(&name, &searched),
            description: description.to_owned(),
            file: file.to_owned(),
            name,
            category,
            tags,
        })
    }

    /// What a list says of it.
    pub(super) fn summary(&self) -> Value {
        let Self { name, description, category, tags, .. } = self;
        json!({ "name": name, "description": description, "category": category, "tags": tags })
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.chars().count() <= LONGEST_NAME
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

/// The items of a list, or of a text with commas.
fn words(value: &Value) -> Vec<String> {
    let items = match value {
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::String(text) => text.split([',', '，']).map(|word| word.trim().to_owned()).collect(),
        Value::Number(_) | Value::Bool(_) => vec![value.to_string()],
        Value::Null | Value::Object(_) => Vec::new(),
    };
    let kept = items.into_iter().filter(|word| !word.is_empty()).take(MOST_TAGS);
    kept.map(|word| format!("{word:.LONGEST_NAME$}")).collect()
}
