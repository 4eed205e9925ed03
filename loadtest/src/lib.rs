//! Measures the proxy's CPU time per request beside nginx's. See `docs/performance.md`.

mod catalog;
mod check;
mod contender;
mod cores;
mod generator;
mod http;
mod issuer;
mod nginx;
mod options;
mod parked;
mod policy;
mod process;
mod procfs;
mod proxy;
mod redis;
mod report;
mod request;
mod rounds;
mod spread;
mod targets;
mod tls;
mod tool;
mod upstream;
mod workload;

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::options::Options;
use crate::targets::Figure;

/// Runs what the command line asks for.
pub async fn run() -> Result<ExitCode> {
    let options = Options::parse();
    // The upstream holds a connection for each parked call.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    // A signal drops the rounds, and with them the process being measured.
    let (samples, parked) = tokio::select! {
        biased;
        stopped = stop_signal() => { stopped?; bail!("interrupted") }
        samples = rounds::run(&options) => samples?,
    };

    let figures = targets::figures(&samples, parked);
    report::print_costs(&samples);
    report::print_figures(&figures);
    Ok(if figures.iter().any(Figure::is_missed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn stop_signal() -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
