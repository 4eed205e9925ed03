//! Which replica has each stateful link.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use moka::sync::Cache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use wyegate_config::OnOutage;
use wyegate_store::{Fleet, LEASE_RENEWAL, Letters, Name, ReplicaId, Subject};
use wyegate_upstream::{Failure, Owner, Upstream};

use crate::{Refusal, Visit};

/// An owner that cannot be reached for this long is displaced. One that is only reconnecting to
/// Redis is back sooner.
const PATIENCE: Duration = Duration::from_secs(1);
const RETRY_EVERY: Duration = Duration::from_millis(25);
const LONGEST_SEARCH: Duration = Duration::from_secs(10);
/// After the others know that a replica is leaving, time for what they had just sent to arrive.
const LAST_CALLS: Duration = Duration::from_millis(200);
const MOST_KNOWN: u64 = 100_000;

pub(super) struct Owners {
    fleet: Arc<Fleet>,
    held: Mutex<HashMap<Name, Arc<Held>>>,
    /// Only hints: a replica that no longer has a link declines its calls.
    elsewhere: Cache<Name, ReplicaId>,
    /// Told when `held` changes, since the catalogs of those links are the ones to share.
    changes: watch::Sender<()>,
    is_draining: AtomicBool,
}

/// A stateful link, by the same name on every replica.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) tenant: String,
    pub(super) upstream: Arc<Upstream>,
    pub(super) owner: Option<Owner>,
    pub(super) name: Name,
}

/// A link that is this replica's. Its lease is renewed while it is connected or this is in use.
pub(crate) struct Held {
    pub(super) link: Link,
    /// Another replica has it now, or may take it.
    pub(super) lost: CancellationToken,
    /// It was begun without Redis, and so gives way to a link that another replica had before.
    is_stand_in: AtomicBool,
}

/// The sender has given up its links. A call sent to it now might never hear that it was declined.
#[derive(Deserialize, Serialize)]
pub(super) struct Leaving;

impl Subject for Leaving {
    const NAME: &str = "leaving";
}

pub(super) enum Place {
    Here(Arc<Held>),
    There(ReplicaId),
}

/// Looks for a link's replica, as often as the last one fails to take the request.
pub(super) struct Search<'a> {
    owners: &'a Owners,
    link: Link,
    began: Instant,
    /// The last answer, and since when it has been.
    tried: Option<(ReplicaId, Instant)>,
}

impl Owners {
    pub(super) fn new(fleet: Arc<Fleet>, changes: watch::Sender<()>) -> Self {
        let (held, is_draining) = Default::default();
        Self { fleet, held, elsewhere: Cache::new(MOST_KNOWN), changes, is_draining }
    }

    pub(super) fn search(&self, visit: &Visit, upstream: &Arc<Upstream>) -> Search<'_> {
        Search {
            owners: self,
            link: Link::new(visit, upstream),
            began: Instant::now(),
            tried: None,
        }
    }

    /// The link for a request that another replica has passed on, unless it should look again.
    pub(super) async fn claim(&self, visit: &Visit, upstream: &Arc<Upstream>) -> Option<Arc<Held>> {
        let link = Link::new(visit, upstream);
        self.elsewhere.invalidate(&link.name);
        match self.is_draining() {
            true => None,
            false => self.locate(&link, None).await.ok()?.here(),
        }
    }

    pub(super) fn held(&self) -> Vec<Arc<Held>> {
        self.held.lock().values().cloned().collect()
    }

    pub(super) fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Acquire)
    }

    async fn locate(&self, link: &Link, gone: Option<ReplicaId>) -> Result<Place, Refusal> {
        let held = self.held.lock().get(&link.name).cloned();
        match held {
            // The lease is still this replica's, and goes to the successor's link.
            Some(held) if held.link.upstream.is_retired() && !link.upstream.is_retired() => {
                self.let_go(|other| Arc::ptr_eq(other, &held));
            }
            Some(held) => return Ok(Place::Here(held)),
            None => {}
        }
        if let Some(replica) = self.elsewhere.get(&link.name).filter(|_| self.fleet.is_up()) {
            return Ok(Place::There(replica));
        }
        let me = self.fleet.bus().me();
        let holder = match self.is_draining() {
            true => self
                .fleet
                .give_up_lease(&link.tenant, link.name)
                .await
                .map(|other| other.filter(|&other| Some(other) != gone)),
            false => self.fleet.take_lease(&link.tenant, link.name, gone).await.map(Some),
        };
        match holder {
            Ok(Some(replica)) if replica != me => {
                self.elsewhere.insert(link.name, replica);
                Ok(Place::There(replica))
            }
            Err(_) if self.fleet.on_outage() == OnOutage::Deny => Err(Refusal::StoreUnavailable),
            holder => Ok(Place::Here(self.hold(link, holder.is_err()))),
        }
    }

    fn hold(&self, link: &Link, is_stand_in: bool) -> Arc<Held> {
        let new = || {
            let lost = CancellationToken::new();
            Arc::new(Held { link: link.clone(), lost, is_stand_in: is_stand_in.into() })
        };
        let mut held = self.held.lock();
        if self.is_draining() {
            return new();
        }
        self.changes.send_replace(());
        held.entry(link.name).or_insert_with(new).clone()
    }

    pub(super) async fn renew_for_ever(&self) {
        let mut doubts = self.fleet.doubts();
        loop {
            let was_up = self.fleet.is_up();
            // Every other replica has then had the time to claim what it had.
            let is_settled = timeout(LEASE_RENEWAL, doubts.changed()).await.is_err() && was_up;
            // An idle link's lease runs out by itself.
            self.let_go(|held| {
                Arc::strong_count(held) == 1
                    && !held.link.upstream.is_linked(held.link.owner.as_ref())
            });
            let mut due = self.held();
            due.retain(|held| is_settled || !held.is_stand_in.load(Ordering::Relaxed));
            join_all(due.iter().map(|held| self.renew(held))).await;
        }
    }

    async fn renew(&self, Held { link, is_stand_in, .. }: &Held) {
        let holder = self.fleet.take_lease(&link.tenant, link.name, None).await;
        is_stand_in.fetch_and(holder.is_err(), Ordering::Relaxed);
        if self.is_draining() {
            _ = self.fleet.give_up_lease(&link.tenant, link.name).await;
        } else if holder.is_ok_and(|holder| holder != self.fleet.bus().me()) {
            let lost = self.held.lock().remove(&link.name);
            if let Some(held) = lost {
                held.lost.cancel();
            }
            self.changes.send_replace(());
        }
    }

    pub(super) async fn give_up_all(&self) {
        self.is_draining.store(true, Ordering::Release);
        let all = self.let_go(|_| true);
        join_all(
            all.iter().map(|held| self.fleet.give_up_lease(&held.link.tenant, held.link.name)),
        )
        .await;
    }

    pub(super) async fn say_farewell(&self) {
        self.fleet.bus().tell_all(&Leaving).await;
        sleep(LAST_CALLS).await;
    }

    pub(super) async fn hear_farewells(&self, mut letters: Letters<Leaving>) {
        while let Some(_letter) = letters.next().await {
            self.elsewhere.invalidate_all();
        }
    }

    fn let_go(&self, which: impl Fn(&Arc<Held>) -> bool) -> Vec<Arc<Held>> {
        let gone: Vec<_> =
            self.held.lock().extract_if(|_, held| which(held)).map(|(_, held)| held).collect();
        gone.iter().for_each(|held| held.lost.cancel());
        self.changes.send_if_modified(|()| !gone.is_empty());
        gone
    }
}

impl Link {
    fn new(visit: &Visit, upstream: &Arc<Upstream>) -> Self {
        let (tenant, owner) = (visit.tenant.name(), upstream.link_for(visit.user(), visit.session));
        let (user, session) = owner.as_ref().map(Owner::parts).unzip();
        let [_, issuer, subject] = user.map(|user| user.parts()).unwrap_or_default();
        let session = session.flatten().map(|session| session.to_string()).unwrap_or_default();
        let name = Name::of([tenant, &upstream.settings().name, issuer, subject, &session]);
        Self { tenant: tenant.to_owned(), upstream: upstream.clone(), owner, name }
    }
}

impl Place {
    fn here(self) -> Option<Arc<Held>> {
        if let Self::Here(held) = self { Some(held) } else { None }
    }
}

impl Search<'_> {
    pub(super) async fn next(&mut self) -> Result<Place, Refusal> {
        if self.began.elapsed() > LONGEST_SEARCH {
            let failure = Failure::NotSent("no replica takes its calls".into());
            return Err(Refusal::failed(&self.link.upstream, failure));
        }
        if self.tried.is_some() {
            sleep(RETRY_EVERY).await;
            self.owners.elsewhere.invalidate(&self.link.name);
        }
        let gone =
            self.tried.filter(|(_, since)| since.elapsed() >= PATIENCE).map(|(replica, _)| replica);
        let place = self.owners.locate(&self.link, gone).await?;
        if let Place::There(replica) = place {
            self.tried = self
                .tried
                .filter(|&(tried, _)| tried == replica)
                .or(Some((replica, Instant::now())));
        }
        Ok(place)
    }
}

impl Drop for Held {
    /// The last call on a link that has moved is over, so its child here has no more use.
    fn drop(&mut self) {
        if let Some(owner) = &self.link.owner {
            self.link.upstream.unlink(owner);
        }
    }
}
