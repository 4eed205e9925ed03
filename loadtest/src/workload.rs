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
    /// The same call as call-1000, with a JWT in place of the API key.
    CallJwt,
    /// The same call as call-1000, over TLS.
    CallTls,
    /// The same call as call-1000, under two rates and a concurrency limit.
    CallLimits,
    /// The same call as call-limits, with the limits in Redis.
    CallRedis,
    /// The same call, with 10,000 tools, 1,000 rules and a caller in 200 groups.
    CallPolicy,
    /// The same call as call-1000, with an audit log.
    CallAudit,
    /// The same call as call-1000, with metrics on.
    CallMetrics,
    /// The same call as call-1000, answered from the cache.
    CallCached,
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
            Self::CallJwt => "Small call with a JWT",
            Self::CallTls => "Small call over TLS",
            Self::CallLimits => "Small call with limits",
            Self::CallRedis => "Small call with Redis limits",
            Self::CallPolicy => "Small call, 1,000 rules",
            Self::CallAudit => "Small call with audit",
            Self::CallMetrics => "Small call with metrics",
            Self::CallCached => "Small call from the cache",
            Self::List => "List of 1,000 tools",
            Self::Text => "100 KB of text",
            Self::Rows => "100 KB of JSON rows",
        }
    }

    pub(crate) fn catalog(self) -> Catalog {
        match self {
            Self::CallAmongOne => Catalog::One,
            Self::CallPolicy => Catalog::TenThousand,
            _ => Catalog::Thousand,
        }
    }

    /// A configuration without the lines that are marked as not for this workload.
    pub(crate) fn own_lines(self, config: &str) -> String {
        let is_named = |line: &str, mark| {
            Some(
                line.split_once(mark)?
                    .1
                    .split_whitespace()
                    .any(|name| Self::from_str(name, false) == Ok(self)),
            )
        };
        let is_own = |line: &&str| {
            is_named(line, "# only ") != Some(false) && is_named(line, "# except ") != Some(true)
        };
        config.split_inclusive('\n').filter(is_own).collect()
    }

    /// The tool to call, or `None` to list the tools.
    pub(crate) fn tool(self) -> Option<Tool> {
        match self {
            Self::CallAmongOne
            | Self::CallAmongThousand
            | Self::CallJwt
            | Self::CallTls
            | Self::CallLimits
            | Self::CallRedis
            | Self::CallPolicy
            | Self::CallAudit
            | Self::CallMetrics
            | Self::CallCached => Some(Tool::Small),
            Self::List => None,
            Self::Text => Some(Tool::Text),
            Self::Rows => Some(Tool::Rows),
        }
    }
}
