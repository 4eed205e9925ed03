//! Accepts connections and routes their requests.

mod body;
mod connection;
mod cors;
mod guard;
mod path;
mod read;
mod route;
mod watchdog;

use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wyegate_config::{Bounds, Front};
use wyegate_gateway::Gateway;
use wyegate_net::TlsServer;

pub(crate) use self::body::{Body, Response};
pub(crate) use self::connection::Peer;
use self::guard::Guard;
pub(crate) use self::read::read_body;
use crate::legacy::LiveSessions;

/// Connections past the cap that are being told so, and for how long. More are just closed.
const MOST_REFUSALS: usize = 256;
const REFUSAL_TIME: Duration = Duration::from_secs(2);
/// After a failed accept, which is nearly always a lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What every request at the front door shares.
pub(crate) struct Edge {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) bounds: Bounds,
    pub(crate) sessions: LiveSessions,
    /// Streams that have no end of their own end with this.
    pub(crate) stopping: CancellationToken,
    requests: Arc<Semaphore>,
    tls: Option<Arc<TlsServer>>,
    guard: Guard,
    http: Builder<TokioExecutor>,
}

/// Serves until `stopping` is cancelled, and then for as long as calls in progress are given.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Arc<TlsServer>>,
    gateway: Arc<Gateway>,
    front: &Front,
    stopping: CancellationToken,
) {
    let bounds = gateway.services().bounds;
    let edge = Arc::new(Edge {
        bounds,
        sessions: LiveSessions::default(),
        stopping: stopping.clone(),
        requests: Arc::new(Semaphore::new(bounds.requests)),
        tls,
        guard: Guard::new(front, &gateway),
        http: http_settings(&bounds),
        gateway,
    });
    let (connections, refusals) = (TaskTracker::new(), TaskTracker::new());
    while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((socket, _)) if connections.len() < bounds.connections => {
                connections.spawn(connection::serve(edge.clone(), socket, true));
            }
            Ok((socket, _)) if refusals.len() < MOST_REFUSALS => {
                refusals
                    .spawn(timeout(REFUSAL_TIME, connection::serve(edge.clone(), socket, false)));
            }
            Ok(_) => {}
            Err(error) => {
                tracing::warn!(cause = error.to_string(), "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    connections.close();
    edge.sessions.unattended.close();
    let finished = async {
        connections.wait().await;
        edge.sessions.unattended.wait().await;
    };
    if timeout(bounds.shutdown_timeout, finished).await.is_err() {
        tracing::warn!(
            connections = connections.len(),
            "cutting off calls (bounds.shutdown_timeout)"
        );
    }
}

fn http_settings(bounds: &Bounds) -> Builder<TokioExecutor> {
    // hyper's own refusal has no words, so it is left only the grossest cases.
    let head = (2 * bounds.header_size).max(128 << 10);
    let mut http = Builder::new(TokioExecutor::new());
    http.http1().max_buf_size(head).header_read_timeout(None);
    http.http2()
        .max_header_list_size(head.try_into().unwrap_or(u32::MAX))
        .timer(TokioTimer::new())
        .keep_alive_interval(Duration::from_secs(30));
    http
}
