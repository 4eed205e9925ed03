//! Reloads the configuration when its files change, or on SIGHUP.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use tokio::signal::unix::Signal;
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::sleep;
use wyegate_audit::{AuditEventKind, AuditOutcome, AuditRecord};
use wyegate_config::{Config, ConfigSource, LoadedConfig, WatchedFiles};
use wyegate_gateway::{Gateway, TenantSet};

use crate::config_source::config_source;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Files must have been still for this long, so that none is read while it is being written.
const SETTLE_TIME: Duration = Duration::from_millis(150);

pub(crate) struct ConfigReloader {
    pub(crate) path: PathBuf,
    /// The configuration that the proxy started with, less its tenants.
    pub(crate) startup_config: Config,
    pub(crate) gateway: Arc<Gateway>,
}

/// Logs a load's warnings and its broken policy files, and returns the errors of those.
pub(crate) fn log_diagnostics(LoadedConfig { config, warnings }: &LoadedConfig) -> Vec<String> {
    for warning in warnings {
        tracing::warn!(warning = warning.to_string(), "check the configuration");
    }
    let mut errors = Vec::new();
    for access in config.tenants.iter().map(|tenant| &tenant.access) {
        let names = access.upstream_prefixes.iter().map(|(name, _)| name.as_str());
        let closed: Vec<_> = names
            .filter(|name| access.policy.exposure(name).is_some_and(|exposure| exposure.is_closed))
            .collect();
        for error in access.policy_errors.iter().map(ToString::to_string) {
            tracing::error!(
                tenant = access.tenant,
                error,
                closed = closed.join(" "),
                "a policy file is broken, and is not in force"
            );
            errors.push(error);
        }
    }
    errors
}

impl ConfigReloader {
    /// Reloads until it is dropped. `in_force` is what the running configuration was read from.
    pub(crate) async fn run(
        self,
        in_force: WatchedFiles,
        mut hangups: Signal,
    ) -> Result<(), JoinError> {
        // A pipe can be read only once.
        if !self.path.is_file() {
            return Ok(());
        }
        let (this, mut in_force) = (Arc::new(self), Arc::new(in_force));
        let mut last_read = in_force.clone();
        loop {
            let trigger = tokio::select! {
                _ = hangups.recv() => "sighup",
                changed = wait_for_change(&last_read) => changed.map(|()| "change")?,
            };
            let record = AuditRecord::new(AuditEventKind::Reload).text("trigger", trigger);
            let (reloader, earlier) = (this.clone(), in_force.clone());
            let (prepared, inputs) = spawn_blocking(move || reloader.prepare(&earlier)).await?;
            last_read = Arc::new(inputs);
            let (outcome, errors) = match prepared {
                Ok((tenants, errors)) => {
                    this.gateway.install(tenants).await;
                    in_force = last_read.clone();
                    tracing::info!(trigger, "reloaded");
                    (AuditOutcome::ConfigApplied, errors)
                }
                Err(error) => {
                    let error = format!("{error:#}");
                    tracing::error!(
                        error,
                        "cannot reload, so the last good configuration stays in force"
                    );
                    (AuditOutcome::ConfigRejected, vec![error])
                }
            };
            wyegate_telemetry::count_reload(outcome.as_str());
            this.gateway.note_load(record, outcome, errors);
        }
    }

    fn prepare(
        &self,
        in_force: &WatchedFiles,
    ) -> (anyhow::Result<(TenantSet, Vec<String>)>, WatchedFiles) {
        let source = ConfigSource {
            listen: Some(self.startup_config.listener.listen),
            ..config_source(&self.path)
        };
        let (loaded, inputs) = source.load_after(in_force);
        let prepare = || {
            let mut loaded = loaded?;
            let errors = log_diagnostics(&loaded);
            self.keep_startup_settings(&mut loaded.config)?;
            Ok((self.gateway.prepare(&mut loaded.config)?, errors))
        };
        (prepare(), inputs)
    }

    /// Warns of changes to the settings that are read only at the start, and keeps their old
    /// values.
    fn keep_startup_settings(&self, config: &mut Config) -> anyhow::Result<()> {
        let startup_config = &self.startup_config;
        let changed = config
            .restart_only_settings
            .iter()
            .filter(|key| !startup_config.restart_only_settings.contains(key));
        let changed: Vec<_> = changed.map(|(key, _)| key.as_str()).collect();
        if !changed.is_empty() {
            tracing::warn!(keys = changed.join(" "), "these settings change only with a restart");
        }
        config.listener = startup_config.listener.clone();
        let needs_state = config
            .tenants
            .iter()
            .any(|tenant| tenant.auth.as_ref().is_some_and(|auth| auth.needs_stored_state()));
        ensure!(
            !needs_state || startup_config.redis.is_some() || startup_config.state_file.is_some(),
            "adding the first `auth.login` or `auth.scim` needs a restart, so that the proxy can \
             open the state file"
        );
        let has_secrets =
            config.tenants.iter().any(|it| it.first_upstream_with_user_secret().is_some());
        ensure!(
            !has_secrets || startup_config.redis.is_some() || startup_config.state_file.is_some(),
            "adding the first `user_secret` needs a restart, so that the proxy can open the state \
             file"
        );
        Ok(())
    }
}

/// Resolves when the files differ from what was last read, and have been still for a moment.
async fn wait_for_change(last_read: &Arc<WatchedFiles>) -> Result<(), JoinError> {
    let mut before = last_read.clone();
    loop {
        sleep(if before.is_same_as(last_read) { POLL_INTERVAL } else { SETTLE_TIME }).await;
        let files = last_read.clone();
        let now = spawn_blocking(move || files.read_again()).await?;
        if !now.is_same_as(last_read) && now.is_same_as(&before) {
            return Ok(());
        }
        before = Arc::new(now);
    }
}
