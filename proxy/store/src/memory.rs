//! The in-process store.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use wyegate_policy::UserId;

use crate::{Nonce, Purpose};

/// A fact about one sealed token of one user.
#[derive(Clone, Copy, Debug)]
pub struct Key<'a> {
    /// Whose token it is.
    pub user: &'a UserId,
    /// What kind of token. Each kind has a quota of its own.
    pub purpose: Purpose,
    /// Which token.
    pub token: Nonce,
}

/// The user has as many records as they may. Forgetting one could bring a token back to life,
/// so the new one is refused.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("this user has too many used tokens on record")]
pub struct Full;

/// Small records that expire, with a quota for each user so that none can crowd out another.
#[derive(Debug)]
pub struct Store {
    quota: usize,
    users: RwLock<HashMap<(UserId, Purpose), Marks>>,
    /// When each counter's window ends, and its count.
    counters: Mutex<HashMap<String, (Instant, usize)>>,
}

#[derive(Debug, Default)]
struct Marks {
    values: HashMap<Nonce, (u8, Instant)>,
    by_expiry: BTreeSet<(Instant, [u8; 12])>,
}

impl Store {
    /// A store that keeps at most `quota` records for each user and purpose.
    pub fn new(quota: usize) -> Self {
        Self { quota, users: RwLock::default(), counters: Mutex::default() }
    }

    /// Uses a token up. Only the first claim within `ttl` returns `true`.
    pub async fn claim(&self, key: Key<'_>, ttl: Duration) -> Result<bool, Full> {
        self.update(key, ttl, |before| before.is_none().then_some(0))
    }

    /// Gives up a claim, so that the token can be used again.
    pub async fn release(&self, key: Key<'_>) {
        _ = self.update(key, Duration::ZERO, |before| before);
    }

    /// Puts a mark on a token for `ttl`, unless it bears [`u8::MAX`], which is final.
    pub async fn mark(&self, key: Key<'_>, mark: u8, ttl: Duration) -> Result<(), Full> {
        self.update(key, ttl, |before| (before != Some(u8::MAX)).then_some(mark)).map(drop)
    }

    /// The mark on a token. It never waits, because every legacy request asks.
    pub fn marked(&self, key: Key<'_>) -> Option<u8> {
        let &(mark, expires) =
            self.users.read().get(&(key.user.clone(), key.purpose))?.values.get(&key.token)?;
        (expires > Instant::now()).then_some(mark)
    }

    /// Counts one more under `name`, and returns the count since its `window` began.
    ///
    /// Counters are never freed, so there must be only so many names.
    pub async fn count(&self, name: &str, window: Duration) -> usize {
        let (now, mut counters) = (Instant::now(), self.counters.lock());
        let (ends, count) = counters.entry(name.to_owned()).or_insert((now, 0));
        if *ends <= now {
            (*ends, *count) = (now + window, 0);
        }
        *count += 1;
        *count
    }

    /// Frees what has expired. Call it now and then.
    pub fn sweep(&self) {
        let now = Instant::now();
        self.users.write().retain(|_, records| {
            records.expire(now);
            !records.values.is_empty()
        });
    }

    /// Stores what `change` makes of the current value, if anything, and says whether it did.
    fn update(
        &self,
        key: Key<'_>,
        ttl: Duration,
        change: impl FnOnce(Option<u8>) -> Option<u8>,
    ) -> Result<bool, Full> {
        let now = Instant::now();
        let mut users = self.users.write();
        let records = users.entry((key.user.clone(), key.purpose)).or_default();
        records.expire(now);
        let before = records.values.get(&key.token).copied();
        let Some(value) = change(before.map(|(value, _)| value)) else { return Ok(false) };
        match before {
            Some((_, expires)) => _ = records.by_expiry.remove(&(expires, key.token.0)),
            None if records.values.len() >= self.quota => return Err(Full),
            None => {}
        }
        records.values.insert(key.token, (value, now + ttl));
        records.by_expiry.insert((now + ttl, key.token.0));
        Ok(true)
    }
}

impl Marks {
    fn expire(&mut self, now: Instant) {
        while let Some(&(expires, token)) = self.by_expiry.first()
            && expires <= now
        {
            self.by_expiry.pop_first();
            self.values.remove(&Nonce(token));
        }
    }
}
