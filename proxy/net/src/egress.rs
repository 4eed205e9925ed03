//! Connections through the proxy that `HTTPS_PROXY`, `HTTP_PROXY` or `ALL_PROXY` names.

use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use http::header::PROXY_AUTHORIZATION;
use http::uri::Scheme;
use http::{Request, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceExt};

use crate::AddressGuard;
use crate::guard::Resolver;

/// Finds a peer that vanished under a quiet stream.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// The proxy on the way to `target`. None can reach this machine's loopback.
fn proxy_for(target: &Uri) -> Option<Intercept> {
    static PROXIES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
    let is_loopback = || {
        target.host() == Some("localhost")
            || literal(target).is_some_and(|address| address.is_loopback())
    };
    PROXIES.intercept(target).filter(|_| !is_loopback())
}

fn literal(target: &Uri) -> Option<IpAddr> {
    target.host()?.trim_matches(['[', ']']).parse().ok()
}

/// Plain HTTP is not tunnelled, so each request carries the proxy's password.
pub(crate) fn sign_for_proxy<B>(request: &mut Request<B>) {
    if request.uri().scheme() == Some(&Scheme::HTTP)
        && let Some(password) = proxy_for(request.uri()).as_ref().and_then(Intercept::basic_auth)
    {
        request.headers_mut().insert(PROXY_AUTHORIZATION, password.clone());
    }
}

/// Opens a connection on the way that a request to `target` takes, and closes it again.
pub async fn reach(target: &Uri, time: Duration) -> Result<(), BoxError> {
    // The connector's own time leaves out the lookup.
    tokio::time::timeout(time, Dialer::new(None, time).dial(target.clone())).await?.map(drop)
}

/// Opens TCP connections, directly or through a proxy.
#[derive(Clone)]
pub(crate) struct Dialer {
    guard: Option<AddressGuard>,
    time: Duration,
}

pub(crate) struct Dialed {
    socket: TokioIo<TcpStream>,
    /// Whether requests go to a proxy, and so must name their whole URL.
    is_forwarded: bool,
}

impl Dialer {
    pub(crate) fn new(guard: Option<AddressGuard>, time: Duration) -> Self {
        Self { guard, time }
    }

    fn tcp(&self, guard: Option<AddressGuard>) -> HttpConnector<Resolver> {
        let mut tcp = HttpConnector::new_with_resolver(Resolver(guard));
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_connect_timeout(Some(self.time));
        tcp
    }

    async fn dial(self, target: Uri) -> Result<Dialed, BoxError> {
        let proxy = proxy_for(&target);
        // The resolver hears neither of an address, nor of a name that a proxy looks up.
        if let Some(guard) =
            self.guard.as_ref().filter(|_| proxy.is_some() || literal(&target).is_some())
        {
            guard.check(target.host().unwrap_or_default().trim_matches(['[', ']'])).await?;
        }
        let Some(proxy) = proxy else {
            return Ok(Dialed {
                socket: self.tcp(self.guard.clone()).oneshot(target).await?,
                is_forwarded: false,
            });
        };
        if proxy.uri().scheme() != Some(&Scheme::HTTP) {
            return Err("an outbound proxy must have an http:// URL".into());
        }
        if target.scheme() == Some(&Scheme::HTTP) {
            return Ok(Dialed {
                socket: self.tcp(None).oneshot(proxy.uri().clone()).await?,
                is_forwarded: true,
            });
        }
        let tunnel = proxy
            .basic_auth()
            .cloned()
            .into_iter()
            .fold(Tunnel::new(proxy.uri().clone(), self.tcp(None)), Tunnel::with_auth);
        let socket = tokio::time::timeout(self.time, tunnel.oneshot(target))
            .await
            .map_err(|_| "the outbound proxy did not answer")?;
        Ok(Dialed { socket: socket?, is_forwarded: false })
    }
}

impl Service<Uri> for Dialer {
    type Response = Dialed;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Dialed, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        Box::pin(self.clone().dial(target))
    }
}

impl Connection for Dialed {
    fn connected(&self) -> Connected {
        // Not the socket's own, whose addresses would be copied into every response.
        Connected::new().proxy(self.is_forwarded)
    }
}

impl Read for Dialed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl Write for Dialed {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}
