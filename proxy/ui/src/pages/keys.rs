//! The pages of API keys: a person's own, and all of the tenant's for an admin.

use std::time::Duration;

use askama::Template;
use http::StatusCode;
use wyegate_auth::{KeyReport, KeyState, PersonalKeyError};
use wyegate_gateway::RequestContext;

use super::people::unreadable;
use crate::action_form::{self, FormOutcome};
use crate::html::error::{PageError, PageResult};
use crate::html::filters;
use crate::html::layout::PageLayout;
use crate::html::notice::PageNotice;
use crate::html::readable::readable;
use crate::html::render;
use crate::pagination::Pagination;
use crate::request::WebPageRequest;

const DAY_SECONDS: u64 = 24 * 3600;
/// The lifetimes that the form offers, beside the longest.
const USUAL_DAYS: [u64; 4] = [1, 7, 30, 90];

#[derive(Template)]
#[template(path = "keys.html")]
struct OwnKeysPage<'a> {
    layout: &'a PageLayout,
    notice: Option<PageNotice>,
    /// The key that has just been made.
    new_key: Option<String>,
    keys: Vec<KeyReport>,
    has_paused_keys: bool,
    /// Each lifetime's seconds and label, or why the person cannot make a key.
    lifetimes: Result<Vec<(u64, String)>, PersonalKeyError>,
}

#[derive(Template)]
#[template(path = "all-keys.html")]
struct AllKeysPage<'a> {
    layout: &'a PageLayout,
    keys: Vec<KeyReport>,
    pagination: Pagination,
}

pub(crate) async fn show_own(request: &WebPageRequest<'_>) -> PageResult {
    let authenticator = request.context.tenant().authenticator();
    if !authenticator.has_personal_keys() {
        return Err(PageError::new(StatusCode::NOT_FOUND, "This proxy has no personal keys."));
    }
    // The list is read first, so that its failure does not use up the one showing of a new key.
    let own = authenticator.own_keys(request.context.identity()).await.map_err(unreadable)?;
    let FormOutcome { notice, result, .. } = action_form::outcome(request, "keys").await;
    Ok(render::page(&OwnKeysPage {
        layout: request.layout,
        notice,
        new_key: result,
        has_paused_keys: own.keys.iter().any(|key| key.state == KeyState::Paused),
        keys: own.keys,
        lifetimes: own.max_lifetime.map(offered_lifetimes),
    }))
}

/// Makes, ends or resumes the caller's own keys.
pub(crate) async fn apply(request: &WebPageRequest<'_>) -> PageResult {
    let context = request.context.clone();
    let fields =
        ["end", "resume", "name", "lifetime"].map(|name| request.param(name).trim().to_owned());
    let action = async move {
        let done = carry_out(&context, fields).await;
        done.unwrap_or_else(|error| PageNotice::failed(error.to_string()).into())
    };
    action_form::act_once(request, "keys", &[], action).await
}

pub(crate) async fn show_all(request: &WebPageRequest<'_>) -> PageResult {
    let all = request.admin()?.tenant().authenticator().list_keys().await.map_err(unreadable)?;
    Ok(render::page(&AllKeysPage {
        layout: request.layout,
        pagination: Pagination::new(request, "all-keys", all.len()),
        keys: all.into_iter().skip(Pagination::skip(request)).take(Pagination::SIZE).collect(),
    }))
}

async fn carry_out(
    context: &RequestContext,
    [end, resume, name, lifetime]: [String; 4],
) -> Result<FormOutcome<String>, PersonalKeyError> {
    let (authenticator, identity) = (context.tenant().authenticator(), context.identity());
    if !end.is_empty() {
        let name = readable(&authenticator.end_personal_key(identity, &end).await?, 200);
        return Ok(PageNotice::done(format!("The key {name} has been ended.")).into());
    }
    if !resume.is_empty() {
        authenticator.resume_personal_keys(identity).await?;
        return Ok(PageNotice::done("Your keys have been resumed.").into());
    }
    let lifetime = lifetime.parse().map_err(|_| PersonalKeyError::BadLifetime)?;
    let key =
        authenticator.make_personal_key(identity, &name, Duration::from_secs(lifetime)).await?;
    Ok(FormOutcome::result(key).shown_once())
}

/// The lifetimes up to `max`, longest first.
fn offered_lifetimes(max: Duration) -> Vec<(u64, String)> {
    let usual =
        USUAL_DAYS.map(|days| days * DAY_SECONDS).into_iter().filter(|it| *it < max.as_secs());
    let label = |seconds: u64| match (seconds / DAY_SECONDS, seconds % DAY_SECONDS) {
        (1, 0) => "1 day".to_owned(),
        (days, 0) => format!("{days} days"),
        _ => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    };
    usual.chain([max.as_secs()]).rev().map(|seconds| (seconds, label(seconds))).collect()
}
