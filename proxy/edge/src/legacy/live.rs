//! What a session has going on right now. A session with nothing going on has no entry.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use wyegate_gateway::{Listener, Visit};
use wyegate_policy::UserId;
use wyegate_store::Nonce;
use wyegate_upstream::InputRequest;
use wyegate_wire::{Json, Outcome};

/// How long subscriptions wait for a client whose GET stream is not open.
const LINGER: Duration = Duration::from_secs(300);

type SessionKey = (UserId, Nonce);

#[derive(Clone, Default)]
pub(crate) struct LiveSessions {
    table: Arc<Mutex<HashMap<SessionKey, Weak<Live>>>>,
    /// Calls whose connections are gone, which a stop must wait for too.
    pub(crate) unattended: TaskTracker,
}

pub(super) struct Live {
    key: SessionKey,
    sessions: LiveSessions,
    ended: CancellationToken,
    listener: OnceLock<Listener>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By a number of the proxy's, since nothing stops a client from repeating an id.
    calls: HashMap<u64, (Json, CancellationToken)>,
    /// Requests for input, by the id that the client was given.
    asks: HashMap<Json, InputRequest>,
    stream: Option<CancellationToken>,
    lingering: Option<AbortOnDropHandle<()>>,
}

/// A call's entry, which lets its client cancel it.
pub(super) struct Ticket {
    live: Arc<Live>,
    number: u64,
    pub(super) cancelled: CancellationToken,
}

impl LiveSessions {
    pub(super) fn get(&self, user: &UserId, session: Nonce) -> Arc<Live> {
        let (key, mut table) = ((user.clone(), session), self.table.lock());
        let entry = table.entry(key.clone()).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let (ended, listener, state) = Default::default();
            let live = Arc::new(Live { key, sessions: self.clone(), ended, listener, state });
            *entry = Arc::downgrade(&live);
            live
        })
    }
}

impl Live {
    pub(super) fn begin_call(self: &Arc<Self>, id: Json) -> Ticket {
        let (number, cancelled) = (next_number(), self.ended.child_token());
        self.state.lock().calls.insert(number, (id, cancelled.clone()));
        Ticket { live: self.clone(), number, cancelled }
    }

    pub(super) fn cancel(&self, id: &Json) {
        let state = self.state.lock();
        state
            .calls
            .values()
            .filter(|(call, _)| call == id)
            .for_each(|(_, cancelled)| cancelled.cancel());
    }

    /// Keeps a request until the client answers it, and returns the id to send it under.
    pub(super) fn ask(&self, request: InputRequest) -> Json {
        let id = Json::from(format!("wyegate-{}", next_number()).as_str());
        self.state.lock().asks.insert(id.clone(), request);
        id
    }

    /// An answer to nothing that is open, as a late one is, is dropped.
    pub(super) fn answer(&self, id: &Json, outcome: Outcome) {
        if let Some(request) = self.take_ask(id) {
            request.answer(outcome);
        }
    }

    pub(super) fn take_ask(&self, id: &Json) -> Option<InputRequest> {
        self.state.lock().asks.remove(id)
    }

    pub(super) fn listener(&self, visit: &Visit) -> &Listener {
        self.listener.get_or_init(|| visit.listen())
    }

    /// Makes a new GET stream the only one, and returns what will end it in turn.
    pub(super) fn begin_stream(&self) -> CancellationToken {
        let ended = self.ended.child_token();
        self.state.lock().stream.replace(ended.clone()).inspect(CancellationToken::cancel);
        ended
    }

    /// Keeps the session's subscriptions for a while, even if nothing else goes on.
    pub(super) fn linger(self: &Arc<Self>) {
        if self.listener.get().is_some_and(Listener::is_subscribed) {
            let live = self.clone();
            let task = tokio::spawn(async move {
                _ = tokio::time::timeout(LINGER, live.ended.cancelled()).await
            });
            self.state.lock().lingering = Some(AbortOnDropHandle::new(task));
        }
    }

    pub(super) fn finish_unattended(&self, call: impl Future<Output = ()> + Send + 'static) {
        self.sessions.unattended.spawn(call);
    }

    pub(super) fn end(&self) {
        self.ended.cancel();
    }
}

fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.live.state.lock().calls.remove(&self.number);
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        let mut table = self.sessions.table.lock();
        // A new request may already have put a successor in its place.
        if table.get(&self.key).is_some_and(|entry| entry.strong_count() == 0) {
            table.remove(&self.key);
        }
    }
}
