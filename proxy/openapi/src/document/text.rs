//! Bounds a document's text, for descriptions and for messages.

use std::borrow::Cow;

/// The text without outer whitespace, and cut to about `max_bytes`.
pub(super) fn shortened(text: &str, max_bytes: usize) -> Cow<'_, str> {
    match text.len() <= max_bytes {
        true => text.trim().into(),
        false => format!("{}…", text[..text.floor_char_boundary(max_bytes)].trim()).into(),
    }
}

/// The text in backticks, short and on one line.
pub(super) fn quoted(text: &str) -> String {
    format!("`{}`", shortened(text, 200).replace(char::is_control, " "))
}

/// A URL or a reference for a message. Its query and its password may be secrets, and are left out.
pub(super) fn quoted_url(url: &str) -> String {
    let (address, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
    let address = address.split('?').next().unwrap_or_default();
    let (scheme, rest) = address.split_at(address.find("//").map_or(0, |at| at + 2));
    let authority = rest.split('/').next().filter(|_| !scheme.is_empty()).unwrap_or_default();
    let rest = &rest[authority.rfind('@').map_or(0, |at| at + 1)..];
    quoted(&format!("{scheme}{rest}{fragment}"))
}

/// The text as a JSON string.
pub(super) fn json_string(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}
