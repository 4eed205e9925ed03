//! The admin page that revokes a person, a key or a token, lists the revocations, and undoes them.

use askama::Template;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::json;
use wyegate_auth::{
    PersonReport, RevocationKind, RevocationReport, RevokeError, RevokeReport, RevokeRequest,
};
use wyegate_gateway::RequestContext;

use crate::action_form::{self, FormOutcome};
use crate::html::error::{PageError, PageResult};
use crate::html::filters;
use crate::html::layout::PageLayout;
use crate::html::notice::PageNotice;
use crate::html::readable::readable;
use crate::html::render;
use crate::pagination::Pagination;
use crate::request::WebPageRequest;

#[derive(Template)]
#[template(path = "revoke.html")]
struct RevokePage<'a> {
    layout: &'a PageLayout,
    notice: Option<PageNotice>,
    affected: AffectedPeople,
    revocations: Vec<RevocationReport>,
    pagination: Pagination,
    /// False while Redis is away, when another replica may have revocations that this one lacks.
    is_list_complete: bool,
}

/// The people that the outcome of a form is about.
#[derive(Default, Deserialize, Serialize)]
struct AffectedPeople {
    revoked: Vec<PersonReport>,
    /// Those whom the admin may have meant, and can pick from.
    candidates: Vec<PersonReport>,
}

pub(crate) async fn show(request: &WebPageRequest<'_>) -> PageResult {
    request.admin()?;
    let authenticator = request.context.tenant().authenticator();
    let FormOutcome { notice, result, .. } = action_form::outcome(request, "revoke").await;
    let all = authenticator.list_revocations().await;
    Ok(render::page(&RevokePage {
        layout: request.layout,
        notice,
        affected: result.unwrap_or_default(),
        pagination: Pagination::new(request, "revoke", all.len()),
        revocations: all
            .into_iter()
            .skip(Pagination::skip(request))
            .take(Pagination::SIZE)
            .collect(),
        is_list_complete: request.context.store().fleet().is_none_or(|fleet| fleet.is_up()),
    }))
}

/// Carries out a form of this page, of People or of Keys, and shows its outcome here.
pub(crate) async fn apply(request: &WebPageRequest<'_>) -> PageResult {
    request.admin()?;
    let revocation = json!({ request.param("action"): request.param("target").trim() });
    let revocation: RevokeRequest = serde_json::from_value(revocation)
        .map_err(|_| PageError::new(StatusCode::BAD_REQUEST, "There is no such action."))?;
    let (context, may_end_own) = (request.context.clone(), request.param("own") == "yes");
    let action = async move { carry_out(&context, &revocation, may_end_own).await };
    let done = action_form::act_once(request, "revoke", &[], action).await;
    let is_redis_away = request.context.store().fleet().is_some_and(|fleet| !fleet.is_up());
    done.map_err(|error| match is_redis_away {
        true => error.with_advice("The command wyegate revoke does not wait for Redis."),
        false => error,
    })
}

async fn carry_out(
    context: &RequestContext,
    revocation: &RevokeRequest,
    may_end_own: bool,
) -> FormOutcome<AffectedPeople> {
    let (authenticator, admin) = (context.tenant().authenticator(), context.identity());
    if let RevokeRequest::Key(text) | RevokeRequest::Token(text) = revocation
        && authenticator.is_credential_of(admin, text)
        && !may_end_own
    {
        let text = "Nothing was changed: you are signed in with that key or token, and could not \
             undo this. To end it all the same, tick the box in the form below.";
        return PageNotice::failed(text).into();
    }
    let (notice, revoked, candidates) = match authenticator.revoke(admin, revocation).await {
        Ok(report) => (describe(revocation, &report), report.people, report.similar),
        Err(RevokeError::Ambiguous(people)) => {
            let text = "Nothing was changed: several people have this name. Pick one below.";
            (PageNotice::failed(text), Vec::new(), people)
        }
        Err(refused) => return PageNotice::failed(format!("{refused}.")).into(),
    };
    FormOutcome {
        notice: Some(notice),
        ..FormOutcome::result(AffectedPeople { revoked, candidates })
    }
}

/// Says what has happened. A name that has got this far is no key and no token.
fn describe(revocation: &RevokeRequest, report: &RevokeReport) -> PageNotice {
    let shown = |name: &str| readable(name, 200);
    match (revocation, &report.people[..]) {
        (RevokeRequest::User(name), []) => PageNotice::warning(format!(
            "The proxy has never seen anybody called {}, so check the spelling. It has blocked that \
             name, as a user, a login name and an email address.",
            shown(name)
        )),
        (RevokeRequest::User(_), [first, ..]) => {
            let name = shown(first.name.as_ref().unwrap_or(&first.user));
            let sign_ins: usize = report.people.iter().map(|person| person.sign_ins.len()).sum();
            let keys = report.personal_keys.len();
            PageNotice::done(format!(
                "The user {name} has been revoked. Sign-ins stopped: {sign_ins}. Personal keys stopped: {keys}."
            ))
        }
        (RevokeRequest::RestoreUser(_) | RevokeRequest::Undo(_), _)
            if !report.remaining.is_empty() =>
        {
            PageNotice::warning(
                "The person is still revoked, by another revocation in the list below.",
            )
        }
        (RevokeRequest::RestoreUser(name), _) if !report.seen => PageNotice::warning(format!(
            "Nobody called {} is revoked, so nothing was undone.",
            shown(name)
        )),
        (RevokeRequest::RestoreUser(_) | RevokeRequest::Undo(_), _) => {
            let name = report.undone.iter().find_map(|undone| undone.name.as_deref());
            PageNotice::done(format!(
                "The user {} has been restored.",
                shown(name.unwrap_or_default())
            ))
        }
        (RevokeRequest::Key(_) | RevokeRequest::Token(_), _) if !report.seen => {
            PageNotice::warning(
                "The proxy could not verify this token, so check that it is whole. It is blocked as given.",
            )
        }
        (RevokeRequest::Key(_) | RevokeRequest::Token(_), _) => {
            PageNotice::done("The key or token has been revoked.")
        }
    }
}
