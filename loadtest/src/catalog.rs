//! The tool definitions that the upstream lists.

use serde_json::{Value, json};

use crate::tool::Tool;

/// How many tools the upstream lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Catalog {
    One,
    Thousand,
    TenThousand,
}

impl Catalog {
    pub(crate) const ALL: [Self; 3] = [Self::One, Self::Thousand, Self::TenThousand];

    /// Where the upstream serves this catalog.
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::One => "/one",
            Self::Thousand => "/thousand",
            Self::TenThousand => "/ten-thousand",
        }
    }

    /// The definitions in order of name, with `prefix` before each name.
    pub(crate) fn tools(self, prefix: &str) -> Vec<Value> {
        match self {
            Self::One => vec![definition(prefix, Tool::Small.name())],
            Self::Thousand => names(1000).iter().map(|name| definition(prefix, name)).collect(),
            Self::TenThousand => {
                names(10_000).iter().map(|name| definition(prefix, name)).collect()
            }
        }
    }
}

/// Sorted, which puts the callable tools in the middle, where a linear search would show.
fn names(count: usize) -> Vec<String> {
    let callable = Tool::ALL.map(|tool| tool.name().to_owned());
    let verbs = ["create", "find", "search", "update"].iter().cycle();
    let others = verbs.enumerate().map(|(number, verb)| format!("{verb}_records_{number}"));
    let mut names: Vec<_> = callable.into_iter().chain(others).take(count).collect();
    names.sort();
    names
}

fn definition(prefix: &str, name: &str) -> Value {
    json!({
        "name": format!("{prefix}{name}"),
        "description": format!(
            "Runs {name} on one project. Narrow the outcome with a query, and use the limit to \
             keep the answer short. Fails if the project is archived or unknown."
        ),
        "inputSchema": {
            "type": "object",
            "properties": {
                "project": { "type": "string", "description": "The project, as owner/name." },
                "query": { "type": "string", "description": format!("A filter for {name}.") },
                "state": { "type": "string", "enum": ["open", "closed", "all"] },
                "limit": { "type": "integer", "minimum": 1, "maximum": 1000, "default": 30 },
            },
            "required": ["project"],
        },
        "annotations": { "openWorldHint": false },
    })
}
