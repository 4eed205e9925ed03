//! Prints a running proxy's answer to `wyegate policy explain`.

use serde::Deserialize;
use wyegate_gateway::overview::{
    CallExplanation, ExplainedCall, ExplainedCaller, ExplainedVerdict, NoExplanation,
};

use super::explain::{UpstreamAccessSummary, print_upstreams};
use crate::output;

/// What `POST /admin/explain` answers.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum ProxyAnswer {
    Call(Box<CallExplanation>),
    List { caller: ExplainedCaller, upstreams: Vec<UpstreamAccessSummary> },
    Unknown(NoExplanation),
}

impl ProxyAnswer {
    pub(super) fn print(&self) {
        match self {
            Self::Call(explanation) => {
                print_call(&explanation.call, "");
                output::line(format!("  {}", explanation.caller));
            }
            Self::List { caller, upstreams } => {
                output::line(caller);
                if let Some(why) = caller.why_shut_out() {
                    output::line(format!("They may use nothing, because {why}."));
                }
                print_upstreams(upstreams, "the proxy does not know this upstream's tools");
            }
            Self::Unknown(NoExplanation { why, people, .. }) => {
                output::line(format!("unknown: {why}"));
                for person in people {
                    let (user, issuer) = (&person.user, &person.issuer);
                    output::line(format!("  {}: --user {user} --issuer {issuer}", person.label()));
                }
            }
        }
    }
}

/// Prints the verdict as the offline command does, and then each check.
fn print_call(call: &ExplainedCall, indent: &str) {
    let target = match (&call.upstream, &call.name) {
        (Some(upstream), Some(name)) => format!("{upstream}/{name}"),
        _ => call.asked.clone(),
    };
    let is_by_rule =
        call.decision == ExplainedVerdict::Allow || call.reason.as_deref() == Some("denial");
    let by = call.rule.as_ref().filter(|_| is_by_rule).map(|rule| format!(" by {}", rule.place()));
    let why = match &call.why {
        Some(why) => format!(": {why}"),
        None if call.is_incomplete() => ", as far as could be checked".to_owned(),
        None => String::new(),
    };
    output::line(format!(
        "{indent}{} {target}{}{why}",
        call.decision.name(),
        by.unwrap_or_default()
    ));
    if let Some(rule) = &call.rule {
        output::line(format!("{indent}  The rule {}", rule.terms));
    }
    for check in &call.checks {
        output::line(format!(
            "{indent}  {}, {}: {}",
            check.topic,
            check.result.label(),
            check.text
        ));
    }
    call.steps.iter().for_each(|step| print_call(step, "  "));
}
