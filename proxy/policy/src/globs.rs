//! Patterns on an upstream's own names.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::uri::Uri;

/// Patterns such as `get_*` and `!*secret*`. A name matches if it fits a plain one and none with
/// `!`. Where all have `!`, every other name matches.
#[derive(Clone, Debug, Default)]
pub struct Globs {
    patterns: Vec<String>,
    included: GlobSet,
    excluded: GlobSet,
}

impl Globs {
    /// Compiles `patterns`, or says what is wrong with one.
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let patterns: Vec<String> = patterns.into_iter().map(str::to_owned).collect();
        let compile = || {
            let (mut included, mut excluded) = (GlobSetBuilder::new(), GlobSetBuilder::new());
            for pattern in &patterns {
                let (set, pattern) = match pattern.strip_prefix('!') {
                    Some(pattern) => (&mut excluded, pattern),
                    None => (&mut included, pattern.as_str()),
                };
                set.add(GlobBuilder::new(pattern).backslash_escape(true).build()?);
            }
            Ok((included.build()?, excluded.build()?))
        };
        let (included, excluded) =
            compile().map_err(|error: globset::Error| error.kind().to_string())?;
        Ok(Self { patterns, included, excluded })
    }

    /// As they were written.
    pub fn patterns(&self) -> &[String] {
        &self.patterns
    }

    /// Whether `name` matches. Nothing matches an empty list.
    pub fn matches(&self, name: &str) -> bool {
        (self.only_excludes() || self.included.is_match(name)) && !self.excluded.is_match(name)
    }

    /// Whether a URI matches however its server reads it.
    pub(crate) fn surely_match(&self, uri: &Uri) -> bool {
        (self.only_excludes() || self.fits_surely(&self.included, uri))
            && !uri.may_fit(&self.excluded)
    }

    /// Whether it does in any reading.
    pub(crate) fn may_match(&self, uri: &Uri) -> bool {
        (self.only_excludes() || uri.may_fit(&self.included))
            && !self.fits_surely(&self.excluded, uri)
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

    fn fits_surely(&self, set: &GlobSet, uri: &Uri) -> bool {
        uri.surely_fits(set, self.patterns.iter().any(|pattern| pattern.contains(['?', '#'])))
    }
}
