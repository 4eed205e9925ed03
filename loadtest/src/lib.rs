//! Measures the proxy beside nginx and other gateways. See `docs/load-test.md`.

mod catalog;
mod check;
mod client;
mod config;
mod contender;
mod cores;
mod cpu;
mod features;
mod figure;
mod gateway;
mod generator;
mod growth;
mod http;
mod issuer;
mod lab;
mod latency;
mod nginx;
mod options;
mod parked;
mod peer;
mod plot;
mod policy;
mod port;
mod process;
mod procfs;
mod proxy;
mod redis;
mod report;
mod request;
mod rounds;
mod sample;
mod scene;
mod schedule;
mod sessions;
mod spread;
mod stage;
mod start;
mod streams;
pub mod stress;
mod tls;
mod tool;
mod topic;
mod upstream;
mod workload;

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::lab::Lab;
pub use crate::options::Options;
use crate::options::Part;
pub use crate::report::Report;

/// Runs what the command line asks for.
pub async fn run() -> Result<ExitCode> {
    let options = Options::parse();
    if options.needs {
        options.needed_programs().for_each(|program| println!("{program}"));
        return Ok(ExitCode::SUCCESS);
    }
    // Each open stream and each parked call holds a connection.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    // A signal drops the measurement, and with it the process being measured.
    let mut report = Report::new(&options);
    let outcome = tokio::select! {
        biased;
        stopped = stop_signal() => stopped.and(Err(anyhow!("interrupted"))),
        measured = measure(options, &mut report) => measured,
    };
    println!("\n{report}");
    outcome?;
    Ok(if report.has_missed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Stops at the first wrong reply. `report` then has the parts that came before.
pub async fn measure(options: Options, report: &mut Report) -> Result<()> {
    let lab = &Lab::open(options).await?;
    if !lab.options.turns().is_empty() {
        cpu::measure(lab, report).await?;
    }
    if lab.options.has(Part::Latency) {
        latency::measure(lab, report).await.context("Latency")?;
    }
    if lab.options.has(Part::Streams) {
        streams::measure(lab, report).await.context("Open streams")?;
    }
    if lab.options.has(Part::Sessions) {
        sessions::measure(lab, report).await.context("Abandoned sessions")?;
    }
    if lab.options.has(Part::Parked) {
        parked::measure(lab, report).await.context("Parked calls")?;
    }
    if lab.options.has(Part::Start) {
        start::measure(lab, report).await.context("Start to ready")?;
    }
    if lab.options.has(Part::Growth) {
        growth::measure(lab, report).await.context("Growth")?;
    }
    if lab.options.has(Part::Features) {
        features::measure(lab, report).await?;
    }
    Ok(())
}

async fn stop_signal() -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}
