//! The filters that templates use.

#![expect(unreachable_pub, reason = "askama's macro makes a public item for each filter")]

use std::fmt::Display;

use askama::filters::{Html, Safe, escape};

use super::readable::readable;

/// A name that somebody else has chosen, with its invisible characters marked.
#[askama::filter_fn]
pub(crate) fn shown(text: impl Display, _: &dyn askama::Values) -> askama::Result<String> {
    Ok(readable(&text.to_string(), 400))
}

/// A time in RFC 3339, to the minute.
#[askama::filter_fn]
pub(crate) fn minute(time: impl Display, _: &dyn askama::Values) -> askama::Result<String> {
    Ok(format!("{:.16} UTC", time.to_string().replace('T', " ")))
}

/// Shows as code the names that an explanation has put in backticks for a terminal.
#[askama::filter_fn]
pub(crate) fn code_spans(
    text: impl Display,
    _: &dyn askama::Values,
) -> askama::Result<Safe<String>> {
    let mut html = escape(text, Html)?.to_string();
    if html.matches('`').count().is_multiple_of(2) {
        let parts = html
            .split('`')
            .zip(["", "<code>"].into_iter().chain(["</code>", "<code>"].into_iter().cycle()));
        html = parts.flat_map(|(part, tag)| [tag, part]).collect();
    }
    Ok(Safe(html))
}
