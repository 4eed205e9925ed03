//! What a person's browser gets: pages, redirects, and the cookie that ties its steps together.

use askama::Template;
use http::header::{
    CONTENT_SECURITY_POLICY, COOKIE, LOCATION, REFERRER_POLICY, SET_COOKIE, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use wyegate_auth::Login;
use wyegate_auth::login::{Authorization, Consent, OAuthError, Params};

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
#[template(path = "failure.html")]
struct FailurePage<'a> {
    error: &'a OAuthError,
}

pub(super) async fn authorize(
    login: &Login,
    params: &Params,
    headers: &HeaderMap,
) -> Result<Response, OAuthError> {
    // One that is there is kept, so that two sign-ins can go on in one browser.
    let secret = match secret(login, headers) {
        Some(secret) => secret.to_owned(),
        None => {
            hex::encode(wyegate_store::random::<SECRET_BYTES>().map_err(OAuthError::unavailable)?)
        }
    };
    let consent = match login.authorize(params, &secret).await? {
        Authorization::Ask(consent) => consent,
        Authorization::Return(url) => return redirect(url),
    };
    // Lax, because the browser comes back from the provider's site.
    let (name, secure) = cookie_name(login);
    let cookie = format!("{name}={secret}; Path=/; Max-Age=3600; HttpOnly; SameSite=Lax{secure}");
    let mut response = page(StatusCode::OK, &ConsentPage { consent: &consent });
    response.headers_mut().insert(SET_COOKIE, cookie.try_into().map_err(OAuthError::unavailable)?);
    Ok(response)
}

/// The secret in the browser's cookie.
pub(super) fn secret<'h>(login: &Login, headers: &'h HeaderMap) -> Option<&'h str> {
    let cookies = headers
        .get_all(COOKIE)
        .iter()
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b';'));
    let mut pairs =
        cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    let (_, secret) = pairs.find(|&(name, _)| name == cookie_name(login).0)?;
    (secret.len() == 2 * SECRET_BYTES && secret.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then_some(secret)
}

/// With `__Host-`, no sibling host can plant a secret of its own. It takes HTTPS.
fn cookie_name(login: &Login) -> (&'static str, &'static str) {
    if login.issuer().starts_with("https:") {
        ("__Host-wyegate-sign-in", "; Secure")
    } else {
        ("wyegate-sign-in", "")
    }
}

pub(super) fn redirect(url: String) -> Result<Response, OAuthError> {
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
