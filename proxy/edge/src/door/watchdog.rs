//! Closes connections whose clients send or read too slowly, with no timer set per request.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};
use wyegate_config::Bounds;

/// Longer than the 60 s after which most load balancers drop an idle connection themselves.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// How long a closing connection must be quiet before it is dropped.
const LINGER: Duration = Duration::from_millis(250);

/// What is going on on one connection.
pub(super) struct Activity {
    open: AtomicUsize,
    /// Counts requests and writes.
    steps: AtomicUsize,
    /// Bytes have come since the last request, or there has been none yet.
    in_head: AtomicBool,
    blocked: AtomicBool,
}

/// A request that is being answered.
pub(crate) struct Open(Arc<Activity>);

#[derive(PartialEq, Eq)]
enum Phase {
    Working,
    Idle,
    ReadingHead,
    Blocked,
}

impl Activity {
    pub(super) fn new() -> Self {
        Self { open: 0.into(), steps: 0.into(), in_head: true.into(), blocked: false.into() }
    }

    pub(super) fn begin(self: &Arc<Self>) -> Open {
        self.open.fetch_add(1, Relaxed);
        self.in_head.store(false, Relaxed);
        self.steps.fetch_add(1, Relaxed);
        Open(self.clone())
    }

    fn phase(&self) -> Phase {
        match (self.blocked.load(Relaxed), self.open.load(Relaxed), self.in_head.load(Relaxed)) {
            (true, ..) => Phase::Blocked,
            (_, 1.., _) => Phase::Working,
            (_, 0, true) => Phase::ReadingHead,
            (_, 0, false) => Phase::Idle,
        }
    }

    /// Resolves when the connection has stood still for longer than its phase allows.
    pub(super) async fn overdue(&self, bounds: &Bounds) {
        let tick = (bounds.header_timeout.min(bounds.body_timeout) / 5).min(Duration::from_secs(2));
        let state = || (self.phase(), self.steps.load(Relaxed));
        let (mut last, mut since) = (state(), Instant::now());
        loop {
            sleep(tick).await;
            let now = state();
            if now != last {
                (last, since) = (now, Instant::now());
            }
            let allowed = match last.0 {
                Phase::Working => continue,
                Phase::Idle => IDLE_TIMEOUT,
                Phase::ReadingHead => bounds.header_timeout,
                Phase::Blocked => bounds.body_timeout,
            };
            if since.elapsed() >= allowed {
                return;
            }
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Relaxed);
    }
}

/// A socket that reports to an [`Activity`].
pub(super) struct Watched {
    socket: TcpStream,
    activity: Arc<Activity>,
    lingering: Option<Pin<Box<Sleep>>>,
}

impl Watched {
    pub(super) fn new(socket: TcpStream, activity: Arc<Activity>) -> Self {
        Self { socket, activity, lingering: None }
    }

    fn wrote(&self, result: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        self.activity.blocked.store(result.is_pending(), Relaxed);
        self.activity.steps.fetch_add(result.is_ready().into(), Relaxed);
        result
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
        if self.activity.open.load(Relaxed) == 0 {
            self.activity.in_head.store(true, Relaxed);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.wrote(result)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.socket).poll_write_vectored(cx, slices);
        self.wrote(result)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    /// Reads on until the client stops sending. Closing with bytes unread resets the connection,
    /// and the client would never see why its request was refused.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.lingering.is_none() {
            ready!(Pin::new(&mut self.socket).poll_shutdown(cx))?;
            self.activity.in_head.store(true, Relaxed);
        }
        let Self { socket, lingering, .. } = &mut *self;
        let quiet = lingering.get_or_insert_with(|| Box::pin(sleep(LINGER)));
        let mut scrap = [0; 16 << 10];
        loop {
            let mut scrap = ReadBuf::new(&mut scrap);
            match Pin::new(&mut *socket).poll_read(cx, &mut scrap) {
                Poll::Ready(Ok(())) if !scrap.filled().is_empty() => {
                    quiet.as_mut().reset(Instant::now() + LINGER)
                }
                Poll::Ready(_) => return Poll::Ready(Ok(())),
                Poll::Pending => return quiet.as_mut().poll(cx).map(Ok),
            }
        }
    }
}
