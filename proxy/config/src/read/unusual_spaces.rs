//! Finds characters that look like a space but are not one to YAML, JSON or TOML.
//!
//! Text that is copied from a web page is often indented with no-break spaces. YAML takes those for
//! a part of the key, so such a file can parse and still mean something else than it shows.

use std::path::Path;

use serde_json::Value;

use super::diagnostic::{Diagnostic, FilePosition};
use super::size_limit::YamlSizeLimit;

/// Names the first unusual space in `text`, as in "a no-break space (U+00A0)".
pub fn describe_unusual_space(text: &str) -> Option<String> {
    text.chars().find_map(|c| Some(format!("{} (U+{:04X})", name_of(c)?, u32::from(c))))
}

/// Refuses YAML or JSON that would mean something else with ordinary spaces. An unusual space
/// within a value or a comment is fine.
pub(crate) fn refuse_unusual_spaces(
    file: &Path,
    text: &str,
    limit: YamlSizeLimit,
) -> Result<(), Diagnostic> {
    let Some(error) = unusual_space_error(file, text) else { return Ok(()) };
    let meaning = |text: &str| {
        let (yaml, options) = (wyegate_wire::blank_json_comments(text), limit.parser_options(text));
        let value: Value = serde_saphyr::from_str_with_options(&yaml, options).ok()?;
        Some(with_ordinary_spaces(&value.to_string()))
    };
    match meaning(&with_ordinary_spaces(text)) {
        Some(intended) if meaning(text).as_ref() != Some(&intended) => Err(error),
        _ => Ok(()),
    }
}

/// An error at the unusual space that is the likeliest to do harm: the first one outside quotes and
/// comments.
fn unusual_space_error(file: &Path, text: &str) -> Option<Diagnostic> {
    let spaces = text.lines().zip(1..).flat_map(|(line, number)| {
        let (mut is_quoted, mut is_comment) = (false, false);
        line.chars().zip(1..).filter_map(move |(c, column)| {
            is_quoted ^= c == '"';
            is_comment |= !is_quoted && matches!(c, '#' | '/');
            name_of(c).map(|_| (is_quoted || is_comment, FilePosition { line: number, column }, c))
        })
    });
    let (_, position, space) = spaces.min_by_key(|(is_harmless, ..)| *is_harmless)?;
    let name = describe_unusual_space(&space.to_string())?;
    let message = format!("here is {name}; replace each one with an ordinary space");
    Some(Diagnostic { file: file.to_owned(), position: Some(position), message })
}

fn with_ordinary_spaces(text: &str) -> String {
    text.replace(|c| name_of(c).is_some(), " ")
}

fn name_of(c: char) -> Option<&'static str> {
    match c {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => Some("a no-break space"),
        '\u{200b}' | '\u{2060}' => Some("a zero-width space"),
        '\u{2000}'..='\u{200a}' | '\u{205f}' | '\u{3000}' => Some("a typographic space"),
        _ => None,
    }
}
