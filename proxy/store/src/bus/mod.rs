//! Messages between replicas, over Redis's publish and subscribe.
//!
//! A [`Letter`] goes to every other replica, and a [`Pipe`] is a conversation with one. Neither is
//! kept or sent again. Whatever could lose a frame breaks the pipes that it could belong to.

mod frame;
mod letter;
mod peers;
mod pipe;
mod traffic;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;

use self::frame::Frame;
pub use self::frame::ReplicaId;
pub use self::letter::{Letter, Letters};
use self::peers::Peers;
pub use self::pipe::{Broken, Pipe, Undelivered};
pub(crate) use self::traffic::Outbox;
use self::traffic::Outgoing;
use crate::shared::Redis;
use crate::{CryptoFailed, Nonce, Sealer};

/// Frames that wait to be published, and letters or pipes that wait for their listener.
const QUEUED: usize = 1 << 16;
/// How long the receipts for a letter are waited for.
const RECEIPT_TIME: Duration = Duration::from_secs(1);

/// A type of letter, or of a pipe's first message.
pub trait Subject {
    /// What both ends know it by.
    const NAME: &str;
}

/// One replica's end of the bus.
pub struct Bus {
    me: ReplicaId,
    redis: Arc<Redis>,
    sealer: Arc<Sealer>,
    outbox: mpsc::Sender<Outgoing>,
    peers: Peers,
    pipes: Mutex<HashMap<Nonce, Arc<pipe::End>>>,
    readers: Mutex<HashMap<&'static str, mpsc::Sender<Letter<Bytes>>>>,
    acceptors: Mutex<HashMap<&'static str, mpsc::Sender<Pipe>>>,
    receipts: Mutex<HashMap<u64, Arc<Semaphore>>>,
    last_receipt: AtomicU64,
    /// Whether each channel has lately brought back a message of this replica's own.
    echoes: watch::Sender<[bool; 2]>,
}

/// The receipts for one frame, a permit each.
struct Receipts<'a> {
    bus: &'a Bus,
    number: u64,
    arrived: Arc<Semaphore>,
}

impl Bus {
    pub(crate) fn new(
        redis: Arc<Redis>,
        sealer: Arc<Sealer>,
    ) -> Result<(Arc<Self>, Outbox), CryptoFailed> {
        let (outbox, queue) = mpsc::channel(QUEUED);
        let peers = Peers::new(redis.settings.expected_replicas);
        let (pipes, readers, acceptors, receipts, last_receipt) = Default::default();
        let me = ReplicaId::random()?;
        let bus = Self {
            me,
            redis,
            sealer,
            outbox,
            peers,
            pipes,
            readers,
            acceptors,
            receipts,
            last_receipt,
            echoes: watch::Sender::default(),
        };
        Ok((Arc::new(bus), Outbox::new(queue)))
    }

    /// This replica.
    pub fn me(&self) -> ReplicaId {
        self.me
    }

    /// How many replicas there were when Redis was last there.
    pub fn size(&self) -> u64 {
        self.peers.size()
    }

    /// The other replicas.
    pub fn peers(&self) -> watch::Receiver<HashSet<ReplicaId>> {
        self.peers.living.subscribe()
    }

    /// The channels to subscribe to.
    pub(crate) fn channels(&self) -> [String; 2] {
        [self.channel(None), self.channel(Some(self.me))]
    }

    /// Channels belong to no database, so fleets in two of them are kept apart by its number.
    fn channel(&self, to: Option<ReplicaId>) -> String {
        let to = to.map_or("all".to_owned(), |to| to.to_string());
        self.redis.fleet_key("bus", format_args!("{}:{to}", self.redis.settings.database))
    }

    /// Introduces this replica, and returns when the others have answered.
    pub(crate) async fn join(&self) {
        _ = self.echoes.subscribe().wait_for(|echoes| *echoes == [true; 2]).await;
        self.broadcast(Frame::Joined, Bytes::new(), usize::MAX).await;
        self.peers.settle();
    }

    pub(crate) async fn leave(&self) {
        _ = self.publish(None, None, Frame::Left, Bytes::new()).await;
    }

    /// Publishes to all, and waits a short while for up to `most` receipts.
    async fn broadcast(&self, frame: Frame, body: Bytes, most: usize) {
        let receipts = self.expect_receipts();
        if let Ok(subscribers) = self.publish(None, Some(receipts.number), frame, body).await {
            _ = timeout(RECEIPT_TIME, receipts.wait_for(subscribers.saturating_sub(1).min(most)))
                .await;
        }
    }

    /// Returns how many subscribers Redis has handed the frame to.
    async fn publish(
        &self,
        to: Option<ReplicaId>,
        receipt: Option<u64>,
        frame: Frame,
        body: Bytes,
    ) -> Result<usize, Undelivered> {
        let (reached, count) = oneshot::channel();
        if !self.enqueue(Outgoing { to, receipt, frame, body, reached: Some(reached) }) {
            return Err(Undelivered::Surely);
        }
        count.await.unwrap_or(Err(Undelivered::Perhaps))
    }

    /// Publishes without waiting.
    fn post(&self, to: Option<ReplicaId>, frame: Frame) {
        self.enqueue(Outgoing { to, receipt: None, frame, body: Bytes::new(), reached: None });
    }

    fn enqueue(&self, frame: Outgoing) -> bool {
        self.redis.if_up(|link| {
            let queued = self.outbox.try_send(frame);
            queued.inspect_err(|_| link.fail("this replica has too much to publish")).is_ok()
        }) == Some(true)
    }

    fn expect_receipts(&self) -> Receipts<'_> {
        let number = self.last_receipt.fetch_add(1, Ordering::Relaxed);
        let arrived = Arc::new(Semaphore::new(0));
        self.receipts.lock().insert(number, arrived.clone());
        Receipts { bus: self, number, arrived }
    }
}

impl Receipts<'_> {
    async fn wait_for(&self, count: usize) {
        _ = self.arrived.acquire_many(count.try_into().unwrap_or(u32::MAX)).await;
    }
}

impl Drop for Receipts<'_> {
    fn drop(&mut self) {
        self.bus.receipts.lock().remove(&self.number);
    }
}
