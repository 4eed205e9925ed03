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

    /// The names that some server may take `key` for. A form's `owner[0]`, `[owner]` and `owner]`
    /// all set `owner`.
    pub fn readings_of(key: &str) -> impl Iterator<Item = Self> {
        readings(key).map(Self::of)
    }

    /// Whether some server may take `key` for this name.
    pub fn is_spelt_by(&self, key: &str) -> bool {
        readings(key).any(|reading| folded_characters(reading).eq(self.0.chars()))
    }
}

fn readings(key: &str) -> impl Iterator<Item = &str> {
    let first_part = key.split(['[', ']']).find(|part| !part.is_empty());
    [key].into_iter().chain(first_part.filter(|&part| part != key))
}

fn folded_characters(name: &str) -> impl Iterator<Item = char> {
    // The lower case of `İ` is an `i` with this mark.
    const DOT_ABOVE: char = '\u{307}';
    // Upper case comes between, to bring the long s and the dotless i to their ASCII letters.
    let characters = name.chars().take_while(|&c| c != '\0').nfkc().flat_map(char::to_lowercase);
    let characters = characters.flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    characters.filter(|&c| !matches!(c, '_' | '-' | '.' | DOT_ABOVE) && !c.is_whitespace())
}
