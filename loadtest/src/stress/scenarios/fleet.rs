//! Three replicas relay sampling while they, Redis and upstreams are killed, two at a time.

use std::cell::Cell;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures::future::{join_all, try_join_all};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::procfs;
use crate::stress::act::{Act, Era, Via};
use crate::stress::client::Client;
use crate::stress::ledger::Outcome;
use crate::stress::levels::Levels;
use crate::stress::load::{THINKING_TIME, repeat, until};
use crate::stress::redis::Redis;
use crate::stress::replica::Replica;
use crate::stress::report::Report;
use crate::stress::rig::{Rig, Tenant, fleet_config};

const REPLICAS: usize = 3;
/// For each pairing of a client's era and an upstream.
const USERS: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Replica,
    Redis,
    Modern,
    Legacy,
    Children,
    Reload,
}

struct Fleet<'a> {
    rig: &'a Rig,
    tenant: Tenant,
    redis: Redis,
    replicas: Vec<Replica>,
    rng: Rng,
}

struct User {
    client: Client,
    via: Via,
    /// Calls with sampling that have been answered since the last one that was not.
    streak: Cell<usize>,
}

pub(super) async fn play(rig: &Rig, report: &mut Report) -> Result<()> {
    let mut fleet = Fleet::start(rig).await?;
    let pairings = Era::BOTH.into_iter().flat_map(|era| Via::ALL.map(|via| (era, via)));
    let user = |(era, via)| User { client: rig.client(&fleet.tenant, era), via, streak: 0.into() };
    let users: Vec<_> = pairings.flat_map(|pairing| [pairing; USERS]).map(user).collect();

    let (is_over, mut faults, mut slowest) = (Cell::new(false), 0, Duration::ZERO);
    let havoc = async {
        recovery(&users).await?;
        repeat(rig.duration, async || {
            let mut deck = Fault::ALL;
            fleet.rng.shuffle(&mut deck);
            for pair in deck.chunks(2) {
                fleet.suffer(pair).await.with_context(|| format!("during {pair:?}"))?;
                let took = recovery(&users).await.with_context(|| format!("after {pair:?}"))?;
                (faults, slowest) = (faults + pair.len(), slowest.max(took));
            }
            Ok(())
        })
        .await
    };
    let havoc = async { (havoc.await, is_over.set(true)).0 };
    tokio::join!(havoc, join_all(users.iter().map(|user| user.run(&is_over)))).0?;

    try_join_all(fleet.replicas.iter().map(Levels::when_idle)).await?;
    report.note("Kills and reloads", faults);
    report.note("Longest time until every user is served again", format!("{slowest:.1?}"));
    Ok(())
}

/// Waits until each user has had several calls in a row answered, which takes every replica.
async fn recovery(users: &[User]) -> Result<Duration> {
    let began = Instant::now();
    users.iter().for_each(|user| user.streak.set(0));
    until("every user to be served", async || {
        let unserved = users.iter().filter(|user| user.streak.get() < REPLICAS);
        let unserved: Vec<_> = unserved.map(|user| user.via).collect();
        ensure!(unserved.is_empty(), "users of {unserved:?} are not");
        Ok(began.elapsed())
    })
    .await
}

impl Fault {
    const ALL: [Self; 6] =
        [Self::Replica, Self::Redis, Self::Modern, Self::Legacy, Self::Children, Self::Reload];
}

impl User {
    async fn run(&self, is_over: &Cell<bool>) {
        while !is_over.get() {
            self.client.call(self.via, Act::Answer).await;
            let is_answered = self.client.call(self.via, Act::Sample).await == Outcome::Answered;
            self.streak.set(if is_answered { self.streak.get() + 1 } else { 0 });
            sleep(THINKING_TIME).await;
        }
    }
}

impl<'a> Fleet<'a> {
    async fn start(rig: &'a Rig) -> Result<Self> {
        let mut tenant = rig.tenant("only")?;
        tenant.limit();
        tenant.set(&[Via::Modern, Via::Legacy], "breaker", json!({ "cooldown": 1 }));
        let redis = Redis::start(rig).await?;
        let mut fleet = Self { rig, tenant, redis, replicas: Vec::new(), rng: rig.rng() };
        let config = fleet.config();
        fleet.replicas = try_join_all((0..REPLICAS).map(|_| Replica::start(rig, &config))).await?;
        Ok(fleet)
    }

    fn config(&self) -> Value {
        // An answer that is sent during an outage may never arrive.
        fleet_config(&self.tenant, json!({ "input_timeout": 3 }), &self.redis)
    }

    async fn suffer(&mut self, faults: &[Fault]) -> Result<()> {
        for fault in faults {
            self.inflict(*fault).await?;
            sleep(Duration::from_millis(self.rng.u64(..700))).await;
        }
        for fault in faults {
            match fault {
                Fault::Replica => {
                    self.replicas.push(Replica::start(self.rig, &self.config()).await?)
                }
                Fault::Redis => self.redis.revive().await?,
                Fault::Modern => self.tenant.modern.revive()?,
                Fault::Legacy => self.tenant.legacy.revive()?,
                Fault::Children | Fault::Reload => {}
            }
        }
        Ok(())
    }

    async fn inflict(&mut self, fault: Fault) -> Result<()> {
        match fault {
            Fault::Replica => drop(self.replicas.remove(self.rng.usize(..REPLICAS))),
            Fault::Redis => self.redis.kill().await?,
            Fault::Modern => self.tenant.modern.kill().await,
            Fault::Legacy => self.tenant.legacy.kill().await,
            Fault::Children => self.replicas.iter().try_for_each(kill_children)?,
            Fault::Reload => {
                // Every upstream has then changed, and connects afresh.
                let change = json!({ "change": self.rng.u64(..).to_string() });
                self.tenant.set(&[Via::Modern, Via::Legacy], "headers", change.clone());
                self.tenant.set(&[Via::Child], "env", change);
                let config = self.config();
                try_join_all(self.replicas.iter().map(|replica| replica.reload(&config))).await?;
            }
        }
        Ok(())
    }
}

fn kill_children(replica: &Replica) -> Result<()> {
    for process in procfs::family(replica.id())? {
        let command = fs::read_to_string(format!("/proc/{process}/cmdline")).unwrap_or_default();
        if command.contains("child.py") {
            // It may just have ended as idle.
            _ = kill_process(process, Signal::KILL);
        }
    }
    Ok(())
}
