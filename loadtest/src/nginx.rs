//! Starts nginx, the yardstick.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use anyhow::Result;

use crate::contender::{Endpoint, Setup};
use crate::http::Connection;
use crate::process::Process;

/// Returns once nginx takes connections.
pub(crate) async fn start(setup: &Setup<'_>) -> Result<(Process, Endpoint)> {
    // nginx cannot pick a free port itself.
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let ssl = if setup.connector().is_some() { " ssl" } else { "" };
    let config = setup
        .workload
        .own_lines(include_str!("../nginx.conf"))
        .replace("@LISTEN@", &format!("{address}{ssl}"))
        .replace("@UPSTREAM@", &setup.upstream.to_string());
    fs::write(setup.directory.join("nginx.conf"), config)?;

    let mut command = Command::new("nginx");
    command.arg("-p").arg(setup.directory).args(["-c", "nginx.conf", "-e", "stderr"]);
    let mut process = Process::spawn(&mut command, setup)?;
    process.wait_until(async || Connection::open(address, None).await.is_ok()).await?;

    // The generator asks for the upstream's own path, which spares nginx a rewrite.
    Ok((process, Endpoint { address, path: setup.workload.catalog().path(), tool_prefix: "" }))
}
