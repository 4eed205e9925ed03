//! Finds the patterns that are meant to take something away, and match nothing that upstreams list.
//!
//! Such a pattern is most often misspelt, or its tool has been renamed. A check of the files cannot
//! know that, since only a running upstream says what it has.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::{CatalogItemKind, FileAndLine, GlobList, PublishedNameRules};

/// One pattern of a denial, a limit or a filter, or one exclusion with `!`.
#[derive(Clone, Debug)]
pub struct DenyLimitOrFilterPattern {
    /// Where the pattern is written.
    pub location: FileAndLine,
    /// The pattern as it is written, without a leading `!`.
    pub text: String,
    /// The pattern as a glob. This differs from `text` in a filter list, whose entries are
    /// suffixes.
    pub pattern: String,
    /// Whether the pattern is for tools or for prompts.
    pub kind: CatalogItemKind,
    /// The upstreams that the pattern applies to.
    pub upstreams: Arc<[String]>,
}

/// The names that upstreams list, which restrictions are compared with.
pub struct UpstreamListedNames {
    published: Arc<PublishedNameRules>,
    by_upstream: HashMap<(CatalogItemKind, String), HashSet<String>>,
    /// Cached results. Many rules repeat a pattern, and each comparison may go over a whole list.
    answers: HashMap<(CatalogItemKind, String, String), bool>,
}

impl UpstreamListedNames {
    /// Starts with no upstream's lists known.
    pub fn new(published: Arc<PublishedNameRules>) -> Self {
        Self { published, by_upstream: HashMap::new(), answers: HashMap::new() }
    }

    /// Adds one list of one upstream, by the upstream's own names.
    pub fn add(&mut self, upstream: &str, kind: CatalogItemKind, names: HashSet<String>) {
        self.by_upstream.insert((kind, upstream.to_owned()), names);
    }

    /// Whether the restriction matches anything at `upstream`. `None` if that list is not known.
    pub fn has_match(
        &mut self,
        restriction: &DenyLimitOrFilterPattern,
        upstream: &str,
    ) -> Option<bool> {
        let DenyLimitOrFilterPattern { pattern, kind, .. } = restriction;
        let names = self.by_upstream.get(&(*kind, upstream.to_owned()))?;
        if names.contains(pattern) {
            return Some(true);
        }
        let compare = || {
            GlobList::new([pattern.as_str()]).is_ok_and(|globs| {
                let globs = globs.with_published_names(self.published.of_kind(*kind));
                names.iter().any(|name| globs.may_match_name(upstream, name))
            })
        };
        let query = (*kind, upstream.to_owned(), pattern.clone());
        Some(*self.answers.entry(query).or_insert_with(compare))
    }
}
