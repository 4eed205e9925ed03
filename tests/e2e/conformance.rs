//! The official conformance suite, with the proxy between it and its fixture server.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::peers::{self, HttpServer};
use crate::support::{Era, Process, Proxy};

#[tokio::test]
async fn all_30_scenarios_of_2025_11_25_pass() {
    assert_conforms(Era::Legacy, 30, &["json-schema-2020-12"]).await;
}

#[tokio::test]
async fn all_37_scenarios_of_2026_07_28_pass() {
    let unscored =
        ["json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation"];
    assert_conforms(Era::Modern, 37, &unscored).await;
}

/// `unscored` names scenarios that the suite runs but does not require. They must pass too.
async fn assert_conforms(era: Era, required_count: usize, unscored: &[&str]) {
    let fixture = HttpServer::fixture().await;
    // The suite calls fixed names, and each era's scenarios use tools that work only in that era.
    let upstream = json!({ "url": fixture.url, "prefix": "", "roots": true, "protocol": era });
    let proxy = Proxy::start(json!({ "upstreams": { "fixture": upstream } })).await;

    let results = run_suite(era, &proxy.url("/mcp")).await;

    let required = required_scenarios(era);
    assert_eq!(required.len(), required_count);
    let scenarios = required.iter().map(String::as_str).chain(unscored.iter().copied());
    let failures: Vec<_> = scenarios.filter_map(|name| failure(results.path(), name)).collect();
    assert!(failures.is_empty(), "{} scenarios failed:\n{}", failures.len(), failures.join("\n"));
}

async fn run_suite(era: Era, url: &str) -> TempDir {
    let results = TempDir::new().unwrap();
    let mut command = peers::node(&peers::node_bin("conformance"));
    command.args(["server", "--url", url, "--requirements", era.revision(), "-o"]);
    command.arg(results.path());
    let suite = Process::spawn(command).finish().await;
    assert!(fs::read_dir(&results).unwrap().next().is_some(), "the suite did not run: {suite:?}");
    results
}

/// The list under `server:` in the suite's own requirements file.
fn required_scenarios(era: Era) -> Vec<String> {
    let folder =
        peers::installed("node/node_modules/@modelcontextprotocol/conformance/requirements");
    let yaml = fs::read_to_string(folder.join(format!("{}.yaml", era.revision()))).unwrap();
    let list = yaml.lines().skip_while(|&line| line != "server:").skip(1);
    list.map_while(|line| line.strip_prefix("  - ")).map(str::to_owned).collect()
}

/// Why a scenario did not pass. Warnings and skipped checks count: the fixture alone has none.
fn failure(results: &Path, scenario: &str) -> Option<String> {
    let checks = checks(results, scenario);
    let problems: Vec<_> = checks
        .iter()
        .filter(|check| check["status"] != "SUCCESS" && check["status"] != "INFO")
        .map(|check| format!("\n  {} {}: {}", check["status"], check["id"], check["errorMessage"]))
        .collect();
    if !problems.is_empty() {
        return Some(format!("{scenario}{}", problems.concat()));
    }
    let ran = checks.iter().any(|check| check["status"] == "SUCCESS");
    (!ran).then(|| format!("{scenario}\n  no check passed"))
}

/// Reads `server-SCENARIO-TIMESTAMP/checks.json`.
fn checks(results: &Path, scenario: &str) -> Vec<Value> {
    // One scenario's name can begin another's, so the rest must be exactly a timestamp.
    let is_match = |folder: &str| {
        let timestamp = folder.strip_prefix(&format!("server-{scenario}-"));
        timestamp.is_some_and(|timestamp| timestamp.len() == "2026-01-01T00-00-00-000Z".len())
    };
    let mut folders = fs::read_dir(results).unwrap().map(Result::unwrap);
    let folder = folders.find(|folder| is_match(&folder.file_name().to_string_lossy()));
    let file = folder.and_then(|folder| fs::read(folder.path().join("checks.json")).ok());
    file.map(|file| serde_json::from_slice(&file).unwrap()).unwrap_or_default()
}
