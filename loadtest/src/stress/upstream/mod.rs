//! An upstream on HTTP, which can hang, be killed and come back.

mod body;
mod mcp;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use self::mcp::Server;
use super::act::Era;
use super::address::own_address;
use super::ledger::Ledger;

const BACKLOG: u32 = 1024;

pub(super) struct Upstream {
    address: SocketAddr,
    tenant: &'static str,
    era: Era,
    ledger: Arc<Ledger>,
    is_hung: watch::Sender<bool>,
    life: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Upstream {
    pub(super) fn start(tenant: &'static str, era: Era, ledger: Arc<Ledger>) -> Result<Self> {
        let (is_hung, life) = Default::default();
        let upstream = Self { address: own_address()?, tenant, era, ledger, is_hung, life };
        upstream.revive()?;
        Ok(upstream)
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// While it hangs it takes requests in, and answers none.
    pub(super) fn set_hung(&self, is_hung: bool) {
        self.is_hung.send_replace(is_hung);
    }

    /// Closes its port and every connection, and forgets its sessions.
    pub(super) async fn kill(&self) {
        let Some(life) = self.life.lock().take() else { return };
        life.abort();
        _ = life.await;
    }

    pub(super) fn revive(&self) -> Result<()> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(self.address)?;
        let server =
            Server::new(self.tenant, self.era, self.ledger.clone(), self.is_hung.subscribe());
        let life = tokio::spawn(serve(socket.listen(BACKLOG)?, Arc::new(server)));
        *self.life.lock() = Some(AbortOnDropHandle::new(life));
        Ok(())
    }
}

async fn serve(listener: TcpListener, server: Arc<Server>) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        _ = socket.set_nodelay(true);
        let server = server.clone();
        let service = service_fn(move |request| server.clone().respond(request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}
