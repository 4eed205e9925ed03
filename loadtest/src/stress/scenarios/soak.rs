//! Users come to two replicas, each of them once, and must leave nothing behind.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use fastrand::Rng;
use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::procfs;
use crate::stress::act::{Act, Era, Via};
use crate::stress::ledger::Outcome;
use crate::stress::levels::Levels;
use crate::stress::load::{THINKING_TIME, must_work, repeat, until};
use crate::stress::redis::Redis;
use crate::stress::replica::Replica;
use crate::stress::report::{MIB, Report};
use crate::stress::rig::{Rig, Tenant, fleet_config};

const USERS_AT_ONCE: usize = 4;
const CALLS_OF_A_USER: usize = 20;
/// In seconds, of a session and of a question. Redis keeps their marks for as long.
const LIFETIME: u64 = 10;
const MOST_BETWEEN_RELOADS: Duration = Duration::from_secs(30);

struct Soak<'a> {
    rig: &'a Rig,
    tenant: Tenant,
    config: Value,
    replicas: Vec<Replica>,
}

pub(super) async fn play(rig: &Rig, report: &mut Report) -> Result<()> {
    let (mut tenant, redis) = (rig.tenant("only")?, Redis::start(rig).await?);
    tenant.limit();
    let bounds = json!({ "session_lifetime": LIFETIME, "input_timeout": LIFETIME });
    let config = fleet_config(&tenant, bounds, &redis);
    let replicas = try_join_all([(); 2].map(|()| Replica::start(rig, &config))).await?;
    let soak = Soak { rig, tenant, config, replicas };
    let before = try_join_all(soak.replicas.iter().map(Levels::when_idle)).await?;
    let (keys, mut rng) = (redis.keys().await?, rig.rng());

    // The first calls bring in code and fill the allocator's pools, which is no leak.
    let mut users = soak.load(rig.duration / 10, &mut rng).await?;
    let memory = soak.memory().await?;
    users += soak.load(rig.duration * 9 / 10, &mut rng).await?;
    report.note("Users", users);
    ensure!(redis.keys().await? > keys, "the load has put nothing in Redis");

    for (replica, before) in soak.replicas.iter().zip(before) {
        let after = before.regained(replica).await?;
        report.judge("A replica afterwards", after, format!("at most {before}"), true);
    }
    let left = until("Redis's keys to expire", async || {
        let left = redis.keys().await?;
        ensure!(left <= keys, "it had {keys}, and has {left}");
        Ok(left)
    });
    report.judge("Keys in Redis afterwards", left.await?, format!("at most {keys}"), true);
    for memory in memory.into_iter().zip(soak.memory().await?) {
        report.judge_memory("A replica's memory, from a tenth of the way", memory.into(), 4 * MIB);
    }
    Ok(())
}

impl Soak<'_> {
    /// Returns how many users came.
    async fn load(&self, duration: Duration, rng: &mut Rng) -> Result<usize> {
        let seats = [(); USERS_AT_ONCE].map(|()| rng.fork()).map(async |mut rng| {
            let mut users = 0;
            repeat(duration, async || self.visit(&mut rng).await.map(|()| users += 1)).await?;
            anyhow::Ok(users)
        });
        let reloads = repeat(duration, async || {
            sleep((duration / 2).min(MOST_BETWEEN_RELOADS)).await;
            let mut config = self.config.clone();
            let change = json!({ "change": rng.u64(..).to_string() });
            config["tenants"]["only"]["upstreams"][Via::Modern.name()]["headers"] = change;
            try_join_all(self.replicas.iter().map(|it| it.reload(&config))).await.map(drop)
        });
        Ok(tokio::try_join!(try_join_all(seats), reloads)?.0.iter().sum())
    }

    async fn visit(&self, rng: &mut Rng) -> Result<()> {
        let failed = |outcome: Outcome| anyhow!("a stream or a session ended as {outcome:?}");
        let client = self.rig.client(&self.tenant, Era::BOTH[rng.usize(..2)]);
        // Starting a child is the costly part, so not every user has one.
        let upstreams = &Via::ALL[..if rng.u8(..4) == 0 { 3 } else { 2 }];
        let began = Instant::now();
        let _news = client.listen().await.map_err(failed)?;
        // On a busy machine, so that no session ends in the middle of a call.
        let has_time = |_: &usize| began.elapsed().as_secs() < LIFETIME / 3;
        for _ in (0..CALLS_OF_A_USER).take_while(has_time) {
            let act = if rng.bool() { Act::Answer } else { Act::Sample };
            must_work(&client, upstreams[rng.usize(..upstreams.len())], act).await?;
            sleep(THINKING_TIME).await;
        }
        if rng.bool() {
            return client.end_session().await.map_err(failed);
        }
        // It leaves without a word, and with a question open.
        _ = client.abandon(upstreams[rng.usize(..upstreams.len())], Act::Sample).await;
        Ok(())
    }

    async fn memory(&self) -> Result<Vec<u64>> {
        try_join_all(self.replicas.iter().map(Levels::when_idle)).await?;
        self.replicas.iter().map(|replica| procfs::anonymous_bytes(replica.id())).collect()
    }
}
