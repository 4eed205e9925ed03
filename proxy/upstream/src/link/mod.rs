//! One owner's standing way to an upstream, over however many connections.

mod lists;
mod tend;

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

pub(crate) use self::tend::tend;
use crate::connection::Connection;
use crate::hub::Owner;
use crate::news::News;
use crate::site::Site;
use crate::{Failure, Visitor};

/// After a failed try, calls are refused for this long. Then one may bring the next try forward.
pub(crate) const RETRY_FLOOR: Duration = Duration::from_secs(1);

/// What callers see of a link. Its task ([`tend`]) does the connecting, so that all who wait
/// share one handshake and none can abort it.
pub(crate) struct Link {
    pub(crate) news: Arc<News>,
    /// Cancelling it ends the link for good.
    pub(crate) ended: CancellationToken,
    state: watch::Sender<State>,
    wanted: Notify,
    usage: Mutex<Usage>,
    /// Whether its user is served a catalog of its own.
    has_catalog: AtomicBool,
}

enum State {
    /// Closed as idle or lost. Unlike after a failed try, a call waits for the next one.
    Resting,
    Connecting(Instant),
    Up(Arc<Connection>),
    Failed(Failure, Instant),
    Ended,
}

struct Usage {
    leases: usize,
    last_returned: Instant,
}

/// Keeps a link from ending as idle.
pub(crate) struct Lease(Arc<Link>);

impl Link {
    pub(crate) fn new(site: &Arc<Site>, owner: Option<Owner>) -> Arc<Self> {
        Arc::new(Self {
            news: Arc::new(News::new(site.clone(), owner)),
            ended: site.ended.child_token(),
            state: watch::Sender::new(State::Connecting(Instant::now())),
            has_catalog: AtomicBool::new(false),
            wanted: Notify::new(),
            usage: Mutex::new(Usage { leases: 0, last_returned: Instant::now() }),
        })
    }

    pub(crate) fn lease_for(self: &Arc<Self>, visitor: Option<&Visitor>) -> Lease {
        if let (Some(visitor), Some(pass), Some(_)) = (visitor, &self.news.pass, &self.news.owner) {
            pass.meet(visitor);
        }
        self.usage.lock().leases += 1;
        Lease(self.clone())
    }

    /// The connection, if there is one now.
    pub(crate) fn current(&self) -> Option<Arc<Connection>> {
        match &*self.state.borrow() {
            State::Up(connection) if connection.channel.is_usable() => Some(connection.clone()),
            _ => None,
        }
    }

    /// The connection, after waiting for one try if need be.
    pub(crate) async fn connection(&self) -> Result<Arc<Connection>, Failure> {
        match self.current() {
            Some(connection) => Ok(connection),
            None => Box::pin(self.next_connection()).await,
        }
    }

    async fn next_connection(&self) -> Result<Arc<Connection>, Failure> {
        let (mut state, mut connected) = (self.state.subscribe(), false);
        loop {
            match &*state.borrow_and_update() {
                State::Up(connection) if connection.channel.is_usable() => {
                    return Ok(connection.clone());
                }
                State::Failed(failure, at) if at.elapsed() < RETRY_FLOOR => {
                    return Err(failure.clone().before_sending());
                }
                // Or a program that exits after every handshake would be started in a loop.
                State::Resting if connected => {
                    return Err(Failure::NotSent("it hangs up after the handshake".into()));
                }
                State::Resting | State::Failed(..) => {
                    connected = true;
                    self.wanted.notify_one();
                }
                State::Up(_) | State::Connecting(_) => {}
                State::Ended => return Err(Failure::NotSent("its link has been ended".into())),
            }
            _ = state.changed().await;
        }
    }

    pub(crate) fn has_catalog(&self) -> bool {
        self.has_catalog.load(Relaxed)
    }

    /// The start of the try that is under way, or else now.
    pub(crate) fn trying_since(&self) -> Instant {
        if let State::Connecting(since) = *self.state.borrow() { since } else { Instant::now() }
    }

    /// Has it connect now, if it is resting.
    pub(crate) fn wake(&self) {
        if self.is_resting() {
            self.wanted.notify_one();
        }
    }

    pub(crate) fn is_resting(&self) -> bool {
        matches!(*self.state.borrow(), State::Resting)
    }

    /// Resolves once there has been no lease for `time`.
    async fn unused_for(&self, time: Duration) {
        let idle_at = || {
            let usage = self.usage.lock();
            (if usage.leases == 0 { usage.last_returned } else { Instant::now() }) + time
        };
        while idle_at() > Instant::now() {
            sleep_until(idle_at()).await;
        }
    }

    /// Runs `end` if there is no lease, and lets none be taken meanwhile.
    pub(crate) fn if_unused(&self, end: impl FnOnce()) -> bool {
        let usage = self.usage.lock();
        (usage.leases == 0).then(end).is_some()
    }
}

impl Deref for Lease {
    type Target = Link;

    fn deref(&self) -> &Link {
        &self.0
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut usage = self.0.usage.lock();
        *usage = Usage { leases: usage.leases - 1, last_returned: Instant::now() };
    }
}
