//! The real programs that `tests/run` installs. `tests/run --quick` may use none of them.

pub mod gitea;
pub mod remote_script;
pub mod sdk;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tokio::process::Command;

use super::{Process, peers};

/// A real server on a free loopback port. It is killed on drop.
pub struct HttpServer {
    pub url: String,
    _process: Process,
}

impl HttpServer {
    /// The Python SDK's conformance fixture, which speaks both eras.
    pub async fn fixture() -> Self {
        let source = "examples/servers/everything-server/mcp_everything_server/server.py";
        let mut command = python(&installed("python/sdk-source").join(source));
        command.args(["--port", "0"]);
        Self::start(command, "/mcp").await
    }

    /// FastMCP's conformance fixture, which has tasks.
    pub async fn tasks_fixture() -> Self {
        // Run as a script, it would not print its port.
        let mut command = Command::new(installed("fastmcp/bin/uvicorn"));
        command.args(["--factory", "server:build_app", "--host", "127.0.0.1", "--port", "0"]);
        command.arg("--app-dir").arg(installed("fastmcp/source/tests/conformance"));
        command.env("FASTMCP_CHECK_FOR_UPDATES", "off").env("FASTMCP_SHOW_SERVER_BANNER", "false");
        Self::start(command, "/mcp").await
    }

    /// `input_server.py`, which speaks both eras.
    pub async fn input() -> Self {
        Self::start(python(&script("input_server.py")), "/mcp").await
    }

    /// `rest_api.py`, a FastAPI application. The URL is its origin.
    pub async fn rest_api() -> Self {
        let mut command = python(&script("rest_api.py"));
        command.arg("0");
        Self::start(command, "").await
    }

    /// server-everything, which is legacy, on Streamable HTTP.
    pub async fn everything() -> Self {
        Self::start(everything_on("streamableHttp"), "/mcp").await
    }

    /// server-everything on the older HTTP+SSE.
    pub async fn everything_sse() -> Self {
        Self::start(everything_on("sse"), "/sse").await
    }

    async fn start(command: Command, path: &str) -> Self {
        let process = Process::spawn(command);
        let line = process.wait_for_line("running on http://127.0.0.1:").await;
        let origin = line.split(' ').find(|word| word.starts_with("http://")).unwrap();
        Self { url: format!("{origin}{path}"), _process: process }
    }
}

fn everything_on(transport: &str) -> Command {
    let mut command = Command::new(installed("runtime/bin/node"));
    command.arg("--require").arg(script("loopback.cjs"));
    command.arg(node_bin("mcp-server-everything")).arg(transport).env("PORT", "0");
    command
}

/// The settings of an upstream that runs a Node.js `script` on stdio.
pub fn node_upstream(script: &Path) -> Value {
    json!({
        "command": installed("runtime/bin/node"),
        "args": [script],
        "env": { "NODE_PATH": installed("node/node_modules") },
    })
}

pub fn node(script: &Path) -> Command {
    let mut command = Command::new(installed("runtime/bin/node"));
    command.arg(script).env("NODE_PATH", installed("node/node_modules"));
    command.env("PATH", search_path());
    command
}

pub fn python(script: &Path) -> Command {
    let mut command = Command::new(python_bin("python"));
    command.arg(script);
    command
}

/// A `PATH` on which the installed Node.js comes first.
pub fn search_path() -> OsString {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let folders = [installed("runtime/bin")].into_iter().chain(env::split_paths(&inherited));
    env::join_paths(folders).unwrap()
}

pub fn node_bin(name: &str) -> PathBuf {
    installed(&format!("node/node_modules/.bin/{name}"))
}

pub fn python_bin(name: &str) -> PathBuf {
    installed(&format!("python/bin/{name}"))
}

/// A file in `tests/peers`.
pub fn script(name: &str) -> PathBuf {
    assert_not_quick(name);
    repository().join("tests/peers").join(name)
}

/// The path of something under `target/peers`, which must be there.
pub fn installed(name: &str) -> PathBuf {
    assert_not_quick(name);
    let path = repository().join("target/peers").join(name);
    assert!(path.exists(), "{} is missing: run tests/run", path.display());
    path
}

/// Fails a test that asks for `peer` under `tests/run --quick`, even where the peer is installed.
pub fn assert_not_quick(peer: &str) {
    assert!(
        env::var_os("QUICK_TESTS").is_none(),
        "this test needs {peer}, but `tests/run --quick` uses no outside peer: \
         move the test into a module whose name ends in `with_peers`"
    );
}

/// The top folder of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// One of the deployment tools, at the top of the repository.
pub fn deploy_tool(name: &str) -> Command {
    let mut command = Command::new(peers::installed(&format!("deploy/bin/{name}")));
    command.current_dir(peers::repository());
    command
}
