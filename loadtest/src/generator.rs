//! Keeps one request in flight on each of 32 connections.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::check::Checker;
use crate::contender::{Endpoint, Setup};
use crate::http::Connection;
use crate::request::{FIRST_ID, Request};

const CONNECTIONS: u64 = 32;

/// How long the last replies may take.
const PATIENCE: Duration = Duration::from_secs(20);

/// Open connections to a contender.
pub(crate) struct Generator {
    clients: Vec<Client>,
}

impl Generator {
    pub(crate) async fn connect(setup: &Setup<'_>, endpoint: &Endpoint) -> Result<Self> {
        let request = Request::new(setup.workload, endpoint, setup.bearer_token());
        let checker = Checker::new(setup.workload, endpoint.tool_prefix);
        let mut clients = Vec::new();
        for number in 0..CONNECTIONS {
            clients.push(Client {
                connection: Connection::open(endpoint.address, setup.connector()).await?,
                request: request.clone(),
                checker: checker.clone(),
                id: FIRST_ID + number,
            });
        }
        Ok(Self { clients })
    }

    /// Sends for `duration` and counts the replies. Nothing is in flight when this returns, so CPU
    /// time read before and after belongs to exactly these requests.
    pub(crate) async fn run(&mut self, duration: Duration) -> Result<u32> {
        let end = Instant::now() + duration;
        let mut running: JoinSet<_> = self
            .clients
            .drain(..)
            .map(|client| timeout(duration + PATIENCE, client.run(end)))
            .collect();

        let mut total = 0;
        while let Some(finished) = running.join_next().await {
            let (client, replies) = finished?.context("a request got no reply")??;
            self.clients.push(client);
            total += replies;
        }
        Ok(total)
    }
}

struct Client {
    connection: Connection,
    request: Request,
    checker: Checker,
    id: u64,
}

impl Client {
    async fn run(mut self, end: Instant) -> Result<(Self, u32)> {
        let mut replies = 0;
        loop {
            self.exchange().await?;
            replies += 1;
            if Instant::now() >= end {
                return Ok((self, replies));
            }
        }
    }

    async fn exchange(&mut self) -> Result<()> {
        // No two connections share an id, so a reply that goes to the wrong one is caught.
        self.id += CONNECTIONS;
        self.connection.send(self.request.with_id(self.id)).await?;
        self.checker.check(&self.connection.receive().await?, self.id)
    }
}
