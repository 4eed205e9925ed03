//! What a group or a person may use.

use askama::Template;
use wyegate_gateway::overview::{CallerAccess, ToolAccess, ToolObstacle};

use super::{AccessView, PAGE, ToolView};
use crate::html::error::PageResult;
use crate::html::filters;
use crate::html::layout::PageLayout;
use crate::html::render;
use crate::pages::asked_caller::{NoAnswerView, asked_caller, describe};
use crate::pagination::Pagination;
use crate::request::WebPageRequest;
use crate::sealed_query;

#[derive(Template)]
#[template(path = "access-caller.html")]
struct CallerAccessPage<'a> {
    layout: &'a PageLayout,
    /// The source of what the form's fields are filled with.
    request: &'a WebPageRequest<'a>,
    answer: Option<CallerAccessView>,
    no_answer: Option<NoAnswerView>,
    pagination: Pagination,
}

struct CallerAccessView {
    caller: String,
    why_shut_out: Option<&'static str>,
    /// How many of the tools the caller may use, perhaps on a condition.
    usable: usize,
    total: usize,
    /// The upstreams at which the caller may have more tools, each with the reason.
    unlisted: Vec<(String, &'static str)>,
    rows: Vec<ToolAccessRow>,
}

struct ToolAccessRow {
    tool: ToolView,
    access: AccessView,
    why_url: String,
}

pub(super) async fn show(request: &WebPageRequest<'_>) -> PageResult {
    let admin = request.admin()?;
    let who = asked_caller(request, &admin, "group");
    let (answer, no_answer) = match admin.access_of(&who, None, request.param("q")).await {
        Ok(access) => (Some(CallerAccessView::new(request, access)), None),
        Err(none) => (None, Some(NoAnswerView::new(request, PAGE, &["group", "q"], none))),
    };
    let pagination = Pagination::new(request, PAGE, answer.as_ref().map_or(0, |it| it.total));
    let layout = request.layout;
    Ok(render::page(&CallerAccessPage { layout, request, answer, no_answer, pagination }))
}

impl CallerAccessView {
    fn new(
        request: &WebPageRequest,
        CallerAccess { caller, tools, upstreams }: CallerAccess,
    ) -> Self {
        let usable = tools.iter().filter(|(tool, access)| {
            !matches!(access, ToolAccess::Denied(_))
                && !matches!(
                    tool.obstacle,
                    Some(ToolObstacle::Withheld | ToolObstacle::OverrideDoesNotFit)
                )
        });
        let on_page = tools.iter().skip(Pagination::skip(request)).take(Pagination::SIZE);
        let rows = on_page.map(|(tool, access)| {
            let question = [
                ("tool", tool.name.as_str()),
                ("user", &caller.user),
                ("issuer", &caller.issuer),
                ("groups", request.param("group")),
            ];
            ToolAccessRow {
                tool: ToolView::new(request, tool),
                access: AccessView::new(tool, access),
                why_url: sealed_query::url_with(request, "why", &question),
            }
        });
        let unlisted = upstreams.into_iter().filter_map(|it| Some((it.name, it.why_unlisted?)));
        Self {
            caller: describe(&caller),
            why_shut_out: caller.why_shut_out(),
            usable: usable.count(),
            total: tools.len(),
            unlisted: unlisted.collect(),
            rows: rows.collect(),
        }
    }
}
