//! The admin page that searches the record of people, and erases a record.

use askama::Template;
use http::StatusCode;
use wyegate_auth::PersonReport;
use wyegate_store::{OpaqueId, StoreError};

use crate::action_form::{self, FormOutcome};
use crate::html::error::{PageError, PageResult};
use crate::html::filters;
use crate::html::layout::PageLayout;
use crate::html::notice::PageNotice;
use crate::html::render;
use crate::pagination::Pagination;
use crate::request::WebPageRequest;
use crate::sealed_query;
use crate::typed_credential::HIDDEN_CREDENTIAL;

#[derive(Template)]
#[template(path = "people.html")]
struct PeoplePage<'a> {
    layout: &'a PageLayout,
    notice: Option<PageNotice>,
    query: &'a str,
    people: Vec<PersonReport>,
    total: usize,
    pagination: Pagination,
}

pub(crate) async fn show(request: &WebPageRequest<'_>) -> PageResult {
    request.admin()?;
    let authenticator = request.context.tenant().authenticator();
    let mut notice = action_form::outcome::<()>(request, "people").await.notice;
    let mut query = request.param("q").trim();
    if query == HIDDEN_CREDENTIAL {
        (query, notice) =
            ("", Some(PageNotice::warning("That is a key or a token, and not a name.")));
    }
    let found = authenticator.search_people(query, Pagination::skip(request), Pagination::SIZE);
    let found = found.await.map_err(unreadable)?;
    Ok(render::page(&PeoplePage {
        layout: request.layout,
        notice,
        query,
        pagination: Pagination::new(request, "people", found.total),
        people: found.people,
        total: found.total,
    }))
}

/// Answers the search form, or erases the record that the form names.
pub(crate) async fn apply(request: &WebPageRequest<'_>) -> PageResult {
    request.admin()?;
    let Some(id) = OpaqueId::from_hex(request.param("erase")) else {
        return Ok(sealed_query::redirect(request, "people"));
    };
    let context = request.context.clone();
    let erase = async move {
        let erased = context.tenant().authenticator().erase_person(context.caller(), id).await;
        FormOutcome::<()>::from(match erased {
            Ok(Some(_)) => {
                PageNotice::done("The record has been erased. That lifts no revocation.")
            }
            Ok(None) => PageNotice::warning("There is no such record, so nothing was erased."),
            Err(cause) => PageNotice::failed(format!("The record was not erased: {cause}.")),
        })
    };
    action_form::act_once(request, "people", &[], erase).await
}

/// An empty list would claim that there is nobody.
pub(super) fn unreadable(cause: StoreError) -> PageError {
    PageError::new(
        StatusCode::SERVICE_UNAVAILABLE,
        format!("This list cannot be read now: {cause}."),
    )
}
