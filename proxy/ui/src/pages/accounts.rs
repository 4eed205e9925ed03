//! The page of a caller's own accounts at upstreams, where they connect and disconnect them, and
//! enter and remove their secrets.

use askama::Template;
use wyegate_gateway::overview::{AccountSetup, AccountStatus};
use wyegate_gateway::{AccountChangeError, RequestContext};

use crate::action_form::{self, FormOutcome};
use crate::html::error::PageResult;
use crate::html::layout::PageLayout;
use crate::html::notice::PageNotice;
use crate::html::render;
use crate::request::WebPageRequest;

#[derive(Template)]
#[template(path = "accounts.html")]
struct AccountsPage<'a> {
    layout: &'a PageLayout,
    notice: Option<PageNotice>,
    accounts: Vec<AccountStatus>,
    /// The upstream whose link has led here.
    wanted: &'a str,
}

pub(crate) async fn show(request: &WebPageRequest<'_>) -> PageResult {
    let notice = action_form::outcome::<()>(request, "accounts").await.notice;
    let (accounts, wanted) = (request.context.accounts().await?, request.param("upstream"));
    let is_missing = !wanted.is_empty() && accounts.iter().all(|it| it.upstream != wanted);
    let notice = notice.or(is_missing.then(|| {
        PageNotice::warning(
            "The link that you followed is for an upstream that is not among yours. Sign in as \
             the same user as in your MCP client.",
        )
    }));
    Ok(render::page(&AccountsPage { layout: request.layout, notice, accounts, wanted }))
}

/// Stores or removes a secret, or disconnects an account.
pub(crate) async fn apply(request: &WebPageRequest<'_>) -> PageResult {
    let context = request.context.clone();
    let fields = ["store", "secret", "remove", "upstream"].map(|it| request.param(it).to_owned());
    let action = async move {
        FormOutcome::<()>::from(match carry_out(&context, fields).await {
            Ok(done) => PageNotice::done(done),
            Err(error) => {
                PageNotice::failed(format!("{}.", error.to_string().trim_end_matches('.')))
            }
        })
    };
    action_form::act_once(request, "accounts", &[], action).await
}

async fn carry_out(
    context: &RequestContext,
    [store, secret, remove, upstream]: [String; 4],
) -> Result<String, AccountChangeError> {
    if !store.is_empty() {
        context.store_secret(&store, &secret).await?;
        return Ok(format!("Your secret for {store} has been stored."));
    }
    if !remove.is_empty() {
        context.disconnect_from(&remove).await?;
        return Ok(format!("Your secret for {remove} has been removed."));
    }
    context.disconnect_from(&upstream).await?;
    Ok(format!("Your account at {upstream} has been disconnected."))
}
