//! Finds the spellings of an argument's name that some server takes for the same argument.

use unicode_normalization::UnicodeNormalization;

/// An argument's name in the form that all its spellings share.
///
/// Go's and .NET's servers match keys in any case, protobuf's take `ownerId` for `owner_id`, PHP
/// reads `.` and a space as `_`, and a parser in C stops at a NUL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FoldedArgumentName(String);

impl FoldedArgumentName {
    /// Folds `name`.
    pub fn of(name: &str) -> Self {
        Self(folded_characters(name).collect())
    }

    /// Whether some server may take `key` for this name. A form's `owner[]` or `owner[0]` sets
    /// `owner` too.
    pub fn is_spelt_by(&self, key: &str) -> bool {
        let is_alike = |key| folded_characters(key).eq(self.0.chars());
        is_alike(key) || key.split_once('[').is_some_and(|(stem, _)| is_alike(stem))
    }
}

fn folded_characters(name: &str) -> impl Iterator<Item = char> {
    // The lower case of `İ` is an `i` with this mark.
    const DOT_ABOVE: char = '\u{307}';
    // Upper case comes between, to bring the long s and the dotless i to their ASCII letters.
    let characters = name.chars().take_while(|&c| c != '\0').nfkc().flat_map(char::to_lowercase);
    let characters = characters.flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    characters.filter(|&c| !matches!(c, '_' | '-' | '.' | DOT_ABOVE) && !c.is_whitespace())
}
