//! The `tools`, `prompts` and `resources` of a rule, a limit or a toolset, and the checks that keep
//! one of them from silently doing nothing.

use std::sync::Arc;

use wyegate_policy::{
    CatalogItemKind, CelCondition, DenyLimitOrFilterPattern, GlobList, RuleEffect,
    RuleItemPatterns, is_mapped_uri,
};

use super::lists::{RuleFileAllowedReferences, globs};
use crate::read::{ConfigReader, ConfigResult, NarrowingList, YamlScalar};

/// Reads the patterns of one rule, limit or toolset, and collects those that take something away.
pub(crate) struct RulePatternReader<'a> {
    /// `Denial` also for a limit, and `Grant` also for a toolset.
    effect: RuleEffect,
    upstreams: Arc<[String]>,
    rule_scope: &'a RuleFileAllowedReferences<'a>,
    reader: &'a ConfigReader<'a>,
    pub(crate) restrictions: Vec<DenyLimitOrFilterPattern>,
}

impl<'a> RulePatternReader<'a> {
    pub(crate) fn new(
        effect: RuleEffect,
        upstreams: Arc<[String]>,
        rule_scope: &'a RuleFileAllowedReferences,
        reader: &'a ConfigReader,
    ) -> Self {
        Self { effect, upstreams, rule_scope, reader, restrictions: Vec::new() }
    }

    /// `lists` are in the order of [`CatalogItemKind::ALL`].
    pub(super) fn covers(&mut self, lists: [&NarrowingList; 3]) -> ConfigResult<RuleItemPatterns> {
        let [tools, prompts, resources] =
            CatalogItemKind::ALL.map(|kind| self.globs(kind, lists[kind as usize]));
        Ok(RuleItemPatterns::new([tools?, prompts?, resources?]))
    }

    pub(crate) fn globs(
        &mut self,
        kind: CatalogItemKind,
        list: &NarrowingList,
    ) -> ConfigResult<Option<GlobList>> {
        let Some(globs) = globs(list, self.reader)? else { return Ok(None) };
        for value in list.iter().flat_map(|list| &list.value) {
            let written = self.reader.text(value)?;
            let pattern = written.strip_prefix('!').unwrap_or(&written);
            if written.starts_with('!') == (self.effect == RuleEffect::Denial) {
                self.warn_of_published_name(kind, pattern, value);
                if let Some(own_name) = self.tool_renamed_to(pattern)
                    && kind == CatalogItemKind::Tool
                    && !globs.patterns().iter().any(|it| it.trim_start_matches('!') == own_name)
                {
                    let why = format!(
                        "this pattern is compared with the upstream's own name, not the new name \
                         from `overrides`; write `{own_name}`"
                    );
                    self.reader.warn(self.reader.error(value, why));
                }
            } else if kind != CatalogItemKind::Resource {
                self.refuse_fallback_name(kind, pattern, value)?;
                self.restrictions.push(DenyLimitOrFilterPattern {
                    location: self.reader.location(value),
                    text: pattern.to_owned(),
                    pattern: pattern.to_owned(),
                    kind,
                    upstreams: self.upstreams.clone(),
                });
            }
        }
        Ok(Some(match kind {
            CatalogItemKind::Tool | CatalogItemKind::Prompt => {
                globs.with_published_names(self.rule_scope.names.of_kind(kind))
            }
            CatalogItemKind::Resource => globs.with_mapped_uris(),
        }))
    }

    /// Refuses a condition that compares `tool` with a text that it never holds.
    pub(super) fn check_condition(
        &self,
        condition: &CelCondition,
        at: &YamlScalar,
    ) -> ConfigResult<()> {
        for text in condition.compared_names() {
            // It may be a regular expression.
            let name = text.trim_start_matches('^');
            self.refuse_fallback_name(CatalogItemKind::Tool, name, at)?;
            if is_mapped_uri(name) || self.has_prefix(name) {
                let why = "a condition sees the upstream's own name or URI, not the published \
                     one; leave out the prefix, or name the tool under `tools`";
                return Err(self.reader.error(at, why));
            }
            if let Some(own_name) = self.tool_renamed_to(name.trim_end_matches('$'))
                && !condition.compared_names().iter().any(|it| it == own_name)
            {
                let why = format!(
                    "a condition sees the upstream's own name, not the new name from `overrides`; \
                     write `{own_name}`, or set `upstreams` if you mean another upstream's tool"
                );
                return Err(self.reader.error(at, why));
            }
        }
        if condition
            .compared_upstreams()
            .iter()
            .any(|name| !self.rule_scope.upstreams.contains(name))
        {
            let names = self.rule_scope.upstreams.all.join(", ");
            return Err(self.reader.error(
                at,
                format!(
                    "the condition compares `tool.upstream` with an unknown name; use one of \
                 {names}"
                ),
            ));
        }
        Ok(())
    }

    /// The own name of the tool that has `name` as its new name, at any of the upstreams.
    fn tool_renamed_to(&self, name: &str) -> Option<&'a str> {
        let renames = Some(&self.rule_scope.names.renames).filter(|it| !it.is_empty())?;
        self.upstreams.iter().find_map(|upstream| {
            let (own_name, _) = renames.at(upstream).find(|&(_, new_name)| new_name == name)?;
            renames.unambiguous_new_name(upstream, own_name).map(|_| own_name)
        })
    }

    /// Whether `name` has the form in which one of the upstreams' names are published.
    fn has_prefix(&self, name: &str) -> bool {
        let names = self.rule_scope.names;
        // With a name added, a text that is only the prefix is found too.
        let longer = format!("{name}x");
        if !longer.contains(names.naming.separator()) {
            return false;
        }
        let prefixes = self.upstreams.iter().filter_map(|upstream| names.prefixes.get(upstream));
        let is_published = |prefix: &String| {
            [name, &longer].iter().any(|name| names.naming.upstream_name_of(prefix, name).is_some())
        };
        prefixes.filter(|prefix| !prefix.is_empty()).any(is_published)
    }

    /// A pattern that allows is never compared with published names, since several tools can have
    /// the same one before their hashes are added.
    fn warn_of_published_name(&self, kind: CatalogItemKind, pattern: &str, at: &YamlScalar) {
        if if kind == CatalogItemKind::Resource {
            is_mapped_uri(pattern)
        } else {
            self.has_prefix(pattern)
        } {
            let why = "this pattern is compared with the upstream's own name or URI, not the \
                 published one; leave out the prefix";
            self.reader.warn(self.reader.error(at, why));
        }
    }

    /// A fallback has no rules or limits of its own, so one that names it would do nothing.
    fn refuse_fallback_name(
        &self,
        kind: CatalogItemKind,
        name: &str,
        at: &YamlScalar,
    ) -> ConfigResult<()> {
        let fallback = self
            .rule_scope
            .fallbacks
            .iter()
            .find(|fallback| kind == CatalogItemKind::Tool && fallback.name == name);
        let Some(fallback) = fallback else { return Ok(()) };
        let names = self.rule_scope.names;
        let own_names: Vec<_> = self
            .upstreams
            .iter()
            .filter_map(|upstream| names.prefixes.get(upstream))
            .flat_map(|prefix| {
                fallback
                    .steps
                    .iter()
                    .filter_map(|step| names.naming.upstream_name_of(prefix, &step.tool))
            })
            .collect();
        // The name is then some other upstream's tool, or also that of a step.
        if own_names.is_empty() || own_names.contains(&name) {
            return Ok(());
        }
        let steps: Vec<_> = fallback.steps.iter().map(|step| step.tool.as_str()).collect();
        let why = format!(
            "`{name}` is a fallback, and rules and limits apply only to its steps; name the \
             steps ({}), or set `upstreams` if you mean another upstream's tool of this \
             name",
            steps.join(", ")
        );
        Err(self.reader.error(at, why))
    }
}
