//! Errors that are shown as an HTML page.

use askama::Template;
use http::StatusCode;
use wyegate_edge::{HttpResponse, refusal_error};
use wyegate_gateway::Refusal;

use super::layout::PageLayout;
use super::render;

/// A page, or the error to show in its place.
pub(crate) type PageResult = Result<HttpResponse, PageError>;

/// An error that is shown in place of a page.
pub(crate) struct PageError {
    status: StatusCode,
    /// The heading. Without one, the page has a general one for its status.
    title: Option<&'static str>,
    message: String,
    /// The label and the URL of a link that leads on.
    link: Option<(&'static str, String)>,
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    layout: &'a PageLayout,
    title: &'a str,
    message: &'a str,
    link: Option<(&'static str, String)>,
}

impl PageError {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, title: None, message: message.into(), link: None }
    }

    pub(crate) fn with_title(self, title: &'static str) -> Self {
        Self { title: Some(title), ..self }
    }

    pub(crate) fn with_advice(self, sentence: &str) -> Self {
        Self { message: format!("{} {sentence}", self.message), ..self }
    }

    pub(crate) fn with_link(self, label: &'static str, url: String) -> Self {
        Self { link: Some((label, url)), ..self }
    }

    pub(crate) fn into_response(self, layout: &PageLayout) -> HttpResponse {
        let title = self.title.unwrap_or(match self.status {
            StatusCode::BAD_REQUEST => "This request cannot be read",
            StatusCode::FORBIDDEN => "You may not do this",
            StatusCode::NOT_FOUND => "There is nothing here",
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                "This is not possible right now"
            }
            _ => "This did not work",
        });
        render::page_with_status(
            self.status,
            &ErrorPage { layout, title, message: &self.message, link: self.link },
        )
    }
}

impl From<Refusal> for PageError {
    fn from(refusal: Refusal) -> Self {
        let status = if matches!(refusal, Refusal::Unknown(..)) {
            StatusCode::NOT_FOUND
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        };
        Self::new(status, refusal_error(refusal).0.text("message").unwrap_or_default().as_str())
    }
}
