//! The tools that an operator has renamed with `overrides`.

use std::collections::{BTreeMap, HashMap};

/// A tenant's renamed tools: for each upstream, the new name by the upstream's own name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ToolRenames(HashMap<String, BTreeMap<String, String>>);

impl ToolRenames {
    /// Records that the tool which `upstream` calls `own_name` is published as `new_name`.
    pub fn insert(&mut self, upstream: &str, own_name: &str, new_name: &str) {
        self.0.entry(upstream.to_owned()).or_default().insert(own_name.into(), new_name.into());
    }

    /// Whether no tool is renamed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The own name and the new name of each renamed tool of an upstream.
    pub fn at<'a>(&'a self, upstream: &str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.0.get(upstream).into_iter().flatten().map(|(own, new)| (own.as_str(), new.as_str()))
    }

    /// The new name of a tool, if it is renamed.
    pub fn new_name(&self, upstream: &str, own_name: &str) -> Option<&str> {
        self.0.get(upstream)?.get(own_name).map(String::as_str)
    }

    /// The upstream's own name for the tool that clients know as `name`, apart from the prefix.
    /// `None` if the tool of that name is now published under another.
    pub fn own_name<'a>(&'a self, upstream: &str, name: &'a str) -> Option<&'a str> {
        let renamed = self.at(upstream).find(|&(_, new)| new == name).map(|(own, _)| own);
        renamed.or_else(|| self.new_name(upstream, name).is_none().then_some(name))
    }

    /// The new name of a tool, if a rule that has this name can mean no other tool. Where two tools
    /// swap names, a rule means the one whose own name it has.
    pub fn unambiguous_new_name(&self, upstream: &str, own_name: &str) -> Option<&str> {
        self.new_name(upstream, own_name).filter(|new| self.new_name(upstream, new).is_none())
    }

    /// The new names at all upstreams.
    pub(crate) fn new_names(&self) -> impl Iterator<Item = &str> {
        self.0.values().flat_map(BTreeMap::values).map(String::as_str)
    }
}
