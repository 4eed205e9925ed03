//! The `wyegate` binary.

mod check;
mod harden;
mod key;
mod logging;
mod serve;
mod summary;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use wyegate_config::{Diagnostic, Loaded, Source, parse_listen};
use wyegate_upstream::{KEEPER_COMMAND, keep_children};

/// A call makes dozens of small allocations, which this serves faster than the system's does.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One MCP endpoint in front of many MCP servers.
#[derive(Parser)]
#[command(version)]
struct Cli {
    /// The configuration file
    #[arg(long, short, global = true, value_name = "FILE", default_value = "wyegate.yaml")]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy
    Serve {
        /// Listen here, whatever the file says
        #[arg(long, value_name = "ADDR", value_parser = address)]
        listen: Option<SocketAddr>,
    },
    /// Validate the configuration without connecting to anything
    Check {
        /// Report as JSON
        #[arg(long)]
        json: bool,
    },
    /// Make an API key or a seal key
    Key(key::Options),
    #[command(name = KEEPER_COMMAND, hide = true)]
    KeepChildren,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let done = match &cli.command {
        Command::Serve { listen } => serve::run(|| cli.load(*listen)),
        Command::Check { json } => return check::run(&cli.config, cli.load(None), *json),
        Command::Key(options) => key::run(options),
        Command::KeepChildren => {
            keep_children(std::io::stdin().lock());
            Ok(())
        }
    };
    done.inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

impl Cli {
    fn load(&self, listen: Option<SocketAddr>) -> Result<Loaded, Diagnostic> {
        Source { path: &self.config, listen, variable: &|name| std::env::var(name).ok() }.load()
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    parse_listen(text).ok_or("expected an address and a port, such as 127.0.0.1:8080")
}
