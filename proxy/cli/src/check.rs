//! `wyegate check`.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use serde_json::{Value, json};
use wyegate_config::{Config, Diagnostic, Loaded};
use wyegate_gateway::Gateway;
use wyegate_net::TlsServer;

pub(crate) fn run(path: &Path, loaded: Result<Loaded, Diagnostic>, as_json: bool) -> ExitCode {
    let (gateway, warnings) = match loaded {
        Err(error) => (Err(error), Vec::new()),
        // Built as `serve` would build it, so that what passes here also starts.
        Ok(Loaded { mut config, warnings }) => {
            let in_file = |message| Diagnostic { file: path.to_owned(), position: None, message };
            (build(&mut config).map_err(|error| in_file(error.to_string())), warnings)
        }
    };
    if as_json {
        let errors: Vec<Value> = gateway.as_ref().err().into_iter().map(to_json).collect();
        let warnings: Vec<Value> = warnings.iter().map(to_json).collect();
        let report = json!({ "valid": gateway.is_ok(), "errors": errors, "warnings": warnings });
        _ = writeln!(std::io::stdout(), "{report}");
    } else {
        warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        match &gateway {
            Ok(gateway) => {
                _ = writeln!(
                    std::io::stdout(),
                    "{} is valid: {}",
                    path.display(),
                    contents(gateway)
                )
            }
            Err(error) => eprintln!("error: {error}"),
        }
    }
    if gateway.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn build(config: &mut Config) -> anyhow::Result<Gateway> {
    TlsServer::load(&config.front.tls)?;
    Ok(Gateway::new(config)?)
}

fn contents(gateway: &Gateway) -> String {
    let upstreams = gateway.tenants().map(|tenant| tenant.upstreams().len()).sum();
    let count = crate::summary::count;
    format!("{}, {}", count(gateway.tenants().len(), "tenant"), count(upstreams, "upstream"))
}

fn to_json(diagnostic: &Diagnostic) -> Value {
    json!({
        "file": diagnostic.file.display().to_string(),
        "line": diagnostic.position.map(|at| at.line),
        "column": diagnostic.position.map(|at| at.column),
        "message": diagnostic.message,
    })
}
