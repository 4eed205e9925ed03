//! Recent audit records, and tool definitions that have changed.

use askama::Template;
use http::StatusCode;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use wyegate_gateway::overview::{Admin, Change, definition_diff};

use super::render::{Frame, Halt, Paging, excerpt, page};
use super::{Asked, Shown, as_admin};
use crate::door::Response;

const MOST_DIFF_LINES: usize = 200;

/// A page of changes can keep a core busy for seconds, so they take turns.
static COMPARING: Semaphore = Semaphore::const_new(1);

#[derive(Template)]
#[template(path = "ui/audit.html")]
struct AuditPage<'a> {
    frame: &'a Frame,
    words: &'a str,
    /// `None` without an audit log.
    lines: Option<Vec<Line>>,
    paging: Paging,
}

struct Line {
    time: String,
    user: String,
    event: String,
    target: String,
    outcome: String,
    /// The reason and the rule, or the cause.
    grounds: String,
    why_url: Option<String>,
}

#[derive(Template)]
#[template(path = "ui/changes.html")]
struct ChangesPage<'a> {
    frame: &'a Frame,
    is_pinning: bool,
    /// `None` with nothing to compare with.
    diffs: Option<Vec<Diff>>,
    paging: Paging,
}

struct Diff {
    name: String,
    word: &'static str,
    lines: Vec<String>,
}

pub(super) fn audit(asked: &Asked, admin: &Admin) -> Response {
    let (tenant, words) = (admin.tenant(), asked.param("q").trim());
    let records = tenant.services().state.audit.as_ref().map(|audit| audit.recent(tenant.name()));
    let has_words = |line: &Line| {
        [&line.user, &line.event, &line.target, &line.outcome, &line.grounds]
            .iter()
            .any(|text| text.contains(words))
    };
    let all: Option<Vec<_>> = records.map(|records| {
        records.iter().map(|record| Line::new(&asked.frame, record)).filter(has_words).collect()
    });
    let paging = Paging::new(asked, "audit", &["q"], all.as_ref().map_or(0, Vec::len));
    let lines =
        all.map(|all| all.into_iter().skip(Paging::skip(asked)).take(Paging::SIZE).collect());
    page(&AuditPage { frame: &asked.frame, words, lines, paging })
}

pub(super) async fn changes(asked: &Asked<'_>) -> Shown {
    let (is_pinning, visit, skip) =
        (asked.admin()?.is_pinning(), asked.visit.clone(), Paging::skip(asked));
    let turn = COMPARING.acquire().await;
    let compared = spawn_blocking(move || {
        // Held here, since the work goes on if the admin closes the tab.
        let _turn = turn;
        let changes = as_admin(&visit)?.changes();
        let on_page = |all: &Vec<Change>| -> Vec<Diff> {
            all.iter().skip(skip).take(Paging::SIZE).map(Diff::new).collect()
        };
        Ok::<_, Halt>((changes.as_ref().map_or(0, Vec::len), changes.as_ref().map(on_page)))
    });
    let failed =
        |_| Halt::new(StatusCode::INTERNAL_SERVER_ERROR, "The tools could not be compared.");
    let (total, diffs) = compared.await.map_err(failed)??;
    let paging = Paging::new(asked, "changes", &[], total);
    Ok(page(&ChangesPage { frame: &asked.frame, is_pinning, diffs, paging }))
}

impl Line {
    /// It leaves out the arguments, which may hold a user's secrets.
    fn new(frame: &Frame, record: &Value) -> Self {
        let raw = |key: &str| record[key].as_str().unwrap_or_default();
        let joined = |keys: &[&str], between| {
            excerpt(
                &keys
                    .iter()
                    .map(|key| raw(key))
                    .filter(|text| !text.is_empty())
                    .collect::<Vec<_>>()
                    .join(between),
                200,
            )
        };
        let target = joined(&["upstream", "tool", "prompt", "resource", "action", "target"], "/");
        let is_denied_tool =
            record["decision"] == "deny" && record["tool"].is_string() && frame.user.is_some();
        Self {
            time: raw("time").get(..19).unwrap_or_default().replace('T', " "),
            user: joined(&["user"], ""),
            event: joined(&["event"], ""),
            outcome: joined(&["outcome"], ""),
            grounds: joined(&["reason", "limit", "rule_name", "rule", "cause"], " · "),
            why_url: is_denied_tool.then(|| {
                frame.url(
                    "why",
                    &[("user", raw("user")), ("issuer", raw("issuer")), ("tool", &target)],
                )
            }),
            target,
        }
    }
}

impl Diff {
    fn new(Change { upstream, tool, before, after }: &Change) -> Self {
        let mut lines =
            after.as_ref().map(|after| definition_diff(before.as_ref(), after)).unwrap_or_default();
        if lines.len() > MOST_DIFF_LINES {
            lines
                .splice(MOST_DIFF_LINES.., ["  … `wyegate pin --check` shows the rest".to_owned()]);
        }
        let word = match (before, after) {
            (None, _) => "new",
            (_, None) => "removed",
            _ => "changed",
        };
        Self {
            name: excerpt(&format!("{upstream}/{tool}"), 200),
            word,
            lines: lines.iter().map(|line| excerpt(line, 5000)).collect(),
        }
    }
}
