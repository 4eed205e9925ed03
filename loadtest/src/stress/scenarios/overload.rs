//! Five times the calls that the proxy can serve, for lack of places and for lack of CPU.

use std::iter::repeat_n;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use futures::stream::{FuturesUnordered, TryStreamExt};
use serde_json::json;
use tokio::time::{Instant, interval};

use crate::procfs::{self, CpuTimes};
use crate::stress::act::{Act, Era, Via};
use crate::stress::client::Client;
use crate::stress::ledger::Outcome;
use crate::stress::load::{Times, pile_up, repeat};
use crate::stress::replica::Replica;
use crate::stress::report::{MIB, Report};
use crate::stress::rig::{Rig, config};

const FACTOR: usize = 5;
/// Arrivals past these are not sent, which the report shows as a lower rate.
const MOST_UNDER_WAY: usize = 1000;
const QUICK: Duration = Duration::from_millis(100);

/// The calls of one phase.
struct Phase<'a> {
    client: &'a Client,
    act: Act,
    answered: Times,
    refused: Times,
}

pub(super) async fn play(rig: &Rig, report: &mut Report) -> Result<()> {
    overload(rig, report, "Slow calls", Act::Work, 64).await?;
    overload(rig, report, "Costly calls", Act::Links, 8).await
}

async fn overload(
    rig: &Rig,
    report: &mut Report,
    name: &str,
    act: Act,
    places: usize,
) -> Result<()> {
    let mut tenant = rig.tenant("only")?;
    // A child's memory would count as the proxy's.
    tenant.set(&[Via::Child], "enabled", json!(false));
    let replica = Replica::start(rig, &config(&[&tenant], json!({ "requests": places }))).await?;
    let client = &rig.client(&tenant, Era::Modern);

    let burst = repeat_n((client, Via::Modern), FACTOR * places);
    let admitted = pile_up(&tenant, burst, places, async { Ok(()) }).await?;
    ensure!(admitted == places, "a lone tenant got {admitted} of {places} places");

    let (phase, began, cpu) =
        (Phase::new(client, act), Instant::now(), CpuTimes::of(replica.id())?);
    let caller = |_| repeat(rig.duration / 6, || phase.call(Instant::now()));
    try_join_all((0..places).map(caller)).await?;
    let peak = phase.answered.count() as f64 / began.elapsed().as_secs_f64();
    let cores = CpuTimes::of(replica.id())?.since(&cpu).div_duration_f64(began.elapsed());
    report.note(format!("{name}: peak"), format!("{peak:.0}/s, on {cores:.2} of a core"));
    let memory = procfs::peak_bytes(replica.id())?;

    let (phase, began) = (Phase::new(client, act), Instant::now());
    phase.arrive(peak * FACTOR as f64, rig.duration / 3).await?;
    let [useful, refused] = [&phase.answered, &phase.refused]
        .map(|it| it.count() as f64 / began.elapsed().as_secs_f64());
    let (offered, share) = ((useful + refused) / peak, 100.0 * useful / peak);
    let figure = format!("{:.0}/s, {offered:.1} times the peak", useful + refused);
    report.judge(format!("{name}: offered"), figure, "at least 4.8 times", offered >= 4.8);
    let figure = format!("{useful:.0}/s, {share:.0}% of the peak");
    report.judge(format!("{name}: answered"), figure, "above 80%", share > 80.0);
    let p99 = phase.refused.p99();
    let figure = p99.map_or("none".into(), |p99| format!("{p99:.1?}"));
    let is_quick = p99.is_some_and(|p99| p99 < QUICK);
    report.judge(format!("{name}: p99 of refusals"), figure, format!("under {QUICK:?}"), is_quick);
    let memory = [memory, procfs::peak_bytes(replica.id())?];
    report.judge_memory(format!("{name}: most memory"), memory, 32 * MIB);
    Ok(())
}

impl<'a> Phase<'a> {
    fn new(client: &'a Client, act: Act) -> Self {
        Self { client, act, answered: Times::default(), refused: Times::default() }
    }

    /// Its time counts from when it was `due`, however late it is sent.
    async fn call(&self, due: Instant) -> Result<()> {
        match self.client.call(Via::Modern, self.act).await {
            Outcome::Answered => self.answered.add(due),
            Outcome::Refused(bound) if bound == "bounds.requests" => self.refused.add(due),
            other => bail!("a call ended as {other:?}"),
        }
        Ok(())
    }

    /// At a fixed rate, whatever becomes of the earlier calls.
    async fn arrive(&self, per_second: f64, duration: Duration) -> Result<()> {
        let (mut ticks, mut calls) = (interval(Duration::from_millis(1)), FuturesUnordered::new());
        let (began, gap) = (Instant::now(), Duration::from_secs_f64(1.0 / per_second.max(1.0)));
        let mut due = began;
        while due < began + duration {
            tokio::select! {
                ended = calls.try_next(), if !calls.is_empty() => { ended?; }
                _ = ticks.tick() => while due <= Instant::now() {
                    if calls.len() < MOST_UNDER_WAY {
                        calls.push(self.call(due));
                    }
                    due += gap;
                },
            }
        }
        calls.try_collect().await
    }
}
