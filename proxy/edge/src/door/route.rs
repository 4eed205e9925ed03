//! From a path to a probe, or to a caller at an endpoint.

use std::sync::Arc;

use http::request::Parts;
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use wyegate_gateway::Visit;

use super::{Body, Edge, Response, guard};
use crate::rejection::Rejection;
use crate::{legacy, mcp};

pub(super) fn is_probe(path: &str) -> bool {
    matches!(path, "/healthz" | "/readyz")
}

pub(super) async fn respond(edge: &Arc<Edge>, request: Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    if is_probe(head.uri.path()) {
        return probe(edge, &head).unwrap_or_else(Rejection::into_response);
    }
    let served = async {
        let place = edge.requests.clone().try_acquire_owned().map_err(|_| Rejection::Overloaded)?;
        let visit = admit(edge, &head)?;
        let response = match head.method {
            Method::POST => mcp::post(edge, visit, &head.headers, body).await,
            Method::GET => legacy::open_stream(edge, visit, &head.headers),
            Method::DELETE => Box::pin(legacy::end_session(edge, visit, &head.headers)).await,
            _ => Err(Rejection::MethodNotAllowed("GET, POST, DELETE")),
        };
        Ok(response?.map(|body| body.in_place(place)))
    };
    served.await.unwrap_or_else(Rejection::into_response)
}

/// Tenant, then caller, then endpoint: only a known caller can learn which endpoints exist.
fn admit(edge: &Edge, head: &Parts) -> Result<Visit, Rejection> {
    let (tenant, endpoint) = parse(head.uri.path()).ok_or(Rejection::NoSuchPath)?;
    let tenant = match tenant {
        Some(name) => edge.gateway.tenant(name).ok_or(Rejection::NoSuchPath)?,
        None => {
            let host =
                guard::host_of(guard::authority(&head.uri, &head.headers).unwrap_or_default());
            edge.gateway.tenant_at(&host).ok_or(Rejection::NoTenant)?
        }
    };
    let caller = tenant.authenticate(&head.headers).map_err(Rejection::Unauthenticated)?;
    tenant.visit(caller, endpoint).ok_or(Rejection::NoSuchPath)
}

/// The tenant and the endpoint that `[/t/{tenant}]/mcp[/{name}][/]` names.
fn parse(path: &str) -> Option<(Option<&str>, Option<&str>)> {
    let path = path.strip_suffix('/').unwrap_or(path);
    let (tenant, rest) = match path.strip_prefix("/t/") {
        Some(rest) => rest.split_once('/').map(|(tenant, rest)| (Some(tenant), rest))?,
        None => (None, path.strip_prefix('/')?),
    };
    match rest.strip_prefix("mcp")? {
        "" => Some((tenant, None)),
        named => Some((tenant, Some(named.strip_prefix('/')?))),
    }
}

fn probe(edge: &Edge, head: &Parts) -> Result<Response, Rejection> {
    if !matches!(head.method, Method::GET | Method::HEAD) {
        return Err(Rejection::MethodNotAllowed("GET, HEAD"));
    }
    let (status, text) = match head.uri.path() {
        "/readyz" if edge.stopping.is_cancelled() => {
            (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
        }
        "/readyz" if !edge.gateway.is_ready() => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
        _ => (StatusCode::OK, "ok\n"),
    };
    Ok(crate::reply::with_type(status, "text/plain", Body::whole(text.into())))
}
