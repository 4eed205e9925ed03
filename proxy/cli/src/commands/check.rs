//! `wyegate check` validates the configuration without connecting to anything.

use std::path::Path;

use serde_json::json;
use wyegate_builtin::SkillServer;
use wyegate_config::{
    AccessConfig, Config, Diagnostic, LoadedConfig, OpenApiConfig, TransportConfig,
};
use wyegate_gateway::Gateway;
use wyegate_net::TlsServerCertificates;

use super::embedded::rest_api;
use crate::config_source::config_source;
use crate::output::{self, count};

/// Says whether the configuration is valid.
pub(crate) fn run(path: &Path, as_json: bool) -> bool {
    let (mut errors, mut warnings, mut contents) = (Vec::new(), Vec::new(), String::new());
    match config_source(path).load() {
        Err(error) => errors.push(error),
        Ok(LoadedConfig { mut config, warnings: own }) => {
            let accesses = || config.tenants.iter().map(|tenant| &tenant.access);
            errors.extend(accesses().flat_map(|access| &access.policy_errors).cloned());
            warnings.extend(
                own.into_iter().chain(accesses().flat_map(AccessConfig::ineffective_rules)),
            );
            for upstream in config.tenants.iter().flat_map(|tenant| &tenant.upstreams) {
                if let TransportConfig::Skills(skills) = &upstream.transport {
                    let findings = SkillServer::check(skills, &config.bounds);
                    errors.extend(findings.errors);
                    warnings.extend(findings.warnings);
                }
            }
            let upstreams = accesses().map(|access| access.upstream_prefixes.len()).sum();
            contents = format!(
                "{}, {}",
                count(config.tenants.len(), "tenant"),
                count(upstreams, "upstream")
            );
            let in_file = |error: anyhow::Error| Diagnostic {
                file: path.to_owned(),
                position: None,
                message: error.to_string(),
            };
            match build(&mut config) {
                Ok(gateway) => check_documents(&gateway, &mut errors, &mut warnings),
                Err(error) => errors.push(in_file(error)),
            }
        }
    }
    if as_json {
        let (is_valid, errors, warnings) =
            (errors.is_empty(), output::diagnostics(&errors), output::diagnostics(&warnings));
        output::json(&json!({ "valid": is_valid, "errors": errors, "warnings": warnings }));
        return is_valid;
    }
    warnings.iter().for_each(output::warning);
    errors.iter().for_each(output::error);
    if errors.is_empty() {
        output::line(format!("{} is valid: {contents}", path.display()));
    }
    errors.is_empty()
}

/// Reads the OpenAPI documents that are files.
fn check_documents(
    gateway: &Gateway,
    errors: &mut Vec<Diagnostic>,
    warnings: &mut Vec<Diagnostic>,
) {
    for upstream in gateway.tenants().iter().flat_map(|tenant| tenant.upstreams()) {
        let settings = upstream.settings();
        let Some(file) = settings.openapi().and_then(OpenApiConfig::path) else { continue };
        let finding = |text: String| Diagnostic {
            file: file.clone(),
            position: None,
            message: format!("upstream `{}`: {text}", settings.name),
        };
        match upstream.check_local_document() {
            Some(Ok(summary)) => {
                let others = summary.warnings.iter().cloned();
                warnings.extend(rest_api::left_out(&summary).chain(others).map(finding));
            }
            Some(Err(cause)) => errors.push(finding(cause)),
            None => {}
        }
    }
}

/// Builds the gateway as `serve` would, so that what passes here also starts.
fn build(config: &mut Config) -> anyhow::Result<Gateway> {
    TlsServerCertificates::load(&config.listener.tls)?;
    Ok(Gateway::new(config)?)
}
