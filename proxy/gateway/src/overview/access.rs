//! Who may use what, by the policy that is in force.

use wyegate_policy::{Arguments, Caller, Kind, Target, UserId};
use wyegate_store::{Revocable, Revocations};
use wyegate_wire::ListKind;

use super::Admin;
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

/// A call that somebody has made, or might.
pub struct Question<'a> {
    /// Empty for somebody whom no rule names.
    pub user: &'a str,
    /// Who vouches for them, in case a condition reads that.
    pub issuer: &'a str,
    /// Their groups.
    pub groups: Vec<String>,
    /// A published name, or `UPSTREAM/NAME`.
    pub tool: &'a str,
    /// In JSON.
    pub arguments: Option<&'a str>,
}

/// What the proxy would make of it at `/mcp`, limits apart.
pub struct Explanation {
    /// Why not, if it would refuse.
    pub refusal: Option<String>,
    /// Where the deciding rule stands, and what it says.
    pub rule: Option<(String, String)>,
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
        let (view, policy, words) = (self.0.view(), &self.0.tenant.policy, words.to_lowercase());
        let callers: Vec<_> = groups
            .iter()
            .map(|group| self.caller("", "", group.iter().map(|&group| group.into()).collect()))
            .collect();
        let mut tools = Vec::new();
        for section in view.sections() {
            let own = section.list(ListKind::Tools).iter().filter(|(_, entry)| {
                section.catalog.account_tool(ListKind::Tools, &entry.original).is_none()
            });
            tools.extend(
                own.filter(|(name, _)| name.to_lowercase().contains(&words)).map(
                    |(name, entry)| (name, &section.upstream.settings().name, &entry.original),
                ),
            );
        }
        let rows = tools.iter().skip(skip).take(count).map(|&(name, upstream, original)| {
            let cell = |caller| match policy.terms(caller, upstream, Kind::Tool, original) {
                None => Cell::Denied,
                Some(terms) if terms.is_empty() => Cell::Allowed,
                Some(terms) => Cell::Conditional(terms),
            };
            Row { tool: name.to_string(), cells: callers.iter().map(cell).collect() }
        });
        Matrix { total: tools.len(), rows: rows.collect() }
    }

    /// Makes the decision, and calls nothing.
    pub fn explain(&self, question: Question) -> Explanation {
        let refused = |why: &str| Explanation { refusal: Some(why.into()), rule: None };
        let (tenant, view) = (&self.0.tenant, self.0.view());
        if self
            .0
            .store()
            .is_revoked(&Revocations::of(tenant.name()), &[Revocable::user(question.user)])
        {
            return refused("an admin has revoked this user");
        }
        let Some((upstream, name, is_withheld)) = locate(&view, question.tool) else {
            return refused(
                "no upstream lists such a tool, or function_name_filter_list or expose drops it",
            );
        };
        let (caller, arguments) = (
            self.caller(question.user, question.issuer, question.groups),
            Arguments::new(question.arguments),
        );
        let (rule, refusal) = match tenant.policy.authorize(
            &caller,
            upstream,
            Target::Tool(name),
            Some(&arguments),
        ) {
            Ok(_) if is_withheld => {
                return refused("the tool is withheld until `wyegate pin` approves its definition");
            }
            Ok(permit) => (Some(permit.rule()), None),
            Err(denied) => (denied.rule(), Some(denied.why())),
        };
        Explanation { refusal, rule: rule.map(|rule| (rule.to_string(), rule.terms())) }
    }

    fn caller(&self, user: &str, issuer: &str, groups: Vec<String>) -> Caller {
        Caller::new(UserId::new(self.0.tenant.name(), issuer, user), groups)
    }
}

/// A tool's upstream and own name, and whether pinning withholds it.
fn locate<'a>(view: &'a View, tool: &'a str) -> Option<(&'a str, &'a str, bool)> {
    view.sections().find_map(|section| {
        let upstream = section.upstream.settings().name.as_str();
        let own = tool.strip_prefix(upstream).and_then(|rest| rest.strip_prefix('/'));
        let listed = section.list(ListKind::Tools).iter().map(|entry| (entry, false));
        let mut entries = listed.chain(section.screened.iter().map(|entry| (entry, true)));
        let found =
            entries.find(|((name, entry), _)| *name == tool || own == Some(&entry.original));
        // The admin need not have an account there, and so may not have its catalog.
        let unlisted =
            own.filter(|_| section.upstream.is_personal()).map(|own| (upstream, own, false));
        found
            .map(|((_, entry), is_withheld)| (upstream, entry.original.as_str(), is_withheld))
            .or(unlisted)
    })
}
