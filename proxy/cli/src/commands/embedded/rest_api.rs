//! Says what has become of a REST API's operations, for `wyegate add`, `check` and `test`.

use std::path::Path;

use anyhow::{Context, anyhow};
use wyegate_upstream::RestApiSummary;

use super::EmbeddedGateway;
use crate::commands::options::CliTenantOptions;
use crate::config_source::config_source;
use crate::output::count;

/// Many clients refuse more tools than this, and models choose badly among them.
const MANY_TOOLS: usize = 100;

/// Reads the document of the upstream `name`, as the proxy would.
pub(crate) fn read(
    path: &Path,
    options: &CliTenantOptions,
    name: &str,
) -> anyhow::Result<RestApiSummary> {
    let config = super::without_unneeded_state(config_source(path).load()?.config, false);
    EmbeddedGateway::run(options, config, async |embedded| {
        let upstream = embedded.upstreams(Some(name))?[0];
        let summary = upstream.rest_api_summary().await.context("it is no REST API")?;
        summary.map_err(|failure| anyhow!("it {failure}"))
    })
}

/// Such as `12 of 14 operations became tools`.
pub(crate) fn describe(summary: &RestApiSummary) -> String {
    let RestApiSummary { tools, unselected, .. } = summary;
    let operations = count(summary.operations(), "operation");
    let words =
        format!("{tools} of {operations} became {}", if *tools == 1 { "a tool" } else { "tools" });
    match unselected {
        0 => words,
        unselected => format!("{words} ({unselected} not selected by `tags`)"),
    }
}

/// A line for each operation that is no tool, with the cause.
pub(crate) fn left_out(summary: &RestApiSummary) -> impl Iterator<Item = String> {
    summary.left_out.iter().map(|cause| format!("left out: {cause}"))
}

/// What may be a mistake, and what to do about an API that has more tools than a client should list.
pub(crate) fn advice(summary: &RestApiSummary) -> impl Iterator<Item = String> {
    let too_many = (summary.tools > MANY_TOOLS).then(|| {
        format!(
            "{} tools are more than many clients take; select some with `tags`, or turn on tool \
             search with `toolsets: {{ all: {{ search: true }} }}` and give clients /mcp/all",
            summary.tools
        )
    });
    summary.warnings.iter().cloned().chain(too_many)
}
