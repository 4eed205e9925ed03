//! Patterns on an upstream's own names.

use std::sync::{LazyLock, OnceLock};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use regex::{Captures, Regex};

use crate::uri::{self, Uri};

/// Patterns such as `get_*` and `!*secret*`. A name matches if it fits a plain one and none with
/// `!`. Where all have `!`, every other name matches.
#[derive(Clone, Debug, Default)]
pub struct Globs {
    patterns: Vec<String>,
    included: Set,
    excluded: Set,
}

/// The plain patterns, or those with `!`.
#[derive(Clone, Debug, Default)]
struct Set {
    patterns: Vec<String>,
    exact: GlobSet,
    /// For URIs only, so made at the first one: in any case, and with escapes undone too.
    loose: OnceLock<Option<GlobSet>>,
    /// The same: each pattern up to its first `?` or `#`.
    stems: OnceLock<Option<GlobSet>>,
}

impl Globs {
    /// Compiles `patterns`, or says what is wrong with one.
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let patterns: Vec<String> = patterns.into_iter().map(str::to_owned).collect();
        let all = || patterns.iter().map(String::as_str);
        let why = |error: globset::Error| error.kind().to_string();
        let included = Set::new(all().filter(|pattern| !pattern.starts_with('!'))).map_err(why)?;
        let excluded =
            Set::new(all().filter_map(|pattern| pattern.strip_prefix('!'))).map_err(why)?;
        Ok(Self { patterns, included, excluded })
    }

    /// As they were written.
    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    /// Whether `name` matches. Nothing matches an empty list.
    pub fn matches(&self, name: &str) -> bool {
        (self.only_excludes() || self.included.exact.is_match(name))
            && !self.excluded.exact.is_match(name)
    }

    /// Whether a URI matches however its server reads it.
    pub(crate) fn surely_match(&self, uri: &Uri) -> bool {
        (self.only_excludes() || self.included.surely_has(uri)) && !self.excluded.may_have(uri)
    }

    /// Whether it does in any reading.
    pub(crate) fn may_match(&self, uri: &Uri) -> bool {
        (self.only_excludes() || self.included.may_have(uri)) && !self.excluded.surely_has(uri)
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.excluded.is_empty()
            && self.patterns.iter().any(|pattern| matches!(pattern.as_str(), "*" | "**"))
    }

    /// Whether it is plain that every name which matches `other` matches these.
    pub(crate) fn include(&self, other: &Self) -> bool {
        // With `*` as the only wildcard, a pattern that fits another's text fits all that it does.
        let is_simple = |globs: &Self| {
            !globs.patterns.iter().any(|pattern| pattern.contains(['?', '[', '{', '\\']))
        };
        let mut plain = other.patterns.iter().filter(|pattern| !pattern.starts_with('!'));
        let covers_each = is_simple(self)
            && is_simple(other)
            && self.excluded.is_empty()
            && !other.only_excludes()
            && plain.all(|pattern| self.matches(pattern));
        self.is_everything() || self.patterns == other.patterns || covers_each
    }

    fn only_excludes(&self) -> bool {
        self.included.is_empty() && !self.excluded.is_empty()
    }
}

impl Set {
    fn new<'a>(patterns: impl Iterator<Item = &'a str>) -> Result<Self, globset::Error> {
        let patterns: Vec<String> = patterns.map(str::to_owned).collect();
        let globs = patterns.iter().map(|pattern| glob(pattern, false));
        let exact = set_of(globs.collect::<Result<Vec<_>, _>>()?)?;
        Ok(Self { patterns, exact, ..Self::default() })
    }

    fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// No query or fragment may be what makes the rest of a URI fit.
    fn surely_has(&self, uri: &Uri) -> bool {
        let stems = || {
            let stems = self.patterns.iter().map(|pattern| uri::stem(pattern));
            set_of(stems.filter_map(|stem| glob(stem.trim_end_matches(['\\', '[']), false).ok()))
                .ok()
        };
        self.exact.is_match(uri.raw)
            && uri.readings().is_some()
            && (self.exact.is_match(uri.stem())
                || self
                    .stems
                    .get_or_init(stems)
                    .as_ref()
                    .is_some_and(|set| set.is_match(uri.stem())))
    }

    fn may_have(&self, uri: &Uri) -> bool {
        let loose = || {
            let plain = self.patterns.iter().filter_map(|pattern| unescaped(pattern));
            let all = self.patterns.iter().cloned().chain(plain);
            set_of(all.filter_map(|pattern| glob(&pattern, true).ok())).ok()
        };
        !self.is_empty()
            && (uri.may_fit(&self.exact)
                || self.loose.get_or_init(loose).as_ref().is_none_or(|set| uri.may_fit(set)))
    }
}

/// A pattern for the plain form of what one with a URI's escapes fits.
fn unescaped(pattern: &str) -> Option<String> {
    static ESCAPES: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new("(%[[:xdigit:]]{2,})+").ok());
    let literal = |escapes: &Captures| {
        let text = uri::unescaped(&escapes[0]).unwrap_or_else(|| escapes[0].to_owned());
        globset::escape(&text.replace('\\', "/"))
    };
    Some(ESCAPES.as_ref()?.replace_all(pattern, literal).into_owned())
        .filter(|plain| plain != pattern)
}

fn glob(pattern: &str, in_any_case: bool) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).backslash_escape(true).case_insensitive(in_any_case).build()
}

fn set_of(globs: impl IntoIterator<Item = Glob>) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    globs.into_iter().for_each(|glob| _ = set.add(glob));
    set.build()
}
