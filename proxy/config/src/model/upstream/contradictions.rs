//! Refuses combinations of an upstream's keys that are each valid alone.

use wyegate_wire::ProtocolEra;

use super::transport::TransportConfig;
use super::transport::remote::HttpTransportKind;
use super::{LinkIsolation, RawUpstreamConfig, UpstreamConfig};
use crate::read::{ConfigReader, ConfigResult};
use crate::{ModelToolConfig, SandboxConfig};

/// Refuses to cache a tool that calls other tools. A hit would skip the steps, and with them
/// the policy, which may since have changed.
pub(super) fn refuse_cached_workflows(
    upstream: &UpstreamConfig,
    file: &RawUpstreamConfig,
    reader: &ConfigReader,
) -> ConfigResult<()> {
    let TransportConfig::Tools(tools) = &upstream.transport else { return Ok(()) };
    for ModelToolConfig { name, .. } in tools.iter().filter(|tool| tool.calls_tools()) {
        if let Some(index) = upstream.resilience.cache_index(name) {
            let rule = format!(
                "`{name}` calls tools, so it cannot be cached: a cached result would skip \
                 their policy checks; cache those tools instead"
            );
            return Err(reader.error(&file.cache[index], rule));
        }
    }
    Ok(())
}

/// Refuses `user_secret` where all callers are one user, and warns where children could read one
/// another's secrets.
pub(super) fn check_people_are_apart(
    upstream: &UpstreamConfig,
    file: &RawUpstreamConfig,
    has_auth: bool,
    reader: &ConfigReader,
) -> ConfigResult<()> {
    let Some(user_secret) = &file.user_secret else { return Ok(()) };
    if !has_auth {
        let rule = "`user_secret` needs `auth`, to tell people apart; for one person, put the \
             token in `headers` or `env`";
        return Err(reader.error(user_secret, rule));
    }
    if let (TransportConfig::Program(program), Some(sandbox)) = (&upstream.transport, &file.sandbox)
        && program.sandbox == SandboxConfig::Off
    {
        let warning = "with `sandbox: false`, one person's child can read the `user_secret` in \
             the environment of another's";
        reader.warn(reader.error(sandbox, warning));
    }
    Ok(())
}

/// Refuses a key that the upstream's other settings make unsafe or useless.
pub(super) fn refuse_contradictions(
    upstream: &UpstreamConfig,
    file: &RawUpstreamConfig,
    reader: &ConfigReader,
) -> ConfigResult<()> {
    let remote = upstream.remote().is_some();
    let sse =
        upstream.remote().is_some_and(|remote| remote.transport == Some(HttpTransportKind::Sse));
    let modern = upstream.protocol == Some(ProtocolEra::Modern);
    let legacy = sse || upstream.protocol == Some(ProtocolEra::Legacy);
    let personal = upstream.has_per_user_tokens();
    let shared = upstream
        .isolation
        .map_or(remote && modern && !personal, |isolation| isolation == LinkIsolation::Shared);
    let shared_cache = upstream.resilience.shared_entry(file).cloned();
    let contradictions = [
        (
            personal && shared,
            &file.isolation,
            "each user has their own token for this upstream, so its connection cannot be \
             shared; set `isolation: user`",
        ),
        (
            personal,
            &shared_cache,
            "each user has their own token for this upstream, so its cached results cannot \
             be shared; remove `shared: true`",
        ),
        (
            upstream.remote().is_some_and(|remote| remote.identity.is_some()),
            &shared_cache,
            "`identity` tells this upstream who is calling, so its cached results cannot be \
             shared; remove `shared: true`",
        ),
        (
            sse && modern,
            &file.protocol,
            "`transport: sse` carries only the legacy protocol; remove `protocol: modern`, \
             or set `transport: http`",
        ),
        (
            legacy && shared && upstream.roots,
            &file.roots,
            "a legacy upstream with `isolation: shared` cannot ask for roots; remove \
             `roots`, or set `isolation: user`",
        ),
        (
            legacy && shared,
            &file.sampling.fallback_model,
            "a legacy upstream with `isolation: shared` cannot ask for completions; remove \
             `fallback_model`, or set `isolation: user`",
        ),
        (
            remote && shared,
            &file.idle_timeout,
            "`idle_timeout` does nothing, because a shared connection to a `url` stays \
             open; remove it, or set `isolation: user`",
        ),
        (
            shared,
            &file.max_children,
            "`max_children` does nothing, because an upstream with `isolation: shared` has \
             one child; remove one of the two keys",
        ),
    ];
    for (holds, value, message) in contradictions {
        if let Some(value) = value.as_ref().filter(|_| holds) {
            return Err(reader.error(value, message));
        }
    }
    Ok(())
}
