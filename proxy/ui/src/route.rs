//! Checks a request for a web page, finds out who sent it, and calls that page.

use futures::future::BoxFuture;
use http::header::SET_COOKIE;
use http::{Method, StatusCode};
use hyper::body::Incoming;
use wyegate_auth::{FormParams, OAuthError};
use wyegate_edge::{HttpRejection, HttpResponse, TenantRequest, WebPagesHandler};
use wyegate_gateway::Tenant;

use crate::html::error::{PageError, PageResult};
use crate::html::layout::PageLayout;
use crate::html::render;
use crate::pages::sign_in;
use crate::request::WebPageRequest;
use crate::session::return_path::ReturnPath;
use crate::session::{SignInMethod, SignedInBrowserUser, cookie, csrf};
use crate::{pages, sealed_query, session};

/// The limit on a form from somebody who may be anyone, such as the form that signs in.
const MAX_ANONYMOUS_FORM_BYTES: usize = 16 << 10;
const MAX_FORM_BYTES: usize = 1 << 20;

const FORM_AFTER_SIGN_IN_ENDED: &str =
    "Your sign-in had ended, so your form was not carried out. Sign in, and then send it again.";

/// The web pages, as [`wyegate_edge::serve`] takes them.
pub struct WebUi;

impl WebPagesHandler for WebUi {
    fn respond<'a>(
        &self,
        request: &'a TenantRequest<'a>,
        page: &'a str,
        body: Incoming,
    ) -> BoxFuture<'a, Result<HttpResponse, HttpRejection>> {
        Box::pin(respond(request, page, body))
    }

    fn finish_sign_in(
        &self,
        tenant: &Tenant,
        access_token: &str,
        return_to: &str,
    ) -> Result<HttpResponse, OAuthError> {
        let url = ReturnPath::parse(return_to).url(&tenant.addresses().home_root());
        sign_in::redirect_with_cookie(tenant, access_token, &url)
    }
}

/// Rejects what is no request for a page, serves the assets, and reads the query or the form.
async fn respond(
    request: &TenantRequest<'_>,
    page: &str,
    body: Incoming,
) -> Result<HttpResponse, HttpRejection> {
    let head = request.head;
    let is_post = head.method == Method::POST;
    // A client that has been given the root as its MCP URL should hear that there is none here.
    if is_post && page.is_empty() {
        return Err(HttpRejection::NoSuchPath);
    }
    // Without `auth`, the pages are served only on loopback. Under `allowed_hosts: ["*"]` any other
    // name may be a rebound one, whose GET has no `Origin`.
    if request.tenant.authenticator().is_anonymous() && !request.names_loopback() {
        return Err(HttpRejection::NoSuchPath);
    }
    if !is_post && !matches!(head.method, Method::GET | Method::HEAD) {
        return Err(HttpRejection::MethodNotAllowed("GET, HEAD, POST"));
    }
    if let Some(asset) = render::asset(page) {
        return Ok(asset);
    }
    let input = if is_post {
        let may_be_known = page != "sign-in" && session::has_credential(request);
        let limit = if may_be_known { MAX_FORM_BYTES } else { MAX_ANONYMOUS_FORM_BYTES };
        match request.read_body(body, limit).await {
            Err(HttpRejection::BodyOverFixedCap(_)) if page != "sign-in" => None,
            read => Some(read?),
        }
    } else {
        Some(head.uri.query().unwrap_or_default().to_owned().into())
    };
    // The caller is identified only now, against the latest snapshot. Otherwise somebody who held
    // back a form could use rights that have since been taken from them.
    let tenant = request.latest_tenant()?;
    identify_and_show(&request.with_tenant(&tenant), page, input.as_deref()).await
}

/// Shows `page`, or an error page. `input` is the query or the form, or `None` for a form that is
/// too large.
async fn identify_and_show(
    request: &TenantRequest<'_>,
    page: &str,
    input: Option<&[u8]>,
) -> Result<HttpResponse, HttpRejection> {
    // Signing out must work while the provider is down.
    let is_signing_out = page == "sign-out" && request.head.method == Method::POST;
    let renewal = if is_signing_out { Ok(None) } else { session::renew(request).await };
    let renewed = match renewal {
        Ok(renewed) => renewed,
        Err(outage) => return Ok(sign_in::not_renewed(request, page, &outage)),
    };
    let user = session::identify(request, renewed.as_deref()).await?;
    let has_live_cookie = user.as_ref().is_some_and(|user| user.method == SignInMethod::Cookie);
    let ignores_cookie = user.as_ref().is_some_and(|user| user.method == SignInMethod::NoAuth);
    let layout = PageLayout::new(request, page, user.as_ref());
    let shown = check_and_show(request, page, input, user, &layout).await;
    let mut response = shown.unwrap_or_else(|error| error.into_response(&layout));
    // A dead cookie would be refused, and recorded, again with every page.
    if !has_live_cookie && !ignores_cookie && cookie::is_sent(request) {
        cookie::clear(request.tenant, &mut response);
    }
    // A sign-in with a key has set a cookie of its own.
    if let Some(token) = renewed.filter(|_| !response.headers().contains_key(SET_COOKIE)) {
        // If this fails, the next request renews the old cookie again.
        _ = cookie::set(request.tenant, &token, &mut response);
    }
    Ok(response)
}

/// Checks a posted form, handles signing in and out, and shows any other page to a known caller.
async fn check_and_show(
    request: &TenantRequest<'_>,
    page: &str,
    input: Option<&[u8]>,
    user: Option<SignedInBrowserUser>,
    layout: &PageLayout,
) -> PageResult {
    let is_post = request.head.method == Method::POST;
    let here = ReturnPath::of_request(request, page);
    let way_back = |error: PageError| error.with_link("Back to the page", here.url(&layout.root));
    if input.is_none() && user.is_some() {
        return Err(way_back(form_too_large()));
    }
    let input = input.unwrap_or_default();
    let params = FormParams::parse(input)
        .map_err(|error| PageError::new(StatusCode::BAD_REQUEST, error.description))?;
    let form_owner = user.as_ref().filter(|_| page != "sign-in").map(|user| &user.context);
    if is_post && !csrf::is_own_form(request, form_owner, &params) {
        return Err(way_back(csrf::expired()));
    }
    let next = ReturnPath::from_param(params.get("next").unwrap_or_default());
    match (page, is_post, user) {
        ("sign-in", true, _) => sign_in::with_key(request, layout, &params, &next).await,
        // Somebody who is signed in does not go to the provider again. Otherwise another site could
        // pile up sign-ins until those of the user's other browsers are evicted.
        ("sign-in", false, Some(_)) => Ok(render::see_other(&next.url(&layout.root))),
        ("sign-in", false, None) => sign_in::with_provider(request, &next).await,
        ("sign-out", true, user) => {
            let user = user.filter(|user| user.method == SignInMethod::Cookie);
            Ok(sign_in::sign_out(request, user.as_ref().map(|user| &user.context), layout).await)
        }
        ("sign-out", false, _) => Ok(render::see_other(&layout.home_url())),
        (_, true, None) => {
            Ok(sign_in::form(request, layout, &here, Some(FORM_AFTER_SIGN_IN_ENDED)))
        }
        (_, false, None) => Ok(sign_in::form(request, layout, &here, None)),
        (_, _, Some(SignedInBrowserUser { context, method, .. })) => {
            let mut params = if is_post { params } else { sealed_query::open(&context, params) };
            crate::typed_credential::hide(&context, &mut params);
            let request = WebPageRequest {
                http: request,
                context,
                sign_in_method: method,
                params,
                input,
                layout,
            };
            pages::show(&request, page, is_post).await
        }
    }
}

fn form_too_large() -> PageError {
    let message =
        format!("A form can hold up to {} MiB, so nothing was done.", MAX_FORM_BYTES >> 20);
    PageError::new(StatusCode::PAYLOAD_TOO_LARGE, message).with_title("This form is too large")
}
