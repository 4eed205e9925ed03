//! The web pages. Each asks the gateway as its caller, so it shows what policy would.

mod access;
mod health;
mod history;
mod home;
mod own;
mod render;
mod revoke;
mod session;
mod tool_form;
mod tools;

use http::request::Parts;
use http::{Method, StatusCode};
use hyper::body::Incoming;
use wyegate_auth::login::Params;
use wyegate_gateway::Visit;
use wyegate_gateway::overview::Admin;

use self::render::{Frame, Halt};
pub(crate) use self::session::{ERRAND, welcome};
use crate::door::{Peer, Response, names_loopback, read_body};
use crate::oauth::discovery::Resource;
use crate::rejection::Rejection;

/// Anyone may post the form that signs in.
const MOST_STRANGERS_BYTES: usize = 16 << 10;
const MOST_FORM_BYTES: usize = 1 << 20;

type Shown = Result<Response, Halt>;

/// A request by somebody who is known.
struct Asked<'a> {
    resource: &'a Resource<'a>,
    visit: Visit,
    /// Of the query, or of a form that has passed its checks.
    params: Params,
    frame: Frame,
}

pub(crate) async fn respond(
    peer: &Peer,
    resource: &Resource<'_>,
    page: &str,
    head: &Parts,
    body: Incoming,
) -> Result<Response, Rejection> {
    let is_post = head.method == Method::POST;
    // A client that has been given the root for its MCP URL should hear that there is none here.
    if !peer.edge.has_pages || (is_post && page.is_empty()) {
        return Err(Rejection::NoSuchPath);
    }
    // Under `allowed_hosts: ["*"]` another name may be a rebound one, whose GET has no `Origin`.
    let is_open = resource.tenant.authenticator().anonymous().is_some();
    if is_open && !names_loopback(&head.uri, &head.headers) {
        return Err(Rejection::NoSuchPath);
    }
    if !is_post && !matches!(head.method, Method::GET | Method::HEAD) {
        return Err(Rejection::MethodNotAllowed("GET, HEAD, POST"));
    }
    if let Some(asset) = render::asset(page) {
        return Ok(asset);
    }
    let input = match is_post {
        true => {
            let is_known = page != "sign-in"
                && session::identify(peer, resource, &head.headers).await?.is_some();
            read_body(
                body,
                if is_known { MOST_FORM_BYTES } else { MOST_STRANGERS_BYTES },
                &peer.edge.bounds,
            )
            .await?
        }
        false => head.uri.query().unwrap_or_default().to_owned().into(),
    };
    // Only now, or somebody who held back a form could act on what has since been taken from them.
    let tenant = peer.edge.gateway.tenant(resource.tenant.name()).ok_or(Rejection::NoSuchPath)?;
    let resource = &Resource { tenant: &tenant, ..*resource };
    let visit = session::identify(peer, resource, &head.headers)
        .await?
        .and_then(|identity| tenant.visit(identity, None));
    let frame = Frame::new(resource, page, visit.as_ref());
    let shown = async {
        let params = Params::parse(&input)
            .map_err(|error| Halt::new(StatusCode::BAD_REQUEST, error.description))?;
        if is_post {
            session::check_form(
                resource,
                head,
                visit.as_ref().filter(|_| page != "sign-in"),
                &params,
            )?;
        }
        match (page, is_post, visit) {
            ("sign-in", true, _) => session::sign_in(peer, resource, &frame, &params).await,
            // Or another site could pile up sign-ins until those of the person's clients give way.
            ("sign-in", false, Some(_)) => Ok(render::see_other(&format!("{}/", frame.root))),
            ("sign-in", false, None) => session::go_to_provider(resource, &head.headers).await,
            ("sign-out", true, Some(visit)) => {
                session::sign_out(&visit, &frame, &head.headers).await
            }
            (_, _, None) => Ok(session::form(resource, &frame, None)),
            (_, _, Some(visit)) => {
                Asked { resource, visit, params, frame: frame.clone() }.show(page, is_post).await
            }
        }
    };
    Ok(shown.await.unwrap_or_else(|halt| halt.show(&frame)))
}

impl Asked<'_> {
    async fn show(&self, page: &str, is_post: bool) -> Shown {
        match (page, is_post) {
            ("", false) => Ok(home::show(self)),
            ("tools", false) => tools::list(self).await,
            ("tool", _) => tools::try_out(self, is_post).await,
            ("accounts", false) => own::accounts(self).await,
            ("accounts", true) => own::disconnect(self).await,
            ("limits", false) => Ok(own::limits(self).await),
            ("upstreams", false) => Ok(health::show(self, &self.admin()?)),
            ("matrix", false) => Ok(access::matrix(self, &self.admin()?)),
            ("why", false) => Ok(access::why(self, &self.admin()?)),
            ("audit", false) => Ok(history::audit(self, &self.admin()?)),
            ("changes", false) => Ok(history::changes(self, &self.admin()?)),
            ("revoke", _) => revoke::show(self, &self.admin()?, is_post).await,
            _ => Err(Halt::new(StatusCode::NOT_FOUND, "There is no such page.")),
        }
    }

    fn admin(&self) -> Result<Admin<'_>, Halt> {
        self.visit
            .as_admin()
            .ok_or_else(|| Halt::new(StatusCode::FORBIDDEN, "This page is for admins."))
    }

    fn param(&self, name: &str) -> &str {
        self.params.get(name).unwrap_or_default()
    }
}
