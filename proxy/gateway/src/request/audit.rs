//! Builds the audit records of calls, subscriptions and input requests.

use wyegate_audit::{AuditCallId, AuditOutcome, AuditRecord, AuditedDecision};
use wyegate_policy::{CallArguments, PolicyTarget, unmap_uri};
use wyegate_upstream::Upstream;
use wyegate_wire::{CallOutcome, Json, ListKind, Text, method};

use super::context::{PolicyDecision, RequestContext};
use super::refusal::Refusal;
use crate::namespace::route::{UpstreamRoute, route_in_view};
use crate::namespace::section::policy_target;
use crate::namespace::uri::without_secrets;

/// Begins the record of a call or a subscription.
pub(crate) fn call_record(
    context: &RequestContext,
    trace: AuditCallId,
    method: &str,
    arguments: Option<&Json>,
) -> AuditRecord {
    let arguments = arguments.filter(|_| records_arguments(context));
    let redacted = arguments.zip(context.endpoint.overrides.secrets.as_ref());
    let redacted = redacted
        .filter(|(arguments, secrets)| secrets.may_be_in(arguments.raw().as_bytes()))
        .map(|(arguments, secrets)| arguments.map_strings(|text| secrets.redact(text)));
    caller_record(context, trace, wyegate_audit::AuditEventKind::Call, method)
        .arguments(redacted.as_ref().or(arguments))
}

/// Adds a route's upstream and target, and policy's decision on them.
pub(crate) fn with_decision(
    record: AuditRecord,
    context: &RequestContext,
    route: &UpstreamRoute,
    decision: &PolicyDecision,
) -> AuditRecord {
    let record = with_published_name(record, route.target(), &route.published_name);
    with_target(record, context, Some(&route.section.upstream), route.target())
        .verdict(&AuditedDecision::of(decision))
}

/// Adds the target of a request that was refused before policy judged it. Unlike the caller, the
/// log is told when the target exists and is only hidden.
pub(crate) fn with_refused_target(
    record: AuditRecord,
    context: &RequestContext,
    target: Option<&(ListKind, Text)>,
    refusal: &Refusal,
) -> AuditRecord {
    let mut verdict = AuditedDecision::denied(refusal.reason().as_str());
    let Some(&(kind, ref name)) = target else { return record.verdict(&verdict) };
    let view = context.view();
    let mut found =
        view.find(kind, name).map(|(section, entry)| (section, entry.upstream_name.to_string()));
    if found.is_none() && kind.key() != "name" {
        found =
            unmap_uri(name).and_then(|(upstream, uri)| Some((view.section_named(upstream)?, uri)));
    }
    if found.is_none() {
        let withheld = view.find_withheld(kind, name);
        found = withheld.map(|(section, entry)| (section, entry.upstream_name.to_string()));
        if found.is_some() {
            verdict = AuditedDecision::denied("withheld");
        }
    }
    let Some((section, upstream_name)) = found else {
        return with_target(record, context, None, policy_target(kind, name)).verdict(&verdict);
    };
    let target = policy_target(kind, &upstream_name);
    let visibility = context.decide(&section.upstream, target, None);
    if visibility.is_err() {
        verdict = AuditedDecision::of(&visibility);
    }
    let record = with_published_name(record, target, name);
    with_target(record, context, Some(&section.upstream), target).verdict(&verdict)
}

/// Writes the line of a subscription to `uri`.
pub(crate) fn record_subscription(
    context: &RequestContext,
    uri: &Text,
    answer: &Result<(), Refusal>,
) {
    let Some(log) = &context.services().state.audit else { return };
    let record = call_record(context, AuditCallId::begin(), method::SUBSCRIBE, None);
    let record = match (route_in_view(context, &context.view(), ListKind::Resources, uri), answer) {
        (Some(route), _) => {
            let decision = context.decide(
                &route.section.upstream,
                route.target(),
                Some(&CallArguments::new(None)),
            );
            with_decision(record, context, &route, &decision)
        }
        (None, Err(refusal)) => {
            with_refused_target(record, context, Some(&(ListKind::Resources, uri.clone())), refusal)
        }
        (None, Ok(())) => record,
    };
    let outcome = match answer {
        Ok(()) => CallOutcome::Ok,
        Err(refusal) => CallOutcome::Refused(refusal.reason()),
    };
    log.write_unless_full(record, outcome.into());
}

/// Writes the line of an upstream's input request. `outcome` is who answers it, or why nobody does.
pub(crate) fn record_input(
    context: &RequestContext,
    upstream: &Upstream,
    target: PolicyTarget,
    method: &str,
    outcome: AuditOutcome,
) {
    context.services().state.write_audit(outcome, || {
        let trace = context.audit_trace.unwrap_or_else(AuditCallId::begin);
        let record = caller_record(context, trace, wyegate_audit::AuditEventKind::Input, method);
        with_target(record, context, Some(upstream), target)
    });
}

fn caller_record(
    context: &RequestContext,
    trace: AuditCallId,
    event: wyegate_audit::AuditEventKind,
    method: &str,
) -> AuditRecord {
    let profile = &context.identity.profile;
    AuditRecord::for_call(trace, event)
        .text("trace_id", context.trace_id().as_deref())
        .caller(context.caller())
        .text("name", profile.name.as_deref())
        .groups_and_trust(context.caller())
        .text("client", profile.client.as_deref().or(context.client_name()))
        .text("key", profile.key.as_deref())
        .text("endpoint", context.endpoint.path())
        .text("method", method)
}

/// Adds the name by which the caller knows a tool or a prompt, unless it is the upstream's own.
fn with_published_name(record: AuditRecord, target: PolicyTarget, published: &str) -> AuditRecord {
    match target {
        PolicyTarget::Tool(own) | PolicyTarget::Prompt(own) if own != published => {
            record.text("published", published)
        }
        _ => record,
    }
}

fn with_target(
    record: AuditRecord,
    context: &RequestContext,
    upstream: Option<&Upstream>,
    target: PolicyTarget,
) -> AuditRecord {
    let record =
        record.text("upstream", upstream.map(|upstream| upstream.settings().name.as_str()));
    match target {
        PolicyTarget::Upstream => record,
        PolicyTarget::Tool(name) => record.text("tool", name),
        PolicyTarget::Prompt(name) => record.text("prompt", name),
        PolicyTarget::Resource(uri) if records_arguments(context) => {
            record.private_text("resource", uri, &without_secrets(uri))
        }
        PolicyTarget::Resource(uri) => record.text("resource", &*without_secrets(uri)),
    }
}

fn records_arguments(context: &RequestContext) -> bool {
    context.services().state.audit.as_ref().is_some_and(|log| log.wants_arguments())
}
