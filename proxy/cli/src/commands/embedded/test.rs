//! `wyegate test` connects to each upstream step by step, and gives a hint for what fails.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::Args;
use futures::future::join_all;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use wyegate_config::{HttpUpstreamConfig, TransportConfig};
use wyegate_upstream::{
    Catalog, CatalogFaults, CatalogItemFault, FirstConnectionAttempt, HandshakeReport,
    RestApiSummary, Upstream, UpstreamFailure, UpstreamHealth,
};
use wyegate_wire::{Json, ListKind};

use super::hint::{self, UpstreamFailureHint};
use super::upstream_log::{UpstreamLog, UpstreamLogLine};
use super::{EmbeddedGateway, rest_api};
use crate::commands::options::CliTenantOptions;
use crate::output::styled::{self, BAD, BOLD, DIM, GOOD, NAME, PLAIN, TableCell, WARNING};
use crate::output::{self, count};

/// The width of the lines in which the tools are named.
const TOOL_LINE_WIDTH: usize = 72;

#[derive(Args)]
pub(crate) struct TestCommandOptions {
    /// The upstream to test [default: all upstreams]
    upstream: Option<String>,
    #[command(flatten)]
    common: CliTenantOptions,
}

/// One upstream's steps, up to the first that has failed.
#[derive(Default)]
struct UpstreamTestReport {
    name: String,
    steps: Vec<UpstreamTestStep>,
    /// The tools, by their upstream names.
    tools: Vec<String>,
    warnings: Vec<String>,
    stderr: Vec<String>,
}

struct UpstreamTestStep {
    name: &'static str,
    took: Option<Duration>,
    outcome: UpstreamTestStepOutcome,
}

enum UpstreamTestStepOutcome {
    Passed(String),
    Skipped(&'static str),
    Failed(UpstreamFailureHint),
}

/// Says whether no upstream has failed.
pub(crate) fn run(path: &Path, options: &TestCommandOptions) -> anyhow::Result<bool> {
    let config = super::load_for_inspection(path, false)?;
    let upstream_log = UpstreamLog::collect();
    let mut reports = EmbeddedGateway::run(&options.common, config, async |embedded| {
        let upstreams = embedded.upstreams(options.upstream.as_deref())?;
        ensure!(!upstreams.is_empty(), "there is no upstream to test; add one with `wyegate add`");
        let mut reports = join_all(upstreams.iter().copied().map(UpstreamTestReport::of)).await;
        for (report, upstream) in reports.iter_mut().zip(upstreams) {
            let faults = embedded.tenant.override_faults(upstream).into_iter();
            report.warnings.extend(faults.map(|fault| format!("override: {}", fault.cause)));
        }
        Ok(reports)
    })?;
    // The children have exited only now, so their standard error is complete.
    reports.iter_mut().for_each(|report| report.add_log_lines(upstream_log.take(&report.name)));
    let all_passed = !reports.iter().any(UpstreamTestReport::has_failed);
    if options.common.json {
        let upstreams: Value = reports.iter().map(UpstreamTestReport::to_json).collect();
        output::json(&json!({ "ok": all_passed, "upstreams": upstreams }));
    } else {
        reports.iter().for_each(UpstreamTestReport::print);
        styled::text(if all_passed { GOOD } else { BAD }, &summary(&reports));
    }
    Ok(all_passed)
}

fn summary(reports: &[UpstreamTestReport]) -> String {
    let ends = || reports.iter().filter_map(|report| Some(&report.steps.last()?.outcome));
    let passed = ends().filter(|end| matches!(end, UpstreamTestStepOutcome::Passed(_))).count();
    let words = format!("{passed} of {} passed", count(reports.len(), "upstream"));
    match ends().filter(|end| matches!(end, UpstreamTestStepOutcome::Skipped(_))).count() {
        0 => words,
        skipped => format!("{words}, {skipped} skipped"),
    }
}

impl UpstreamTestReport {
    async fn of(upstream: &Arc<Upstream>) -> Self {
        let settings = upstream.settings();
        let mut report = Self { name: settings.name.clone(), ..Self::default() };
        let summary = report.add_document_step(upstream).await;
        if let Some(remote) = settings.remote().filter(|_| !report.has_failed()) {
            report.steps.push(connect(settings, remote).await);
        }
        // Otherwise the list's own warnings name these.
        if report.has_failed() || upstream.has_per_user_tokens() {
            report.warnings.extend(summary.iter().flat_map(rest_api::left_out));
        }
        if report.has_failed() {
            return report;
        }
        if upstream.has_per_user_tokens() {
            let why = "it needs each person's own token; to try it, put your token in \
                WYEGATE_TOKEN and run `wyegate list`";
            report.step("handshake", None, UpstreamTestStepOutcome::Skipped(why));
            return report;
        }
        let began = Instant::now();
        upstream.start();
        let tried = upstream.first_attempt().await;
        report.add_attempt_steps(upstream, tried, began.elapsed());
        report
    }

    /// Reads a REST API's document.
    async fn add_document_step(&mut self, upstream: &Upstream) -> Option<RestApiSummary> {
        let began = Instant::now();
        let summary = upstream.rest_api_summary().await?;
        let outcome = match &summary {
            Ok(summary) => UpstreamTestStepOutcome::Passed(rest_api::describe(summary)),
            Err(failure) => UpstreamTestStepOutcome::Failed(hint::diagnose_document(failure)),
        };
        self.step("document", Some(began.elapsed()), outcome);
        summary.ok().inspect(|summary| self.warnings.extend(rest_api::advice(summary)))
    }

    /// Adds the steps of the first connection attempt, which is the same as the proxy makes when it
    /// starts.
    fn add_attempt_steps(
        &mut self,
        upstream: &Upstream,
        tried: FirstConnectionAttempt,
        took: Duration,
    ) {
        let settings = upstream.settings();
        let failed = |failure: &UpstreamFailure| {
            UpstreamTestStepOutcome::Failed(hint::diagnose_failure(failure, settings))
        };
        if let TransportConfig::Program(program) = &settings.transport {
            if let Some(diagnosis) =
                tried.failure.as_ref().and_then(|why| hint::diagnose_start(why, program))
            {
                return self.step("start", None, UpstreamTestStepOutcome::Failed(diagnosis));
            }
            let name = program.command.file_name().unwrap_or_default().display().to_string();
            self.step(
                "start",
                None,
                UpstreamTestStepOutcome::Passed(redact_if_secret(name, settings)),
            );
        }
        let Some(greeting) = tried.handshake else {
            let failure = tried.failure.unwrap_or_else(UpstreamFailure::not_connected_yet);
            return self.step("handshake", Some(took), failed(&failure));
        };
        self.step(
            "handshake",
            Some(greeting.took),
            UpstreamTestStepOutcome::Passed(describe(&greeting, settings)),
        );
        let took = Some(took.saturating_sub(greeting.took));
        let (None, Some(catalog)) = (&tried.failure, upstream.catalog()) else {
            return self.step(
                "list",
                took,
                failed(&tried.failure.unwrap_or_else(UpstreamFailure::not_connected_yet)),
            );
        };
        self.step("list", took, UpstreamTestStepOutcome::Passed(contents(&catalog)));
        self.tools = catalog.list(ListKind::Tools).keys().map(ToString::to_string).collect();
        if let UpstreamHealth::Degraded(cause) = upstream.health() {
            self.warnings.push(cause);
        }
        let CatalogFaults { described, undescribed } = upstream.catalog_faults();
        self.warnings.extend(described.iter().map(|CatalogItemFault { is_left_out, cause }| {
            format!("{}: {cause}", if *is_left_out { "left out" } else { "repaired" })
        }));
        if undescribed > 0 {
            self.warnings.push(format!("{undescribed} more items were repaired or left out"));
        }
    }

    fn step(
        &mut self,
        name: &'static str,
        took: Option<Duration>,
        outcome: UpstreamTestStepOutcome,
    ) {
        self.steps.push(UpstreamTestStep { name, took, outcome });
    }

    fn add_log_lines(&mut self, lines: Vec<UpstreamLogLine>) {
        for log_line in lines {
            match log_line {
                UpstreamLogLine::Warning(text) => self.warnings.push(text),
                UpstreamLogLine::Stderr(line) if self.has_failed() => self.stderr.push(line),
                UpstreamLogLine::Stderr(_) => {}
            }
        }
    }

    fn diagnosis(&self) -> Option<&UpstreamFailureHint> {
        match &self.steps.last()?.outcome {
            UpstreamTestStepOutcome::Failed(diagnosis) => Some(diagnosis),
            UpstreamTestStepOutcome::Passed(_) | UpstreamTestStepOutcome::Skipped(_) => None,
        }
    }

    fn has_failed(&self) -> bool {
        self.diagnosis().is_some()
    }

    fn print(&self) {
        let note = |style, label: &str, text: &str| {
            let blank = || (PLAIN, String::new());
            vec![blank(), (style, label.to_owned()), blank(), (PLAIN, text.to_owned())]
        };
        let mut rows: Vec<_> = self.steps.iter().map(UpstreamTestStep::row).collect();
        rows.extend(wrap_names(&self.tools).iter().map(|line| note(PLAIN, "", line)));
        rows.extend(self.stderr.iter().map(|line| note(DIM, "stderr", line)));
        rows.extend(self.warnings.iter().map(|text| note(WARNING, "warning", text)));
        rows.extend(self.diagnosis().map(|diagnosis| note(NAME, "cure", &diagnosis.hint)));
        styled::text(BOLD, &self.name);
        styled::table(2, &rows);
        output::line("");
    }

    fn to_json(&self) -> Value {
        let step = |step: &UpstreamTestStep| {
            let (outcome, detail) = step.outcome.label_and_detail();
            let ms = step.took.map(|took| took.as_micros() as f64 / 1000.0);
            json!({ "step": step.name, "outcome": outcome, "ms": ms, "detail": detail })
        };
        json!({
            "name": self.name,
            "ok": !self.has_failed(),
            "steps": self.steps.iter().map(step).collect::<Value>(),
            "tools": self.tools,
            "cure": self.diagnosis().map(|diagnosis| &diagnosis.hint),
            "warnings": self.warnings,
            "stderr": self.stderr,
        })
    }
}

impl UpstreamTestStep {
    /// The step's row, padded so that the tables of all upstreams are alike.
    fn row(&self) -> Vec<TableCell> {
        let (outcome, detail) = self.outcome.label_and_detail();
        let style = match self.outcome {
            UpstreamTestStepOutcome::Passed(_) => GOOD,
            UpstreamTestStepOutcome::Skipped(_) => WARNING,
            UpstreamTestStepOutcome::Failed(_) => BAD,
        };
        let took = self.took.map(|took| format!("{} ms", took.as_millis())).unwrap_or_default();
        vec![
            (style, format!("{outcome:7}")),
            (PLAIN, format!("{:9}", self.name)),
            (DIM, format!("{took:>8}")),
            (PLAIN, detail.to_owned()),
        ]
    }
}

impl UpstreamTestStepOutcome {
    fn label_and_detail(&self) -> (&'static str, &str) {
        match self {
            Self::Passed(detail) => ("ok", detail),
            Self::Skipped(why) => ("skipped", why),
            Self::Failed(diagnosis) => ("failed", &diagnosis.cause),
        }
    }
}

async fn connect(
    settings: &wyegate_config::UpstreamConfig,
    remote: &HttpUpstreamConfig,
) -> UpstreamTestStep {
    let began = Instant::now();
    let reached = wyegate_net::check_reachable(&remote.uri, settings.connect_timeout).await;
    // A path or a query may hold a key.
    let origin = redact_if_secret(remote.url.origin().ascii_serialization(), settings);
    let outcome = match reached {
        Ok(()) => UpstreamTestStepOutcome::Passed(origin),
        Err(error) => UpstreamTestStepOutcome::Failed(hint::diagnose_connection(&*error, &origin)),
    };
    UpstreamTestStep { name: "connect", took: Some(began.elapsed()), outcome }
}

fn redact_if_secret(text: String, settings: &wyegate_config::UpstreamConfig) -> String {
    let mut secrets = settings.secrets.iter().map(ExposeSecret::expose_secret);
    // As in the log, a short value is not taken for a secret.
    match secrets.any(|secret| secret.len() >= 6 && text.contains(secret)) {
        true => "[redacted]".into(),
        false => text,
    }
}

fn describe(
    HandshakeReport { transport, server, .. }: &HandshakeReport,
    settings: &wyegate_config::UpstreamConfig,
) -> String {
    let info = server.info.as_ref().and_then(Json::object).unwrap_or_default();
    let [name, version] = ["name", "version"].map(|key| info.text(key).unwrap_or_default());
    let words = match settings.openapi() {
        Some(_) => format!("{transport}, {name:.60} {version:.30}"),
        None => format!("{transport}, {}, {name:.60} {version:.30}", server.revision.name()),
    };
    words.trim_end_matches([' ', ',']).to_owned()
}

fn contents(catalog: &Catalog) -> String {
    let kinds = [
        (ListKind::Tools, "tool"),
        (ListKind::Prompts, "prompt"),
        (ListKind::Resources, "resource"),
    ];
    kinds.map(|(kind, noun)| count(catalog.list(kind).len(), noun)).join(", ")
}

fn wrap_names(names: &[String]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for name in names {
        match lines.last_mut().filter(|line| line.len() + name.len() < TOOL_LINE_WIDTH) {
            Some(line) => *line += &format!(" {name}"),
            None => lines.push(name.clone()),
        }
    }
    lines
}
