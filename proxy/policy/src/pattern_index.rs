//! Finds the few rules whose patterns can match a name, without trying every rule.
//!
//! Each pattern is filed under one *fragment*: a piece of text that every name it matches contains.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use aho_corasick::AhoCorasick;

use crate::rule_set::RuleSet;
use crate::{CatalogItemKind, GlobList, PolicyRule, PublishedNameRules, RuleEffect};

/// A policy's rules, by the fragments of their patterns for one kind of item.
#[derive(Debug, Default)]
pub(crate) struct RulePatternIndex {
    /// `None` if there are no fragments.
    searcher: Option<AhoCorasick>,
    by_fragment: Vec<RuleSet>,
    /// The rules that may cover any name, such as those with `*` or with only exclusions.
    pub(crate) unfiled: RuleSet,
    /// The tenant's names, if a denial is compared with published names too.
    published_names: Option<Arc<PublishedNameRules>>,
}

impl RulePatternIndex {
    /// `rules` are in the order of their ranks.
    pub(crate) fn new(rules: &[&PolicyRule], kind: CatalogItemKind) -> Self {
        Self::of_some(rules, kind, |_| true)
    }

    /// An index that leaves out the rules whose patterns are not `is_wanted`.
    pub(crate) fn of_some(
        rules: &[&PolicyRule],
        kind: CatalogItemKind,
        is_wanted: impl Fn(&GlobList) -> bool,
    ) -> Self {
        let mut uses = HashMap::<&str, usize>::new();
        let lists = rules.iter().filter_map(|rule| rule.covers.globs(kind));
        for fragment in lists.flat_map(|globs| globs.plain_patterns()).flat_map(fragments) {
            *uses.entry(fragment).or_default() += 1;
        }
        let rarest = |pattern| fragments(pattern).min_by_key(|it| (uses[it], Reverse(it.len())));

        let (mut index, mut filed) = (Self::default(), HashMap::<&str, RuleSet>::new());
        for (rank, rule) in rules.iter().enumerate() {
            if rule.covers.globs(kind).is_some_and(|globs| !is_wanted(globs)) {
                continue;
            }
            let Some(globs) = rule.covers.globs(kind).filter(|globs| !globs.only_excludes()) else {
                index.unfiled.push(rank);
                continue;
            };
            let names =
                globs.names_of_plain_patterns().filter(|_| rule.effect == RuleEffect::Denial);
            let has_other_names = names.is_some_and(|names| {
                !Arc::ptr_eq(index.published_names.get_or_insert_with(|| names.clone()), names)
            });
            for pattern in globs.plain_patterns() {
                match rarest(pattern).filter(|_| !has_other_names) {
                    Some(fragment) => filed.entry(fragment).or_default().push(rank),
                    None => index.unfiled.push(rank),
                }
            }
        }
        let (fragments, by_fragment): (Vec<_>, Vec<_>) = filed.into_iter().unzip();
        match AhoCorasick::new(fragments) {
            Ok(searcher) => Self { searcher: Some(searcher), by_fragment, ..index },
            Err(_) => Self { unfiled: (0..rules.len()).collect(), ..Self::default() },
        }
    }

    /// Sets that together have every rule with a pattern that `text` fits, and some others.
    pub(crate) fn may_fit(&self, text: &str) -> Vec<&RuleSet> {
        let found = self.searcher.iter().flat_map(|searcher| searcher.find_overlapping_iter(text));
        let mut fragments: Vec<_> = found.map(|found| found.pattern().as_usize()).collect();
        fragments.sort_unstable();
        fragments.dedup();
        fragments.into_iter().map(|at| &self.by_fragment[at]).chain([&self.unfiled]).collect()
    }

    /// Every rule that covers the tool or prompt that `upstream` calls `name`, and some others.
    pub(crate) fn may_cover(&self, upstream: &str, name: &str) -> RuleSet {
        let mut sets = self.may_fit(name);
        if let Some(names) = &self.published_names {
            names.any(upstream, name, |published| {
                sets.extend(self.may_fit(published));
                false
            });
            sets.extend(
                names
                    .renames
                    .new_name(upstream, name)
                    .into_iter()
                    .flat_map(|new| self.may_fit(new)),
            );
        }
        RuleSet::union(sets)
    }
}

/// The texts that every match of `pattern` contains. A `/` is in none, since `**/` can match nothing.
fn fragments(pattern: &str) -> impl Iterator<Item = &str> {
    let before_any_syntax = pattern.split(['[', '{', '\\']).next().unwrap_or_default();
    before_any_syntax.split(['*', '?', '/']).filter(|fragment| !fragment.is_empty())
}
