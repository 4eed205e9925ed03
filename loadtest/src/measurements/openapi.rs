//! Measures the time and the memory that it takes to serve GitHub's OpenAPI document as tools.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::contenders;
use crate::contenders::contender::Contender;
use crate::contenders::running::RunningContender;
use crate::harness::client::single::LoadClient;
use crate::harness::config;
use crate::harness::fixture::MeasurementFixture;
use crate::harness::setup::LoadSetup;
use crate::harness::system::peer::repository;
use crate::harness::system::procfs;
use crate::harness::testbed::TestBed;
use crate::report::markdown::LoadTestReport;
use crate::report::target::PerformanceTarget::AtMost;

/// The part of `tests/peers/install` that has the documents.
pub(crate) const PEER: &str = "openapi";

pub(crate) async fn measure(testbed: &TestBed, report: &mut LoadTestReport) -> Result<()> {
    let (document, expected) = match testbed.options.shrink.get() {
        1 => ("octokit/generated/api.github.com.json", 1234),
        _ => ("oas-examples/3.0/json/petstore.json", 20),
    };
    let mut fixture = MeasurementFixture::new(testbed, LoadSetup::STANDARD).await?;
    // No tool is called. The `url` only keeps the document's own server out of use.
    fixture.tenant()["upstreams"] = json!({ "api": {
        "openapi": repository().join("target/peers").join(PEER).join(document),
        "url": "http://127.0.0.1:1",
        "access_grants": config::grants(),
    } });
    let work = async |proxy: &RunningContender| {
        let began = Instant::now();
        let tools = LoadClient::modern(&proxy.endpoints[0]).await?.count_tools().await?;
        let time = proxy.startup_time + began.elapsed();
        ensure!(tools == expected, "it listed {tools} of {expected} operations");
        Ok((time.as_secs_f64(), procfs::peak_bytes(proxy.id()?)? as f64 / 1e6))
    };
    let mut samples = Vec::new();
    for _ in 0..testbed.rounds() {
        samples.push(contenders::run(Contender::Proxy, &fixture, work).await?);
        report.count("Operations listed", expected);
    }
    let (seconds, megabytes): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
    report.measurement("Start to a list of GitHub's API, s", seconds, Some(AtMost(2.0)));
    report.measurement("Peak memory with GitHub's API, MB", megabytes, Some(AtMost(150.0)));
    Ok(())
}
