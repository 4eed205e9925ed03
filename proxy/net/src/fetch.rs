//! Small requests with small answers: metadata, keys and tokens.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, USER_AGENT};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use tower::Service;

use crate::client::{connector, pooled};
use crate::{AddressGuard, TlsError, Trust, causes};

const GUARDED: &str = "its address is not public (outbound.allowed_networks)";

/// Makes requests within a time and a size, and follows no redirect.
#[derive(Clone)]
pub struct Fetcher {
    client: Client<HttpsConnector<HttpConnector<Resolver>>, Full<Bytes>>,
    guard: Option<AddressGuard>,
    time: Duration,
    size: usize,
}

/// Why there is no response.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// There was no connection, so nothing was sent.
    #[error("{0}")]
    Unreachable(String),
    /// The URL cannot be used, or the connection broke.
    #[error("{0}")]
    Failed(String),
    /// It took too long.
    #[error("no answer came within {0:?}")]
    TooSlow(Duration),
    /// It is too long.
    #[error("the answer is over {0} bytes")]
    TooLarge(usize),
}

impl Fetcher {
    /// URLs that a caller supplies need a `guard`. Those of the operator's providers do not.
    pub fn new(
        trust: &Trust,
        guard: Option<AddressGuard>,
        time: Duration,
        size: usize,
    ) -> Result<Self, TlsError> {
        let tcp = HttpConnector::new_with_resolver(Resolver(guard.clone()));
        Ok(Self { client: pooled().build(connector(tcp, trust, time)?), guard, time, size })
    }

    /// A GET, with a bearer token if one is given.
    pub async fn get(
        &self,
        url: &str,
        bearer: Option<&str>,
    ) -> Result<Response<Bytes>, FetchError> {
        let mut request = Request::get(url);
        if let Some(token) = bearer {
            request = request.header(http::header::AUTHORIZATION, format!("Bearer {token}"));
        }
        self.send(request.body(Vec::new()).map_err(|error| FetchError::Failed(error.to_string()))?)
            .await
    }

    /// Any request.
    pub async fn send(&self, mut request: Request<Vec<u8>>) -> Result<Response<Bytes>, FetchError> {
        // The connector does not ask the resolver about an address.
        let literal = request
            .uri()
            .host()
            .and_then(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().ok());
        if self.guard.as_ref().zip(literal).is_some_and(|(guard, address)| !guard.admits(address)) {
            return Err(FetchError::Failed(GUARDED.into()));
        }
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        request.headers_mut().insert(USER_AGENT, crate::AGENT);
        let whole = async {
            let response = self.client.request(request.map(Full::from)).await;
            let (head, body) = response
                .map_err(|error| match error.is_connect() {
                    true => FetchError::Unreachable(causes(&error)),
                    false => FetchError::Failed(causes(&error)),
                })?
                .into_parts();
            match Limited::new(body, self.size).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(FetchError::TooLarge(self.size))
                }
                Err(error) => Err(FetchError::Failed(causes(&*error))),
            }
        };
        tokio::time::timeout(self.time, whole).await.unwrap_or(Err(FetchError::TooSlow(self.time)))
    }
}

/// Judges the very addresses that are then connected to, so a name cannot change in between.
#[derive(Clone)]
struct Resolver(Option<AddressGuard>);

impl Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let guard = self.0.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let admitted: Vec<_> = found
                .filter(|found| guard.as_ref().is_none_or(|guard| guard.admits(found.ip())))
                .collect();
            if admitted.is_empty() {
                Err(io::Error::other(GUARDED))
            } else {
                Ok(admitted.into_iter())
            }
        })
    }
}
