//! Patterns on an upstream's own names.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// Patterns such as `get_*` and `!*secret*`. A name matches if it fits a plain one and none with
/// `!`. Where all have `!`, every other name matches.
#[derive(Clone, Debug)]
pub struct Globs {
    included: GlobSet,
    excluded: GlobSet,
}

impl Globs {
    /// Compiles `patterns`, or says what is wrong with one.
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let compile = || {
            let (mut included, mut excluded) = (GlobSetBuilder::new(), GlobSetBuilder::new());
            for pattern in patterns {
                let (set, pattern) = match pattern.strip_prefix('!') {
                    Some(pattern) => (&mut excluded, pattern),
                    None => (&mut included, pattern),
                };
                set.add(GlobBuilder::new(pattern).backslash_escape(true).build()?);
            }
            Ok(Self { included: included.build()?, excluded: excluded.build()? })
        };
        compile().map_err(|error: globset::Error| error.kind().to_string())
    }

    /// Whether `name` matches. Nothing matches an empty list.
    pub fn matches(&self, name: &str) -> bool {
        let only_excludes = self.included.is_empty() && !self.excluded.is_empty();
        (only_excludes || self.included.is_match(name)) && !self.excluded.is_match(name)
    }
}
