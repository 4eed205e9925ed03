//! One tenant takes all that it can, and another's calls must all work.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};
use futures::future::{join_all, try_join_all};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::stress::act::{Act, Era, Via};
use crate::stress::ledger::Outcome;
use crate::stress::load::{
    PATIENCE, THINKING_TIME, Times, all_must_work, beside, must_work, pile_up, repeat, until,
};
use crate::stress::replica::Replica;
use crate::stress::report::Report;
use crate::stress::rig::{Rig, Tenant, config};

const REQUESTS: usize = 64;
const CONNECTIONS: usize = 256;
const CHILDREN: usize = 16;
const PARKED_CALLS: usize = 32;

pub(super) async fn flood(rig: &Rig, report: &mut Report) -> Result<()> {
    let (mut loud, calm) = (rig.tenant("loud")?, rig.tenant("calm")?);
    loud.set(&[Via::Child], "idle_timeout", json!("1h"));
    let bounds = json!({
        "requests": REQUESTS,
        "connections": CONNECTIONS,
        "children": CHILDREN,
        "parked_calls": PARKED_CALLS,
    });
    let replica = Replica::start(rig, &config(&[&loud, &calm], bounds)).await?;

    let parked = park(rig, &loud, &replica).await?;
    let children = start_children(rig, &loud).await?;
    beside(rig, &calm, report, hammer(rig, &loud, &calm)).await?;

    for (what, held, bound) in
        [("Parked calls", parked, PARKED_CALLS), ("Children", children, CHILDREN)]
    {
        ensure!(
            (1..=bound / 2).contains(&held),
            "{what}: the flooding tenant got {held} of {bound}"
        );
        report.judge(format!("{what} that it got"), format!("{held} of {bound}"), "half", true);
    }
    Ok(())
}

/// Tries for every place, with calls whose questions it never answers.
async fn park(rig: &Rig, tenant: &Tenant, replica: &Replica) -> Result<usize> {
    let client = rig.client(tenant, Era::Modern);
    for _ in 0..PARKED_CALLS {
        let parked = async { client.abandon(Via::Legacy, Act::Sample).await?.finish().await };
        parked.await.map_err(|outcome| anyhow!("a call to park ended as {outcome:?}"))?;
    }
    Ok(replica.metrics().await?.gauge("wyegate_parked_calls")?.try_into()?)
}

async fn start_children(rig: &Rig, tenant: &Tenant) -> Result<usize> {
    let user = async |_| rig.client(tenant, Era::Modern).call(Via::Child, Act::Answer).await;
    let outcomes = join_all((0..CHILDREN).map(user)).await;
    Ok(outcomes.iter().filter(|outcome| **outcome == Outcome::Answered).count())
}

/// With more connections than its share, each of which calls again the moment it is refused.
async fn hammer(rig: &Rig, loud: &Tenant, calm: &Tenant) -> Result<()> {
    let (met, is_over) = (RefCell::new(BTreeSet::new()), Cell::new(false));
    let caller = async |_| {
        let client = rig.client(loud, Era::Modern);
        while !is_over.get() {
            match client.call(Via::Modern, Act::Work).await {
                Outcome::Answered => {}
                Outcome::Refused(bound) => _ = met.borrow_mut().insert(bound),
                other => bail!("a call of the flood ended as {other:?}"),
            }
        }
        Ok(())
    };
    let newcomers = async {
        until("the flood to meet its bounds", async || {
            let met = met.borrow();
            ensure!(met.iter().eq(["bounds.connections", "bounds.requests"]), "it has met {met:?}");
            Ok(())
        })
        .await?;
        // Unlike the bystanders, each needs a new connection.
        repeat(rig.duration, async || {
            sleep(THINKING_TIME).await;
            must_work(&rig.client(calm, Era::Legacy), Via::Modern, Act::Sample).await
        })
        .await?;
        is_over.set(true);
        Ok(())
    };
    tokio::try_join!(try_join_all((0..CONNECTIONS / 2 + 16).map(caller)), newcomers).map(drop)
}

pub(super) async fn hung(rig: &Rig, report: &mut Report) -> Result<()> {
    let (mut stuck, calm) = (rig.tenant("stuck")?, rig.tenant("calm")?);
    stuck.set(&[Via::Modern, Via::Legacy], "connect_timeout", json!("1h"));
    let _replica =
        Replica::start(rig, &config(&[&stuck, &calm], json!({ "requests": REQUESTS }))).await?;
    // At the legacy upstream, it is each user's handshake that hangs.
    let users: Vec<_> = (0..5 * REQUESTS).map(|_| rig.client(&stuck, Era::Modern)).collect();
    let (began, mut most) = (Instant::now(), 0);

    // In spells, since a call that hangs for longer than its client waits would count as lost.
    while most == 0 || began.elapsed() < rig.duration {
        let spell = sleep(rig.duration.saturating_sub(began.elapsed()).min(PATIENCE / 3));
        let hang = beside(rig, &calm, report, async {
            spell.await;
            Ok(())
        });
        let calls = users.iter().zip([Via::Modern, Via::Legacy].into_iter().cycle());
        let held = pile_up(&stuck, calls, REQUESTS / 2, hang).await?;
        ensure!(held > 0, "no call has hung");
        most = most.max(held);
    }
    report.judge("Calls that hung", format!("{most}, with {REQUESTS} places"), "half", true);
    all_must_work(&users[0], &Times::default()).await
}
