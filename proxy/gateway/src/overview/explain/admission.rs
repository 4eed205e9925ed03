//! Checks what a call meets after policy: the audit log, Redis, its account, its limits and its
//! upstream.

use wyegate_credential::CredentialError;
use wyegate_upstream::{Upstream, UpstreamFailure, UpstreamHealth};
use wyegate_wire::ListKind;

use super::answer::{ExplainedCall, ExplainedVerdict};
use crate::accounts::invitation::AccountInvitation;
use crate::accounts::{predict_account, refusal_with_connect_link};
use crate::call::dry_run::{needs_absent_redis, predict_limits};
use crate::overview::locate::{ItemListing, ItemLocation};
use crate::request::context::RequestContext;
use crate::request::refusal::{CallLimitKind, Refusal};

/// Adds every check, even after a refusal, so that an admin can mend all causes at once.
pub(super) async fn explain(
    context: &RequestContext,
    location: &ItemLocation,
    answer: &mut ExplainedCall,
) {
    let upstream = &*location.upstream;
    if context.services().state.audit.as_ref().is_some_and(|log| log.refuses_calls()) {
        refuse("Audit log", &Refusal::AuditUnavailable, answer);
    }
    if location.listing == ItemListing::AccountTool {
        if !context.is_for_unknown_person()
            && let Err(refusal) = AccountInvitation::of(context, upstream)
        {
            refuse("Account", &refusal, answer);
        }
        return;
    }
    let was_denied = answer.decision == ExplainedVerdict::Deny;
    if needs_absent_redis(context, upstream) {
        refuse("Redis", &Refusal::StoreUnavailable, answer);
    }
    let held_back = upstream.predicted_failure(context.user());
    if let Some(failure) = held_back.clone() {
        refuse("Upstream", &Refusal::failed(upstream, failure), answer);
    }
    explain_limits(context, location, answer).await;
    explain_account(context, upstream, answer).await;
    if held_back.is_none() {
        explain_health(context, upstream, answer);
    }
    let is_cached = location.kind == ListKind::Tools
        && upstream.settings().resilience.cache_for(&location.name).is_some();
    if is_cached && !was_denied && answer.decision == ExplainedVerdict::Deny {
        answer.leave_unchecked(
            "Cache",
            "the tool is cached, and a cached result may still be served",
        );
    }
}

async fn explain_limits(
    context: &RequestContext,
    location: &ItemLocation,
    answer: &mut ExplainedCall,
) {
    let is_redis_away = context.store().fleet().is_some_and(|fleet| !fleet.is_up());
    match predict_limits(context, &location.upstream, location.target()).await {
        Err(refusal) => refuse("Limits", &refusal, answer),
        Ok(0) => answer.pass("Limits", "no limit covers the call"),
        Ok(_) if is_redis_away => answer.leave_unchecked(
            "Limits",
            "Redis is unavailable, so each replica decides by itself, and this one has room",
        ),
        Ok(_) if context.is_for_unknown_person() => answer.leave_unchecked(
            "Limits",
            "the shared limits have room, and a person's own count needs a known person",
        ),
        Ok(_) => answer.pass("Limits", "every limit that covers the call has room"),
    }
}

async fn explain_account(
    context: &RequestContext,
    upstream: &Upstream,
    answer: &mut ExplainedCall,
) {
    if !upstream.has_per_user_tokens() {
        return;
    }
    let is_stored = upstream.personal_accounts().is_some();
    match predict_account(context, upstream).await {
        Err(failure) => {
            refuse("Account", &refusal_with_connect_link(context, upstream, failure), answer);
        }
        Ok(()) if context.is_for_unknown_person() => {
            answer
                .leave_unchecked("Account", "each person needs their own account at this upstream");
        }
        Ok(()) if upstream.secret_vault().is_some() => answer.leave_unchecked(
            "Account",
            "this person has stored a secret, and only the upstream can tell whether it is valid",
        ),
        Ok(()) if is_stored => answer.pass("Account", "this person has connected an account"),
        Ok(()) => answer.leave_unchecked(
            "Account",
            "only the identity provider can tell whether it exchanges this person's token",
        ),
    }
}

fn explain_health(context: &RequestContext, upstream: &Upstream, answer: &mut ExplainedCall) {
    let (settings, owner) = (upstream.settings(), upstream.link_owner(context.user(), None));
    let name = &settings.name;
    let has_own_child =
        settings.remote().is_none() && owner.is_some() && upstream.has_link(owner.as_ref());
    match upstream.health() {
        UpstreamHealth::Down(cause) if has_own_child => answer.leave_unchecked(
            "Upstream",
            format!(
                "this person's child may still run, but a new child of `{name}` fails: {cause}"
            ),
        ),
        UpstreamHealth::Down(cause) => {
            let reason =
                Refusal::failed(upstream, UpstreamFailure::NotSent(String::new())).reason();
            answer.refuse("Upstream", reason.as_str(), format!("`{name}` is down: {cause}"));
        }
        _ if upstream.calls_in_progress() >= settings.max_calls => {
            let busy = UpstreamFailure::Busy("it has as many calls as `max_calls` allows".into());
            refuse("Upstream", &Refusal::failed(upstream, busy), answer);
        }
        _ if upstream.last_check().is_none() => {
            answer.leave_unchecked("Upstream", format!("this replica has not reached `{name}` yet"))
        }
        _ if settings.openapi().is_some() => answer.leave_unchecked(
            "Upstream",
            format!("`{name}` is a REST API, so only a call shows whether it answers"),
        ),
        _ => answer.pass("Upstream", format!("`{name}` answered this replica's last check")),
    }
}

/// The check to which a refusal by the resolve stage belongs.
pub(super) fn topic_of(refusal: &Refusal) -> &'static str {
    match refusal {
        Refusal::NotConnected { .. }
        | Refusal::UpstreamFailed(_, UpstreamFailure::NoCredential(_)) => "Account",
        Refusal::UpstreamFailed(..) => "Upstream",
        _ => "Request",
    }
}

/// Adds a refusal, in words for an admin. It leaves out the link that is meant for the caller.
pub(super) fn refuse(topic: &str, refusal: &Refusal, answer: &mut ExplainedCall) {
    let wait =
        refusal.known_wait().map(|wait| format!(", for {} s more", wait.millis().div_ceil(1000)));
    let wait = wait.unwrap_or_default();
    let text = match refusal {
        Refusal::NotConnected { upstream, cause: CredentialError::NoSecret, .. } => {
            format!("this person has not stored a secret for `{upstream}`")
        }
        Refusal::NotConnected { upstream, .. } => {
            format!("this person has not connected an account at `{upstream}`")
        }
        Refusal::UpstreamFailed(upstream, failure) => format!("`{upstream}` {failure}{wait}"),
        Refusal::Limited { limit, kind: CallLimitKind::Rate, .. } => {
            format!("the limit `{limit}` is used up{wait}")
        }
        Refusal::Limited { limit, .. } => {
            format!("the limit `{limit}` has no free slot until another call ends")
        }
        Refusal::StoreUnavailable => "Redis is unavailable, and `redis.on_outage` is `deny`".into(),
        Refusal::AuditUnavailable => "the proxy cannot write its audit log".into(),
        Refusal::InvalidParams(why) => why.clone(),
        other => other.summary(),
    };
    answer.refuse(topic, refusal.reason().as_str(), text.trim_end_matches('.'));
}
