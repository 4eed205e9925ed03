//! A pooled HTTP client.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{Builder, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use wyegate_wire::Rope;

use crate::{TlsError, Trust};

/// Node and uvicorn close an idle connection after 5 s. A request that crossed that close could
/// not be sent again, because nothing would prove that it had not run.
const POOL_IDLE: Duration = Duration::from_secs(4);

/// Finds a peer that vanished under a quiet stream.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// Speaks HTTP/1.1, and HTTP/2 where TLS negotiates it. It follows no redirect.
pub type HttpClient = Client<HttpsConnector<HttpConnector>, Rope>;

/// A client with a pool of its own.
pub fn http_client(trust: &Trust, connect_timeout: Duration) -> Result<HttpClient, TlsError> {
    let connector = connector(HttpConnector::new(), trust, connect_timeout)?;
    Ok(pooled().build(connector))
}

pub(crate) fn connector<R>(
    mut tcp: HttpConnector<R>,
    trust: &Trust,
    connect_timeout: Duration,
) -> Result<HttpsConnector<HttpConnector<R>>, TlsError> {
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_connect_timeout(Some(connect_timeout));
    let tls = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(trust.0.clone())
        .with_no_client_auth();
    Ok(HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .enable_all_versions()
        .wrap_connector(tcp))
}

pub(crate) fn pooled() -> Builder {
    let mut builder = Client::builder(TokioExecutor::new());
    builder.pool_timer(TokioTimer::new()).pool_idle_timeout(POOL_IDLE);
    builder
}

/// What lies under `error`, in one line. The outermost error of an HTTP client says little.
pub fn causes(error: &dyn Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let causes: Vec<String> = causes.map(ToString::to_string).collect();
    if causes.is_empty() { error.to_string() } else { causes.join(": ") }
}
