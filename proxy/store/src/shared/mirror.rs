//! Keeps every replica's marks the same as Redis's.
//!
//! Each side fills in what the other lacks. So a mark made during an outage still arrives, and a
//! revocation outlives Redis's data for as long as one replica runs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;
use wyegate_policy::UserId;

use crate::local::{Mark, Marks};
use crate::{FINAL, Fleet, Nonce, Purpose, StoreError, Subject};

const BATCH: usize = 1000;

pub(crate) struct Mirror {
    fleet: Arc<Fleet>,
    marks: Arc<Marks>,
    tenants: Mutex<Vec<String>>,
    is_stale: Notify,
    /// The tokens whose marks here are newer than Redis's.
    unwritten: Mutex<HashSet<Nonce>>,
    pub(crate) ended: broadcast::Sender<(UserId, Nonce)>,
    /// Cancelled after the first load, or the first failure to connect.
    pub(crate) tried: CancellationToken,
}

#[derive(Deserialize, Serialize)]
enum News<M> {
    Marked(M),
    /// Redis may have marks of the sender's that it has not told of.
    Restored,
}

impl<M> Subject for News<M> {
    const NAME: &str = "marks";
}

impl Mirror {
    pub(crate) fn new(fleet: Arc<Fleet>, marks: Arc<Marks>) -> Arc<Self> {
        let (tenants, is_stale, unwritten, tried) = Default::default();
        Arc::new(Self {
            fleet,
            marks,
            tenants,
            is_stale,
            unwritten,
            ended: broadcast::Sender::new(4 * BATCH),
            tried,
        })
    }

    pub(crate) fn start(self: &Arc<Self>, tenants: Vec<String>) {
        *self.tenants.lock() = tenants;
        let (mirror, mut letters) = (self.clone(), self.fleet.bus().letters::<News<Mark>>());
        tokio::spawn(async move {
            while let Some(letter) = letters.next().await {
                match &letter.content {
                    News::Marked(mark) => mirror.learn(mark),
                    News::Restored => mirror.is_stale.notify_one(),
                }
            }
        });
        let mirror = self.clone();
        let mut doubts = self.fleet.doubts();
        let mut peers = self.fleet.bus().peers();
        tokio::spawn(async move {
            loop {
                // A replica can lose its link, or die, between writing a mark and telling of it.
                let mut has_news = tokio::select! {
                    _ = doubts.changed() => true,
                    _ = peers.changed(), if mirror.tried.is_cancelled() => false,
                    () = mirror.is_stale.notified(), if mirror.tried.is_cancelled() => false,
                };
                let tenants = mirror.tenants.lock().clone();
                for tenant in &tenants {
                    // If Redis has gone, its return brings this round again.
                    has_news |= mirror.reconcile(tenant).await.unwrap_or(false);
                }
                mirror.tried.cancel();
                if has_news {
                    mirror.fleet.bus().tell_all(&News::<Mark>::Restored).await;
                }
            }
        });
    }

    pub(crate) async fn set_tenants(&self, tenants: Vec<String>) {
        let before = std::mem::replace(&mut *self.tenants.lock(), tenants.clone());
        for tenant in tenants.iter().filter(|tenant| !before.contains(tenant)) {
            _ = self.reconcile(tenant).await;
        }
    }

    pub(crate) async fn share(&self, mark: &Mark) {
        if self.write(mark.user.tenant(), &[mark]).await.is_err() {
            self.unwritten.lock().insert(mark.token);
        } else if mark.value == FINAL {
            self.unwritten.lock().remove(&mark.token);
        }
        self.fleet.bus().tell_all(&News::Marked(mark)).await;
    }

    /// Whether Redis has yet to take this replica's mark on the token.
    pub(crate) fn is_unwritten(&self, token: Nonce) -> bool {
        self.unwritten.lock().contains(&token)
    }

    fn learn(&self, mark: &Mark) {
        let change = |before| (before != Some(FINAL)).then_some(mark.value);
        let is_known = self.marks.update(mark.key(), mark.ttl, change) == Ok(false);
        if !is_known && (mark.purpose, mark.value) == (Purpose::Session, FINAL) {
            _ = self.ended.send((mark.user.clone(), mark.token));
        }
    }

    /// Says whether Redis lacked any mark.
    pub(crate) async fn reconcile(&self, tenant: &str) -> Result<bool, StoreError> {
        let own = self.marks.of_tenant(tenant);
        let newer: Vec<&Mark> =
            own.iter().filter(|mark| self.unwritten.lock().contains(&mark.token)).collect();
        for batch in newer.chunks(BATCH) {
            self.write(tenant, batch).await?;
            batch.iter().for_each(|mark| _ = self.unwritten.lock().remove(&mark.token));
        }
        let (began, mut is_final_there) = (Instant::now(), HashMap::new());
        let (key, mut cursor) = (self.key(tenant), 0_u64);
        loop {
            let mut scan = redis::cmd("ZSCAN");
            let (next, stored): (u64, Vec<(String, f64)>) =
                self.fleet.redis.ask(scan.arg(&key).arg(cursor).arg("COUNT").arg(BATCH)).await?;
            for (member, score) in stored {
                let Some(mark) = decode(tenant, &member, score as u64) else { continue };
                is_final_there.insert(member, mark.value == FINAL);
                // A mark that has come since the scan began is the newer.
                if mark.value == FINAL || !self.marks.is_written_since(mark.key(), began) {
                    self.learn(&mark);
                }
            }
            cursor = next;
            if cursor == 0 {
                break;
            }
        }
        let is_lacking = |mark: &&Mark| {
            let there = is_final_there.get(&member(mark));
            mark.ttl.as_secs() > 0 && there.is_none_or(|is_final| !is_final && mark.value == FINAL)
        };
        let now = self.marks.of_tenant(tenant);
        let lacking: Vec<&Mark> = now.iter().filter(is_lacking).collect();
        for batch in lacking.chunks(BATCH) {
            self.write(tenant, batch).await?;
        }
        Ok(!lacking.is_empty() || !newer.is_empty())
    }

    async fn write(&self, tenant: &str, marks: &[&Mark]) -> Result<(), StoreError> {
        let (script, now) = (script!("mark.lua"), unix_time());
        let mut invocation = script.on(&[self.key(tenant)]);
        invocation.arg(now.as_secs());
        // Rounding up would revive one that has run out.
        for mark in marks.iter().filter(|mark| !mark.ttl.is_zero()) {
            let expires = (now + mark.ttl).as_secs_f64().ceil() as u64;
            invocation.arg(member(mark)).arg(expires * 256 + u64::from(mark.value));
        }
        self.fleet.redis.run(script, &invocation).await
    }

    fn key(&self, tenant: &str) -> String {
        self.fleet.redis.key(tenant, "marks", "all")
    }
}

fn member(mark: &Mark) -> String {
    let [_, issuer, subject] = mark.user.parts();
    serde_json::json!([issuer, subject, mark.purpose, mark.token]).to_string()
}

fn decode(tenant: &str, member: &str, score: u64) -> Option<Mark> {
    let (issuer, subject, purpose, token): (String, String, _, _) =
        serde_json::from_str(member).ok()?;
    let ttl = Duration::from_secs(score / 256).checked_sub(unix_time())?;
    Some(Mark {
        user: UserId::new(tenant, &issuer, &subject),
        purpose,
        token,
        value: score as u8,
        ttl,
    })
}

fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
