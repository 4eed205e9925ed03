//! The router: it leads from the triggers in a query to skills.

use std::cmp::Reverse;
use std::fmt::Write;

use aho_corasick::AhoCorasick;

use super::routes::{self, Find, Idle, Route};
use super::trigger::{folded, is_edge};

/// Instructions are in every conversation's context.
const LONGEST_INSTRUCTIONS: usize = 4096;

#[derive(Default)]
pub(super) struct Router {
    /// Empty if there is no router.
    pub(super) text: String,
    routes: Vec<Route>,
    /// For each of the matcher's patterns, its route and its place among that one's triggers.
    owners: Vec<(usize, usize)>,
    matcher: Option<AhoCorasick>,
}

impl Router {
    /// It also returns the lines that are not read, with why.
    pub(super) fn new(text: String, find: Find) -> (Self, Vec<Idle>) {
        let (routes, idle) = routes::read(&text, find);
        let owners = routes.iter().enumerate();
        let owners: Vec<_> = owners
            .flat_map(|(route, own)| (0..own.triggers.len()).map(move |trigger| (route, trigger)))
            .collect();
        let patterns = owners.iter().map(|&(route, own)| folded(&routes[route].triggers[own]));
        let matcher = AhoCorasick::new(patterns).ok();
        (Self { text, routes, owners, matcher }, idle)
    }

    /// The place of a skill for each trigger in `query`: the longest first, and then in their order.
    pub(super) fn matches(&self, query: &str) -> Vec<(usize, &str)> {
        let query = folded(query);
        let all = self.matcher.iter().flat_map(|matcher| matcher.find_overlapping_iter(&query));
        let mut found: Vec<_> = all
            .filter(|found| is_edge(&query, found.start()) && is_edge(&query, found.end()))
            .map(|found| (Reverse(found.len()), found.pattern()))
            .collect();
        found.sort_unstable();
        found.dedup();
        let owners = found.into_iter().map(|(_, pattern)| self.owners[pattern]);
        owners
            .map(|(route, own)| (self.routes[route].place, &*self.routes[route].triggers[own]))
            .collect()
    }

    /// What tells a model to use the tool `apply`, with as many routes as fit.
    pub(super) fn instructions(&self, apply: &str) -> String {
        let mut text = format!(
            "Skills are this organisation's ways of doing things. Before a task that one may cover, \
            call `{apply}` with the user's request as `query`, and follow what it returns."
        );
        if !self.routes.is_empty() {
            text.push_str(" Always do so when the request has one of these triggers:\n");
        }
        for (index, Route { triggers, name, .. }) in self.routes.iter().enumerate() {
            let line = format!("\n- {} → {name}", triggers.join(", "));
            let rest = format!("\n- and {} more, which it knows", self.routes.len() - index);
            if text.len() + line.len() + rest.len() > LONGEST_INSTRUCTIONS {
                return text + &rest;
            }
            _ = write!(text, "{line}");
        }
        text
    }
}
