//! Who is at the browser, and whether a form is their own.
//!
//! The cookie is a sealed bearer token, which is authenticated anew with each request. So a
//! revocation or a reload takes effect here as it does for a client.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use askama::Template;
use http::header::{AUTHORIZATION, ORIGIN, SET_COOKIE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};
use wyegate_auth::Identity;
use wyegate_auth::login::{OAuthError, Params};
use wyegate_gateway::{Refusal, Tenant, Visit};
use wyegate_store::{FINAL, Key, Purpose, Unsealed};

use super::Shown;
use super::render::{self, Frame, Halt};
use crate::door::{Peer, Response, authority};
use crate::oauth::browser;
use crate::oauth::discovery::Resource;
use crate::rejection::Rejection;

/// Comes back from the provider with somebody who wants the pages.
pub(crate) const ERRAND: &str = "pages";
const LIFETIME: Duration = Duration::from_secs(8 * 3600);
/// Sealed, a longer one would not fit in a cookie.
const LONGEST_TOKEN: usize = 2800;

#[derive(Template)]
#[template(path = "ui/sign-in.html")]
struct SignInPage<'a> {
    frame: &'a Frame,
    /// On the host that the provider sends people back to.
    provider_url: Option<String>,
    problem: Option<&'a str>,
}

/// Without a cookie that still holds, a client certificate will do, or a tenant with no `auth`.
pub(super) async fn identify(
    peer: &Peer,
    resource: &Resource<'_>,
    headers: &HeaderMap,
) -> Result<Option<Arc<Identity>>, Rejection> {
    let cookie = open_cookie(resource.tenant, headers);
    let identity =
        authenticate(peer, resource, cookie.as_ref().map(|cookie| &cookie.payload[..])).await?;
    let has_left = |identity: &Arc<Identity>| {
        let key = |cookie: &Unsealed| Key {
            user: &identity.caller.user,
            purpose: Purpose::Page,
            token: cookie.nonce,
        };
        cookie.as_ref().is_some_and(|cookie| {
            resource.tenant.services().state.store.marked(key(cookie)).is_some()
        })
    };
    Ok(identity.filter(|identity| !has_left(identity)))
}

async fn authenticate(
    peer: &Peer,
    resource: &Resource<'_>,
    token: Option<&[u8]>,
) -> Result<Option<Arc<Identity>>, Rejection> {
    let Ok(bearer) =
        token.map(|token| HeaderValue::from_bytes(&[b"Bearer ", token].concat())).transpose()
    else {
        return Ok(None);
    };
    match resource
        .authenticate(peer, &bearer.map(|bearer| (AUTHORIZATION, bearer)).into_iter().collect())
        .await
    {
        Err(Rejection::Challenge { .. }) => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn form(resource: &Resource, frame: &Frame, problem: Option<&str>) -> Response {
    let provider_url = resource
        .tenant
        .authenticator()
        .login()
        .map(|login| format!("{}/ui/sign-in", login.issuer()));
    render::with_status(
        if problem.is_some() { StatusCode::FORBIDDEN } else { StatusCode::OK },
        &SignInPage { frame, provider_url, problem },
    )
}

pub(super) async fn sign_in(
    peer: &Peer,
    resource: &Resource<'_>,
    frame: &Frame,
    params: &Params,
) -> Shown {
    let token = params.get("key").unwrap_or_default().trim();
    let problem = match authenticate(peer, resource, Some(token.as_bytes())).await {
        Ok(Some(_)) if token.len() <= LONGEST_TOKEN => {
            return with_cookie(resource.tenant, Some(token), &format!("{}/", frame.root))
                .map_err(unavailable);
        }
        Ok(Some(_)) => "That token is too long for a cookie.".into(),
        Ok(None) => "That key is not valid here.".into(),
        Err(rejection) => rejection.to_string(),
    };
    Ok(form(resource, frame, Some(&problem)))
}

pub(super) async fn go_to_provider(resource: &Resource<'_>, headers: &HeaderMap) -> Shown {
    let login = resource.tenant.authenticator().login().ok_or_else(|| {
        Halt::new(StatusCode::NOT_FOUND, "This gateway has no identity provider.")
    })?;
    browser::ask_who(login, ERRAND, headers).await.map_err(unavailable)
}

/// Ends the way through the provider.
pub(crate) fn welcome(tenant: &Tenant, access_token: &str) -> Result<Response, OAuthError> {
    with_cookie(tenant, Some(access_token), &format!("{}/", tenant.addresses().home()))
}

/// A copy of the cookie stops working too.
pub(super) async fn sign_out(visit: &Visit, frame: &Frame, headers: &HeaderMap) -> Shown {
    if let Some(cookie) = open_cookie(visit.tenant(), headers) {
        let key = Key { user: visit.user(), purpose: Purpose::Page, token: cookie.nonce };
        visit.store().mark(key, FINAL, cookie.remaining).await.map_err(Refusal::from)?;
    }
    with_cookie(visit.tenant(), None, &format!("{}/", frame.root)).map_err(unavailable)
}

pub(super) fn form_token(visit: &Visit) -> String {
    visit.seal(Purpose::Form, "", &[], LIFETIME).map(|sealed| sealed.token).unwrap_or_default()
}

/// The origins that `allowed_origins` admits may call tools with a token of their own, and may not post here.
pub(super) fn check_form(
    resource: &Resource,
    head: &Parts,
    visit: Option<&Visit>,
    params: &Params,
) -> Result<(), Halt> {
    let origin = head
        .headers
        .get(ORIGIN)
        .and_then(|origin| origin.to_str().ok()?.split_once("://"))
        .map(|(_, at)| at);
    let home = resource.tenant.addresses().home();
    let is_own = origin.is_some()
        && [authority(&head.uri, &head.headers), home.split('/').nth(2)].contains(&origin);
    let has_token = visit.is_none_or(|visit| {
        visit.open(Purpose::Form, "", params.get("token").unwrap_or_default().as_bytes()).is_some()
    });
    (is_own && has_token).then_some(()).ok_or_else(|| {
        Halt::new(
            StatusCode::FORBIDDEN,
            "This form has expired, or came from another site. Load its page again.",
        )
    })
}

fn open_cookie(tenant: &Tenant, headers: &HeaderMap) -> Option<Unsealed> {
    let cookie = browser::cookie(headers, &cookie_name(tenant).0)?;
    tenant.services().state.sealer.open(
        Purpose::Page,
        &[tenant.name()],
        cookie.as_bytes(),
        SystemTime::now(),
    )
}

/// With no `token` it removes the cookie.
fn with_cookie(tenant: &Tenant, token: Option<&str>, url: &str) -> Result<Response, OAuthError> {
    let seal = |token: &str| {
        tenant.services().state.sealer.seal_for(
            Purpose::Page,
            &[tenant.name()],
            token.as_bytes(),
            LIFETIME,
        )
    };
    let sealed = token.map(seal).transpose().map_err(OAuthError::unavailable)?;
    let ((name, secure), (value, life)) = (
        cookie_name(tenant),
        sealed.map_or((String::new(), 0), |sealed| (sealed.token, LIFETIME.as_secs())),
    );
    let (mut response, cookie) = (
        render::see_other(url),
        format!("{name}={value}; Path=/; Max-Age={life}; HttpOnly; SameSite=Lax{secure}"),
    );
    response.headers_mut().insert(SET_COOKIE, cookie.try_into().map_err(OAuthError::unavailable)?);
    Ok(response)
}

/// With `__Host-`, no sibling host can plant one. It takes HTTPS.
fn cookie_name(tenant: &Tenant) -> (String, &'static str) {
    let (prefix, secure) = if tenant.addresses().home().starts_with("https:") {
        ("__Host-", "; Secure")
    } else {
        ("", "")
    };
    (format!("{prefix}wyegate-pages-{}", tenant.name()), secure)
}

fn unavailable(error: OAuthError) -> Halt {
    tracing::info!(
        step = "pages",
        cause = error.description,
        detail = error.detail,
        "sign-in step refused"
    );
    Halt::new(StatusCode::SERVICE_UNAVAILABLE, error.description)
}
