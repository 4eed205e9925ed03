//! Finds what an admin means by a name, whether or not any caller may see it.

use std::sync::Arc;

use wyegate_policy::{PolicyTarget, unmap_uri};
use wyegate_upstream::Upstream;
use wyegate_wire::ListKind;

use crate::namespace::NamespaceView;
use crate::namespace::section::{UpstreamNamespaceSection, policy_target};
use crate::request::context::RequestContext;

/// A tool, prompt or resource at its upstream.
#[derive(Clone)]
pub(super) struct ItemLocation {
    pub(super) upstream: Arc<Upstream>,
    pub(super) kind: ListKind,
    /// The upstream's own name for the item.
    pub(super) name: String,
    /// The name by which a client asks for the item.
    pub(super) published: String,
    pub(super) listing: ItemListing,
}

/// Whether an endpoint has an item.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ItemListing {
    Listed,
    /// The item is the proxy's own `connect` or `disconnect`.
    AccountTool,
    /// Pinning withholds the item.
    Withheld,
    /// The tool is withheld, because its override does not fit its definition.
    OverrideDoesNotFit,
    /// The toolset has `read_only`, and the tool does not say that it changes nothing.
    NotReadOnly,
    /// Each user has their own catalog there, and this replica does not have this user's.
    InUnreadAccount,
    /// The upstream has not given this list.
    Unloaded,
    /// The upstream's list does not have the item, or its filter removes it.
    Absent,
}

impl ItemLocation {
    /// The item that `section` publishes or withholds under this name.
    pub(super) fn in_section(
        view: &NamespaceView,
        section: &UpstreamNamespaceSection,
        kind: ListKind,
        published: &str,
    ) -> Option<Self> {
        let (item, listing) = match section.list(kind).get(published) {
            None => match section.withheld(kind).get(published)? {
                item if kind == ListKind::Tools
                    && section.unfit_overrides.contains_key(&item.upstream_name) =>
                {
                    (item, ItemListing::OverrideDoesNotFit)
                }
                item => (item, ItemListing::Withheld),
            },
            Some(item) if section.catalog.account_tool(kind, &item.upstream_name).is_some() => {
                (item, ItemListing::AccountTool)
            }
            Some(item) if view.find(kind, published).is_none() => (item, ItemListing::NotReadOnly),
            Some(item) => (item, ItemListing::Listed),
        };
        let (upstream, name) = (section.upstream.clone(), item.upstream_name.to_string());
        Some(Self { upstream, kind, name, published: published.to_owned(), listing })
    }

    pub(super) fn upstream_name(&self) -> &str {
        &self.upstream.settings().name
    }

    /// What policy calls the item.
    pub(super) fn target(&self) -> PolicyTarget<'_> {
        match self.listing {
            ItemListing::AccountTool => PolicyTarget::Upstream,
            _ => policy_target(self.kind, &self.name),
        }
    }
}

/// Finds `asked`, which is a published name or URI, or `UPSTREAM/NAME`.
pub(super) fn locate(
    context: &RequestContext,
    view: &NamespaceView,
    kind: ListKind,
    asked: &str,
) -> Option<ItemLocation> {
    if let Some((section, _)) = view.find(kind, asked).or_else(|| view.find_withheld(kind, asked)) {
        return ItemLocation::in_section(view, section, kind, asked);
    }
    let endpoint = &context.endpoint;
    let named = |name: &str| endpoint.upstreams.iter().find(|it| it.settings().name == name);
    let unlisted = |upstream: &Arc<Upstream>, name: &str, published: &str| ItemLocation {
        listing: listing_of_unlisted(context, upstream, kind),
        upstream: upstream.clone(),
        kind,
        name: name.to_owned(),
        published: published.to_owned(),
    };
    if kind.key() != "name" {
        let (upstream, uri) = unmap_uri(asked)?;
        return Some(unlisted(named(upstream)?, &uri, asked));
    }
    let prefix_of = |upstream: &Upstream| match endpoint.is_merged() {
        true => upstream.settings().prefix.clone(),
        false => String::new(),
    };
    if let Some((upstream, own)) =
        asked.split_once('/').and_then(|(at, own)| Some((named(at)?, own)))
    {
        let listed = view.section_named(&upstream.settings().name).and_then(|section| {
            let mut items = section.list(kind).iter().chain(section.withheld(kind));
            let (published, _) = items.find(|(_, item)| item.upstream_name == own)?;
            ItemLocation::in_section(view, section, kind, published)
        });
        // The name that the item would have may be another item's, which is not what was asked.
        let new_name = endpoint.overrides.renames.new_name(&upstream.settings().name, own);
        let name = new_name.filter(|_| kind == ListKind::Tools).unwrap_or(own);
        let plain = endpoint.naming.plain(&prefix_of(upstream), name);
        let published = if view.find(kind, &plain).is_some() { asked } else { &plain };
        return listed.or_else(|| Some(unlisted(upstream, own, published)));
    }
    let candidates = endpoint.upstreams.iter().filter_map(|upstream| {
        let prefix = prefix_of(upstream);
        let location = unlisted(upstream, endpoint.own_name(upstream, kind, asked)?, asked);
        // Every name fits an upstream that has no prefix.
        (!prefix.is_empty() || location.listing != ItemListing::Absent).then_some(location)
    });
    candidates.min_by_key(|location| location.listing == ItemListing::Absent)
}

fn listing_of_unlisted(
    context: &RequestContext,
    upstream: &Upstream,
    kind: ListKind,
) -> ItemListing {
    let has_catalog = upstream.has_catalog_for(context.user(), None);
    match upstream.has_per_user_tokens() {
        true if !has_catalog => ItemListing::InUnreadAccount,
        false if !upstream.catalog().is_some_and(|it| it.is_loaded(kind)) => ItemListing::Unloaded,
        _ => ItemListing::Absent,
    }
}
