//! What a person's browser gets: pages, redirects, and the cookie that ties its steps together.

use askama::Template;
use http::header::{
    CONTENT_SECURITY_POLICY, COOKIE, LOCATION, REFERRER_POLICY, SET_COOKIE, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use wyegate_auth::Login;
use wyegate_auth::login::{Authorization, Consent, OAuthError, Params};
use wyegate_gateway::{Invitation, Tenant};

use crate::door::{Body, Response};
use crate::reply;

const SECRET_BYTES: usize = 32;
const PAGE_HEADERS: [(HeaderName, &str); 4] = [
    // No `form-action`: browsers would apply it to the redirect that follows the form.
    (
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (X_FRAME_OPTIONS, "DENY"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // Under `no-referrer` the form's own `Origin` would be `null`, and refused.
    (REFERRER_POLICY, "same-origin"),
];

#[derive(Template)]
#[template(path = "consent.html")]
struct ConsentPage<'a> {
    consent: &'a Consent,
}

#[derive(Template)]
#[template(path = "connect.html")]
struct ConnectPage<'a> {
    invitation: &'a Invitation,
}

#[derive(Template)]
#[template(path = "connected.html")]
struct ConnectedPage<'a> {
    upstream: &'a str,
}

#[derive(Template)]
#[template(path = "failure.html")]
struct FailurePage<'a> {
    error: &'a OAuthError,
}

pub(super) async fn authorize(
    login: &Login,
    params: &Params,
    headers: &HeaderMap,
) -> Result<Response, OAuthError> {
    let secret = kept_or_new_secret(login, headers)?;
    match login.authorize(params, &secret).await? {
        Authorization::Ask(consent) => {
            first_page(login, &secret, &ConsentPage { consent: &consent })
        }
        Authorization::Return(url) => redirect(url),
    }
}

pub(super) fn invite(
    tenant: &Tenant,
    login: &Login,
    params: &Params,
    headers: &HeaderMap,
) -> Result<Response, OAuthError> {
    let secret = kept_or_new_secret(login, headers)?;
    first_page(
        login,
        &secret,
        &ConnectPage { invitation: &tenant.open_invitation(params, &secret)? },
    )
}

pub(super) fn connected(upstream: &str) -> Response {
    page(StatusCode::OK, &ConnectedPage { upstream })
}

/// One that is there is kept, so that two sign-ins can go on in one browser.
fn kept_or_new_secret(login: &Login, headers: &HeaderMap) -> Result<String, OAuthError> {
    match secret(login, headers) {
        Some(secret) => Ok(secret.to_owned()),
        None => wyegate_store::random::<SECRET_BYTES>()
            .map(hex::encode)
            .map_err(OAuthError::unavailable),
    }
}

/// Sends the browser to the provider, to come back with `errand`.
pub(crate) async fn ask_who(
    login: &Login,
    errand: &str,
    headers: &HeaderMap,
) -> Result<Response, OAuthError> {
    let secret = kept_or_new_secret(login, headers)?;
    with_secret(login, &secret, redirect(login.ask_who(errand, &secret).await?)?)
}

fn first_page(
    login: &Login,
    secret: &str,
    template: &impl Template,
) -> Result<Response, OAuthError> {
    with_secret(login, secret, page(StatusCode::OK, template))
}

fn with_secret(
    login: &Login,
    secret: &str,
    mut response: Response,
) -> Result<Response, OAuthError> {
    // Lax, because the browser comes back from the provider's site.
    let (name, secure) = cookie_name(login);
    let cookie = format!("{name}={secret}; Path=/; Max-Age=3600; HttpOnly; SameSite=Lax{secure}");
    response.headers_mut().insert(SET_COOKIE, cookie.try_into().map_err(OAuthError::unavailable)?);
    Ok(response)
}

/// The secret in the browser's cookie.
pub(super) fn secret<'h>(login: &Login, headers: &'h HeaderMap) -> Option<&'h str> {
    let is_whole = |secret: &&str| {
        secret.len() == 2 * SECRET_BYTES && secret.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    cookie(headers, cookie_name(login).0).filter(is_whole)
}

pub(crate) fn cookie<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    let cookies = headers
        .get_all(COOKIE)
        .iter()
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b';'));
    let mut pairs =
        cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    pairs.find(|&(own, _)| own == name).map(|(_, value)| value)
}

/// With `__Host-`, no sibling host can plant a secret of its own. It takes HTTPS.
fn cookie_name(login: &Login) -> (&'static str, &'static str) {
    if login.issuer().starts_with("https:") {
        ("__Host-wyegate-sign-in", "; Secure")
    } else {
        ("wyegate-sign-in", "")
    }
}

pub(crate) fn redirect(url: String) -> Result<Response, OAuthError> {
    let mut response = reply::empty(StatusCode::SEE_OTHER);
    response.headers_mut().insert(LOCATION, url.try_into().map_err(OAuthError::unavailable)?);
    Ok(response)
}

pub(super) fn failure(status: StatusCode, error: &OAuthError) -> Response {
    page(status, &FailurePage { error })
}

fn page(status: StatusCode, template: &impl Template) -> Response {
    let Ok(html) = template.render() else {
        return reply::empty(StatusCode::INTERNAL_SERVER_ERROR);
    };
    let mut response =
        reply::with_type(status, "text/html; charset=utf-8", Body::whole(html.as_str().into()));
    response
        .headers_mut()
        .extend(PAGE_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
