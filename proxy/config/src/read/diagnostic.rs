//! Errors and warnings that point to a line and column of a file.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_saphyr::{Error as YamlError, Location, MessageFormatter, UserMessageFormatter};

/// The message for a value with an unquoted `!`, which YAML would silently drop.
pub(crate) const UNQUOTED_TAG: &str =
    "YAML takes a leading `!` for a tag; put quotes around this value";

/// Something wrong with a configuration, shown as `file:line:column: message`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Diagnostic {
    /// The configuration file.
    pub file: PathBuf,
    /// The position in the file; `None` if the whole file is meant.
    pub position: Option<FilePosition>,
    /// What is wrong, and what to do.
    pub message: String,
}

/// A line and column in a file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FilePosition {
    /// The line.
    pub line: u64,
    /// The character in that line.
    pub column: u64,
}

impl Diagnostic {
    /// A diagnostic at the YAML parser's `location`, or about the whole file.
    pub fn new(file: &Path, location: Option<Location>, message: String) -> Self {
        let position = location.map(|at| FilePosition { line: at.line(), column: at.column() });
        Self { file: file.to_owned(), position, message }
    }

    /// A diagnostic at the line where a policy rule is written.
    pub(crate) fn at_rule(rule: &wyegate_policy::PolicyRule, message: String) -> Self {
        let position = Some(FilePosition { line: rule.location.line, column: 1 });
        Self { file: (*rule.location.file).into(), position, message }
    }

    /// Describes a YAML error without quoting any value.
    pub fn from_yaml_error(file: &Path, error: &YamlError) -> Self {
        if let Some(message) = super::size_limit::describe_excess(error) {
            return Self::new(file, error.location(), message);
        }
        let message = match error.original_error() {
            YamlError::SerdeUnknownField { field, expected, .. } => {
                // A missing space joins a value to its key, and the value may be a secret.
                let key = field
                    .split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))
                    .next()
                    .unwrap_or_default();
                let rest = if key.len() < field.len() { "..." } else { "" };
                format!(
                    "unknown key `{key}{rest}`; the nearest valid key is `{}`",
                    nearest_key(key, expected)
                )
            }
            YamlError::UnsupportedTag { .. } => UNQUOTED_TAG.to_owned(),
            // The library's own words would quote the value.
            YamlError::SerdeInvalidType { expected, .. }
            | YamlError::SerdeInvalidValue { expected, .. } => format!("expected {expected}"),
            YamlError::Unexpected { expected, .. } => {
                format!("expected {}", plain_expectation(expected))
            }
            other => UserMessageFormatter.format_message(other).into_owned(),
        };
        let hint = syntax_hint(&message);
        Self::new(file, error.location(), message + hint)
    }
}

/// The cure for the usual cause of a YAML syntax error, to be added to its `message`.
fn syntax_hint(message: &str) -> &'static str {
    if message.contains("escape") || message.contains("hexadecimal") {
        // A Windows path between double quotes is the usual cause.
        r"; between double quotes, a backslash is written `\\`"
    } else if message.contains("while parsing a flow") {
        "; check the commas and brackets, and put quotes around any `${...}` inside `{ }` or `[ ]`"
    } else {
        ""
    }
}

fn plain_expectation(expected: &str) -> &str {
    match expected {
        "mapping start" => "keys and values, each written `key: value`",
        "sequence start" => "a list",
        "string scalar" => "a single value",
        other => other,
    }
}

fn nearest_key<'k>(typed: &str, keys: &[&'k str]) -> &'k str {
    let typed = typed.to_lowercase();
    // Jaro-Winkler rates two swapped letters in a short key, as in `ulr`, too low.
    let similarity = |key: &str| match strsim::damerau_levenshtein(&typed, key) {
        0 | 1 => 1.0 + strsim::jaro_winkler(&typed, key),
        _ => strsim::jaro_winkler(&typed, key),
    };
    keys.iter().copied().max_by(|a, b| similarity(a).total_cmp(&similarity(b))).unwrap_or_default()
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(FilePosition { line, column }) = self.position {
            write!(f, ":{line}:{column}")?;
        }
        write!(f, ": {}", self.message)
    }
}

#[cfg(test)]
mod tests {
    use super::nearest_key;

    #[test]
    fn nearest_key_forgives_a_typo_and_the_case() {
        assert_eq!(nearest_key("Comand", &["cwd", "command", "connect_timeout"]), "command");
    }
}
