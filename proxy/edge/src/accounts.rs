//! `PUT` and `DELETE /accounts/{upstream}`, with which a caller stores or removes their own secret.

use http::{Method, StatusCode};
use hyper::body::Incoming;
use serde::Deserialize;

use crate::http::{HttpRejection, HttpResponse, TenantRequest, response};
use crate::oauth;

/// Room for the longest secret, however JSON has escaped it.
const MAX_BODY_BYTES: usize = 32 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoreSecretRequest {
    secret: String,
}

/// Answers a request about the caller's account at `upstream`. The request counts as one for
/// `/mcp/{upstream}`, so a token for another endpoint is refused. A cookie is never read.
pub(crate) async fn respond(
    request: &TenantRequest<'_>,
    upstream: &str,
    body: Incoming,
) -> Result<HttpResponse, HttpRejection> {
    oauth::authenticate(request, &request.head.headers).await?;
    let secret = match request.head.method {
        Method::PUT => {
            let body = request.read_body(body, MAX_BODY_BYTES).await?;
            // The parser's own error may quote the body.
            let parsed = serde_json::from_slice::<StoreSecretRequest>(&body);
            Some(parsed.map_err(|_| HttpRejection::BadSecretRequest)?.secret)
        }
        Method::DELETE => None,
        _ => return Err(HttpRejection::MethodNotAllowed("PUT, DELETE")),
    };
    // Authenticate again, or somebody who held back the body could use rights that they have lost.
    let tenant = request.latest_tenant()?;
    let identity =
        oauth::authenticate(&request.with_tenant(&tenant), &request.head.headers).await?;
    let context = tenant.request_context(identity, None).ok_or(HttpRejection::NoSuchPath)?;
    let upstream = upstream.to_owned();
    // In a task, or a caller who hung up halfway would leave the old secret in use.
    let task = tokio::spawn(async move {
        match secret {
            Some(secret) => context.store_secret(&upstream, &secret).await,
            None => context.disconnect_from(&upstream).await,
        }
    });
    let changed = task.await.map_err(|_| HttpRejection::StoreUnavailable)?;
    changed.map_err(HttpRejection::AccountUnchanged)?;
    Ok(response::empty(StatusCode::NO_CONTENT))
}
