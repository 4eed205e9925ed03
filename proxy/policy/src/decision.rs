//! The one decision.

use crate::{Audience, Caller, ToolFilter};

/// An upstream's place among its tenant's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UpstreamId(pub usize);

/// What a caller wants to see or use, under the upstream's own name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// The upstream itself: its endpoint, its instructions and the news of its lists.
    Upstream,
    /// A tool.
    Tool(&'a str),
    /// A prompt, or the completion of its arguments.
    Prompt(&'a str),
    /// A resource or a template: reading it, subscribing to it or completing it.
    Resource(&'a str),
}

/// Who may use one upstream, and which of its tools nobody may.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The callers that are granted the upstream.
    pub audience: Audience,
    /// Applies to all of them.
    pub filter: ToolFilter,
}

/// A tenant's rules. Whatever they do not grant is denied.
#[derive(Debug)]
pub struct Policy {
    upstreams: Vec<Rules>,
}

/// Proof that policy allows a caller one target. Only [`Policy::authorize`] makes one.
#[derive(Debug)]
pub struct Permit<'a> {
    caller: &'a Caller,
    upstream: UpstreamId,
    target: Target<'a>,
}

/// Why there is no permit. It is for logs: the caller is told that the target does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denied {
    /// No grant admits the caller.
    NoGrant,
    /// The filter list drops the tool.
    Filtered,
}

/// Equal for two callers only if policy treats them alike, so that they can share a cached list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rights(Vec<bool>);

impl Policy {
    /// `upstreams` are in the order of their ids.
    pub fn new(upstreams: Vec<Rules>) -> Self {
        Self { upstreams }
    }

    /// Decides whether `caller` may see and use `target`.
    pub fn authorize<'a>(
        &self,
        caller: &'a Caller,
        upstream: UpstreamId,
        target: Target<'a>,
    ) -> Result<Permit<'a>, Denied> {
        let rules = self.upstreams.get(upstream.0).filter(|rules| rules.audience.includes(caller));
        match (rules, target) {
            (None, _) => Err(Denied::NoGrant),
            (Some(rules), Target::Tool(name)) if !rules.filter.keeps(name) => Err(Denied::Filtered),
            (Some(_), _) => Ok(Permit { caller, upstream, target }),
        }
    }

    /// All that the decision depends on about `caller`.
    pub fn rights(&self, caller: &Caller) -> Rights {
        Rights(self.upstreams.iter().map(|rules| rules.audience.includes(caller)).collect())
    }
}

impl<'a> Permit<'a> {
    /// Who is allowed.
    pub fn caller(&self) -> &'a Caller {
        self.caller
    }

    /// Where.
    pub fn upstream(&self) -> UpstreamId {
        self.upstream
    }

    /// What.
    pub fn target(&self) -> Target<'a> {
        self.target
    }
}
