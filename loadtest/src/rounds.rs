//! Takes the measurements, with the contenders in turns.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::time::timeout;

use crate::contender::{Contender, Endpoint, Setup};
use crate::cores::Cores;
use crate::generator::Generator;
use crate::issuer::Issuer;
use crate::options::Options;
use crate::process::{self, Process};
use crate::tls::Tls;
use crate::workload::Workload;
use crate::{nginx, parked, policy, procfs, proxy, redis, upstream};

const START_TIMEOUT: Duration = Duration::from_secs(30);
const PARKING_TIMEOUT: Duration = Duration::from_secs(120);

/// Long enough to open the upstream connections, to grow the buffers and to verify a JWT.
const WARM_UP: Duration = Duration::from_millis(300);

/// One contender under one workload, in one round.
pub(crate) struct Sample {
    pub(crate) cpu_micros_per_request: f64,
    pub(crate) requests_per_second: f64,
    /// Resident memory when ready, before any load.
    pub(crate) idle_megabytes: f64,
    /// The same just after the load.
    pub(crate) loaded_megabytes: f64,
    /// After the load, in the workload that has a policy.
    pub(crate) reload_seconds: Option<f64>,
}

/// One sample a round, for each workload and contender that ran.
pub(crate) type Samples = BTreeMap<(Workload, Contender), Vec<Sample>>;

/// Runs every round, and stops at the first wrong reply. It also returns the kilobytes of a parked
/// call, if that is measured.
pub(crate) async fn run(options: &Options) -> Result<(Samples, Option<f64>)> {
    let cores = Cores::claim()?;
    let upstream = upstream::start().await?;
    let (issuer, tls) = (&Issuer::start().await?, &Tls::new()?);
    let mut samples = Samples::new();
    for &workload in &options.workloads {
        samples.extend(options.contenders.iter().map(|&contender| ((workload, contender), vec![])));
    }

    let mut turns: Vec<_> = samples.iter_mut().collect();
    for round in 1..=options.rounds.get() {
        eprintln!("Round {round} of {}", options.rounds);
        for ((workload, contender), taken) in &mut turns {
            let directory = tempfile::tempdir()?;
            tls.write_to(directory.path())?;
            let redis = match (*workload, *contender) {
                (Workload::CallRedis, Contender::Proxy) => Some(redis::start().await?),
                _ => None,
            };
            let setup = Setup {
                upstream,
                workload: *workload,
                issuer,
                redis: redis.as_ref().map_or("", |(_, url)| url),
                tls,
                cores,
                directory: directory.path(),
            };
            let sample = measure(*contender, &setup, options)
                .await
                .inspect_err(|_| process::print_log_tail(setup.directory))
                .with_context(|| {
                    format!("{} failed at: {}", contender.label(), workload.label())
                })?;
            taken.push(sample);
        }
        // So that a machine that drifts faster or slower favours nobody.
        turns.reverse();
    }
    if options.parked == 0 || !options.contenders.contains(&Contender::Proxy) {
        return Ok((samples, None));
    }
    let (upstream, directory) = (parked::start_upstream().await?, tempfile::tempdir()?);
    let setup = Setup {
        upstream,
        workload: Workload::CallAmongOne,
        issuer,
        redis: "",
        tls,
        cores,
        directory: directory.path(),
    };
    let parked = async {
        let (process, endpoint) = start(Contender::Proxy, &setup, options).await?;
        parked::measure(options.parked, &process, &endpoint).await
    };
    Ok((
        samples,
        Some(timeout(PARKING_TIMEOUT, parked).await.context("a parked call got no reply")??),
    ))
}

/// Uses a new process each time, so that no workload inherits another's heap.
async fn measure(contender: Contender, setup: &Setup<'_>, options: &Options) -> Result<Sample> {
    let starting = timeout(START_TIMEOUT, start(contender, setup, options));
    let (process, endpoint) = starting.await.context("it did not get ready")??;
    let idle_bytes = procfs::resident_bytes(process.id())?;

    let mut generator = Generator::connect(setup, &endpoint).await?;
    generator.run(WARM_UP).await?;

    let cpu_before = procfs::cpu_time(process.id())?;
    let started = Instant::now();
    let requests = f64::from(generator.run(options.duration).await?);
    let elapsed = started.elapsed();
    let cpu = procfs::cpu_time(process.id())?.checked_sub(cpu_before);
    let cpu = cpu.filter(|cpu| !cpu.is_zero()).context("its CPU time did not advance")?;

    let loaded_bytes = procfs::resident_bytes(process.id())?;
    let reload = match (setup.workload, contender) {
        (Workload::CallPolicy, Contender::Proxy) => Some(
            timeout(START_TIMEOUT, policy::time_reload(&process, &endpoint, setup))
                .await
                .context("it did not reload")??,
        ),
        _ => None,
    };

    Ok(Sample {
        reload_seconds: reload.map(|time| time.as_secs_f64()),
        cpu_micros_per_request: cpu.as_secs_f64() * 1e6 / requests,
        requests_per_second: requests / elapsed.as_secs_f64(),
        loaded_megabytes: loaded_bytes as f64 / 1e6,
        idle_megabytes: idle_bytes as f64 / 1e6,
    })
}

async fn start(
    contender: Contender,
    setup: &Setup<'_>,
    options: &Options,
) -> Result<(Process, Endpoint)> {
    match contender {
        Contender::Nginx => nginx::start(setup).await,
        Contender::Proxy => {
            proxy::start(options.proxy.as_deref().context("--proxy is missing")?, setup).await
        }
    }
}
