//! Limits' counters, in memory. `shared/admit.lua` is the same arithmetic in Redis.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use wyegate_policy::Rate;

use crate::limiter::Verdict;
use crate::{Amount, Charge, Name};

#[derive(Default)]
pub(crate) struct Meters(Mutex<Table>);

#[derive(Default)]
struct Table {
    buckets: HashMap<Name, Bucket>,
    /// How many are taken.
    slots: HashMap<Name, u64>,
}

/// How much has been taken and not yet replenished.
struct Bucket {
    used: f64,
    at: Instant,
    /// Seconds in which one is replenished.
    interval: f64,
}

impl Meters {
    /// Takes every charge or none, from one of `shares` equal parts of each limit.
    pub(crate) fn admit(&self, charges: &[Charge], shares: u64) -> Verdict {
        let (now, mut table) = (Instant::now(), self.0.lock());
        // The same order of precedence as in the script.
        let (mut delay, mut worst) = (0.0_f64, None);
        for (index, charge) in charges.iter().enumerate() {
            let patience = charge.wait.as_secs_f64();
            let blocked = match charge.amount {
                Amount::Slot(most) => {
                    let taken = table.slots.get(&charge.meter).copied().unwrap_or(0);
                    (taken >= (most / shares).max(1)).then_some(-patience)
                }
                Amount::Tokens(rate, cost) => {
                    let (interval, size) = share(rate, shares);
                    let wait = (table.used(charge.meter, now) + cost as f64 - size) * interval;
                    delay = delay.max(wait);
                    (wait > patience).then_some(wait)
                }
            };
            if blocked > worst.map(|(_, wait)| wait) {
                worst = blocked.map(|wait| (index, wait));
            }
        }
        let time =
            |seconds: f64| Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
        if let Some((index, wait)) = worst {
            return Verdict::Refused(index, time(wait));
        }
        table.take(charges, shares, f64::INFINITY, now);
        Verdict::Admitted(time(delay))
    }

    /// Notes what Redis has admitted, so that an outage does not start with full buckets.
    pub(crate) fn record(&self, charges: &[Charge], shares: u64) {
        self.0.lock().take(charges, shares, 1.0, Instant::now());
    }

    pub(crate) fn release(&self, meters: &[Name]) {
        let mut table = self.0.lock();
        for meter in meters {
            match table.slots.get_mut(meter) {
                Some(taken @ 2..) => *taken -= 1,
                _ => _ = table.slots.remove(meter),
            }
        }
    }

    /// A full bucket is as good as none.
    pub(crate) fn sweep(&self) {
        let now = Instant::now();
        self.0.lock().buckets.retain(|_, bucket| bucket.used_at(now) > 0.0);
    }
}

impl Table {
    fn used(&self, meter: Name, now: Instant) -> f64 {
        self.buckets.get(&meter).map_or(0.0, |bucket| bucket.used_at(now))
    }

    /// No bucket goes further down than `most_sizes` times what it holds.
    fn take(&mut self, charges: &[Charge], shares: u64, most_sizes: f64, now: Instant) {
        for charge in charges {
            match charge.amount {
                Amount::Slot(_) => *self.slots.entry(charge.meter).or_default() += 1,
                Amount::Tokens(rate, cost) => {
                    let (interval, size) = share(rate, shares);
                    let used =
                        (self.used(charge.meter, now) + cost as f64).clamp(0.0, size * most_sizes);
                    self.buckets.insert(charge.meter, Bucket { used, at: now, interval });
                }
            }
        }
    }
}

impl Bucket {
    fn used_at(&self, now: Instant) -> f64 {
        (self.used - (now - self.at).as_secs_f64() / self.interval).max(0.0)
    }
}

/// The interval and the size of one share of a bucket.
fn share(rate: Rate, shares: u64) -> (f64, f64) {
    let interval = rate.period.as_secs_f64() * shares as f64 / rate.count as f64;
    (interval, (rate.burst / shares).max(1) as f64)
}
