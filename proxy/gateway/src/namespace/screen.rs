//! The tools that an endpoint leaves out for what their definitions say.

use serde_json::Value;
use wyegate_policy::Arguments;
use wyegate_upstream::{Catalog, Upstream};
use wyegate_wire::{Json, Text};

use crate::endpoint::Endpoint;

/// How many of the withheld tools are named in the log.
const MOST_NAMED: usize = 10;

/// Whether a tool is just as it was approved. With a repeated key, a client might read it otherwise.
pub fn matches_pin(tool: &Json, pin: &Value) -> bool {
    tool.decode::<Value>().as_ref() == Some(pin)
        && Arguments::new(Some(tool.raw())).are_unambiguous()
}

/// Whether a tool says of itself that it changes nothing.
pub fn is_read_only(tool: &Json) -> bool {
    let hints = tool.object().and_then(|tool| tool.object("annotations"));
    hints.is_some_and(|hints| hints.get("readOnlyHint").is_some_and(Json::is_true))
}

impl Endpoint {
    /// The upstream's own names of the tools to leave out.
    pub(super) fn screen<'c>(&self, upstream: &Upstream, catalog: &'c Catalog) -> Vec<&'c Text> {
        let upstream = &upstream.settings().name;
        let mut out = Vec::new();
        if let Some(pins) = &self.pins {
            let pin = |name: &str| pins.get(upstream)?.get(name);
            let unapproved = catalog
                .own_tools()
                .filter(|(name, tool)| pin(name).is_none_or(|pin| !matches_pin(&tool.json, pin)));
            out.extend(unapproved.map(|(name, _)| name));
        }
        if !out.is_empty() {
            let named: Vec<_> =
                out.iter().take(MOST_NAMED).map(|name| format!("{name:.100}")).collect();
            tracing::warn!(
                upstream,
                count = out.len(),
                tools = named.join(" "),
                "tools are withheld until `wyegate pin` approves them"
            );
        }
        if self.toolset.as_ref().is_some_and(|toolset| toolset.read_only) {
            out.extend(
                catalog
                    .own_tools()
                    .filter(|(_, tool)| !is_read_only(&tool.json))
                    .map(|(name, _)| name),
            );
        }
        out
    }
}
