//! Starts Wyegate.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tokio::io::{self, AsyncBufReadExt, BufReader};

use crate::contender::{Endpoint, Setup};
use crate::http::Connection;
use crate::policy;
use crate::process::Process;

/// No secret: it opens only the load test's own upstream, on loopback.
pub(crate) const API_KEY: &str = "load-test-key-0123456789abcdefghijklmnopqrstuvwxyz";

/// Returns once the proxy has loaded its catalog.
pub(crate) async fn start(binary: &Path, setup: &Setup<'_>) -> Result<(Process, Endpoint)> {
    let config_path = setup.directory.join("wyegate.yaml");
    let config = setup
        .workload
        .own_lines(include_str!("../wyegate.yaml"))
        .replace("@GROUPS@", &policy::groups(setup.workload))
        .replace("@KEY@", API_KEY)
        .replace("@REDIS@", setup.redis)
        .replace("@ISSUER@", &setup.issuer.url)
        .replace("@URL@", &format!("http://{}{}", setup.upstream, setup.workload.catalog().path()));
    fs::write(&config_path, config)?;
    policy::write(setup, true)?;

    let mut command = Command::new(binary);
    command.args(["serve", "--config"]).arg(config_path).args(["--listen", "127.0.0.1:0"]);
    let mut process = Process::spawn(command.stdout(Stdio::piped()), setup)?;
    let address = announced_address(&mut process).await?;
    process
        .wait_until(async || readiness(address, setup).await.is_ok_and(|status| status == "200"))
        .await?;

    Ok((process, Endpoint { address, path: "/mcp", tool_prefix: "fast__" }))
}

async fn announced_address(process: &mut Process) -> Result<SocketAddr> {
    let mut stdout = BufReader::new(process.take_stdout()?);
    let mut line = String::new();
    stdout.read_line(&mut line).await?;
    // Later lines must not find the pipe full or closed.
    tokio::spawn(async move { io::copy(&mut stdout, &mut io::sink()).await });

    line.strip_prefix("Listening on ")
        .and_then(|url| url.split_once("://")?.1.trim_end().strip_suffix("/mcp")?.parse().ok())
        .with_context(|| format!("expected its address on standard output, but got {line:?}"))
}

async fn readiness(address: SocketAddr, setup: &Setup<'_>) -> Result<String> {
    let mut connection = Connection::open(address, setup.connector()).await?;
    connection.send(format!("GET /readyz HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes()).await?;
    Ok(connection.receive().await?.path_or_status)
}
