//! The admin page that says who may use a tool, and what a group or a person may use.

mod by_caller;
mod by_tool;

use wyegate_gateway::overview::{ToolAccess, ToolAndState, ToolObstacle};

use crate::html::error::PageResult;
use crate::html::render::excerpt;
use crate::request::WebPageRequest;

/// The page's name in URLs.
const PAGE: &str = "matrix";

/// A tool's name, and what keeps it from everybody.
struct ToolView {
    name: String,
    /// The page that says who may use the tool.
    url: String,
    /// A badge's text, and the same in a sentence.
    obstacle: Option<(&'static str, &'static str)>,
}

/// What somebody may do with a tool.
struct AccessView {
    label: &'static str,
    tone: &'static str,
    /// The condition, or the reason for a denial.
    detail: String,
}

pub(crate) async fn show(request: &WebPageRequest<'_>) -> PageResult {
    let is_given = |field| !request.param(field).trim().is_empty();
    if is_given("user") || is_given("group") {
        by_caller::show(request).await
    } else if is_given("tool") {
        by_tool::show_one(request).await
    } else {
        by_tool::show_all(request).await
    }
}

impl ToolView {
    fn new(request: &WebPageRequest, tool: &ToolAndState) -> Self {
        let obstacle = tool.obstacle.map(|obstacle| match obstacle {
            ToolObstacle::Withheld => {
                ("withheld", "Nobody can use this tool until its definition is approved.")
            }
            ToolObstacle::OverrideDoesNotFit => {
                ("withheld", "Nobody can use this tool, because its override does not fit it.")
            }
            ToolObstacle::UpstreamClosed => {
                ("closed", "Nobody can use this tool, because a policy file is broken.")
            }
            ToolObstacle::UpstreamDown => {
                ("upstream down", "Calls of this tool fail now, because its upstream is down.")
            }
            ToolObstacle::Unlisted => {
                ("unlisted", "The upstream's tools are not known, so this one may not exist.")
            }
        });
        let url = request.layout.url(PAGE, &[("tool", &tool.name)]);
        Self { name: excerpt(&tool.name, 200), url, obstacle }
    }
}

impl AccessView {
    fn new(tool: &ToolAndState, access: &ToolAccess) -> Self {
        let is_withheld = tool.obstacle == Some(ToolObstacle::Withheld);
        let (label, tone, detail) = match access {
            ToolAccess::Denied(why) => ("no", "", why.as_str()),
            _ if tool.obstacle == Some(ToolObstacle::OverrideDoesNotFit) => ("once mended", "", ""),
            ToolAccess::Allowed if is_withheld => ("once approved", "", ""),
            ToolAccess::Conditional(terms) if is_withheld => ("once approved", "", terms.as_str()),
            ToolAccess::Allowed => ("yes", "good", ""),
            ToolAccess::Conditional(terms) => ("depends", "warn", terms.as_str()),
        };
        Self { label, tone, detail: excerpt(detail, 10_000) }
    }
}
