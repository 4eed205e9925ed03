//! Live calls to legacy upstreams, kept while their modern clients find input.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tokio_util::task::task_tracker::TaskTrackerToken;
use wyegate_policy::UserId;
use wyegate_store::Nonce;
use wyegate_upstream::InputRequest;

use crate::running::Work;

/// A client that declines to answer just never comes back, so the oldest makes way for a new one.
const MOST_PER_USER: usize = 256;

/// A call, and the requests that it waits on.
pub(crate) struct Waiting {
    pub(crate) work: Box<Work>,
    pub(crate) requests: Vec<InputRequest>,
    /// In a fleet the answer can come through another replica, so a drain waits for it.
    pub(crate) _awaited: Option<TaskTrackerToken>,
}

/// Each call is under the name of its `requestState`, and is cancelled when that expires.
#[derive(Clone, Default)]
pub(crate) struct Parked(Arc<Mutex<HashMap<UserId, IndexMap<Nonce, Place>>>>);

struct Place {
    waiting: Waiting,
    _expiry: AbortOnDropHandle<()>,
}

impl Parked {
    pub(crate) fn put(&self, user: &UserId, token: Nonce, waiting: Waiting, lifetime: Duration) {
        let mut users = self.0.lock();
        let (parked, owner) = (self.clone(), user.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(lifetime).await;
            parked.take(&owner, token);
        });
        let own = users.entry(user.clone()).or_default();
        if own.len() >= MOST_PER_USER {
            own.shift_remove_index(0);
        }
        own.insert(token, Place { waiting, _expiry: AbortOnDropHandle::new(expiry) });
    }

    pub(crate) fn take(&self, user: &UserId, token: Nonce) -> Option<Waiting> {
        let mut users = self.0.lock();
        let own = users.get_mut(user)?;
        let place = own.shift_remove(&token)?;
        if own.is_empty() {
            users.remove(user);
        }
        Some(place.waiting)
    }
}
