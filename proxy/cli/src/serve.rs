//! `wyegate serve`.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use wyegate_audit::{Audit, Event, Record};
use wyegate_config::{AuditDestination, Config, Inputs, Source};
use wyegate_gateway::Gateway;
use wyegate_net::TlsServer;
use wyegate_telemetry::Telemetry;

use crate::{first_process, gauges, harden, logging, reload, summary};

const BACKLOG: u32 = 4096;

pub(crate) fn run(path: &Path, listen: Option<SocketAddr>) -> anyhow::Result<()> {
    launch(path, listen, async |config, inputs, errors| serve(config, path, inputs, errors).await)
}

/// Sets the process up, and runs `serve` with what was loaded and the errors of broken policy files.
pub(crate) fn launch(
    path: &Path,
    listen: Option<SocketAddr>,
    serve: impl AsyncFnOnce(Config, Inputs, Vec<String>) -> anyhow::Result<Option<Arc<Audit>>>,
) -> anyhow::Result<()> {
    harden::refuse_inspection()?;
    if std::process::id() == 1 {
        std::process::exit(first_process::run()?);
    }
    harden::allow_many_files();
    let (loaded, inputs) = Source { listen, ..crate::source(path) }.load_after(&Inputs::default());
    let loaded = loaded?;
    logging::start(loaded.config.log);
    let errors = reload::report(&loaded);
    let telemetry = Telemetry::start(&loaded.config)?;
    let audit = runtime(loaded.config.workers)?.block_on(serve(loaded.config, inputs, errors))?;
    // After the runtime, with which the calls that have been cut off have ended.
    audit.inspect(|audit| audit.flush());
    telemetry.stop();
    Ok(())
}

pub(crate) fn runtime(workers: Option<usize>) -> anyhow::Result<Runtime> {
    let mut builder =
        match workers.or_else(|| Some(std::thread::available_parallelism().ok()?.get())) {
            // One worker has nobody to share work with, and is faster for not trying.
            None | Some(1) => Builder::new_current_thread(),
            Some(workers) => {
                let mut builder = Builder::new_multi_thread();
                builder.worker_threads(workers);
                builder
            }
        };
    builder.enable_all().build().context("cannot start the workers")
}

async fn serve(
    mut config: Config,
    path: &Path,
    inputs: Inputs,
    errors: Vec<String>,
) -> anyhow::Result<Option<Arc<Audit>>> {
    let stopping = stop_on_signal().context("cannot watch for signals")?;
    let hangups = signal(SignalKind::hangup()).context("cannot watch for signals")?;
    let tls = TlsServer::load(&config.front.tls)?.map(Arc::new);
    tls.iter().try_for_each(TlsServer::renew_in_background)?;
    let (listener, admin) = (listen(config.front.listen)?, config.admin.map(listen).transpose()?);
    // The tenants' URLs may depend on a port that the system has only just chosen.
    config.front.listen = listener.local_addr()?;
    let gateway = open(Gateway::new(&mut config)?, &config, errors).await?;
    let state = gateway.services().state.clone();
    gauges::register(gateway.clone(), tls.clone());
    let admin_address = admin.as_ref().map(TcpListener::local_addr).transpose()?;
    _ = admin.map(|admin| {
        tokio::spawn(wyegate_edge::serve_admin(admin, gateway.clone(), stopping.clone()))
    });
    let front = config.front.clone();
    tracing::info!(
        address = front.listen.to_string(),
        admin = admin_address.map(|address| address.to_string()),
        version = env!("CARGO_PKG_VERSION"),
        "listening"
    );
    gateway.start();
    tokio::spawn(summary::print(gateway.clone(), front.clone(), audits_to_stdout(&config)));
    let reloader =
        reload::Reloader { path: path.to_owned(), first: config, gateway: gateway.clone() };
    tokio::spawn(stopping.clone().run_until_cancelled_owned(reloader.run(inputs, hangups)));

    // Before that, it would not know which sessions and tokens have been ended.
    stopping.run_until_cancelled(state.store.tried()).await;
    wyegate_edge::serve(listener, tls, gateway.clone(), &front, stopping).await;
    gateway.stop().await;
    tracing::info!("stopped");
    Ok(state.audit.clone())
}

pub(crate) fn audits_to_stdout(config: &Config) -> bool {
    config.audit.as_ref().is_some_and(|audit| audit.destination == AuditDestination::Stdout)
}

/// The gateway with its state file and audit log, not yet started.
pub(crate) async fn open(
    gateway: Gateway,
    config: &Config,
    errors: Vec<String>,
) -> anyhow::Result<Arc<Gateway>> {
    let gateway = Arc::new(gateway);
    let state = gateway.services().state.clone();
    if let Some(path) = &config.state_file {
        state.store.keep_in(path, state.sealer.clone()).await?;
    }
    if let Some((audit, settings)) = state.audit.as_ref().zip(config.audit.as_ref()) {
        let started = audit.start();
        started.with_context(|| format!("cannot open the audit log {}", settings.destination))?;
    }
    gateway.note_load(Record::new(Event::Reload).text("trigger", "start"), "applied", errors);
    Ok(gateway)
}

fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}

pub(crate) fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stopping = CancellationToken::new();
    let stop = stopping.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        stop.cancel();
    });
    Ok(stopping)
}
