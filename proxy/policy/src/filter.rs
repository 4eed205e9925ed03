//! `function_name_filter_list`, with the meaning that it has in Open WebUI.

/// Suffixes that keep or drop an upstream's tools, for every caller.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolFilter {
    allowed: Vec<String>,
    blocked: Vec<String>,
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

    /// Every entry, without its `!`.
    pub fn suffixes(&self) -> impl Iterator<Item = &str> {
        self.allowed.iter().chain(&self.blocked).map(String::as_str)
    }

    /// Whether the tool with this name exists for anybody.
    pub fn keeps(&self, tool: &str) -> bool {
        let matches = |suffixes: &[String]| suffixes.iter().any(|suffix| tool.ends_with(suffix));
        !matches(&self.blocked) && (self.allowed.is_empty() || matches(&self.allowed))
    }
}
