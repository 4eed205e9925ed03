//! Accepts connections and routes their requests.

mod body;
mod guard;
mod route;
mod watchdog;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::{ServiceBuilder, service_fn};
use tower_http::validate_request::ValidateRequestHeaderLayer;
use wyegate_config::{Bounds, Front};
use wyegate_gateway::Gateway;

pub(crate) use self::body::{Body, Response};
use self::guard::Guard;
use self::watchdog::{Activity, Watched};
use crate::legacy::LiveSessions;

const TOO_MANY_CONNECTIONS: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\r\n\
    The proxy has as many connections as it may (bounds.connections)\n";
/// After a failed accept, which is nearly always a lack of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// Time for a connection that has been told to close to say goodbye.
const FAREWELL_TIME: Duration = Duration::from_secs(1);

/// What every request at the front door shares.
pub(crate) struct Edge {
    pub(crate) gateway: Arc<Gateway>,
    pub(crate) bounds: Bounds,
    pub(crate) sessions: LiveSessions,
    /// Streams that have no end of their own end with this.
    pub(crate) stopping: CancellationToken,
    requests: Arc<Semaphore>,
    guard: Guard,
    http: Builder<TokioExecutor>,
}

/// Serves until `stopping` is cancelled, and then for as long as calls in progress are given.
pub async fn serve(
    listener: TcpListener,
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
        guard: Guard::new(front, &gateway),
        http: http_settings(&bounds),
        gateway,
    });
    let connections = TaskTracker::new();
    while let Some(accepted) = stopping.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((socket, _)) if connections.len() < bounds.connections => {
                connections.spawn(serve_connection(edge.clone(), socket));
            }
            Ok((socket, _)) => {
                _ = socket
                    .into_std()
                    .map(|mut socket| std::io::Write::write(&mut socket, TOO_MANY_CONNECTIONS))
            }
            Err(error) => {
                tracing::warn!(cause = error.to_string(), "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    connections.close();
    if timeout(bounds.shutdown_timeout, connections.wait()).await.is_err() {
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

async fn serve_connection(edge: Arc<Edge>, socket: TcpStream) {
    _ = socket.set_nodelay(true);
    let activity = Arc::new(Activity::new());
    let (shared, watched) = (edge.clone(), activity.clone());
    let route = service_fn(move |request| {
        let (edge, open) = (shared.clone(), watched.begin());
        async move {
            Ok::<_, Infallible>(route::respond(&edge, request).await.map(|body| body.keeping(open)))
        }
    });
    let service = ServiceBuilder::new()
        .layer(ValidateRequestHeaderLayer::custom(edge.guard.clone()))
        .service(route);
    let io = TokioIo::new(Watched::new(socket, activity.clone()));
    let mut connection = pin!(edge.http.serve_connection(io, TowerToHyperService::new(service)));

    // A token of its own, or every poll of every connection would take one shared lock.
    let stopping = edge.stopping.child_token();
    let mut overdue = pin!(activity.overdue(&edge.bounds));
    let is_overdue = tokio::select! {
        biased;
        _ = &mut connection => return,
        () = &mut overdue => true,
        () = stopping.cancelled() => false,
    };
    connection.as_mut().graceful_shutdown();
    if is_overdue {
        _ = timeout(FAREWELL_TIME, connection).await;
        return;
    }
    tokio::select! {
        _ = connection => {}
        () = overdue => {}
    }
}
