//! The upstreams behind one URL.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use wyegate_config::Naming;
use wyegate_policy::UpstreamId;
use wyegate_upstream::Upstream;

use crate::namespace::Namespace;

pub(crate) struct Endpoint {
    /// Empty at `/mcp`.
    pub(crate) name: String,
    /// In the order of their ids.
    pub(crate) upstreams: Vec<Arc<Upstream>>,
    pub(crate) naming: Naming,
    namespace: ArcSwapOption<Namespace>,
    building: Mutex<()>,
}

impl Endpoint {
    /// `/mcp`
    pub(crate) fn merged(upstreams: Vec<Arc<Upstream>>, naming: Naming) -> Self {
        Self {
            name: String::new(),
            upstreams,
            naming,
            namespace: ArcSwapOption::empty(),
            building: Mutex::new(()),
        }
    }

    /// `/mcp/{upstream}`
    pub(crate) fn single(upstream: Arc<Upstream>, naming: Naming) -> Self {
        Self { name: upstream.settings().name.clone(), ..Self::merged(vec![upstream], naming) }
    }

    pub(crate) fn is_merged(&self) -> bool {
        self.name.is_empty()
    }

    /// Where an upstream stands among the endpoint's, if it is one of them.
    pub(crate) fn place_of(&self, id: UpstreamId) -> Option<usize> {
        self.upstreams.binary_search_by_key(&id.0, |upstream| upstream.id().0).ok()
    }

    /// The namespace over the base catalogs of the hub's `version`.
    ///
    /// It is built by the first request that needs it, so an endpoint that nobody uses is free.
    pub(crate) fn namespace(&self, version: u64) -> Arc<Namespace> {
        let current =
            || self.namespace.load_full().filter(|namespace| namespace.version >= version);
        current().unwrap_or_else(|| {
            let _one_builder = self.building.lock();
            current().unwrap_or_else(|| {
                let built =
                    Arc::new(Namespace::new(self, version, self.namespace.load().as_deref()));
                self.namespace.store(Some(built.clone()));
                built
            })
        })
    }
}
