//! Logs the denials, exclusions and limits that match nothing in the loaded catalogs, and keeps
//! them for the tenant's admins to see. The overrides are compared with the catalogs at the same
//! time.

use std::collections::HashSet;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::task::spawn_blocking;
use wyegate_config::{AccessConfig, PinnedItemKind};
use wyegate_policy::{
    CatalogItemKind, DenyLimitOrFilterPattern, PublishedNameRules, UpstreamListedNames,
};
use wyegate_upstream::Upstream;
use wyegate_wire::ListKind;

use super::Tenant;

/// How many unmatched restrictions are logged at one time. A generated file may have thousands.
const MAX_LOGGED: usize = 100;

/// A restriction that matches nothing.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct UnmatchedRestrictivePattern {
    /// The restriction's file and line.
    pub place: String,
    /// The pattern, as it is written.
    pub pattern: String,
    /// `tool` or `prompt`.
    pub kind: &'static str,
    /// The upstreams whose lists it has been compared with.
    pub upstreams: Vec<String>,
}

/// A tenant's restrictions, and which of them matched nothing when its catalogs last changed.
pub(crate) struct UnmatchedPatternTracker {
    restrictions: Vec<DenyLimitOrFilterPattern>,
    names: Arc<PublishedNameRules>,
    pub(super) unmatched: ArcSwap<Vec<UnmatchedRestrictivePattern>>,
}

impl UnmatchedPatternTracker {
    pub(crate) fn new(access: &mut AccessConfig) -> Self {
        let restrictions = std::mem::take(&mut access.restrictions);
        Self { restrictions, names: access.names.clone(), unmatched: ArcSwap::default() }
    }
}

/// Compares the restrictions with the catalogs at each change, until a reload replaces this tenant.
pub(crate) fn watch_restrictions(tenant: &Arc<Tenant>) {
    if tenant.restriction_check.restrictions.is_empty() && tenant.merged.overrides.is_empty() {
        return;
    }
    let (tenant, mut changes) =
        (tenant.clone(), tenant.services.supervisor.catalog_changes().subscribe());
    tokio::spawn(async move {
        let mut checked_version = None;
        loop {
            // The signal is also sent for other tenants' catalogs, and for single users'.
            let version = Some(tenant.hub.catalog_version());
            if std::mem::replace(&mut checked_version, version) != version {
                let tenant = tenant.clone();
                _ = spawn_blocking(move || check_restrictions(&tenant)).await;
            }
            tokio::select! {
                () = tenant.outdated() => return,
                _ = changes.changed() => {}
            }
        }
    });
}

fn check_restrictions(tenant: &Tenant) {
    tenant.upstreams().iter().for_each(|upstream| _ = tenant.override_faults(upstream));
    let check = &tenant.restriction_check;
    let mut listed = UpstreamListedNames::new(check.names.clone());
    for upstream in tenant.upstreams() {
        for kind in [CatalogItemKind::Tool, CatalogItemKind::Prompt] {
            if let Some(names) = names_at(tenant, upstream, kind) {
                listed.add(&upstream.settings().name, kind, names);
            }
        }
    }
    let unmatched =
        check.restrictions.iter().filter_map(|it| as_unmatched(tenant, it, &mut listed));
    let unmatched = Arc::new(unmatched.collect::<Vec<_>>());

    let earlier = check.unmatched.swap(unmatched.clone());
    let earlier: HashSet<_> = earlier.iter().collect();
    for new in unmatched.iter().filter(|it| !earlier.contains(it)).take(MAX_LOGGED) {
        tracing::warn!(
            tenant = tenant.name(),
            place = new.place,
            pattern = new.pattern,
            upstreams = new.upstreams.join(" "),
            kind = new.kind,
            "a denial, exclusion or limit matches nothing"
        );
    }
}

/// All that an upstream lists of one kind, filtered or not. `None` if that is not known.
fn names_at(
    tenant: &Tenant,
    upstream: &Upstream,
    kind: CatalogItemKind,
) -> Option<HashSet<String>> {
    let (list, pinned) = match kind {
        CatalogItemKind::Tool => (ListKind::Tools, PinnedItemKind::Tool),
        CatalogItemKind::Prompt => (ListKind::Prompts, PinnedItemKind::Prompt),
        CatalogItemKind::Resource => return None,
    };
    // Each user has their own catalog there, so only the lock file can tell, and it has no filtered
    // tools.
    if upstream.has_per_user_tokens() {
        let is_whole = upstream.settings().filter.globs().all(|globs| globs.patterns().is_empty());
        let pins = tenant.pins.get(pinned, &upstream.settings().name).filter(|_| is_whole)?;
        return Some(pins.keys().cloned().collect());
    }
    let catalog = upstream.catalog().filter(|catalog| catalog.is_loaded(list))?;
    let filtered = if kind == CatalogItemKind::Tool { catalog.filtered_tools()? } else { &[] };
    Some(catalog.list(list).keys().chain(filtered).map(ToString::to_string).collect())
}

/// The report of a restriction that matches nothing. `None` if it matches something, or may do so
/// at an upstream whose catalog is still to come.
fn as_unmatched(
    tenant: &Tenant,
    restriction: &DenyLimitOrFilterPattern,
    listed: &mut UpstreamListedNames,
) -> Option<UnmatchedRestrictivePattern> {
    let mut compared = Vec::new();
    for upstream in restriction.upstreams.iter().filter_map(|name| tenant.upstream(name)) {
        let name = &upstream.settings().name;
        match listed.has_match(restriction, name) {
            Some(false) => compared.push(name.clone()),
            // No catalog will ever come, and waiting for one would hide every mistake.
            None if upstream.has_per_user_tokens() => {}
            Some(true) | None => return None,
        }
    }
    (!compared.is_empty()).then(|| UnmatchedRestrictivePattern {
        place: restriction.location.to_string(),
        pattern: restriction.text.clone(),
        kind: restriction.kind.name(),
        upstreams: compared,
    })
}
