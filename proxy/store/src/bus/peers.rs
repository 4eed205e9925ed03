//! The other replicas, as this one has heard of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::ReplicaId;
use super::frame::FRAME_TIME;

/// A replica that has been silent for so many seconds is gone.
const SILENCE: u64 = 5;
/// Large chunks on their way to one replica. Redis drops a subscriber that is 32 MB behind.
const CHUNKS_IN_FLIGHT: usize = 4;

pub(super) struct Peers {
    table: Mutex<HashMap<ReplicaId, Peer>>,
    pub(super) living: watch::Sender<HashSet<ReplicaId>>,
    /// This replica included.
    size: AtomicU64,
}

struct Peer {
    last_number: u64,
    /// Counted only while Redis is there, so an outage keeps the last known size.
    silent_seconds: u64,
    lanes: Arc<Semaphore>,
}

impl Peers {
    pub(super) fn new(expected: usize) -> Self {
        Self {
            table: Mutex::default(),
            living: watch::Sender::default(),
            size: AtomicU64::new(expected as u64),
        }
    }

    pub(super) fn size(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    /// Notes a frame, and says whether it is a new one.
    pub(super) fn hear(&self, from: ReplicaId, number: u64) -> bool {
        let mut table = self.table.lock();
        let peer = table.entry(from).or_insert_with(|| Peer {
            last_number: 0,
            silent_seconds: SILENCE,
            lanes: Arc::new(Semaphore::new(CHUNKS_IN_FLIGHT)),
        });
        if number <= peer.last_number {
            return false;
        }
        peer.last_number = number;
        if std::mem::take(&mut peer.silent_seconds) >= SILENCE {
            self.recount(&table);
        }
        true
    }

    pub(super) fn part_with(&self, replica: ReplicaId) {
        let mut table = self.table.lock();
        table.entry(replica).and_modify(|peer| peer.silent_seconds = SILENCE);
        self.recount(&table);
    }

    /// Lets a second pass, and returns those who are gone with it.
    pub(super) fn tick(&self) -> Vec<ReplicaId> {
        let mut table = self.table.lock();
        table.values_mut().for_each(|peer| peer.silent_seconds += 1);
        // Until its frames have expired, a replica's number still stops their replay.
        table.retain(|_, peer| peer.silent_seconds < 2 * FRAME_TIME.as_secs());
        self.recount(&table);
        table.iter().filter(|(_, peer)| peer.silent_seconds == SILENCE).map(|(&id, _)| id).collect()
    }

    /// Replaces the expected size with the one that has been seen.
    pub(super) fn settle(&self) {
        self.recount(&self.table.lock());
    }

    /// Places for large chunks to a replica, unless it is gone.
    pub(super) fn lanes(&self, to: ReplicaId) -> Option<Arc<Semaphore>> {
        self.table
            .lock()
            .get(&to)
            .filter(|peer| peer.silent_seconds < SILENCE)
            .map(|peer| peer.lanes.clone())
    }

    fn recount(&self, table: &HashMap<ReplicaId, Peer>) {
        let living: HashSet<_> = table
            .iter()
            .filter(|(_, peer)| peer.silent_seconds < SILENCE)
            .map(|(&id, _)| id)
            .collect();
        self.size.store(living.len() as u64 + 1, Ordering::Relaxed);
        self.living.send_if_modified(|known| std::mem::replace(known, living) != *known);
    }
}
