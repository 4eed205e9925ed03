//! Limits' counters in Redis, and the leases on their slots.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval};

use super::{LEASE_RENEWAL, LEASE_TIME, Redis, millis};
use crate::limiter::Verdict;
use crate::{Amount, Charge, ReplicaId, StoreError};

/// Releases that wait for Redis to come back. The slots of any more run out by themselves.
const MOST_UNSENT: usize = 1 << 16;

pub(crate) struct SharedMeters {
    redis: Arc<Redis>,
    me: ReplicaId,
    leases: Mutex<Leases>,
    has_ended: Notify,
}

#[derive(Default)]
struct Leases {
    last: u64,
    held: HashMap<u64, Held>,
    ended: Vec<(u64, Vec<String>)>,
}

struct Held {
    keys: Vec<String>,
    /// Until then a renewal could put a call in a slot that it is about to be refused.
    is_decided: bool,
}

/// A call's slots in Redis. They are renewed until this is dropped.
pub(crate) struct SlotLease {
    meters: Arc<SharedMeters>,
    number: u64,
}

impl SharedMeters {
    pub(crate) fn new(redis: Arc<Redis>, me: ReplicaId) -> Arc<Self> {
        Arc::new(Self { redis, me, leases: Mutex::default(), has_ended: Notify::new() })
    }

    /// One round trip. There is a lease even if Redis is away, so that it learns of the call later.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        tenant: &str,
        charges: &[Charge],
    ) -> (Result<Verdict, StoreError>, Option<SlotLease>) {
        let is_slot = |charge: &Charge| matches!(charge.amount, Amount::Slot(_));
        let key = |charge: &Charge| {
            self.redis.key(tenant, if is_slot(charge) { "slots" } else { "rate" }, charge.meter)
        };
        let keys: Vec<String> = charges.iter().map(key).collect();
        let script = script!("admit.lua");
        let mut invocation = script.on(&keys);

        // First, so that the slots are freed even if the caller hangs up during the round trip.
        let slots = keys.into_iter().zip(charges).filter(|(_, charge)| is_slot(charge));
        let lease = self.lease(slots.map(|(key, _)| key).collect());
        invocation
            .arg(lease.as_ref().map(|lease| self.lease_name(lease.number)).unwrap_or_default());
        invocation.arg(millis(LEASE_TIME));
        for charge in charges {
            match charge.amount {
                Amount::Slot(most) => invocation.arg(0).arg(most).arg(1),
                Amount::Tokens(rate, cost) => invocation
                    .arg(rate.period.as_micros() as f64 / rate.count as f64)
                    .arg(rate.burst)
                    .arg(cost),
            };
            invocation.arg(u64::try_from(charge.wait.as_micros()).unwrap_or(u64::MAX));
        }
        let verdict =
            self.redis.run(script, &invocation).await.map(|(blocker, wait): (usize, u64)| {
                let wait = Duration::from_micros(wait);
                blocker
                    .checked_sub(1)
                    .map_or(Verdict::Admitted(wait), |index| Verdict::Refused(index, wait))
            });
        if let Some(lease) = &lease {
            let held = &mut self.leases.lock().held;
            match verdict {
                Ok(Verdict::Refused(..)) => _ = held.remove(&lease.number),
                _ => _ = held.entry(lease.number).and_modify(|held| held.is_decided = true),
            }
        }
        (verdict, lease)
    }

    fn lease(self: &Arc<Self>, keys: Vec<String>) -> Option<SlotLease> {
        (!keys.is_empty()).then(|| {
            let mut leases = self.leases.lock();
            leases.last += 1;
            let number = leases.last;
            leases.held.insert(number, Held { keys, is_decided: false });
            SlotLease { meters: self.clone(), number }
        })
    }

    fn lease_name(&self, number: u64) -> String {
        format!("{}-{number}", self.me)
    }

    pub(crate) fn start(self: &Arc<Self>) {
        let (meters, mut doubts) = (self.clone(), self.redis.doubts.subscribe());
        tokio::spawn(async move {
            let mut renewals = interval(LEASE_RENEWAL);
            renewals.set_missed_tick_behavior(MissedTickBehavior::Delay);
            // No release waits for the round trip of an earlier one.
            let mut sending = FuturesUnordered::new();
            loop {
                tokio::select! {
                    biased;
                    Some(()) = sending.next() => {}
                    () = meters.has_ended.notified() => sending.push(meters.send(false)),
                    _ = renewals.tick() => sending.push(meters.send(true)),
                    _ = doubts.changed() => sending.push(meters.send(true)),
                }
            }
        });
    }

    async fn send(&self, renews: bool) {
        if !self.redis.is_up() {
            return;
        }
        let (ended, renewed) = {
            let mut leases = self.leases.lock();
            let held = renews.then(|| leases.held.iter().filter(|(_, held)| held.is_decided));
            let held: Vec<_> = held
                .into_iter()
                .flatten()
                .map(|(&number, held)| (number, held.keys.clone()))
                .collect();
            (std::mem::take(&mut leases.ended), held)
        };
        tokio::join!(
            join_all(ended.into_iter().map(|(number, keys)| self.release(number, keys))),
            join_all(renewed.into_iter().map(|(number, keys)| self.renew(number, keys))),
        );
    }

    async fn release(&self, number: u64, keys: Vec<String>) {
        let name = self.lease_name(number);
        let release =
            async |key| self.redis.ask::<()>(redis::cmd("ZREM").arg(key).arg(&name)).await;
        if join_all(keys.iter().map(release)).await.iter().any(Result::is_err) {
            self.leases.lock().end(number, keys);
        }
    }

    async fn renew(&self, number: u64, keys: Vec<String>) {
        let script = script!("renew.lua");
        _ = self
            .redis
            .run::<()>(
                script,
                script.on(&keys).arg(self.lease_name(number)).arg(millis(LEASE_TIME)),
            )
            .await;
        // Its release may have overtaken this.
        if !self.leases.lock().held.contains_key(&number) {
            self.release(number, keys).await;
        }
    }

    /// For a replica that is stopping, with calls that it has cut off.
    pub(crate) async fn release_all(&self) {
        let held = std::mem::take(&mut self.leases.lock().held);
        held.into_iter().for_each(|(number, held)| self.leases.lock().end(number, held.keys));
        self.send(false).await;
    }
}

impl Leases {
    fn end(&mut self, number: u64, keys: Vec<String>) {
        if self.ended.len() < MOST_UNSENT {
            self.ended.push((number, keys));
        }
    }
}

impl Drop for SlotLease {
    fn drop(&mut self) {
        let mut leases = self.meters.leases.lock();
        if let Some(held) = leases.held.remove(&self.number) {
            leases.end(self.number, held.keys);
            self.meters.has_ended.notify_one();
        }
    }
}
