//! Finds known secrets in text, however JSON or a URL has escaped them.

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

const REDACTED: &str = "[redacted]";
/// The length of the part of a secret that is searched for first: enough to make a chance match
/// rare, and little enough to keep the automaton small.
const MAX_ANCHOR_BYTES: usize = 16;
/// How the JSON escapes of ASCII digits and letters start. Go writes `<` as `\u003c`, so the
/// digits are spelt out to keep its HTML off the slow path.
const ESCAPED_ALPHANUMERICS: [&str; 14] = [
    r"\u0030", r"\u0031", r"\u0032", r"\u0033", r"\u0034", r"\u0035", r"\u0036", r"\u0037",
    r"\u0038", r"\u0039", r"\u004", r"\u005", r"\u006", r"\u007",
];

/// A set of secrets, with a fast test for them in text. It has no `Debug`, so that it cannot be
/// logged.
pub struct SecretSet {
    secrets: Vec<Box<str>>,
    /// Every spelling of a secret holds one of these patterns: a run of its letters and digits,
    /// which no encoder needs to escape, or else the escape of a letter or a digit.
    anchors: Option<AhoCorasick>,
}

/// A way in which a secret may be written inside a string.
#[derive(Clone, Copy)]
enum SecretEncoding {
    /// Escaped for JSON this many times, as in a text result that is itself JSON.
    Json(u8),
    PercentEncoded,
}

const ENCODINGS: [SecretEncoding; 4] = [
    SecretEncoding::Json(0),
    SecretEncoding::Json(1),
    SecretEncoding::Json(2),
    SecretEncoding::PercentEncoded,
];

impl SecretSet {
    /// Builds the set. Returns `None` if there are no secrets, so that having none costs one
    /// branch.
    ///
    /// The header of a JWT, with the dot after it, stands for every JWT that has this header.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let mut distinct: Vec<Box<str>> = Vec::new();
        for secret in secrets {
            if !secret.is_empty() && !distinct.iter().any(|known| **known == *secret) {
                distinct.push(secret.into());
            }
        }
        if distinct.is_empty() {
            return None;
        }
        let anchors: Option<Vec<&str>> = distinct.iter().map(|secret| anchor(secret)).collect();
        let anchors = anchors.and_then(|anchors| {
            let mut builder = AhoCorasick::builder();
            // The SIMD prefilter serves only this kind of match.
            builder.match_kind(MatchKind::LeftmostFirst).kind(Some(AhoCorasickKind::ContiguousNFA));
            builder.build(anchors.into_iter().chain(ESCAPED_ALPHANUMERICS)).ok()
        });
        Some(Self { secrets: distinct, anchors })
    }

    /// The secrets, in the order in which they were given.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(|secret| &**secret)
    }

    /// Whether `text` may hold a secret, found in one scan with no copy. `false` means that neither
    /// this text nor, if it is JSON, any of its strings holds one.
    pub fn may_be_in(&self, text: &[u8]) -> bool {
        self.anchors.as_ref().is_none_or(|anchors| anchors.is_match(text))
    }

    /// `text` with each secret replaced by `[redacted]`, or `None` if it has none.
    pub fn redact(&self, text: &str) -> Option<String> {
        if !self.may_be_in(text.as_bytes()) {
            return None;
        }
        let mut found: Vec<(usize, usize)> = Vec::new();
        for secret in self.iter() {
            let starts = memchr::memchr3_iter(secret.as_bytes()[0], b'\\', b'%', text.as_bytes());
            found.extend(starts.filter_map(|start| Some((start, end_of(secret, text, start)?))));
        }
        if found.is_empty() {
            return None;
        }
        found.sort_unstable();
        let (mut redacted, mut done) = (String::with_capacity(text.len()), 0);
        for (start, end) in found {
            // Secrets that overlap become one mark, so that no part of either is left.
            if start >= done {
                redacted.push_str(&text[done..start]);
                redacted.push_str(REDACTED);
            }
            done = done.max(end);
        }
        Some(redacted + &text[done..])
    }
}

/// The end of the longest run of ASCII letters and digits. Keys of one vendor share their start.
fn anchor(secret: &str) -> Option<&str> {
    let runs = secret.split(|c: char| !c.is_ascii_alphanumeric());
    let run = runs.max_by_key(|run| run.len()).filter(|run| !run.is_empty())?;
    Some(&run[run.len().saturating_sub(MAX_ANCHOR_BYTES)..])
}

/// Where `secret` ends, if it stands in `text` at `start`.
fn end_of(secret: &str, text: &str, start: usize) -> Option<usize> {
    let spelt_as = |encoding| {
        let mut rest = &text[start..];
        // A query may have `+` for a space.
        let fits = |wanted, found| found == wanted || (wanted, found) == (' ', '+');
        let is_match = (secret.chars())
            .all(|wanted| next_char(&mut rest, encoding).is_some_and(|found| fits(wanted, found)));
        is_match.then_some(text.len() - rest.len())
    };
    let end = ENCODINGS.into_iter().filter_map(spelt_as).max()?;
    let (before, after) = (&text[..start], &text[end..]);
    if secret.starts_with("eyJ") && secret.ends_with('.') {
        let is_of_jwt = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        return Some(text.len() - after.trim_start_matches(is_of_jwt).len());
    }
    // A password that is a word is not in every name that holds that word, such as `list_orders`.
    if secret.chars().all(char::is_alphabetic)
        && (before.ends_with('_') || after.starts_with(|c: char| c == '_' || c.is_alphabetic()))
    {
        return None;
    }
    // A PIN is not in every longer number that happens to hold its digits.
    let is_digit = |c: char| c.is_ascii_digit();
    let is_in_longer_number =
        secret.chars().all(is_digit) && (before.ends_with(is_digit) || after.starts_with(is_digit));
    (!is_in_longer_number).then_some(end)
}

/// Takes one character, as `spelling` writes it, off the start of `rest`.
fn next_char(rest: &mut &str, encoding: SecretEncoding) -> Option<char> {
    match encoding {
        SecretEncoding::Json(0) => {
            let first = rest.chars().next()?;
            *rest = &rest[first.len_utf8()..];
            Some(first)
        }
        SecretEncoding::Json(depth) => next_json_char(rest, SecretEncoding::Json(depth - 1)),
        SecretEncoding::PercentEncoded if rest.starts_with('%') => {
            let mut bytes = [0; 4];
            for length in 1..=bytes.len() {
                *rest = rest.strip_prefix('%')?;
                bytes[length - 1] = u8::try_from(hex(rest, 2, SecretEncoding::Json(0))?).ok()?;
                if let Ok(decoded) = str::from_utf8(&bytes[..length]) {
                    return decoded.chars().next();
                }
            }
            None
        }
        SecretEncoding::PercentEncoded => next_char(rest, SecretEncoding::Json(0)),
    }
}

/// Takes one character of a JSON string whose own characters are written as `outer` says.
fn next_json_char(rest: &mut &str, outer: SecretEncoding) -> Option<char> {
    let first = next_char(rest, outer)?;
    if first != '\\' {
        return Some(first);
    }
    match next_char(rest, outer)? {
        'b' => Some('\u{8}'),
        'f' => Some('\u{c}'),
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        'u' => {
            let unit = hex(rest, 4, outer)?;
            char::from_u32(unit.into()).or_else(|| {
                let marker = [next_char(rest, outer)?, next_char(rest, outer)?];
                let low = hex(rest, 4, outer).filter(|_| marker == ['\\', 'u'])?;
                char::decode_utf16([unit, low]).next()?.ok()
            })
        }
        // Python's `repr` escapes a single quote in the same way.
        literal @ ('"' | '\\' | '/' | '\'') => Some(literal),
        _ => None,
    }
}

fn hex(rest: &mut &str, digits: usize, encoding: SecretEncoding) -> Option<u16> {
    (0..digits).try_fold(0, |value, _| {
        Some(value << 4 | u16::try_from(next_char(rest, encoding)?.to_digit(16)?).ok()?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_is_found_in_every_spelling() {
        let set = SecretSet::new([r#"pa/ss"w\örd😀"#]).unwrap();
        for spelt in [
            r#"pa/ss"w\örd😀"#,
            r#"pa\/ss\"w\\\u00f6rd\ud83d\uDE00"#,
            r#"\u0070a/\u0073s\u0022w\u005Cör\u0064😀"#,
            r#"pa\\/ss\\\"w\\\\örd😀"#,
            "pa%2Fss%22w%5C%C3%B6rd%F0%9F%98%80",
        ] {
            assert_eq!(
                set.redact(&format!("<{spelt}>")).as_deref(),
                Some("<[redacted]>"),
                "{spelt}"
            );
        }
        assert_eq!(set.redact(r"pa/ss \u0041 \ud83d %ff \"), None);
    }

    #[test]
    fn overlapping_secrets_leave_no_part() {
        let set = SecretSet::new(["abc-def", "def-ghi", "пароль"]).unwrap();

        assert_eq!(set.redact("1abc-def-ghi2 пароль").as_deref(), Some("1[redacted]2 [redacted]"));
    }

    #[test]
    fn digits_are_not_redacted_inside_a_longer_number() {
        let set = SecretSet::new(["123456"]).unwrap();

        assert_eq!(set.redact("91234567 123456").as_deref(), Some("91234567 [redacted]"));
    }

    #[test]
    fn word_is_not_redacted_inside_a_longer_name() {
        let set = SecretSet::new(["orders"]).unwrap();

        let redacted = set.redact("list_orders orders_v2 app:orders@db");

        assert_eq!(redacted.as_deref(), Some("list_orders orders_v2 app:[redacted]@db"));
    }

    #[test]
    fn ordinary_escapes_stay_on_the_fast_path() {
        let set = SecretSet::new(["ghp_0123456789abcdef"]).unwrap();

        assert!(!set.may_be_in(br#"{"text":"\u003cp\u003e caf\u00e9\n \"ghp_\" \/"}"#));
    }
}
