//! `wyegate pin` approves the upstreams' current definitions in the lock file.

mod fetch;

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use clap::Args;
use serde_json::{Value, json};
use wyegate_config::{
    Config, PinLockFile, PinnedDefinitions, PinnedItemKind, TenantPinnedDefinitions,
};
use wyegate_gateway::overview::definition_diff;

use crate::config_source::config_source;
use crate::output::{self, count, escape_invisible};

#[derive(Args)]
pub(crate) struct PinCommandOptions {
    /// What to approve: a whole upstream such as `github`, or one item such as `github/get_issue`
    /// [default: everything]
    #[arg(value_name = "UPSTREAM[/NAME]")]
    only: Vec<String>,
    /// The tenant whose upstreams to approve [default: all tenants]
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Fetch the definitions with this user's connected account. It applies to upstreams with
    /// `oauth.grant: per_user` or `user_secret`
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,
    /// Show the changes without approving them, and fail if there are any
    #[arg(long)]
    check: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

struct PinChange {
    tenant: String,
    upstream: String,
    kind: PinnedItemKind,
    name: String,
    before: Option<Value>,
    after: Option<Value>,
}

/// Says whether every upstream was read, and with `--check` whether nothing has changed.
pub(crate) fn run(path: &Path, options: &PinCommandOptions) -> anyhow::Result<bool> {
    crate::harden::make_non_dumpable()?;
    let mut config = config_source(path).load()?.config;
    let mut lock = PinLockFile::open(&config.lock_file)?;
    options.keep_chosen_upstreams(&mut config)?;
    let tenants = crate::runtime::block_on(fetch::listings(&mut config, options.user.as_deref()))??;

    let (mut changes, mut errors) = (Vec::new(), Vec::new());
    let has_several = tenants.len() > 1;
    for (tenant, upstreams) in tenants {
        let pins = lock.tenants.entry(tenant.name().to_owned()).or_default();
        for (upstream, listing) in tenant.upstreams().iter().zip(upstreams) {
            let name = &upstream.settings().name;
            let listing = listing.unwrap_or_else(|why| {
                errors.push(format!("the pins of `{name}` were not updated: {why}"));
                Vec::new()
            });
            for (kind, now) in listing {
                match now {
                    Ok(now) => {
                        changes.extend(options.approve(tenant.name(), name, kind, now, pins))
                    }
                    Err(why) if options.may_choose(name, kind) => errors.push(format!(
                        "the pins of `{name}` were not updated for its {}: {why}",
                        kind.plural()
                    )),
                    Err(_) => {}
                }
            }
        }
    }
    errors.extend(options.unknown_names(&lock, &changes));
    if !options.check {
        save(&lock, &config.lock_file)
            .with_context(|| format!("cannot write {}", config.lock_file.display()))?;
    }
    if options.json {
        let changes: Vec<_> = changes.iter().map(PinChange::to_json).collect();
        output::json(&json!({ "changes": changes, "errors": errors, "written": !options.check }));
    } else {
        changes.iter().for_each(|change| change.print(has_several));
        errors.iter().for_each(output::error);
        let (number, file) = (count(changes.len(), "change"), config.lock_file.display());
        output::line(match (options.check, changes.is_empty()) {
            (false, _) => format!("{number} approved in {file}"),
            (true, false) => format!("{number} not approved in {file}"),
            (true, true) if errors.is_empty() => format!("{file} is up to date"),
            (true, true) => format!("No changes were found in what could be compared with {file}"),
        });
    }
    Ok(errors.is_empty() && (changes.is_empty() || !options.check))
}

impl PinCommandOptions {
    fn keep_chosen_upstreams(&self, config: &mut Config) -> anyhow::Result<()> {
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

    fn chooses(&self, upstream: &str, label: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only == upstream || only == label)
    }

    /// Whether the command line can be about anything of this kind at the upstream.
    fn may_choose(&self, upstream: &str, kind: PinnedItemKind) -> bool {
        let start = kind.label(upstream, "");
        self.chooses(upstream, &start) || self.only.iter().any(|only| only.starts_with(&start))
    }

    /// An error for each `UPSTREAM/NAME` on the command line that is neither pinned nor has changed.
    fn unknown_names(&self, lock: &PinLockFile, changes: &[PinChange]) -> Vec<String> {
        let error = |only: &String| {
            let (upstream, name) = only.split_once('/')?;
            let has_pin = |pins: &TenantPinnedDefinitions| {
                PinnedItemKind::ALL.into_iter().any(|kind| {
                    let mut names =
                        pins.get(kind, upstream).into_iter().flat_map(PinnedDefinitions::keys);
                    names.any(|name| kind.label(upstream, name) == *only)
                })
            };
            let is_known = lock.tenants.values().any(has_pin)
                || changes.iter().any(|change| change.label() == *only);
            (!is_known).then(|| format!("`{upstream}` has no tool `{name}`"))
        };
        self.only.iter().filter_map(error).collect()
    }

    /// Brings the chosen ones of an upstream's `pins` of one kind into line with what it has `now`.
    fn approve(
        &self,
        tenant: &str,
        upstream: &str,
        kind: PinnedItemKind,
        mut now: PinnedDefinitions,
        pins: &mut TenantPinnedDefinitions,
    ) -> Vec<PinChange> {
        let mut approved = pins.get(kind, upstream).cloned().unwrap_or_default();
        let differing: BTreeSet<_> = approved
            .keys()
            .chain(now.keys())
            .filter(|name| self.chooses(upstream, &kind.label(upstream, name)))
            .filter(|&name| approved.get(name) != now.get(name))
            .cloned()
            .collect();
        let approve = |name: String| {
            let (before, after) = (approved.remove(&name), now.remove(&name));
            approved.extend(after.clone().map(|pin| (name.clone(), pin)));
            PinChange {
                tenant: tenant.to_owned(),
                upstream: upstream.to_owned(),
                kind,
                name,
                before,
                after,
            }
        };
        let changes = differing.into_iter().map(approve).collect();
        pins.set(kind, upstream, approved);
        changes
    }
}

impl PinChange {
    fn label(&self) -> String {
        self.kind.label(&self.upstream, &self.name)
    }

    fn to_json(&self) -> Value {
        let Self { tenant, upstream, kind, name, before, after } = self;
        json!({ "tenant": tenant, "upstream": upstream, kind.singular(): name, "before": before, "after": after })
    }

    fn print(&self, with_tenant: bool) {
        let word = match (&self.before, &self.after) {
            (None, _) => "new",
            (_, None) => "removed",
            _ => "changed",
        };
        let tenant = if with_tenant { format!(" of {}", self.tenant) } else { String::new() };
        output::line(format!("{word}: {}{tenant}", self.label()));
        let Some(after) = &self.after else { return };
        definition_diff(self.before.as_ref(), after)
            .iter()
            .for_each(|line| output::line(format!("  {line}")));
    }
}

/// Replaces the lock file in one step, since a running proxy may read it at any moment.
fn save(lock: &PinLockFile, path: &Path) -> anyhow::Result<()> {
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(path.parent().unwrap_or(&path))?;
    writeln!(file, "{}", escape_invisible(&serde_json::to_string_pretty(lock)?))?;
    file.persist(path)?;
    Ok(())
}
