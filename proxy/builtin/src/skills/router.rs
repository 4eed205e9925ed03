//! The router: lines such as `- by hand, 古法编程 → old-code`, among any other Markdown.

use std::cmp::Reverse;
use std::fmt::Write;

use aho_corasick::AhoCorasick;

use crate::rank::is_unspaced;

/// Instructions are in every conversation's context.
const LONGEST_INSTRUCTIONS: usize = 4096;
const ARROWS: [&str; 3] = ["→", "-->", "->"];
const COMMAS: [char; 3] = [',', '，', '、'];
const DECORATION: &str = "`*\"'“”‘’「」[]";

#[derive(Default)]
pub(super) struct Router {
    /// Empty if there is no router.
    pub(super) text: String,
    routes: Vec<Route>,
    /// For each of the matcher's patterns, its route and its place among that one's triggers.
    owners: Vec<(usize, usize)>,
    matcher: Option<AhoCorasick>,
}

struct Route {
    triggers: Vec<String>,
    /// In the library.
    place: usize,
    name: String,
}

impl Router {
    /// `find` gives a skill's place and name. It also returns the lines that do nothing, with why.
    pub(super) fn new<'s>(
        text: String,
        find: impl Fn(&str) -> Option<(usize, &'s str)>,
    ) -> (Self, Vec<(u64, String)>) {
        let (mut routes, mut idle) = (Vec::new(), Vec::new());
        for (line, number) in without_asides(&text).lines().zip(1..) {
            let Some((triggers, target)) = parts(line) else { continue };
            match find(target) {
                _ if triggers.is_empty() => idle.push((number, "this line has no trigger".into())),
                Some((place, name)) => routes.push(Route { triggers, place, name: name.into() }),
                None => idle.push((number, format!("there is no skill `{target:.100}`"))),
            }
        }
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

/// The text with its comments and fenced code blank, and every line in its place.
fn without_asides(text: &str) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some((before, comment)) = rest.split_once("<!--") {
        let (comment, after) = comment.split_once("-->").unwrap_or((comment, ""));
        kept.extend([before, &"\n".repeat(comment.matches('\n').count())]);
        rest = after;
    }
    kept.push_str(rest);
    let mut is_code = false;
    let lines = kept.split('\n').map(|line| {
        is_code ^= ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
        if is_code { "" } else { line }
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// The triggers and the target of a list item that has an arrow. A remark may follow the target.
fn parts(line: &str) -> Option<(Vec<String>, &str)> {
    let line = line.trim_start();
    let numbered = || line.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(". ");
    let item = line.strip_prefix(['-', '*', '+']).or_else(numbered)?;
    let (triggers, target) = ARROWS.iter().find_map(|arrow| item.split_once(arrow))?;
    let triggers = triggers.split(COMMAS).map(bare).filter(|trigger| !trigger.is_empty());
    let target =
        bare(target).split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c)).next()?;
    Some((triggers.map(str::to_owned).collect(), target.trim_end_matches('.')))
}

fn bare(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || DECORATION.contains(c))
}

fn folded(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Whether a word may begin or end at this place.
fn is_edge(text: &str, at: usize) -> bool {
    let joins = |c: char| (c.is_alphanumeric() || c == '_') && !is_unspaced(c);
    !(text[..at].ends_with(joins) && text[at..].starts_with(joins))
}
