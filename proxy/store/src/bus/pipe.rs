//! A conversation between two replicas: messages of any size, in order, at the reader's pace.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::frame::Frame;
use super::{Bus, QUEUED, ReplicaId, Subject};
use crate::Nonce;

const CHUNK: usize = 128 << 10;
/// A chunk of this size or more waits for a lane, and for its receipt.
const LARGE: usize = 4 << 10;
/// A writer waits while so much is unread.
const WINDOW: usize = 256 << 10;

/// The other end has closed the pipe or is gone, or Redis is.
#[derive(Debug)]
pub struct Broken;

/// How certain it is that a message did not arrive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undelivered {
    /// Nobody can have acted on it.
    Surely,
    /// Somebody may have.
    Perhaps,
}

/// One end of a conversation. Dropping it closes both.
pub struct Pipe {
    bus: Arc<Bus>,
    id: Nonce,
    end: Arc<End>,
    /// Held for a whole message, so that the chunks of two do not mix.
    writing: tokio::sync::Mutex<()>,
}

/// What the bus fills in.
pub(super) struct End {
    pub(super) peer: ReplicaId,
    pub(super) closed: CancellationToken,
    state: Mutex<State>,
    readable: Notify,
    writable: Notify,
}

#[derive(Default)]
struct State {
    partial: Vec<u8>,
    messages: VecDeque<Vec<u8>>,
    /// Read here, and not yet reported.
    read: usize,
    /// Written here, and not yet reported as read.
    unread: usize,
}

impl Bus {
    /// Opens a pipe to a replica, with its first message.
    pub async fn open<T: Subject + Serialize>(
        self: &Arc<Self>,
        to: ReplicaId,
        first: &T,
    ) -> Result<Pipe, Undelivered> {
        let pipe = Pipe::new(self, Nonce::random().map_err(|_| Undelivered::Surely)?, to);
        pipe.write(first, Some(T::NAME)).await.map(|()| pipe)
    }

    /// The pipes that others open on a subject from now on. Each subject has one acceptor.
    pub fn accept<T: Subject>(&self) -> mpsc::Receiver<Pipe> {
        let (acceptor, pipes) = mpsc::channel(QUEUED);
        self.acceptors.lock().insert(T::NAME, acceptor);
        pipes
    }
}

impl Pipe {
    pub(super) fn new(bus: &Arc<Bus>, id: Nonce, peer: ReplicaId) -> Self {
        let (closed, state, readable, writable) = Default::default();
        let end = Arc::new(End { peer, closed, state, readable, writable });
        bus.pipes.lock().insert(id, end.clone());
        Self { bus: bus.clone(), id, end, writing: tokio::sync::Mutex::default() }
    }

    /// Sends a message. If the future is dropped halfway, the pipe must be too.
    pub async fn send(&self, message: &impl Serialize) -> Result<(), Broken> {
        self.write(message, None).await.map_err(|_| Broken)
    }

    /// The next message, also if it came just before the close. Dropping the future loses nothing.
    pub async fn receive<T: DeserializeOwned>(&self) -> Result<T, Broken> {
        loop {
            let is_closed = self.end.closed.is_cancelled();
            if let Some(message) = self.pop() {
                return serde_json::from_slice(&message).map_err(|_| Broken);
            }
            if is_closed {
                return Err(Broken);
            }
            self.end.closed.run_until_cancelled(self.end.readable.notified()).await;
        }
    }

    /// Resolves when nothing more can be sent.
    pub async fn closed(&self) {
        self.end.closed.cancelled().await;
    }

    fn pop(&self) -> Option<Vec<u8>> {
        let mut state = self.end.state.lock();
        let message = state.messages.pop_front()?;
        state.read += message.len();
        let report = (state.read >= WINDOW / 2).then(|| std::mem::take(&mut state.read));
        drop(state);
        if let Some(read) = report {
            self.bus.post(Some(self.end.peer), Frame::Read(self.id, read));
        }
        Some(message)
    }

    async fn write(
        &self,
        message: &impl Serialize,
        mut opens: Option<&str>,
    ) -> Result<(), Undelivered> {
        let mut rest = Bytes::from(serde_json::to_vec(message).map_err(|_| Undelivered::Surely)?);
        let _writing = self.writing.lock().await;
        while self.end.state.lock().unread >= WINDOW {
            self.unless_closed(self.end.writable.notified()).await?;
        }
        self.end.state.lock().unread += rest.len();
        loop {
            let chunk = rest.split_to(rest.len().min(CHUNK));
            let (opens, is_last) = (opens.take().map(str::to_owned), rest.is_empty());
            match self.write_chunk(Frame::Chunk { pipe: self.id, opens, is_last }, chunk).await {
                Ok(()) if is_last => return Ok(()),
                Ok(()) => {}
                // Half a message is none.
                Err(doubt) => return Err(if is_last { doubt } else { Undelivered::Surely }),
            }
        }
    }

    async fn write_chunk(&self, frame: Frame, chunk: Bytes) -> Result<(), Undelivered> {
        let (bus, peer) = (&self.bus, self.end.peer);
        let lanes = bus
            .peers
            .lanes(peer)
            .filter(|_| !self.end.closed.is_cancelled())
            .ok_or(Undelivered::Surely)?;
        let lane = match chunk.len() {
            LARGE.. => Some((self.unless_closed(lanes.acquire()).await?, bus.expect_receipts())),
            _ => None,
        };
        let receipt = lane.as_ref().map(|(_, receipts)| receipts.number);
        if bus.publish(Some(peer), receipt, frame, chunk).await? == 0 {
            return Err(Undelivered::Surely);
        }
        if let Some((_, receipts)) = &lane {
            // A close may be the answer to this very chunk, so the next read or write reports it.
            _ = self.unless_closed(receipts.wait_for(1)).await;
        }
        Ok(())
    }

    async fn unless_closed<T>(&self, wait: impl Future<Output = T>) -> Result<T, Undelivered> {
        self.end.closed.run_until_cancelled(wait).await.ok_or(Undelivered::Surely)
    }
}

impl End {
    pub(super) fn take_chunk(&self, chunk: &[u8], is_last: bool) {
        let mut state = self.state.lock();
        state.partial.extend_from_slice(chunk);
        if is_last {
            let message = std::mem::take(&mut state.partial);
            state.messages.push_back(message);
            self.readable.notify_one();
        }
    }

    pub(super) fn note_read(&self, bytes: usize) {
        let mut state = self.state.lock();
        state.unread = state.unread.saturating_sub(bytes);
        self.writable.notify_one();
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.bus.pipes.lock().remove(&self.id);
        self.bus.post(Some(self.end.peer), Frame::Close(self.id));
    }
}
