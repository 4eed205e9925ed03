//! Finds the operation that a server would choose for a path.
//!
//! An argument could otherwise reach an operation that policy denies. For example, `GET
//! /users/{name}` with the name `keys` is `GET /users/keys`.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use http::Method;
use percent_encoding::percent_decode_str;

/// All the methods and paths of an API, including those that are no tools.
#[derive(Debug, Default)]
pub struct RouteTable(HashMap<Method, RouteNode>);

/// The routes that go on from one prefix. Letters are in lower case, since many servers ignore case.
#[derive(Debug, Default)]
struct RouteNode {
    /// The paths that end here. They differ only in letter case, slashes and placeholders' names.
    templates: HashSet<String>,
    literals: HashMap<String, RouteNode>,
    /// The segments with placeholders, the most specific first.
    patterns: Vec<(SegmentPattern, RouteNode)>,
}

/// The fixed texts around a segment's placeholders. `{name}.json` has an empty text and `.json`.
#[derive(Debug, PartialEq, Eq)]
struct SegmentPattern(Vec<String>);

impl RouteTable {
    /// Adds a route. `template` is a path with placeholders.
    pub fn insert(&mut self, method: &Method, template: &str) {
        let mut node = self.0.entry(method.clone()).or_default();
        for pattern in SegmentPattern::all_of(template) {
            node = node.child_or_insert(pattern);
        }
        node.templates.insert(template.split('?').next().unwrap_or_default().to_owned());
    }

    /// Whether `path`, which has been made from `template` and decoded, is another route's.
    pub(super) fn leads_elsewhere(&self, method: &Method, template: &str, path: &str) -> bool {
        let Some(root) = self.0.get(method) else { return false };
        let path = path.to_lowercase();
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        root.find(&segments).is_some_and(|found| !found.templates.contains(template))
    }
}

impl RouteNode {
    fn child_or_insert(&mut self, pattern: SegmentPattern) -> &mut Self {
        if let [literal] = &pattern.0[..] {
            return self.literals.entry(literal.clone()).or_default();
        }
        let found = self.patterns.binary_search_by(|(own, _)| own.rank().cmp(&pattern.rank()));
        let index = found.unwrap_or_else(|index| {
            self.patterns.insert(index, (pattern, Self::default()));
            index
        });
        &mut self.patterns[index].1
    }

    /// The end of the first route that fits. As in OpenAPI, a literal segment comes before a pattern.
    fn find(&self, segments: &[&str]) -> Option<&Self> {
        let Some((&first, rest)) = segments.split_first() else {
            return (!self.templates.is_empty()).then_some(self);
        };
        let fitting = self.patterns.iter().filter(|(pattern, _)| pattern.matches(first));
        let mut children =
            self.literals.get(first).into_iter().chain(fitting.map(|(_, node)| node));
        children.find_map(|child| child.find(rest))
    }
}

impl SegmentPattern {
    fn all_of(template: &str) -> impl Iterator<Item = Self> {
        let path = template.split(['?', '#']).next().unwrap_or_default();
        path.split('/').filter(|segment| !segment.is_empty()).map(|segment| {
            let texts = segment.split(['{', '}']).step_by(2);
            Self(
                texts.map(|it| percent_decode_str(it).decode_utf8_lossy().to_lowercase()).collect(),
            )
        })
    }

    /// Orders patterns with more fixed text first.
    fn rank(&self) -> (Reverse<usize>, &[String]) {
        (Reverse(self.0.iter().map(String::len).sum()), &self.0)
    }

    fn matches(&self, segment: &str) -> bool {
        let [first, middle @ .., last] = &self.0[..] else { return false };
        let inner = segment.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        inner.filter(|inner| !inner.is_empty()).is_some_and(|inner| {
            middle.iter().try_fold(inner, |rest, text| Some(rest.split_once(text)?.1)).is_some()
        })
    }
}
