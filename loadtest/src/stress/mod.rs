//! Overloads the proxy and breaks what is around it, counting every call at both ends. See
//! `docs/stress.md`.

mod act;
mod address;
mod client;
mod ledger;
mod levels;
mod load;
mod options;
mod redis;
mod replica;
mod report;
mod rig;
mod scenarios;
mod transport;
mod upstream;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::time::timeout;

pub use self::ledger::Tally;
pub use self::options::{Options, Programs, Scenario};
pub use self::report::Report;
use self::rig::Rig;

/// Past its duration, by when a scenario has surely hung.
const OVERTIME: Duration = Duration::from_secs(300);

/// Runs what the command line asks for.
pub async fn run() -> Result<ExitCode> {
    let Options { programs, scenarios, seed, seconds, .. } = Options::parse();
    let mut has_failed = false;
    println!("Seed {seed}\n\n{}", report::HEAD);
    for scenario in scenarios {
        let duration = Duration::from_secs(seconds.unwrap_or(scenario.usual_seconds()));
        // A signal drops the scenario, and with it its processes.
        let played = tokio::select! {
            biased;
            stopped = crate::stop_signal() => { stopped?; bail!("interrupted") }
            played = play(scenario, &programs, seed, duration) => played,
        };
        has_failed |= !played.as_ref().is_ok_and(Report::meets_targets);
        match played {
            Ok(report) => print!("{report}"),
            Err(error) => {
                println!("| `{scenario}` | **Failed** | | |");
                eprintln!("{error:?}");
            }
        }
    }
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Fails on a wrong count. Times and memory depend on the machine, and are left to the report.
pub async fn play(
    scenario: Scenario,
    programs: &Programs,
    seed: u64,
    duration: Duration,
) -> Result<Report> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    let (rig, mut report) = (Rig::new(programs, seed, duration)?, Report::new(scenario));
    let playing = Box::pin(scenarios::play(scenario, &rig, &mut report));
    let played = timeout(duration + OVERTIME, playing).await.context("it did not end");
    // After a failure some calls have been cut short, which the ledger would call lost.
    let tally = played.flatten().and_then(|()| rig.audit());
    report.calls =
        tally.with_context(|| format!("{scenario}, seed {seed}\n{}", rig.log_tails()))?;
    Ok(report)
}
