//! Keeps what somebody types into a search or a question out of the browser's history.
//!
//! Such a form is posted, and redirected to a URL whose query is sealed to its user. Whoever signs
//! in next and goes Back gets the page with an empty form.

use url::form_urlencoded::Serializer;
use wyegate_auth::FormParams;
use wyegate_edge::HttpResponse;
use wyegate_gateway::RequestContext;
use wyegate_store::SealedTokenPurpose;

use crate::html::render;
use crate::request::WebPageRequest;
use crate::session::cookie::SESSION_LIFETIME;

/// The query parameter that holds the sealed ones.
const SEALED: &str = "sealed";
/// The fields of all forms whose query is sealed.
const FIELDS: [&str; 8] =
    ["q", "group", "tool", "user", "groups", "issuer", "endpoint", "arguments"];

/// Answers a posted form with a redirect to its sealed URL.
pub(crate) fn redirect(request: &WebPageRequest, page: &str) -> HttpResponse {
    render::see_other(&url(request, page, ""))
}

/// The URL of `page` with this request's form fields. `number` is the page of its list, or empty.
pub(crate) fn url(request: &WebPageRequest, page: &str, number: &str) -> String {
    let mut fields: Vec<_> =
        FIELDS.iter().filter_map(|&name| Some((name, request.params.get(name)?))).collect();
    if fields.is_empty() {
        return request.layout.url(page, &[("page", number)]);
    }
    fields.push(("page", number));
    url_with(request, page, &fields)
}

/// The URL of `page` with `fields` sealed to this request's user.
pub(crate) fn url_with(request: &WebPageRequest, page: &str, fields: &[(&str, &str)]) -> String {
    let query = Serializer::new(String::new()).extend_pairs(fields).finish();
    let sealed = request.context.seal(
        SealedTokenPurpose::PageForm,
        SEALED,
        query.as_bytes(),
        SESSION_LIFETIME,
    );
    request.layout.url(page, &[(SEALED, &sealed.map(|sealed| sealed.token).unwrap_or_default())])
}

/// The parameters that are sealed in `params` for this user. Without any, returns `params` as they
/// are.
pub(crate) fn open(context: &RequestContext, params: FormParams) -> FormParams {
    let opened = params
        .get(SEALED)
        .and_then(|token| context.unseal(SealedTokenPurpose::PageForm, SEALED, token.as_bytes()));
    opened.and_then(|opened| FormParams::parse(&opened.payload).ok()).unwrap_or(params)
}
