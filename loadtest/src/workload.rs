//! The kinds of request that are measured.

use clap::ValueEnum;

use crate::catalog::Catalog;
use crate::tool::Tool;

/// One kind of request, sent over and over.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Workload {
    /// A small call, with one tool in the catalog.
    #[value(name = "call-1")]
    CallAmongOne,
    /// The same call, with 1,000 tools in the catalog.
    #[value(name = "call-1000")]
    CallAmongThousand,
    /// A list of 1,000 tools.
    List,
    /// A call that returns 100 KB of text.
    Text,
    /// A call that returns 100 KB of JSON rows.
    Rows,
}

impl Workload {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::CallAmongOne => "Small call, 1 tool",
            Self::CallAmongThousand => "Small call, 1,000 tools",
            Self::List => "List of 1,000 tools",
            Self::Text => "100 KB of text",
            Self::Rows => "100 KB of JSON rows",
        }
    }

    pub(crate) fn catalog(self) -> Catalog {
        match self {
            Self::CallAmongOne => Catalog::One,
            Self::CallAmongThousand | Self::List | Self::Text | Self::Rows => Catalog::Thousand,
        }
    }

    /// The tool to call, or `None` to list the tools.
    pub(crate) fn tool(self) -> Option<Tool> {
        match self {
            Self::CallAmongOne | Self::CallAmongThousand => Some(Tool::Small),
            Self::List => None,
            Self::Text => Some(Tool::Text),
            Self::Rows => Some(Tool::Rows),
        }
    }
}
