//! Builds a tree from a parser's events, without recursion and within the limits.

use std::collections::HashSet;
use std::rc::Rc;

use crate::document::DocumentError;
use crate::document::limits::{MAX_DEPTH, ReadBudget};
use crate::document::node::{Member, Node};

/// The most keys that are kept for sharing. The keywords that repeat come early in any document.
const MAX_SHARED_KEYS: usize = 20_000;

/// A finished value, with what it would cost if no part of it were shared.
#[derive(Clone, Default)]
pub(super) struct SizedNode {
    pub(super) node: Node,
    values: usize,
    text_bytes: usize,
    height: usize,
}

/// An object or an array that has not ended yet.
#[derive(Default)]
struct OpenCollection {
    is_object: bool,
    items: Vec<Node>,
    members: Vec<Member>,
    /// The key whose value comes next.
    key: Option<Rc<str>>,
    /// The size of the content so far.
    size: SizedNode,
}

pub(super) struct TreeBuilder<'a> {
    scope: usize,
    budget: &'a ReadBudget,
    open: Vec<OpenCollection>,
    keys: HashSet<Rc<str>>,
    root: Option<Node>,
    /// Whether `<<` is YAML's merge key.
    pub(super) merges: bool,
}

impl<'a> TreeBuilder<'a> {
    pub(super) fn new(scope: usize, budget: &'a ReadBudget) -> Self {
        Self { scope, budget, open: Vec::new(), keys: HashSet::new(), root: None, merges: false }
    }

    pub(super) fn expects_key(&self) -> bool {
        self.open.last().is_some_and(|open| open.is_object && open.key.is_none())
    }

    /// The key of the top-level member that has just ended.
    pub(super) fn finished_top_level_key(&self) -> Option<&str> {
        let [top] = &self.open[..] else { return None };
        top.members.last().filter(|_| top.key.is_none()).map(|(key, _)| &**key)
    }

    pub(super) fn key(&mut self, key: &str) -> Result<(), DocumentError> {
        self.budget.add_values(0, key.len())?;
        let shared = self.keys.get(key).cloned().unwrap_or_else(|| {
            let key = Rc::<str>::from(key);
            if self.keys.len() < MAX_SHARED_KEYS {
                self.keys.insert(key.clone());
            }
            key
        });
        if let Some(open) = self.open.last_mut() {
            open.size.text_bytes += key.len();
            open.key = Some(shared);
        }
        Ok(())
    }

    pub(super) fn scalar(&mut self, node: Node) -> Result<SizedNode, DocumentError> {
        let value = SizedNode::scalar(node);
        self.repeat(&value)?;
        Ok(value)
    }

    /// Adds a value that is already built, as an alias does.
    pub(super) fn repeat(&mut self, value: &SizedNode) -> Result<(), DocumentError> {
        self.budget.add_values(value.values, value.text_bytes)?;
        self.ensure_room_for(value.height)?;
        self.attach(value);
        Ok(())
    }

    pub(super) fn begin(&mut self, is_object: bool) -> Result<(), DocumentError> {
        self.budget.add_values(1, 0)?;
        self.ensure_room_for(1)?;
        self.open.push(OpenCollection { is_object, ..OpenCollection::default() });
        Ok(())
    }

    pub(super) fn end(&mut self) -> SizedNode {
        let OpenCollection { is_object, items, members, size, .. } =
            self.open.pop().unwrap_or_default();
        let node = match is_object {
            true if self.merges => Node::object(merged(members), self.scope),
            true => Node::object(members, self.scope),
            false => Node::Array(items.into()),
        };
        let value = SizedNode { node, values: size.values + 1, height: size.height + 1, ..size };
        self.attach(&value);
        value
    }

    pub(super) fn is_complete(&self) -> bool {
        self.root.as_ref().is_some_and(|root| !root.is_null())
    }

    /// Ends whatever is open, and returns the tree.
    pub(super) fn finish(mut self) -> Node {
        while !self.open.is_empty() {
            self.end();
        }
        self.root.unwrap_or_default()
    }

    fn ensure_room_for(&self, height: usize) -> Result<(), DocumentError> {
        match self.open.len() + height > MAX_DEPTH {
            true => Err(DocumentError(format!("is nested more than {MAX_DEPTH} levels deep"))),
            false => Ok(()),
        }
    }

    fn attach(&mut self, value: &SizedNode) {
        let Some(open) = self.open.last_mut() else {
            self.root = Some(value.node.clone());
            return;
        };
        open.size.values += value.values;
        open.size.text_bytes += value.text_bytes;
        open.size.height = open.size.height.max(value.height);
        match open.key.take() {
            Some(key) => open.members.push((key, value.node.clone())),
            // An object or an array as a key, which `{{placeholder}}` in an example is in YAML.
            None if open.is_object => open.key = Some("?".into()),
            None => open.items.push(value.node.clone()),
        }
    }
}

impl SizedNode {
    pub(super) fn scalar(node: Node) -> Self {
        Self { values: 1, text_bytes: node.text().map_or(0, str::len), height: 0, node }
    }
}

/// Replaces each `<<` with the members that it names. An object's own members win, and then the
/// earlier of the merged ones.
fn merged(members: Vec<Member>) -> Vec<Member> {
    let is_merge =
        |(key, value): &Member| &**key == "<<" && value.one_or_many().iter().all(Node::is_object);
    if !members.iter().any(is_merge) {
        return members;
    }
    let mut taken: HashSet<&str> = members.iter().map(|(key, _)| &**key).collect();
    let mut all = Vec::new();
    for member in &members {
        if is_merge(member) {
            let inherited = member.1.one_or_many().iter().flat_map(Node::members);
            all.extend(inherited.filter(|(key, _)| taken.insert(key)).cloned());
        } else {
            all.push(member.clone());
        }
    }
    all
}
