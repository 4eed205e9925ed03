//! An endpoint, `/mcp` or `/mcp/{name}`: the upstreams behind one URL.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use wyegate_config::{
    AccessConfig, PinnedItemKind, TenantOverrides, TenantPinnedDefinitions, ToolSearchConfig,
    ToolsetConfig,
};
use wyegate_policy::NamingScheme;
use wyegate_upstream::{Upstream, UpstreamId};
use wyegate_wire::ListKind;

use super::Namespace;
use super::caches::next_id;
use super::rivals::UpstreamNameRivals;
use super::section::PublishedCatalogItem;
use crate::overrides::faults::OverrideFaultTracker;

/// The upstreams behind one URL, with the names that they are published under.
///
/// A toolset is only a filter on `/mcp`, and shares all else with it.
#[derive(Clone)]
pub(crate) struct McpEndpoint {
    /// No other endpoint has this id, in any tenant or snapshot.
    pub(super) id: u64,
    /// What follows `/mcp/` in the URL. Empty at `/mcp`.
    pub(crate) name: String,
    /// The endpoint's upstreams, in the order of the configuration.
    pub(crate) upstreams: Arc<[Arc<Upstream>]>,
    pub(crate) naming: NamingScheme,
    pub(crate) rivals: Arc<UpstreamNameRivals>,
    pub(crate) toolset: Option<ToolsetConfig>,
    /// With pinning on, the only definitions that the endpoint serves.
    pub(crate) pins: Option<Arc<TenantPinnedDefinitions>>,
    pub(crate) overrides: Arc<TenantOverrides>,
    /// The faults of those overrides, shared by all of a snapshot's endpoints.
    pub(crate) override_faults: Arc<OverrideFaultTracker>,
    /// The upstreams at which each user has a catalog of their own.
    pub(crate) personal: Arc<[Arc<Upstream>]>,
    indexes: Arc<HashMap<UpstreamId, usize>>,
    namespace: Arc<LatestNamespace>,
}

#[derive(Default)]
struct LatestNamespace {
    built: ArcSwapOption<Namespace>,
    building: Mutex<()>,
}

impl McpEndpoint {
    /// The endpoint `/mcp`.
    pub(crate) fn merged(upstreams: Vec<Arc<Upstream>>, access: &AccessConfig) -> Self {
        let naming = &access.names.naming;
        let settings = upstreams.iter().map(|upstream| upstream.settings());
        let prefixes = settings.map(|settings| (&*settings.name, &*settings.prefix));
        let rivals = Arc::new(UpstreamNameRivals::new(naming, prefixes));
        let pins = access.is_pinning.then(|| access.pins.clone());
        let faults = Arc::new(OverrideFaultTracker::new(&access.tenant, access.overrides.clone()));
        Self { rivals, ..Self::new(upstreams, naming.clone(), pins, faults) }
    }

    /// The endpoint `/mcp/{upstream}`.
    pub(crate) fn single(&self, upstream: &Arc<Upstream>) -> Self {
        Self {
            name: upstream.settings().name.clone(),
            ..Self::new(
                vec![upstream.clone()],
                self.naming.clone(),
                self.pins.clone(),
                self.override_faults.clone(),
            )
        }
    }

    /// The endpoint `/mcp/{toolset}`. It holds every upstream, since one that the toolset leaves
    /// out can decide another's names.
    pub(crate) fn narrowed(&self, toolset: ToolsetConfig) -> Self {
        Self { id: next_id(), name: toolset.name.clone(), toolset: Some(toolset), ..self.clone() }
    }

    fn new(
        upstreams: Vec<Arc<Upstream>>,
        naming: NamingScheme,
        pins: Option<Arc<TenantPinnedDefinitions>>,
        override_faults: Arc<OverrideFaultTracker>,
    ) -> Self {
        let personal = upstreams.iter().filter(|upstream| upstream.has_per_user_tokens());
        Self {
            id: next_id(),
            name: String::new(),
            personal: personal.cloned().collect(),
            indexes: Arc::new(upstreams.iter().map(|upstream| upstream.id()).zip(0..).collect()),
            upstreams: upstreams.into(),
            naming,
            rivals: Arc::default(),
            toolset: None,
            pins,
            overrides: override_faults.overrides.clone(),
            override_faults,
            namespace: Arc::default(),
        }
    }

    /// What follows `/mcp/`, if anything does.
    pub(crate) fn path(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| !name.is_empty())
    }

    /// Whether names have their prefixes here, as everywhere but at an upstream's own endpoint.
    pub(crate) fn is_merged(&self) -> bool {
        self.name.is_empty() || self.toolset.is_some()
    }

    /// The upstream's own name for the tool or prompt that it would publish here as `published`.
    pub(crate) fn own_name<'a>(
        &'a self,
        upstream: &Upstream,
        kind: ListKind,
        published: &'a str,
    ) -> Option<&'a str> {
        let settings = upstream.settings();
        let prefix = if self.is_merged() { &settings.prefix } else { "" };
        let name = self.naming.upstream_name_of(prefix, published)?;
        match kind {
            ListKind::Tools => self.overrides.renames.own_name(&settings.name, name),
            _ => Some(name),
        }
    }

    /// The index of an upstream among the endpoint's, if it is one of them.
    pub(crate) fn index_of(&self, id: UpstreamId) -> Option<usize> {
        self.indexes.get(&id).copied()
    }

    /// The `search` settings of the endpoint's toolset, if it has any.
    pub(crate) fn tool_search(&self) -> Option<&ToolSearchConfig> {
        self.toolset.as_ref()?.search.as_ref()
    }

    /// Whether the endpoint has only the tools that change nothing.
    pub(super) fn is_read_only(&self) -> bool {
        self.toolset.as_ref().is_some_and(|toolset| toolset.read_only)
    }

    /// Whether `read_only`, if it is set, lets this item through.
    pub(super) fn admits(&self, item: &PublishedCatalogItem) -> bool {
        item.is_read_only || !self.is_read_only()
    }

    /// Whether the `earlier` endpoint has the same upstreams, and publishes each in the same way.
    pub(crate) fn is_like(&self, earlier: &Self) -> bool {
        self.rivals.has_same_upstreams_as(&earlier.rivals)
            && self.upstreams.iter().all(|upstream| self.publishes_like(earlier, upstream))
    }

    /// Whether the `earlier` endpoint has this very upstream, with the same naming, overrides and pins.
    pub(super) fn publishes_like(&self, earlier: &Self, upstream: &Arc<Upstream>) -> bool {
        let (name, prefix) = (&upstream.settings().name, &upstream.settings().prefix);
        let has_same_pins = || match (&self.pins, &earlier.pins) {
            (Some(now), Some(before)) => {
                let is_same = |kind| now.get(kind, name) == before.get(kind, name);
                Arc::ptr_eq(now, before) || PinnedItemKind::ALL.into_iter().all(is_same)
            }
            (now, before) => now.is_none() && before.is_none(),
        };
        earlier.index_of(upstream.id()).is_some_and(|it| Arc::ptr_eq(&earlier.upstreams[it], upstream))
            && self.naming == earlier.naming
            // Without a prefix, an upstream's names must keep clear of every other's prefix.
            && (!prefix.is_empty() || self.rivals.has_same_upstreams_as(&earlier.rivals))
            && self.overrides.at(name) == earlier.overrides.at(name)
            && has_same_pins()
    }

    /// Builds the namespace ahead of a reload, if that of the `earlier` endpoint is in use.
    pub(crate) fn inherit_namespace(&self, earlier: &Self, catalog_version: u64) {
        if let Some(before) = earlier.namespace.built.load_full() {
            let built = Namespace::new(self, catalog_version, Some((earlier, &before)));
            self.namespace.built.store(Some(Arc::new(built)));
        }
    }

    /// The namespace as it was last built, unless the fleet has given names otherwise since then.
    pub(super) fn built_namespace(&self) -> Option<Arc<Namespace>> {
        self.namespace.built.load_full().filter(|it| it.adoptions == self.rivals.adoptions())
    }

    /// Whether the namespace has been built, and from older catalogs than those of this version.
    pub(crate) fn has_outdated_namespace(&self, catalog_version: u64) -> bool {
        self.namespace.built.load().as_ref().is_some_and(|it| it.catalog_version < catalog_version)
    }

    /// The namespace over the base catalogs of this version. Building it is too slow for a worker.
    ///
    /// It is first built when a request needs it, so an endpoint that nobody uses is free.
    pub(crate) fn namespace(&self, catalog_version: u64) -> Arc<Namespace> {
        let current = || self.built_namespace().filter(|it| it.catalog_version >= catalog_version);
        current().unwrap_or_else(|| {
            let _one_builder = self.namespace.building.lock();
            current().unwrap_or_else(|| {
                let before = self.namespace.built.load_full();
                let earlier = before.as_deref().map(|before| (self, before));
                let built = Arc::new(Namespace::new(self, catalog_version, earlier));
                self.namespace.built.store(Some(built.clone()));
                built
            })
        })
    }
}
