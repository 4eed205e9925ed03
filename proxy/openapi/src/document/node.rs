//! A parsed JSON or YAML value. Unlike `serde_json::Value`, it keeps the order of members and the
//! digits of numbers, and it is cheap to clone.

use std::cell::Cell;
use std::rc::Rc;

use super::syntax::json_number;
use super::text::json_string;

/// The most objects and arrays within each other in a value that is copied into a schema.
const MAX_DATA_DEPTH: usize = 16;
/// An object with more members than this has an index.
const MAX_UNINDEXED: usize = 16;

#[derive(Clone, Default)]
pub(super) enum Node {
    #[default]
    Null,
    Bool(bool),
    /// As it is spelt in the file, which in YAML may be `0x1F` or `.5`.
    Number(Rc<str>),
    String(Rc<str>),
    Array(Rc<[Node]>),
    Object(Rc<ObjectNode>),
}

pub(super) type Member = (Rc<str>, Node);

pub(super) struct ObjectNode {
    members: Box<[Member]>,
    /// The positions of the members, in the order of their keys.
    index: Box<[usize]>,
    /// The number of the file, or of the schema with an `$id`, that a `$ref` here is relative to.
    pub(super) scope: Cell<usize>,
}

impl Node {
    /// Of members with one key, the last has its way, as in JavaScript and Python.
    pub(super) fn object(mut members: Vec<Member>, scope: usize) -> Self {
        let mut index = sorted_positions(&members);
        let has_one_key = |a: &usize, b: &usize| members[*a].0 == members[*b].0;
        if index.windows(2).any(|pair| has_one_key(&pair[0], &pair[1])) {
            let mut kept: Vec<_> =
                index.chunk_by(has_one_key).map(|same| (same[0], same[same.len() - 1])).collect();
            kept.sort_unstable();
            members = kept.into_iter().map(|(_, last)| members[last].clone()).collect();
            index = sorted_positions(&members);
        }
        let index = if members.len() > MAX_UNINDEXED { index.into() } else { Box::default() };
        Self::Object(Rc::new(ObjectNode { members: members.into(), index, scope: scope.into() }))
    }

    /// An object's member. A missing one reads as `null`.
    pub(super) fn get(&self, key: &str) -> &Self {
        self.member(key).unwrap_or(const { &Self::Null })
    }

    pub(super) fn member(&self, key: &str) -> Option<&Self> {
        let Self::Object(object) = self else { return None };
        let ObjectNode { members, index, .. } = &**object;
        if index.is_empty() {
            return members.iter().find(|(name, _)| **name == *key).map(|(_, value)| value);
        }
        let found = index.binary_search_by(|&at| (*members[at].0).cmp(key)).ok()?;
        Some(&members[index[found]].1)
    }

    /// An object's members. Any other value has none.
    pub(super) fn members(&self) -> &[Member] {
        match self {
            Self::Object(object) => &object.members,
            _ => &[],
        }
    }

    /// An array's items. Any other value has none.
    pub(super) fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) => items,
            _ => &[],
        }
    }

    /// An array's items, or the one value that stands in the place of an array.
    pub(super) fn one_or_many(&self) -> &[Self] {
        match self {
            Self::Array(_) | Self::Null => self.items(),
            _ => std::slice::from_ref(self),
        }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// A scalar as text. In YAML, people leave out the quotes of `version: 1.10` and `name: 404`.
    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Number(text) => Some(text),
            Self::Bool(flag) => Some(if *flag { "true" } else { "false" }),
            _ => None,
        }
    }

    /// `true` or `false`, which may be in quotes.
    pub(super) fn flag(&self) -> Option<bool> {
        self.text()?.parse().ok()
    }

    pub(super) fn is_true(&self) -> bool {
        self.flag() == Some(true)
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(super) fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    /// A number that only this object has, for as long as it lives.
    pub(super) fn identity(&self) -> usize {
        match self {
            Self::Object(object) => Rc::as_ptr(object).addr(),
            Self::Bool(false) => 1,
            _ => 0,
        }
    }

    /// The value as JSON, unless that is longer than `max_bytes` or nested very deeply.
    pub(super) fn to_json(&self, max_bytes: usize) -> Option<String> {
        let mut json = String::new();
        self.write(&mut json, max_bytes, 0).map(|()| json)
    }

    fn write(&self, json: &mut String, max_bytes: usize, depth: usize) -> Option<()> {
        match self {
            _ if depth > MAX_DATA_DEPTH => return None,
            Self::String(text) | Self::Number(text) if text.len() > max_bytes => return None,
            Self::Null => *json += "null",
            Self::Bool(_) => *json += self.text()?,
            Self::Number(text) => *json += &json_number(text).unwrap_or_else(|| json_string(text)),
            Self::String(text) => *json += &json_string(text),
            Self::Array(items) => {
                json.push('[');
                for (position, item) in items.iter().enumerate() {
                    json.extend((position > 0).then_some(','));
                    item.write(json, max_bytes, depth + 1)?;
                }
                json.push(']');
            }
            Self::Object(object) => {
                json.push('{');
                for (position, (key, value)) in object.members.iter().enumerate() {
                    json.extend((position > 0).then_some(','));
                    Self::String(key.clone()).write(json, max_bytes, depth)?;
                    json.push(':');
                    value.write(json, max_bytes, depth + 1)?;
                }
                json.push('}');
            }
        }
        (json.len() <= max_bytes).then_some(())
    }
}

fn sorted_positions(members: &[Member]) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..members.len()).collect();
    positions.sort_by_key(|&at| &members[at].0);
    positions
}
