//! What the commands print.

use std::fmt::Display;
use std::io::{Write, stdout};

use serde_json::{Value, json};
use wyegate_config::Diagnostic;

/// One line on standard output. A closed output, as after `| head`, is no error.
pub(crate) fn line(text: impl Display) {
    _ = writeln!(stdout(), "{}", visible(&text.to_string()));
}

pub(crate) fn json(report: &Value) {
    _ = writeln!(stdout(), "{report}");
}

/// With escapes for whatever could steer a terminal, or hide from a reader.
pub(crate) fn visible(text: &str) -> String {
    let show = |c: char| match c.escape_debug() {
        escape if escape.len() > 1 && !matches!(c, '"' | '\'' | '\\') => escape.to_string(),
        _ => c.to_string(),
    };
    text.chars().map(show).collect()
}

/// `1 tool`, `2 tools`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn diagnostics<'a>(all: impl IntoIterator<Item = &'a Diagnostic>) -> Value {
    let describe = |diagnostic: &Diagnostic| {
        json!({
            "file": diagnostic.file.display().to_string(),
            "line": diagnostic.position.map(|at| at.line),
            "column": diagnostic.position.map(|at| at.column),
            "message": diagnostic.message,
        })
    };
    all.into_iter().map(describe).collect()
}
