//! `wyegate pin`.

mod fetch;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};
use wyegate_config::{Config, Lock, Pins};
use wyegate_gateway::overview::definition_diff;

use crate::output::{self, count, reviewable};

#[derive(Args)]
pub(crate) struct Options {
    /// Only these upstreams or tools [default: all]
    #[arg(value_name = "UPSTREAM[/TOOL]")]
    only: Vec<String>,
    /// Only this tenant
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Whose account shows the tools of an upstream with `oauth.grant: per_user`
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// Only show the changes, and fail if there are any
    #[arg(long)]
    check: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

type Tools = BTreeMap<String, Value>;

#[derive(Serialize)]
struct Change {
    tenant: String,
    upstream: String,
    tool: String,
    before: Option<Value>,
    after: Option<Value>,
}

/// Says whether every upstream was read, and with `--check` whether nothing has changed.
pub(crate) fn run(path: &Path, options: &Options) -> anyhow::Result<bool> {
    crate::harden::refuse_inspection()?;
    let mut config = crate::source(path).load()?.config;
    let mut lock = Lock::open(&config.lock_file)?;
    options.narrow(&mut config)?;
    let tenants = crate::runtime::block_on(fetch::tools(&mut config, options.user.as_deref()))??;

    let (mut changes, mut errors) = (Vec::new(), Vec::new());
    let has_several = tenants.len() > 1;
    for (tenant, upstreams) in tenants {
        let pins = lock.tenants.entry(tenant.name().to_owned()).or_default();
        for (upstream, tools) in tenant.upstreams().iter().zip(upstreams) {
            let name = &upstream.settings().name;
            match tools {
                Ok(tools) => changes.extend(options.approve(tenant.name(), name, tools, pins)),
                Err(why) => {
                    errors.push(format!("the pins of `{name}` are left as they were: {why}"))
                }
            }
        }
    }
    let is_pinned = |tool: &str, upstream: &str| {
        lock.tenants
            .values()
            .any(|pins| pins.get(upstream).is_some_and(|tools| tools.contains_key(tool)))
    };
    let is_unknown = |&(upstream, tool): &(&str, &str)| {
        !is_pinned(tool, upstream) && changes.iter().all(|change| change.tool != tool)
    };
    let unknown = options.only.iter().filter_map(|only| only.split_once('/')).filter(is_unknown);
    errors.extend(unknown.map(|(upstream, tool)| format!("`{upstream}` has no tool `{tool}`")));
    if !options.check {
        save(&lock, &config.lock_file)
            .with_context(|| format!("cannot write {}", config.lock_file.display()))?;
    }
    if options.json {
        output::json(&json!({ "changes": changes, "errors": errors, "written": !options.check }));
    } else {
        changes.iter().for_each(|change| change.print(has_several));
        errors.iter().for_each(output::error);
        let state = if options.check { "not approved in" } else { "approved in" };
        output::line(format!(
            "{} {state} {}",
            count(changes.len(), "change"),
            config.lock_file.display()
        ));
    }
    Ok(errors.is_empty() && (changes.is_empty() || !options.check))
}

impl Options {
    fn narrow(&self, config: &mut Config) -> anyhow::Result<()> {
        config
            .tenants
            .retain(|tenant| self.tenant.as_ref().is_none_or(|name| *name == tenant.name));
        ensure!(!config.tenants.is_empty(), "there is no such tenant");
        let named: BTreeSet<_> =
            self.only.iter().filter_map(|only| only.split('/').next()).collect();
        for tenant in &mut config.tenants {
            tenant.upstreams.retain(|upstream| named.is_empty() || named.contains(&*upstream.name));
        }
        let upstreams = || config.tenants.iter().flat_map(|tenant| &tenant.upstreams);
        let exists = |name: &str| upstreams().any(|upstream| upstream.name == name);
        if let Some(name) = named.into_iter().find(|name| !exists(name)) {
            bail!("there is no enabled upstream `{name}`");
        }
        Ok(())
    }

    fn approve(
        &self,
        tenant: &str,
        upstream: &str,
        mut now: Tools,
        pins: &mut Pins,
    ) -> Vec<Change> {
        let pins = pins.entry(upstream.to_owned()).or_default();
        let is_chosen = |tool: &&String| {
            self.only.is_empty()
                || self
                    .only
                    .iter()
                    .any(|only| only == upstream || only.split_once('/') == Some((upstream, tool)))
        };
        let differing: BTreeSet<_> = pins
            .keys()
            .chain(now.keys())
            .filter(is_chosen)
            .filter(|&tool| pins.get(tool) != now.get(tool))
            .cloned()
            .collect();
        let approve = |tool: String| {
            let (before, after) = (pins.remove(&tool), now.remove(&tool));
            pins.extend(after.clone().map(|pin| (tool.clone(), pin)));
            Change { tenant: tenant.to_owned(), upstream: upstream.to_owned(), tool, before, after }
        };
        differing.into_iter().map(approve).collect()
    }
}

impl Change {
    fn print(&self, with_tenant: bool) {
        let word = match (&self.before, &self.after) {
            (None, _) => "new",
            (_, None) => "removed",
            _ => "changed",
        };
        let tenant = if with_tenant { format!(" of {}", self.tenant) } else { String::new() };
        output::line(format!("{word}: {}/{}{tenant}", self.upstream, self.tool));
        let Some(after) = &self.after else { return };
        definition_diff(self.before.as_ref(), after)
            .iter()
            .for_each(|line| output::line(format!("  {line}")));
    }
}

/// In one step, since a running proxy may read it at any moment.
fn save(lock: &Lock, path: &Path) -> anyhow::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(path.parent().unwrap_or(&path))?;
    writeln!(file, "{}", reviewable(&serde_json::to_string_pretty(lock)?))?;
    file.persist(path)?;
    Ok(())
}
