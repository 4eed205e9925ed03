//! What policy is asked about.

use crate::Kind;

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

impl<'a> Target<'a> {
    /// One of a kind.
    pub fn new(kind: Kind, name: &'a str) -> Self {
        [Self::Tool, Self::Prompt, Self::Resource][kind as usize](name)
    }

    /// Its kind and name, unless it is the upstream itself.
    pub fn item(self) -> Option<(Kind, &'a str)> {
        match self {
            Self::Upstream => None,
            Self::Tool(name) => Some((Kind::Tool, name)),
            Self::Prompt(name) => Some((Kind::Prompt, name)),
            Self::Resource(uri) => Some((Kind::Resource, uri)),
        }
    }
}
