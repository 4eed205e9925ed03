//! The ways in which a server may read a resource's URI, none of which may slip past a pattern.

use globset::GlobSet;
use percent_encoding::percent_decode_str;

/// More layers of escapes than this are nobody's honest URI.
const MOST_LAYERS: usize = 3;

pub(crate) struct Uri<'a> {
    pub(crate) raw: &'a str,
    /// With escapes undone, and one spelling for slashes, scheme and host. `None` if it has dot
    /// segments or anything else that could lead anywhere.
    pub(crate) plain: Option<String>,
}

impl<'a> Uri<'a> {
    pub(crate) fn new(raw: &'a str) -> Self {
        Self { raw, plain: plain(raw) }
    }

    /// Unless a pattern `speaks_of_queries`, no query or fragment may be what makes it fit.
    pub(crate) fn surely_fits(&self, set: &GlobSet, speaks_of_queries: bool) -> bool {
        self.plain.is_some()
            && set.is_match(self.raw)
            && (speaks_of_queries || set.is_match(path_of(self.raw)))
    }

    pub(crate) fn may_fit(&self, set: &GlobSet) -> bool {
        let Some(plain) = &self.plain else { return !set.is_empty() };
        let mut forms = [self.raw, plain]
            .into_iter()
            .flat_map(|form| [form, path_of(form), path_of(form).trim_end_matches('/')]);
        forms.any(|form| set.is_match(form))
    }
}

fn path_of(uri: &str) -> &str {
    uri.split(['?', '#']).next().unwrap_or(uri)
}

fn plain(raw: &str) -> Option<String> {
    let mut text = raw.to_owned();
    for layer in 0.. {
        let decoded = percent_decode_str(&text).decode_utf8().ok()?.into_owned();
        if decoded == text {
            break;
        }
        text = Some(decoded).filter(|_| layer < MOST_LAYERS)?;
    }
    let text = text.replace('\\', "/");
    // URL parsers drop tabs, line breaks and outer spaces, and some servers drop `;parameters`.
    let is_dots = |segment: &str| matches!(segment.trim_end(), "." | "..");
    if text.contains(char::is_control)
        || text != text.trim()
        || text.split(['/', ':', ';', '?', '#', '=']).any(is_dots)
    {
        return None;
    }
    let (scheme, rest) = text.split_once(':').unwrap_or(("", &text));
    let host_end =
        rest.strip_prefix("//").map_or(0, |after| 2 + after.find('/').unwrap_or(after.len()));
    let (host, path) = rest.split_at(host_end);
    let mut plain = match (scheme.to_ascii_lowercase().as_str(), host.to_ascii_lowercase().as_str())
    {
        ("file", "" | "//localhost") => "file://".to_owned(),
        ("", host) => host.to_owned(),
        (scheme, host) => format!("{scheme}:{host}"),
    };
    let mut path: Vec<char> = path.chars().collect();
    path.dedup_by(|a, b| (*a, *b) == ('/', '/'));
    plain.extend(path);
    Some(plain)
}
