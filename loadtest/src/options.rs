//! The command line.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::contender::Contender;
use crate::workload::Workload;

/// Measures the proxy's CPU time per request beside nginx's, and fails on a missed target.
#[derive(Parser)]
#[command(bin_name = "loadtest/run")]
pub(crate) struct Options {
    /// Measure this wyegate binary instead of building one.
    #[arg(long, value_name = "PATH")]
    pub(crate) proxy: Option<PathBuf>,

    /// What to send, separated by commas.
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "call-1,call-1000,call-jwt,call-tls,call-limits,call-redis,list,text,rows"
    )]
    pub(crate) workloads: Vec<Workload>,

    /// What to measure, separated by commas.
    #[arg(long, value_delimiter = ',', default_value = "nginx,proxy")]
    pub(crate) contenders: Vec<Contender>,

    /// How many times each contender runs each workload.
    #[arg(long, default_value = "12")]
    pub(crate) rounds: NonZeroU32,

    /// The length of one measurement.
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    pub(crate) duration: Duration,

    /// How many calls to park at once, to measure their memory. 0 leaves that out.
    #[arg(long, default_value = "2000", value_parser = clap::value_parser!(u32).range(..=4000))]
    pub(crate) parked: u32,

    /// Cargo's sign that a bench is to be measured.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse()?;
    ensure!((0.1..=3600.0).contains(&seconds), "must be between 0.1 and 3600");
    Ok(Duration::from_secs_f64(seconds))
}
