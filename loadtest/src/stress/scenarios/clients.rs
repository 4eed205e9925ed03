//! Clients that read slowly, send slowly or vanish.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use fastrand::Rng;
use futures::future::try_join_all;
use memchr::memmem;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::stress::act::{Act, Era, Via};
use crate::stress::client::Client;
use crate::stress::ledger::Outcome;
use crate::stress::levels::Levels;
use crate::stress::load::{PATIENCE, beside, must_work, repeat};
use crate::stress::replica::Replica;
use crate::stress::report::Report;
use crate::stress::rig::{Rig, Tenant, config};

/// In seconds, for a head, a body, a reader, an answer and a call that nobody awaits.
const DEADLINE: u64 = 5;
/// Of each kind of sender at once.
const SENDERS: usize = 20;
/// A whole head or body takes far longer than [`DEADLINE`].
const DRIP: Duration = Duration::from_millis(200);

pub(super) async fn play(rig: &Rig, report: &mut Report) -> Result<()> {
    let (mut rude, calm) = (rig.tenant("rude")?, rig.tenant("calm")?);
    // A legacy client that vanishes cancels nothing, so there only these end its call.
    rude.set(&[Via::Legacy, Via::Child], "timeout", json!(DEADLINE));
    rude.set(&Via::ALL, "sampling", json!({ "timeout": DEADLINE }));
    rude.set(&[Via::Legacy], "breaker", json!({ "enabled": false }));
    rude.set(&[Via::Modern], "timeout", json!("1h"));
    let bounds = json!({ "header_timeout": DEADLINE, "body_timeout": DEADLINE });
    let replica = Replica::start(rig, &config(&[&rude, &calm], bounds)).await?;
    let before = Levels::when_idle(&replica).await?;

    // They keep their connections open to the end, so it is the proxy that has to let go.
    let (deaf, mut unread) = (Era::BOTH.map(|era| rig.client(&rude, era)), Vec::new());
    let mut rng = rig.rng();
    let rounds = repeat(rig.duration, async || {
        dawdle(rig, &rude, replica.address()).await?;
        for (client, act) in [(0, Act::Large), (1, Act::Large), (0, Act::Flood)] {
            let reply = deaf[client].abandon(Via::Modern, act).await;
            unread.push(reply.map_err(|outcome| anyhow!("an unread call ended as {outcome:?}"))?);
        }
        offend(rig, &rude, replica.address(), &mut rng).await
    });
    beside(rig, &calm, report, rounds).await?;

    let after = before.regained(&replica).await?;
    report.judge("Afterwards", after, format!("at most {before}"), true);
    Ok(())
}

/// Clients that are slow but within the bounds, and must be answered.
async fn dawdle(rig: &Rig, tenant: &Tenant, address: SocketAddr) -> Result<()> {
    let sender = &rig.client(tenant, Era::Modern);
    try_join_all((0..SENDERS).map(|_| trickle(sender, address))).await?;
    for era in Era::BOTH {
        let mut reader = rig.client(tenant, era);
        reader.pause = Duration::from_millis(20);
        must_work(&reader, Via::Modern, Act::Large).await.context("a slow reader")?;
    }
    Ok(())
}

/// Clients that never finish.
async fn offend(rig: &Rig, tenant: &Tenant, address: SocketAddr, rng: &mut Rng) -> Result<()> {
    let sender = &rig.client(tenant, Era::Modern);
    let leavers = Era::BOTH.map(|era| vanish(rig.client(tenant, era), era, rng.fork()));
    let drippers = (0..2 * SENDERS).map(|number| drip(rig, sender, address, number < SENDERS));
    let breakers = (0..SENDERS).map(|_| break_off(rig, sender, address, rng.f64(), rng.bool()));
    let breakers = try_join_all(breakers);
    tokio::try_join!(try_join_all(leavers), try_join_all(drippers), breakers).map(drop)
}

/// Sends a byte at a time, until the proxy hangs up.
async fn drip(rig: &Rig, client: &Client, address: SocketAddr, has_head: bool) -> Result<()> {
    let order = client.begin(Act::Answer);
    let [head, body] = client.spell(Via::Modern, order).await?;
    let (mut reader, mut writer) = TcpStream::connect(address).await?.into_split();
    let dripping = async {
        if has_head {
            writer.write_all(&head).await?;
        }
        for byte in if has_head { body } else { head } {
            writer.write_u8(byte).await?;
            sleep(DRIP).await;
        }
        std::future::pending::<std::io::Result<()>>().await
    };
    let mut reply = Vec::new();
    tokio::select! {
        _ = dripping => {}
        closed = timeout(PATIENCE, reader.read_to_end(&mut reply)) => {
            _ = closed.context("a slow sender was never cut off")?;
        }
    }
    let bound = if has_head { "bounds.body_timeout" } else { "bounds.header_timeout" };
    rig.ledger.end(order.call, Outcome::Refused(bound.into()));
    Ok(())
}

/// Sends in many pieces, but in time.
async fn trickle(client: &Client, address: SocketAddr) -> Result<()> {
    let order = client.begin(Act::Answer);
    let (mut socket, mut reply) = (TcpStream::connect(address).await?, Vec::new());
    socket.set_nodelay(true)?;
    for piece in client.spell(Via::Modern, order).await?.concat().chunks(97) {
        socket.write_all(piece).await?;
        sleep(Duration::from_millis(10)).await;
    }
    timeout(PATIENCE, socket.read_to_end(&mut reply)).await??;
    let head = memmem::find(&reply, b"\r\n\r\n").context("a slow sender got no reply")?;
    let outcome = client.conclude(order, &reply[head..]);
    ensure!(outcome == Outcome::Answered, "a slow sender's call ended as {outcome:?}");
    Ok(())
}

/// Sends the part `cut` of a request, which must then not run.
async fn break_off(
    rig: &Rig,
    client: &Client,
    address: SocketAddr,
    cut: f64,
    is_reset: bool,
) -> Result<()> {
    let order = client.begin(Act::Answer);
    let request = client.spell(Via::Modern, order).await?.concat();
    let mut socket = TcpStream::connect(address).await?;
    socket.write_all(&request[..(cut * (request.len() - 1) as f64) as usize]).await?;
    if is_reset {
        socket.set_zero_linger()?;
    }
    rig.ledger.end(order.call, Outcome::Refused("broken off".into()));
    Ok(())
}

/// Hangs up while it waits, while it is asked, and while it is answered.
async fn vanish(client: Client, era: Era, mut rng: Rng) -> Result<()> {
    for via in Via::ALL {
        drop(client.abandon(via, Act::Sample).await);
    }
    // At the modern upstream nothing but the hanging up can end these.
    let via = if era == Era::Modern { Via::Modern } else { Via::Legacy };
    for _ in 0..SENDERS {
        _ = timeout(Duration::from_millis(rng.u64(..50)), client.abandon(via, Act::Stall)).await;
    }
    drop(client.abandon(Via::Modern, Act::Large).await);
    Ok(())
}
