//! Where one tenant's upstreams meet its clients outside calls.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use wyegate_policy::{UpstreamId, UserId};
use wyegate_store::Nonce;

use crate::{Catalog, Mailbox, Notice};

/// The one user, or the one session of a user, that a link belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    pub(crate) user: UserId,
    pub(crate) scope: Scope,
}

/// Which of a user's clients a link serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    All,
    /// `None` is the clients that have no session.
    Session(Option<Nonce>),
}

impl Scope {
    fn covers(self, session: Option<Nonce>) -> bool {
        self == Self::All || self == Self::Session(session)
    }
}

/// A tenant's listening clients, and the catalogs that differ for single users.
#[derive(Default)]
pub struct Hub {
    version: AtomicU64,
    next_listener: AtomicU64,
    listeners: Mutex<HashMap<UserId, HashMap<u64, Listener>>>,
    personal: RwLock<HashMap<UserId, PersonalCatalogs>>,
}

type PersonalCatalogs = HashMap<(Scope, UpstreamId), Arc<Catalog>>;

struct Listener {
    session: Option<Nonce>,
    mailbox: Arc<Mailbox>,
}

/// Keeps a mailbox on the hub until it is dropped.
pub struct Listening {
    hub: Arc<Hub>,
    user: UserId,
    id: u64,
}

impl Hub {
    /// Rises whenever an upstream's base catalog is replaced.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub(crate) fn advance(&self) {
        self.version.fetch_add(1, Ordering::Release);
    }

    /// The catalogs that replace base ones for this client. Nearly always none.
    pub fn personal_catalogs(
        &self,
        user: &UserId,
        session: Option<Nonce>,
    ) -> Vec<(UpstreamId, Arc<Catalog>)> {
        let personal = self.personal.read();
        let own = personal
            .get(user)
            .into_iter()
            .flatten()
            .filter(|((scope, _), _)| scope.covers(session));
        own.map(|(&(_, upstream), catalog)| (upstream, catalog.clone())).collect()
    }

    pub(crate) fn set_personal_catalog(
        &self,
        owner: &Owner,
        upstream: UpstreamId,
        catalog: Option<Arc<Catalog>>,
    ) {
        let mut personal = self.personal.write();
        let own = personal.entry(owner.user.clone()).or_default();
        match catalog {
            Some(catalog) => own.insert((owner.scope, upstream), catalog),
            None => own.remove(&(owner.scope, upstream)),
        };
        if own.is_empty() {
            personal.remove(&owner.user);
        }
    }

    /// Posts to `mailbox` the tenant's list changes, and whatever this client's own links say.
    pub fn listen(
        self: &Arc<Self>,
        user: &UserId,
        session: Option<Nonce>,
        mailbox: Arc<Mailbox>,
    ) -> Listening {
        let id = self.next_listener.fetch_add(1, Ordering::Relaxed);
        self.listeners
            .lock()
            .entry(user.clone())
            .or_default()
            .insert(id, Listener { session, mailbox });
        Listening { hub: self.clone(), user: user.clone(), id }
    }

    pub(crate) fn tell_everyone(&self, from: UpstreamId, notice: &Notice) {
        for listener in self.listeners.lock().values().flat_map(HashMap::values) {
            listener.mailbox.post(from, notice.clone());
        }
    }

    pub(crate) fn tell(&self, owner: &Owner, from: UpstreamId, notice: &Notice) {
        let listeners = self.listeners.lock();
        let own = listeners.get(&owner.user).into_iter().flat_map(HashMap::values);
        for listener in own.filter(|listener| owner.scope.covers(listener.session)) {
            listener.mailbox.post(from, notice.clone());
        }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        let mut listeners = self.hub.listeners.lock();
        if let Some(own) = listeners.get_mut(&self.user) {
            own.remove(&self.id);
            if own.is_empty() {
                listeners.remove(&self.user);
            }
        }
    }
}
