//! Who may use what, by the policy that is in force.

use wyegate_config::Chain;
use wyegate_policy::{Caller, Kind};
use wyegate_wire::ListKind;

use super::Admin;
use super::place::{Place, Standing};
use crate::namespace::View;

/// Groups against some of the tools.
pub struct Matrix {
    /// How many tools there are to choose from.
    pub total: usize,
    /// Those that were asked for.
    pub rows: Vec<Row>,
}

/// One tool, and a cell for each group.
pub struct Row {
    /// Its published name.
    pub tool: String,
    /// In the order of the groups.
    pub cells: Vec<Cell>,
}

/// What a member of one group, and of no other, may do with a tool.
#[derive(PartialEq, Eq)]
pub enum Cell {
    /// Nothing.
    Denied,
    /// Call it with any arguments.
    Allowed,
    /// Call it on these terms.
    Conditional(String),
}

impl Admin<'_> {
    /// The groups that the rules name, in order.
    pub fn groups(&self) -> Vec<&str> {
        self.0.tenant.policy.groups().into_iter().collect()
    }

    /// Of the tools with `words` in their names, the `count` after the first `skip`. A group of
    /// `None` is somebody who is in none.
    pub fn matrix(
        &self,
        groups: &[Option<&str>],
        words: &str,
        skip: usize,
        count: usize,
    ) -> Matrix {
        let (view, chains, words) = (self.0.view(), self.0.chains(), words.to_lowercase());
        let callers: Vec<_> = groups
            .iter()
            .map(|group| self.caller("", "", group.iter().map(|&group| group.into()).collect()))
            .collect();
        let chain_named = |name: &str| chains.iter().find(|chain| chain.name == name);
        let mut names = Vec::new();
        for section in view.sections() {
            let own = section.list(ListKind::Tools).iter().filter(|(name, entry)| {
                section.catalog.account_tool(ListKind::Tools, &entry.original).is_none()
                    && chain_named(name.as_str()).is_none()
            });
            names.extend(own.map(|(name, _)| name.as_str()));
        }
        names.extend(chains.iter().map(|chain| chain.name.as_str()));
        names.retain(|name| name.to_lowercase().contains(&words));
        let rows = names.iter().skip(skip).take(count).map(|&name| {
            let (chain, place) = (chain_named(name), self.locate(&view, name));
            // For somebody who sees no step, a chain does not hide the tool of the same name.
            let cell = |caller| {
                let own = chain.and_then(|chain| self.chain_cell(&view, chain, caller));
                own.unwrap_or_else(|| self.cell(place, caller))
            };
            Row { tool: name.to_owned(), cells: callers.iter().map(cell).collect() }
        });
        Matrix { total: names.len(), rows: rows.collect() }
    }

    /// That of its most open step. `None` if the caller sees no step.
    fn chain_cell(&self, view: &View, chain: &Chain, caller: &Caller) -> Option<Cell> {
        let mut conditions = Vec::new();
        for step in &chain.steps {
            match self.cell(self.locate(view, &step.tool), caller) {
                Cell::Allowed => return Some(Cell::Allowed),
                Cell::Conditional(terms) => conditions.push(format!("{} {terms}", step.tool)),
                Cell::Denied => {}
            }
        }
        (!conditions.is_empty()).then(|| Cell::Conditional(conditions.join("; or ")))
    }

    pub(super) fn cell(&self, place: Option<Place>, caller: &Caller) -> Cell {
        let served = place.filter(|place| place.standing != Standing::Withheld);
        let policy = &self.0.tenant.policy;
        match served.and_then(|place| policy.terms(caller, place.upstream, Kind::Tool, place.name))
        {
            None => Cell::Denied,
            Some(terms) if terms.is_empty() => Cell::Allowed,
            Some(terms) => Cell::Conditional(terms),
        }
    }
}
