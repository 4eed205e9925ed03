//! A namespace as one caller has it, and the ways to get one without holding up a worker.

use std::sync::Arc;

use wyegate_upstream::Catalog;
use wyegate_wire::ListKind;

use super::Namespace;
use super::endpoint::McpEndpoint;
use super::section::{PublishedCatalogItem, UpstreamNamespaceSection};
use crate::request::context::RequestContext;

/// A namespace as one user has it: with their own catalogs, if any, in place of base ones.
#[derive(Clone)]
pub(crate) struct NamespaceView {
    pub(crate) base: Arc<Namespace>,
    personal: Vec<(usize, Arc<UpstreamNamespaceSection>)>,
    /// Whether the endpoint's toolset has only the tools that change nothing.
    is_read_only: bool,
}

impl NamespaceView {
    /// A view in which `personal` sections replace the base ones at their indexes.
    pub(crate) fn new(
        endpoint: &McpEndpoint,
        base: Arc<Namespace>,
        mut personal: Vec<(usize, Arc<UpstreamNamespaceSection>)>,
    ) -> Self {
        personal.sort_by_key(|&(index, _)| index);
        Self { base, personal, is_read_only: endpoint.is_read_only() }
    }

    /// The caller's view over the newest catalogs. What is missing is built away from the workers.
    pub(crate) async fn current(context: &RequestContext) -> Self {
        if let Some(view) = Self::if_built(context).filter(|view| view.is_current(context)) {
            return view;
        }
        let (queue, context) = (&context.tenant.work.names, context.clone());
        Box::pin(queue.run(move || Self::current_blocking(&context))).await
    }

    /// Like [`current`](Self::current), but does not wait for a rebuild after a change of catalog.
    pub(crate) async fn recent(context: &RequestContext) -> Self {
        match Self::if_built(context) {
            Some(view) => view,
            None => Box::pin(Self::current(context)).await,
        }
    }

    /// The caller's view over the newest catalogs. What is missing is built on this thread.
    pub(crate) fn current_blocking(context: &RequestContext) -> Self {
        let endpoint = &context.endpoint;
        let base = endpoint.namespace(context.tenant.hub.catalog_version());
        let section = |(index, catalog): (usize, Arc<Catalog>)| {
            let key = (base.id, index, catalog.digest());
            let build = || Arc::new(base.personal_section(endpoint, index, catalog));
            (index, context.services().namespaces.personal_sections.get_with(key, build))
        };
        let personal = own_catalogs(context).map(section).collect();
        Self::new(endpoint, base, personal)
    }

    /// The caller's view, if none of it has to be built. It may be from before a change of catalog.
    pub(crate) fn if_built(context: &RequestContext) -> Option<Self> {
        let base = context.endpoint.built_namespace()?;
        let sections = &context.services().namespaces.personal_sections;
        let section = |(index, catalog): (usize, Arc<Catalog>)| {
            Some((index, sections.get(&(base.id, index, catalog.digest()))?))
        };
        let personal = own_catalogs(context).map(section).collect::<Option<_>>()?;
        Some(Self::new(&context.endpoint, base, personal))
    }

    /// Whether no base catalog has changed since the view was built.
    pub(crate) fn is_current(&self, context: &RequestContext) -> bool {
        self.base.catalog_version >= context.tenant.hub.catalog_version()
    }

    /// The section of the upstream at this index of the endpoint.
    pub(crate) fn section(&self, index: usize) -> Option<&Arc<UpstreamNamespaceSection>> {
        self.personal_section(index).or(self.base.sections.get(index)?.as_ref())
    }

    /// The section at this index, if it is from the user's own catalog.
    pub(crate) fn personal_section(&self, index: usize) -> Option<&Arc<UpstreamNamespaceSection>> {
        self.personal.iter().find(|&&(own, _)| own == index).map(|(_, section)| section)
    }

    pub(crate) fn sections(&self) -> impl Iterator<Item = &Arc<UpstreamNamespaceSection>> {
        (0..self.base.sections.len()).filter_map(|index| self.section(index))
    }

    /// The section of the upstream with this name.
    pub(crate) fn section_named(&self, upstream: &str) -> Option<&Arc<UpstreamNamespaceSection>> {
        self.sections().find(|section| section.upstream.settings().name == upstream)
    }

    /// What is published under a name or URI.
    pub(crate) fn find(
        &self,
        kind: ListKind,
        published: &str,
    ) -> Option<(&Arc<UpstreamNamespaceSection>, &PublishedCatalogItem)> {
        let indexes = self
            .personal
            .iter()
            .map(|&(index, _)| index)
            .chain(self.base.owners.get(kind, published));
        let mut sections = indexes.filter_map(|index| self.section(index));
        sections.find_map(|section| {
            let item = section.list(kind).get(published)?;
            (!self.is_read_only || item.is_read_only).then_some((section, item))
        })
    }

    /// What pinning, an override or `read_only` leaves out under a name or URI.
    pub(crate) fn find_withheld(
        &self,
        kind: ListKind,
        published: &str,
    ) -> Option<(&Arc<UpstreamNamespaceSection>, &PublishedCatalogItem)> {
        self.sections().find_map(|section| {
            let writing = section.list(kind).get(published);
            let writing = writing.filter(|item| self.is_read_only && !item.is_read_only);
            Some((section, writing.or(section.withheld(kind).get(published))?))
        })
    }

    pub(super) fn personal_section_ids(&self) -> Vec<u64> {
        self.personal.iter().map(|(_, section)| section.id).collect()
    }
}

/// The caller's own catalogs at the endpoint, by the indexes of their upstreams.
fn own_catalogs(context: &RequestContext) -> impl Iterator<Item = (usize, Arc<Catalog>)> {
    let catalogs = context.tenant.hub.user_catalogs(context.user(), context.session).into_iter();
    catalogs.filter_map(|(id, catalog)| Some((context.endpoint.index_of(id)?, catalog)))
}
