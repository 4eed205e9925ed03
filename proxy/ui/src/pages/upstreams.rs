//! The admin page of each upstream's health, with a chart of this replica's calls.

use std::fmt::Write;
use std::time::{Duration, SystemTime};

use askama::Template;
use wyegate_edge::HttpResponse;
use wyegate_gateway::OverrideFault;
use wyegate_gateway::overview::TenantAdminView;
use wyegate_policy::UserId;
use wyegate_upstream::{CatalogFaults, Upstream};
use wyegate_wire::ListKind;

use crate::html::layout::PageLayout;
use crate::html::render::{self, excerpt};
use crate::request::WebPageRequest;

/// The height of the chart in SVG units. Each bar takes 4 units of width.
const CHART_HEIGHT: f64 = 40.0;
const MAX_UNMATCHED_SHOWN: usize = 100;
const MAX_BROKEN_FILES_SHOWN: usize = 100;

#[derive(Template)]
#[template(path = "upstreams.html")]
struct UpstreamsPage<'a> {
    layout: &'a PageLayout,
    cards: Vec<UpstreamHealthCard>,
    unmatched: Vec<UnmatchedRestrictionRow<'a>>,
    unmatched_left_out: usize,
    /// The error of each broken policy file.
    broken_files: Vec<String>,
    broken_files_left_out: usize,
    /// The time of the latest reload, if it was rejected.
    rejected_reload: Option<String>,
}

struct UnmatchedRestrictionRow<'a> {
    location: &'a str,
    pattern: &'a str,
    kind: &'a str,
    upstreams: String,
}

struct UpstreamHealthCard {
    name: String,
    state: &'static str,
    /// Whether a broken policy file has closed the upstream.
    is_closed: bool,
    summary: String,
    last_check: Option<String>,
    /// The state of the breaker and what it has refused, unless there is nothing to say.
    breaker: Option<String>,
    /// The time and the text of each of the children's last lines.
    stderr: Vec<(String, String)>,
    has_private_stderr: bool,
    /// The time and the text of the last error.
    last_error: Option<(String, String)>,
    faults: CatalogFaults,
    override_faults: Vec<OverrideFault>,
    total_calls: u32,
    total_failures: u32,
    /// The SVG paths of the chart's bars.
    call_bars: String,
    failure_bars: String,
}

pub(crate) fn show(request: &WebPageRequest, admin: &TenantAdminView) -> HttpResponse {
    let unmatched = admin.tenant().unmatched_restrictions();
    let (shown, left_out) = unmatched.split_at(unmatched.len().min(MAX_UNMATCHED_SHOWN));
    let rows = shown.iter().map(|restriction| UnmatchedRestrictionRow {
        location: &restriction.place,
        pattern: &restriction.pattern,
        kind: restriction.kind,
        upstreams: restriction.upstreams.join(", "),
    });
    let broken = admin.broken_policy_files();
    let errors = broken.iter().take(MAX_BROKEN_FILES_SHOWN);
    render::page(&UpstreamsPage {
        broken_files: errors.map(|error| excerpt(&error.to_string(), 1000)).collect(),
        broken_files_left_out: broken.len().saturating_sub(MAX_BROKEN_FILES_SHOWN),
        rejected_reload: admin.rejected_reload().map(time_and_age),
        layout: request.layout,
        unmatched: rows.collect(),
        unmatched_left_out: left_out.len(),
        cards: admin
            .tenant()
            .upstreams()
            .iter()
            .map(|upstream| UpstreamHealthCard::new(upstream, admin, request.context.user()))
            .collect(),
    })
}

impl UpstreamHealthCard {
    fn new(upstream: &Upstream, admin: &TenantAdminView, viewer: &UserId) -> Self {
        let (stderr, last_check) = (upstream.child_stderr(viewer), upstream.last_check());
        let lines = stderr.lines.iter().map(|line| {
            let time = humantime::format_rfc3339_seconds(line.time).to_string();
            (time[5..19].replace('T', " "), excerpt(&line.text, 1000))
        });
        let traffic = upstream.traffic();
        let catalog = upstream.catalog().filter(|_| !upstream.has_per_user_tokens());
        let highest =
            traffic.iter().map(|interval| interval.calls.max(interval.failures)).max().unwrap_or(0);
        let tools = |count| format!("{count} tool{}", if count == 1 { "" } else { "s" });
        let summary = [
            upstream.has_per_user_tokens().then(|| "tools per user".into()),
            catalog.as_ref().map(|catalog| tools(catalog.list(ListKind::Tools).len())),
            catalog.map(|catalog| catalog.server().revision.name().into()),
            upstream.latency().map(|latency| format!("{:.0} ms", latency.as_secs_f64() * 1000.0)),
            Some(format!("{} in progress", upstream.calls_in_progress())),
        ];
        Self {
            name: upstream.settings().name.clone(),
            state: match last_check {
                _ if upstream.is_breaker_open() => "tripped",
                None if upstream.has_per_user_tokens() => "unchecked",
                _ => upstream.health().name(),
            },
            is_closed: admin.is_closed(&upstream.settings().name),
            last_check: last_check.map(time_and_age),
            breaker: describe_breaker(upstream),
            stderr: lines.collect(),
            has_private_stderr: stderr.has_private_lines,
            summary: summary.into_iter().flatten().collect::<Vec<_>>().join(" · "),
            last_error: upstream
                .last_error()
                .map(|(time, cause)| (time_and_age(time), excerpt(&cause, 500))),
            faults: upstream.catalog_faults(),
            override_faults: admin.tenant().override_faults(upstream),
            total_calls: traffic.iter().map(|interval| interval.calls).sum(),
            total_failures: traffic.iter().map(|interval| interval.failures).sum(),
            call_bars: bars(traffic.iter().map(|interval| interval.calls), highest),
            failure_bars: bars(traffic.iter().map(|interval| interval.failures), highest),
        }
    }
}

fn describe_breaker(upstream: &Upstream) -> Option<String> {
    let refusals = upstream.breaker_refusals();
    let state = match upstream.breaker_cooldown_left() {
        Some(left) => {
            format!("It is open, and lets a call try the upstream in {}.", rounded(left))
        }
        None if upstream.is_breaker_open() => {
            "It is open. The next call tries the upstream.".into()
        }
        None => refusals.map(|_| "It is closed again.".to_owned())?,
    };
    Some(match refusals {
        Some(refusals) => format!(
            "{state} Calls refused: {}. The latest was at {}.",
            refusals.count,
            time_and_age(refusals.latest)
        ),
        None => format!("{state} Calls refused: 0."),
    })
}

/// A time such as `2027-01-31T09:00:00Z (3 min ago)`.
fn time_and_age(time: SystemTime) -> String {
    let age = rounded(time.elapsed().unwrap_or_default());
    format!("{} ({age} ago)", humantime::format_rfc3339_seconds(time))
}

fn rounded(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

/// An SVG path with one bar for each count, scaled so that `highest` fills the chart.
fn bars(counts: impl Iterator<Item = u32>, highest: u32) -> String {
    let mut path = String::new();
    for (index, count) in counts.enumerate().filter(|&(_, count)| count > 0) {
        let height = (CHART_HEIGHT * f64::from(count) / f64::from(highest)).max(1.5);
        _ = write!(path, "M{} {CHART_HEIGHT}h3v-{height:.1}h-3z", 4 * index);
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_count_stays_visible_and_zero_has_no_bar() {
        assert_eq!(bars([1000, 0, 1].into_iter(), 1000), "M0 40h3v-40.0h-3zM8 40h3v-1.5h-3z");
    }
}
