//! Tells the operator which overrides do not fit the tools that an upstream lists.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use wyegate_config::{TenantOverrides, ToolOverride};
use wyegate_store::HashedStoreKey;
use wyegate_upstream::{Catalog, Upstream};
use wyegate_wire::{ListKind, Text};

use super::OverriddenTool;
use crate::namespace::names::fold;

/// How many faults of one upstream are kept.
const MAX_FAULTS: usize = 100;
/// How many different faults of one upstream are logged between two reloads. Each person's account
/// can bring new ones.
const MAX_LOGGED: usize = 1000;
/// How alike two names must be, from 0 to 1, for one to be suggested in place of the other.
const MIN_SIMILARITY: f64 = 0.7;

/// An override that does not do what it says.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct OverrideFault {
    /// Whether nobody can use the tool because of it.
    pub withholds_tool: bool,
    /// Which tool it is about, and what is wrong.
    pub cause: String,
}

/// Compares a tenant's overrides with its catalogs, and logs each fault once.
pub(crate) struct OverrideFaultTracker {
    tenant: String,
    pub(crate) overrides: Arc<TenantOverrides>,
    upstreams: Mutex<HashMap<String, UpstreamOverrideFaults>>,
}

#[derive(Default)]
struct UpstreamOverrideFaults {
    /// The digest of the list of tools that was compared last.
    compared: Option<HashedStoreKey>,
    latest: Vec<OverrideFault>,
    logged: HashSet<OverrideFault>,
}

impl OverrideFaultTracker {
    pub(crate) fn new(tenant: &str, overrides: Arc<TenantOverrides>) -> Self {
        Self { tenant: tenant.to_owned(), overrides, upstreams: Mutex::default() }
    }

    /// The faults in an upstream's base catalog. Where each person has their own tools, they are
    /// those in a REST API's document, or else in the account that was listed last.
    pub(crate) fn current(&self, upstream: &Upstream) -> Vec<OverrideFault> {
        let base = upstream.catalog().filter(|_| !upstream.has_per_user_tokens());
        match base.or_else(|| upstream.rest_api_catalog()) {
            Some(catalog) => self.check(upstream, &catalog),
            None => {
                let upstreams = self.upstreams.lock();
                upstreams
                    .get(&upstream.settings().name)
                    .map_or_else(Vec::new, |it| it.latest.clone())
            }
        }
    }

    /// The faults in one catalog. Those that are new are logged.
    pub(crate) fn check(&self, upstream: &Upstream, catalog: &Catalog) -> Vec<OverrideFault> {
        let name = &upstream.settings().name;
        // Somebody without an account has only the proxy's own `connect`.
        let is_known = catalog.is_loaded(ListKind::Tools)
            && !(upstream.has_per_user_tokens() && catalog.upstream_tools().next().is_none());
        let Some(tools) = self.overrides.at(name).filter(|_| is_known) else { return Vec::new() };
        let digest = Some(catalog.list_digest(ListKind::Tools));
        if let Some(known) = self.upstreams.lock().get(name).filter(|it| it.compared == digest) {
            return known.latest.clone();
        }
        let faults = tools.iter().flat_map(|(own, tool)| self.faults(upstream, catalog, own, tool));
        let mut faults: Vec<_> = faults.collect();
        faults.sort_by_key(|fault| !fault.withholds_tool);
        faults.truncate(MAX_FAULTS);
        let mut upstreams = self.upstreams.lock();
        let known = upstreams.entry(name.clone()).or_default();
        for fault in &faults {
            if known.logged.len() < MAX_LOGGED && known.logged.insert(fault.clone()) {
                tracing::warn!(
                    tenant = self.tenant,
                    upstream = name,
                    cause = fault.cause,
                    "an override does not fit the tools of the catalog"
                );
            }
        }
        (known.compared, known.latest) = (digest, faults.clone());
        faults
    }

    fn faults(
        &self,
        upstream: &Upstream,
        catalog: &Catalog,
        own_name: &str,
        settings: &ToolOverride,
    ) -> Vec<OverrideFault> {
        let warning = |cause| OverrideFault { withholds_tool: false, cause };
        let is_own = |name: &str| catalog.account_tool(ListKind::Tools, name).is_none();
        let Some(item) = catalog.list(ListKind::Tools).get(own_name).filter(|_| is_own(own_name))
        else {
            return Vec::from_iter(
                why_unlisted(upstream, catalog, own_name, settings).map(warning),
            );
        };
        let mut faults = match OverriddenTool::new(settings, &item.json, &item.mirrors) {
            Ok(tool) => {
                tool.warnings.iter().map(|why| warning(format!("in `{own_name}`, {why}"))).collect()
            }
            Err(why) => vec![OverrideFault {
                withholds_tool: true,
                cause: format!("`{own_name}` is withheld, because {why}"),
            }],
        };
        if let Some(new_name) = &settings.name {
            let is_displaced = |name: &&Text| {
                fold(name) == fold(new_name)
                    && self.overrides.renames.new_name(&upstream.settings().name, name).is_none()
            };
            faults.extend(catalog.list(ListKind::Tools).keys().filter(is_displaced).map(|name| {
                warning(format!(
                    "`{own_name}` has taken the name of the upstream's own `{name}`, which is \
                     published with a hash; rename that tool too"
                ))
            }));
        }
        faults
    }
}

/// Why an overridden tool is not in the catalog, unless the operator has removed it.
fn why_unlisted(
    upstream: &Upstream,
    catalog: &Catalog,
    own_name: &str,
    settings: &ToolOverride,
) -> Option<String> {
    let wyegate_config::UpstreamConfig { name, filter, .. } = upstream.settings();
    let is_filtered = |tool: &str| match catalog.filtered_tools() {
        Some(filtered) => filtered.iter().any(|it| it == tool),
        None => !filter.keeps(name, tool),
    };
    if is_filtered(own_name) {
        let mut lists = filter.globs();
        let is_by_new_name = lists.any(|it| it.matches_only_new_name(name, own_name));
        let new_name = settings.name.as_ref().filter(|new| is_by_new_name && is_filtered(new))?;
        return Some(format!(
            "the filter that removes `{new_name}` also removes `{own_name}`, which has that as its \
             new name; to keep `{own_name}`, give `{new_name}` a new name too"
        ));
    }
    let hint = nearest_name_hint(own_name, catalog.upstream_tools().map(|(name, _)| name.as_str()));
    Some(format!("the upstream has no tool `{own_name}`{hint}"))
}

/// The end of a sentence that suggests the name most like `wanted`. It is empty if none is close.
pub(super) fn nearest_name_hint<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> String {
    let wanted = wanted.to_lowercase();
    let names = names.filter(|name| name.len() <= 200);
    let scored = names.map(|name| (strsim::jaro_winkler(&wanted, &name.to_lowercase()), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, name)) if score >= MIN_SIMILARITY => format!("; the nearest is `{name}`"),
        _ => String::new(),
    }
}
