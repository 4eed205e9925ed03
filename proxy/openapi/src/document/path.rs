//! Reads a key of `paths`, which in real documents may also have a query or a fragment.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::limits::ReadError;

const MAX_PATH_BYTES: usize = 4096;
const MAX_PLACEHOLDERS: usize = 64;
/// What cannot stand in a request's target as it is. A `%` is handled apart.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// A path, with what its query says.
#[derive(Default)]
pub(super) struct PathTemplate {
    /// The path, escaped but for its placeholders.
    path: String,
    /// What follows `#`.
    fragment: String,
    /// The distinct placeholders, in order.
    pub(super) placeholders: Vec<String>,
    /// The pairs that are always sent, such as `comp=list`, each after its decoded name.
    pub(super) fixed_query: Vec<(String, String)>,
    /// The names in the query whose values are placeholders, as in `?q={q}` and `{?q}`, each with
    /// its placeholder and whether it is required.
    pub(super) open_query: Vec<(String, String, bool)>,
}

impl PathTemplate {
    pub(super) fn parse(key: &str) -> Result<Self, ReadError> {
        let fault = |what: &str| ReadError::Operation(format!("its path {what}"));
        if key.len() > MAX_PATH_BYTES {
            return Err(fault(&format!("is longer than {MAX_PATH_BYTES} bytes")));
        }
        if key.starts_with("http://") || key.starts_with("https://") {
            return Err(fault("is a whole URL"));
        }
        // A fragment only tells apart operations that share a method and a path.
        let (rest, fragment) = key.split_once('#').unwrap_or((key, ""));
        let (mut template, mut rest) =
            (Self { fragment: fragment.into(), ..Self::default() }, rest.trim());
        template.path.extend((!rest.starts_with('/')).then_some('/'));
        while let Some(at) = rest.find(['{', '?']) {
            template.path += &escaped(&rest[..at]);
            if let Some(query) = rest[at..].strip_prefix('?') {
                template.add_query(query).ok_or_else(|| fault("has a query that is not plain"))?;
                rest = "";
                break;
            }
            let placeholder = rest[at + 1..].split_once('}');
            let (name, after) = placeholder
                .filter(|(name, _)| !name.is_empty() && !name.contains('{'))
                .ok_or_else(|| fault("has a `{` that begins no placeholder"))?;
            template.add_placeholder(name);
            if template.placeholders.len() > MAX_PLACEHOLDERS {
                return Err(fault(&format!("has more than {MAX_PLACEHOLDERS} placeholders")));
            }
            rest = after;
        }
        template.path += &escaped(rest);
        let is_dots = |segment: &str| {
            let segment = percent_decode_str(segment).decode_utf8_lossy();
            segment.split(['/', '\\']).any(|part| matches!(part, "." | ".."))
        };
        match template.path.split('/').any(is_dots) {
            true => Err(fault("has a `.` or `..` segment")),
            false => Ok(template),
        }
    }

    /// The path below `prefix`, with the query that is always sent.
    pub(super) fn to_target(&self, prefix: &str) -> String {
        let pairs: Vec<&str> = self.fixed_query.iter().map(|(_, pair)| pair.as_str()).collect();
        let separator = if pairs.is_empty() { "" } else { "?" };
        format!("{}{}{separator}{}", escaped(prefix), self.path, pairs.join("&"))
    }

    /// The value that the fragment gives the parameter `name`, as `#Action=Delete` does.
    pub(super) fn value_in_fragment(&self, name: &str) -> Option<&str> {
        self.fragment.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    fn add_placeholder(&mut self, written: &str) {
        if let Some(names) = written.strip_prefix(['?', '&']) {
            let names = names.split(',').map(placeholder_name);
            self.open_query.extend(names.map(|name| (name.into(), name.into(), false)));
            return;
        }
        let name = placeholder_name(written);
        self.path.extend(["{", name, "}"]);
        if !self.placeholders.iter().any(|known| known == name) {
            self.placeholders.push(name.into());
        }
    }

    fn add_query(&mut self, query: &str) -> Option<()> {
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let name = percent_decode_str(name).decode_utf8_lossy().into_owned();
            match value.strip_prefix('{').and_then(|value| value.strip_suffix('}')) {
                Some(inner) if !format!("{name}{inner}").contains(['{', '}']) => {
                    self.open_query.push((name, inner.into(), true));
                }
                _ if pair.contains('{') => return None,
                _ => self.fixed_query.push((name, escaped(pair))),
            }
        }
        Some(())
    }
}

/// A placeholder's name without what routers add to it, as in `{+path}`, `{proxy+}` and `{id=*}`.
pub(super) fn placeholder_name(written: &str) -> &str {
    let name = written.split(['=', '?']).next().unwrap_or_default().trim_matches(['+', '*', ' ']);
    if name.is_empty() { "path" } else { name }
}

/// Escapes the text, and keeps the escapes that it has.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for (position, part) in text.split('%').enumerate() {
        let is_escape = part.get(..2).is_some_and(|it| it.bytes().all(|it| it.is_ascii_hexdigit()));
        escaped.extend((position > 0).then_some(if is_escape { "%" } else { "%25" }));
        escaped.extend(utf8_percent_encode(part, ESCAPED));
    }
    escaped
}
