//! Idle connections take every file descriptor, and then leave.

use std::cell::Cell;

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use serde_json::json;
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::stress::act::{Act, Era, Via};
use crate::stress::client::Client;
use crate::stress::ledger::Outcome;
use crate::stress::levels::Levels;
use crate::stress::load::{THINKING_TIME, Times, all_must_work, must_work, repeat, until};
use crate::stress::replica::Replica;
use crate::stress::report::Report;
use crate::stress::rig::{Rig, config};

const FILES: u64 = 128;
const CLIENTS: usize = 12;

pub(super) async fn play(rig: &Rig, report: &mut Report) -> Result<()> {
    let tenant = rig.tenant("only")?;
    // Or the proxy would soon close the idle connections by itself.
    let config = config(&[&tenant], json!({ "header_timeout": "1d" }));
    let replica = Replica::start_with_files(rig, &config, FILES).await?;
    let before = Levels::when_idle(&replica).await?;
    // In turn, so that each has a connection to the proxy, and that has few to its upstream.
    let clients: Vec<_> = (0..CLIENTS).map(|_| rig.client(&tenant, Era::Modern)).collect();
    for client in &clients {
        must_work(client, Via::Modern, Act::Answer).await?;
    }

    let idlers = try_join_all((0..FILES).map(|_| TcpStream::connect(replica.address()))).await?;
    until("the descriptors to run out", async || {
        ensure!(replica.has_logged("cannot accept a connection")?, "it still accepts");
        Ok(())
    })
    .await?;
    let refused = Cell::new(0);
    let callers = clients.iter().zip(Via::ALL.into_iter().cycle());
    let caller = async |(client, via)| repeat(rig.duration, || call(client, via, &refused)).await;
    try_join_all(callers.map(caller)).await?;
    ensure!(refused.get() > 0, "no call has lacked a descriptor");
    for blame in ["breaker is open", "upstream is down"] {
        ensure!(!replica.has_logged(blame)?, "for its own lack, the proxy has logged {blame:?}");
    }
    drop((idlers, clients));

    let after = before.regained(&replica).await?;
    report.judge("Afterwards", after, format!("at most {before}"), true);
    for era in Era::BOTH {
        all_must_work(&rig.client(&tenant, era), &Times::default()).await?;
    }
    Ok(())
}

async fn call(client: &Client, via: Via, refused: &Cell<usize>) -> Result<()> {
    match client.call(via, if via == Via::Child { Act::Answer } else { Act::Work }).await {
        Outcome::Answered => {}
        Outcome::Refused(reason) if reason == "upstream_busy" => refused.set(refused.get() + 1),
        other => bail!("a call to {via:?} ended as {other:?}"),
    }
    sleep(THINKING_TIME).await;
    Ok(())
}
