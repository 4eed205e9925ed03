//! Upstreams that stall, flood or die in mid-message.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;

use crate::procfs;
use crate::stress::act::{Act, Era, Via};
use crate::stress::ledger::Outcome;
use crate::stress::levels::Levels;
use crate::stress::load::{beside, repeat, until};
use crate::stress::replica::Replica;
use crate::stress::report::{MIB, Report};
use crate::stress::rig::{Rig, Tenant, config};

const FAULTS: [Act; 4] = [Act::Stall, Act::Flood, Act::Swell, Act::Die];

pub(super) async fn play(rig: &Rig, report: &mut Report) -> Result<()> {
    let (mut faulty, calm) = (rig.tenant("faulty")?, rig.tenant("calm")?);
    faulty.set(&Via::ALL, "timeout", json!(2));
    // It would spare the proxy most of the faults.
    faulty.set(&[Via::Modern, Via::Legacy], "breaker", json!({ "enabled": false }));
    let bounds = json!({ "upstream_message_size": "1MiB" });
    let replica = Replica::start(rig, &config(&[&faulty, &calm], bounds)).await?;
    let before = Levels::when_idle(&replica).await?;
    let memory = procfs::peak_bytes(replica.id())?;

    let mut rng = rig.rng();
    let rounds = repeat(rig.duration, async || {
        let cases = Via::ALL.into_iter().flat_map(|via| FAULTS.map(|act| (via, act)));
        let era = |is_modern| if is_modern { Era::Modern } else { Era::Legacy };
        let calls = cases.map(|(via, act)| suffer(rig, &faulty, era(rng.bool()), via, act));
        try_join_all(calls).await.map(drop)
    });
    beside(rig, &calm, report, rounds).await?;

    let after = before.regained(&replica).await?;
    report.judge("Afterwards", after, format!("at most {before}"), true);
    report.judge_memory("Most memory", [memory, procfs::peak_bytes(replica.id())?], 64 * MIB);
    Ok(())
}

/// The call must fail, and the same user's next ones must come to work.
async fn suffer(rig: &Rig, tenant: &Tenant, era: Era, via: Via, act: Act) -> Result<()> {
    let reason = match act {
        Act::Swell => "upstream_error",
        Act::Die => "outcome_unknown",
        _ => "timeout",
    };
    // On a busy machine a call's time can be over before it has met its fault.
    let client = until("a call to meet its fault", async || {
        let client = rig.client(tenant, era);
        let order = client.begin(act);
        let outcome = client.pursue(via, order).await;
        rig.hear_children()?;
        let has_met = rig.ledger.has_run(order.call) && outcome == Outcome::Failed(reason.into());
        ensure!(has_met, "{act:?} at {via:?} ended as {outcome:?}");
        Ok(client)
    });
    let client = client.await?;

    // A child that floods reads no more. It is replaced only once a probe has waited out
    // `connect_timeout`, which would hold up every round.
    if (via, act) == (Via::Child, Act::Flood) {
        return Ok(());
    }
    until("calls to work again", async || {
        let outcome = client.call(via, Act::Sample).await;
        ensure!(outcome == Outcome::Answered, "after {act:?} at {via:?}: {outcome:?}");
        Ok(())
    })
    .await
}
