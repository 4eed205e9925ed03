//! What every page shares: its frame, its headers, its assets and its paging.

use askama::Template;
use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, LOCATION, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    X_FRAME_OPTIONS,
};
use http::{HeaderName, HeaderValue, StatusCode};
use url::form_urlencoded;
use wyegate_gateway::{Refusal, Visit};

use super::Asked;
use super::session::{self, Proof};
use crate::door::{Body, Response};
use crate::oauth::discovery::Resource;
use crate::{outcome, reply};

const HEADERS: [(HeaderName, &str); 5] = [
    (
        CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (X_FRAME_OPTIONS, "DENY"),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // Under `no-referrer` a form's own `Origin` would be `null`, and refused.
    (REFERRER_POLICY, "same-origin"),
    (CACHE_CONTROL, "no-store"),
];
const FOR_EVERYONE: [(&str, &str); 4] =
    [("", "Connect"), ("tools", "Tools"), ("accounts", "Accounts"), ("limits", "Limits")];
const FOR_ADMINS: [(&str, &str); 6] = [
    ("upstreams", "Upstreams"),
    ("matrix", "Access"),
    ("why", "Why refused"),
    ("audit", "Audit"),
    ("changes", "Changes"),
    ("revoke", "Revoke"),
];

/// What stands around a page's own content.
#[derive(Clone)]
pub(super) struct Frame {
    /// The path before `/ui`.
    pub(super) root: String,
    /// Unless it is the one that a file without `tenants` has.
    pub(super) tenant: Option<String>,
    /// Whoever has signed in, in a tenant that has `auth`.
    pub(super) user: Option<String>,
    /// A certificate is shown with every connection, so its holder cannot.
    pub(super) can_sign_out: bool,
    /// Goes into each form.
    pub(super) token: String,
    pub(super) links: Vec<Link>,
    pub(super) admin_links: Vec<Link>,
}

#[derive(Clone)]
pub(super) struct Link {
    pub(super) url: String,
    pub(super) label: &'static str,
    pub(super) is_current: bool,
}

impl Frame {
    pub(super) fn new(
        resource: &Resource,
        page: &str,
        visit: Option<&Visit>,
        proof: Option<Proof>,
    ) -> Self {
        let (origin, prefix) = resource.tenant.addresses().root(resource.host, resource.is_named);
        // An ingress may serve the proxy under a path of its own.
        let base = origin
            .match_indices('/')
            .nth(2)
            .filter(|_| origin.contains(resource.host))
            .map_or("", |(start, _)| &origin[start..]);
        let (root, has_auth) =
            ([base, prefix].concat(), resource.tenant.authenticator().anonymous().is_none());
        let link = |&(name, label): &(&str, &'static str)| Link {
            url: if name.is_empty() { format!("{root}/") } else { format!("{root}/ui/{name}") },
            label,
            is_current: name == page || (name, page) == ("tools", "tool"),
        };
        let is_of_use = |(name, _): &&(&str, &str)| {
            has_auth || !matches!(*name, "accounts" | "matrix" | "why" | "revoke")
        };
        let links = |pages: &[(&str, &'static str)], is_shown: bool| {
            pages.iter().filter(|_| is_shown).filter(is_of_use).map(link).collect()
        };
        Self {
            tenant: Some(resource.tenant.name())
                .filter(|&name| name != "default")
                .map(str::to_owned),
            user: visit.filter(|_| has_auth).map(|visit| visit.user().subject().to_owned()),
            can_sign_out: proof == Some(Proof::Cookie),
            token: visit.map(session::form_token).unwrap_or_default(),
            links: links(&FOR_EVERYONE, visit.is_some()),
            admin_links: links(&FOR_ADMINS, visit.is_some_and(|visit| visit.as_admin().is_some())),
            root,
        }
    }

    /// A page's path, with those of `params` that are not empty.
    pub(super) fn url(&self, page: &str, params: &[(&str, &str)]) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(params.iter().filter(|(_, value)| !value.is_empty()))
            .finish();
        format!("{}/ui/{page}?{query}", self.root)
    }
}

/// One page of a long list.
pub(super) struct Paging {
    pub(super) number: usize,
    pub(super) count: usize,
    pub(super) previous: Option<String>,
    pub(super) next: Option<String>,
}

impl Paging {
    pub(super) const SIZE: usize = 50;

    /// How many items come before the page that was asked for.
    pub(super) fn skip(asked: &Asked) -> usize {
        asked.param("page").parse::<usize>().unwrap_or(1).clamp(1, 1 << 20).saturating_sub(1)
            * Self::SIZE
    }

    /// Its links keep the parameters with these `names`.
    pub(super) fn new(asked: &Asked, page: &str, names: &[&str], total: usize) -> Self {
        let (number, count) = (Self::skip(asked) / Self::SIZE + 1, total.div_ceil(Self::SIZE));
        let url = |number: usize| {
            let number = number.to_string();
            let params: Vec<_> = names
                .iter()
                .map(|&name| (name, asked.param(name)))
                .chain([("page", number.as_str())])
                .collect();
            asked.frame.url(page, &params)
        };
        Self {
            number,
            count,
            previous: (number > 1).then(|| url(number - 1)),
            next: (number < count).then(|| url(number + 1)),
        }
    }
}

/// Why there is no page but one that says so.
pub(super) struct Halt {
    status: StatusCode,
    words: String,
}

#[derive(Template)]
#[template(path = "ui/halt.html")]
struct HaltPage<'a> {
    frame: &'a Frame,
    title: &'a str,
    words: &'a str,
}

impl Halt {
    pub(super) fn new(status: StatusCode, words: impl Into<String>) -> Self {
        Self { status, words: words.into() }
    }

    pub(super) fn show(self, frame: &Frame) -> Response {
        with_status(
            self.status,
            &HaltPage {
                frame,
                title: self.status.canonical_reason().unwrap_or_default(),
                words: &self.words,
            },
        )
    }
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        let status = if matches!(refusal, Refusal::Unknown(..)) {
            StatusCode::NOT_FOUND
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        };
        Self::new(status, outcome::error(refusal).0.text("message").unwrap_or_default().as_str())
    }
}

pub(super) fn page(template: &impl Template) -> Response {
    with_status(StatusCode::OK, template)
}

pub(super) fn with_status(status: StatusCode, template: &impl Template) -> Response {
    match template.render() {
        Ok(html) => guarded(reply::with_type(
            status,
            "text/html; charset=utf-8",
            Body::whole(html.into_bytes().into()),
        )),
        Err(_) => reply::empty(StatusCode::INTERNAL_SERVER_ERROR),
    }
}

pub(super) fn see_other(url: &str) -> Response {
    let mut response = guarded(reply::empty(StatusCode::SEE_OTHER));
    response.headers_mut().extend(HeaderValue::try_from(url).ok().map(|url| (LOCATION, url)));
    response
}

pub(super) fn asset(name: &str) -> Option<Response> {
    let (media_type, text) = match name {
        "style.css" => ("text/css; charset=utf-8", include_str!("../../assets/style.css")),
        "copy.js" => ("text/javascript; charset=utf-8", include_str!("../../assets/copy.js")),
        "icon.svg" => ("image/svg+xml", include_str!("../../assets/icon.svg")),
        _ => return None,
    };
    let mut response =
        guarded(reply::with_type(StatusCode::OK, media_type, Body::whole(text.into())));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("max-age=600"));
    Some(response)
}

fn guarded(mut response: Response) -> Response {
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// At most `most` characters of an upstream's text, with its line breaks and tabs, and nothing
/// that could hide.
pub(super) fn excerpt(text: &str, most: usize) -> String {
    let end = text.char_indices().nth(most).map(|(end, _)| end);
    let lines: Vec<_> = text[..end.unwrap_or(text.len())]
        .lines()
        .map(|line| line.split('\t').map(wyegate_wire::visible).collect::<Vec<_>>().join("\t"))
        .collect();
    lines.join("\n") + end.map_or("", |_| "…")
}
