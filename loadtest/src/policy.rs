//! A large policy, and the time that it takes to reload.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::contender::{Endpoint, Setup};
use crate::http::Connection;
use crate::process::Process;
use crate::request::{FIRST_ID, Request};
use crate::tool::Tool;
use crate::workload::Workload;

const RULES: usize = 1000;
const GROUPS: usize = 200;

/// The caller's, as a YAML list has them.
pub(crate) fn groups(workload: Workload) -> String {
    let more = if workload == Workload::CallPolicy { 1..GROUPS } else { 0..0 };
    more.map(|number| format!("team-{number}, ")).chain(["load".to_owned()]).collect()
}

/// All of the rules are at the one upstream and name the caller. The last grant decides the call.
pub(crate) fn write(setup: &Setup, grants_the_call: bool) -> Result<()> {
    let rule = |number: usize| {
        let (group, tools) = (
            format!("team-{}", 1 + number % (GROUPS - 1)),
            [format!("*_records_{number}"), format!("find_records_{number}?")],
        );
        let mut rule = json!({ "groups": [group], "tools": tools });
        if number.is_multiple_of(7) {
            rule["when"] = json!(format!("args.project == 'project-{number}'"));
        }
        rule
    };
    let (denials, mut grants): (Vec<Value>, Vec<Value>) =
        ((0..RULES / 5).map(rule).collect(), (RULES / 5..RULES - 1).map(rule).collect());
    grants.push(json!({ "groups": ["load"], "tools": [if grants_the_call { Tool::Small.name() } else { "nothing" }] }));
    let policy = serde_json::to_string_pretty(&json!({ "grants": grants, "denials": denials }))?;
    Ok(fs::write(setup.directory.join("rules.yaml"), policy)?)
}

/// From SIGHUP until a call is refused, as only the new policy refuses it.
pub(crate) async fn time_reload(
    proxy: &Process,
    endpoint: &Endpoint,
    setup: &Setup<'_>,
) -> Result<Duration> {
    let mut client = Connection::open(endpoint.address, None).await?;
    let mut request = Request::new(setup.workload, endpoint, setup.bearer_token());
    write(setup, false)?;
    let began = Instant::now();
    kill_process(proxy.id(), Signal::HUP)?;
    loop {
        client.send(request.with_id(FIRST_ID)).await?;
        if String::from_utf8_lossy(&client.receive().await?.body).contains("Unknown tool") {
            return Ok(began.elapsed());
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
