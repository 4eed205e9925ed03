//! The admin page of the tenant's recent audit lines, from every replica.

mod filter;
mod line;
mod row;

use std::time::{Duration, SystemTime};

use askama::Template;
use wyegate_audit::{AuditLineClass, AuditLineGaps, RECENT_LINE_LIFETIME, unix_millis};
use wyegate_store::{AuditHistoryFault, TenantAuditHistory};

use self::filter::AuditPageFilter;
use self::line::newest_first;
use self::row::AuditPageRow;
use crate::html::error::PageResult;
use crate::html::layout::PageLayout;
use crate::html::render;
use crate::pagination::Pagination;
use crate::request::WebPageRequest;

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage<'a> {
    layout: &'a PageLayout,
    query: &'a str,
    /// `None` without an audit log.
    list: Option<AuditPageList>,
    pagination: Pagination,
}

struct AuditPageList {
    rows: Vec<AuditPageRow>,
    /// How many lines there are, and how many of them pass the filter.
    total: usize,
    matching: usize,
    /// Whose lines these are.
    source: &'static str,
    /// What has gone wrong, so that the list lacks lines that it should have.
    warnings: Vec<String>,
    /// How far back the list goes, in sentences.
    extent: Vec<String>,
}

pub(crate) async fn show(request: &WebPageRequest<'_>) -> PageResult {
    request.admin()?;
    let (layout, query) = (request.layout, request.param("q").trim());
    let services = request.context.services();
    let Some(history) = &services.audit_history else {
        let pagination = Pagination::new(request, "audit", 0);
        return Ok(render::page(&AuditPage { layout, query, list: None, pagination }));
    };
    let history = history.read(request.context.tenant().name()).await;
    let (source, extent) = (source(&history), extent(&history));
    let is_log_stuck = services.state.audit.as_ref().is_some_and(|log| log.is_stuck());
    let warnings = warnings(&history, is_log_stuck);

    let filter = AuditPageFilter::new(request.context.tenant().authenticator(), query).await;
    let (filter, skipped) = (filter.map_err(super::people::unreadable)?, Pagination::skip(request));
    let found = request.admin_report(move |_| {
        let mut lines = newest_first(&history.batches);
        let total = lines.len();
        lines.retain(|line| filter.matches(line));
        let matching = lines.len();
        let shown: Vec<_> = lines.into_iter().skip(skipped).take(Pagination::SIZE).collect();
        (total, matching, shown)
    });
    let (total, matching, shown) = found.await?;
    let rows = shown.iter().map(|line| AuditPageRow::new(request, line)).collect();
    let list = Some(AuditPageList { rows, total, matching, source, warnings, extent });
    let pagination = Pagination::new(request, "audit", matching);
    Ok(render::page(&AuditPage { layout, query, list, pagination }))
}

fn source(history: &TenantAuditHistory) -> &'static str {
    match (history.is_fleet, history.fault) {
        (false, _) => "The latest records",
        (true, None) => "The latest records that the replicas have shared",
        (true, Some(_)) => "A part of the latest records",
    }
}

fn warnings(history: &TenantAuditHistory, is_log_stuck: bool) -> Vec<String> {
    let fault = history.fault.map(|fault| match fault {
        AuditHistoryFault::RedisUnreadable => {
            "Redis cannot be read, so these are only the records of the replica that has answered. \
             The other replicas' records are missing."
        }
        AuditHistoryFault::RedisUnwritable => {
            "Redis takes no new records, so the other replicas' latest records are missing. Check \
             whether it is short of memory."
        }
        AuditHistoryFault::FileUnwritable => {
            "This list cannot be saved, so a restart would lose its latest records. The proxy's \
             log has the cause."
        }
    });
    let stuck = is_log_stuck.then_some("This replica cannot write to the audit log at present.");
    let lost_at = history.batches.iter().map(|batch| batch.gaps.lost_at).max();
    let lost = lost_at.and_then(time_within_list).map(|time| {
        format!("Some records were lost, and are missing from this list. The last was at {time}.")
    });
    [fault, stuck].into_iter().flatten().map(str::to_owned).chain(lost).collect()
}

fn extent(history: &TenantAuditHistory) -> Vec<String> {
    let mut sentences = vec![match time_within_list(history.began) {
        Some(time) => format!("Records from before {time} may be missing."),
        None => format!("Records are kept for {} days.", RECENT_LINE_LIFETIME.as_secs() / 86_400),
    }];
    for class in AuditLineClass::ALL {
        let mut gaps = AuditLineGaps::default();
        history.batches.iter().filter(|it| it.class == class).for_each(|it| gaps.include(it.gaps));
        let lines = match class {
            AuditLineClass::Calls => "Calls",
            AuditLineClass::RefusedCalls => "Refused calls",
            AuditLineClass::KnownRefusals => "Other refusals of known callers",
            AuditLineClass::AnonymousRefusals => "Refusals of unknown callers",
            AuditLineClass::Changes => "Sign-ins, revocations and changes to accounts",
        };
        let time = time_within_list(gaps.evicted_until);
        sentences.extend(time.map(|time| format!("{lines} go back only to {time}.")));
    }
    sentences
}

/// A time in Unix milliseconds as the page shows it, unless every line of that age has expired.
fn time_within_list(millis: u64) -> Option<String> {
    let now = SystemTime::now();
    // Another replica's clock may be ahead.
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(millis.min(unix_millis(now)));
    let text = humantime::format_rfc3339_seconds(time).to_string();
    (time + RECENT_LINE_LIFETIME > now).then(|| text.replace('T', " ").replace('Z', " UTC"))
}
