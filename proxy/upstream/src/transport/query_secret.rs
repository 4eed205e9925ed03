//! Puts a person's secret into the query of a request's URI.

use http::Uri;
use url::form_urlencoded;

use crate::UpstreamFailure;

/// `uri` with the encoded `pair` as its only parameter called `name`. The rest keeps its spelling.
pub(super) fn with_query_pair(uri: &Uri, name: &str, pair: &str) -> Result<Uri, UpstreamFailure> {
    let is_other = |own: &&str| {
        form_urlencoded::parse(own.as_bytes()).next().is_some_and(|(own, _)| own != name)
    };
    let others = uri.query().unwrap_or_default().split('&').filter(is_other);
    let query = others.chain([pair]).collect::<Vec<_>>().join("&");
    let mut parts = uri.clone().into_parts();
    parts.path_and_query = format!("{}?{query}", uri.path()).parse().ok();
    // This is a cap of the proxy's, so it must not count against the upstream's breaker.
    Uri::from_parts(parts)
        .map_err(|_| UpstreamFailure::Busy("the request's URL is too long".into()))
}
