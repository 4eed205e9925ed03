//! `function_name_filter_list`, with the meaning that it has in Open WebUI, and `expose`.

use std::collections::BTreeSet;

use crate::Kind;

/// Suffixes that keep or drop an upstream's tools, for every caller.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolFilter {
    allowed: Vec<String>,
    blocked: Vec<String>,
    exposure: Exposure,
}

/// What of an upstream exists, by exact names. By default all of it does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exposure {
    /// The only tools, if there is such a list.
    pub only_tools: Option<BTreeSet<String>>,
    /// Tools that do not, even if they are among those.
    pub except_tools: BTreeSet<String>,
    /// The same by [folded](Self::fold) names, each of which may stand for several tools.
    pub except_folded_tools: BTreeSet<String>,
    /// Whether no prompt does.
    pub hides_prompts: bool,
    /// Whether no resource does.
    pub hides_resources: bool,
}

impl Exposure {
    /// A name as Claude Code writes it, with `_` for each UTF-16 unit of anything but ASCII letters,
    /// digits and `-`.
    pub fn fold(name: &str) -> String {
        let kept = |unit| char::from_u32(unit).filter(|c| c.is_ascii_alphanumeric() || *c == '-');
        name.encode_utf16().map(|unit| kept(unit.into()).unwrap_or('_')).collect()
    }

    fn keeps(&self, tool: &str) -> bool {
        let folded = &self.except_folded_tools;
        !self.except_tools.contains(tool)
            && (folded.is_empty() || !folded.contains(&Self::fold(tool)))
            && self.only_tools.as_ref().is_none_or(|only| only.contains(tool))
    }
}

impl ToolFilter {
    /// Reads entries such as `read_file` and `!write_file`.
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a str>) -> Self {
        let tidy = |entry: &'a str| entry.trim().trim_matches(['"', '\'']).trim();
        let mut filter = Self::default();
        for entry in entries.into_iter().map(tidy) {
            let (list, suffix) = match entry.strip_prefix('!') {
                Some(suffix) => (&mut filter.blocked, tidy(suffix)),
                None => (&mut filter.allowed, entry),
            };
            if !suffix.is_empty() {
                list.push(suffix.to_owned());
            }
        }
        filter
    }

    /// Keeps only what `exposure` keeps too.
    #[must_use]
    pub fn within(self, exposure: Exposure) -> Self {
        Self { exposure, ..self }
    }

    /// Every name that `expose` has.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let Exposure { only_tools, except_tools, except_folded_tools, .. } = &self.exposure;
        only_tools
            .iter()
            .flatten()
            .chain(except_tools)
            .chain(except_folded_tools)
            .map(String::as_str)
    }

    /// Whether this item exists for anybody.
    pub(crate) fn keeps_item(&self, kind: Kind, name: &str) -> bool {
        match kind {
            Kind::Tool => self.keeps(name),
            Kind::Prompt => !self.exposure.hides_prompts,
            Kind::Resource => !self.exposure.hides_resources,
        }
    }

    /// Every entry, without its `!`.
    pub fn suffixes(&self) -> impl Iterator<Item = &str> {
        self.allowed.iter().chain(&self.blocked).map(String::as_str)
    }

    /// Whether the tool with this name exists for anybody.
    pub fn keeps(&self, tool: &str) -> bool {
        let matches = |suffixes: &[String]| suffixes.iter().any(|suffix| tool.ends_with(suffix));
        !matches(&self.blocked)
            && (self.allowed.is_empty() || matches(&self.allowed))
            && self.exposure.keeps(tool)
    }
}
