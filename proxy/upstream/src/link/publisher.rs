//! Fetches a link's lists, and publishes them as the base catalog or as one user's own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::time::Instant;
use wyegate_wire::{Json, ListChangeTopic, ListKind, ProtocolEra};

use super::UpstreamLink;
use super::table::LinkTable;
use crate::catalog::account_tools::add_account_tool;
use crate::catalog::faults::CatalogFaultReporter;
use crate::catalog::fetch::{self, FetchedCatalog};
use crate::notify::replica::CrossReplicaUpstreamEvent;
use crate::protocol::connection::UpstreamConnection;
use crate::state::UpstreamCatalogAndHealth;
use crate::{AccountConnectTool, Catalog, UpstreamFailure, UpstreamHealth};

/// How many announcements that follow a call are passed on, between two real changes.
const MAX_UNCONFIRMED_ANNOUNCEMENTS: u8 = 5;

/// Keeps the catalog of one link up to date.
pub(super) struct CatalogPublisher<'a> {
    upstream: &'a UpstreamCatalogAndHealth,
    table: &'a LinkTable,
    link: &'a UpstreamLink,
    is_own: bool,
    /// The catalog that the link's user is served, once it differs from the base catalog.
    user_catalog: Option<Arc<Catalog>>,
    /// For an account: what the upstream itself lists, without the proxy's `disconnect` tool.
    account_catalog: Option<Arc<Catalog>>,
    /// The tools that the filter list kept out of the last catalog.
    filtered: Vec<Json>,
    faults: CatalogFaultReporter,
    /// The topics whose last fetch failed, with the cause.
    failed: Vec<(ListChangeTopic, String)>,
    /// When the last fetch began.
    last_fetch: Instant,
    /// How many more announcements may be passed on although the lists show no change.
    unconfirmed_allowance: u8,
}

impl<'a> CatalogPublisher<'a> {
    pub(super) fn new(
        upstream: &'a UpstreamCatalogAndHealth,
        table: &'a LinkTable,
        link: &'a UpstreamLink,
    ) -> Self {
        Self {
            upstream,
            table,
            link,
            is_own: table.is_own(link),
            user_catalog: None,
            account_catalog: None,
            filtered: Vec::new(),
            faults: CatalogFaultReporter::default(),
            failed: Vec::new(),
            last_fetch: Instant::now(),
            unconfirmed_allowance: MAX_UNCONFIRMED_ANNOUNCEMENTS,
        }
    }

    /// Whether anyone is served from this link's lists, or may be once they are complete.
    pub(super) fn is_serving(&self) -> bool {
        self.is_own || self.user_catalog.is_some() || self.is_incomplete()
    }

    /// Whether the last fetch of any list has failed.
    pub(super) fn is_incomplete(&self) -> bool {
        !self.failed.is_empty()
    }

    /// Makes the first fetch on a connection. If the tools cannot be fetched, the connection
    /// attempt has failed.
    pub(super) async fn load(
        &mut self,
        connection: &UpstreamConnection,
        deadline: Instant,
    ) -> Result<(), UpstreamFailure> {
        let began = Instant::now();
        let fetched =
            fetch::catalog(connection, &ListChangeTopic::ALL, self.earlier().as_deref(), deadline)
                .await;
        if let Some((ListKind::Tools, failure)) = fetched.failures.first() {
            return Err(failure.clone());
        }
        self.upstream.stats.record_latency(began.elapsed());
        self.publish(fetched, &ListChangeTopic::ALL, &[]);
        Ok(())
    }

    /// Fetches `topics` again, and says whether any has changed or is believed to have. A list that
    /// fails keeps its items.
    pub(super) async fn refresh(
        &mut self,
        connection: &UpstreamConnection,
        topics: &[ListChangeTopic],
        announced: &[ListChangeTopic],
    ) -> bool {
        let began = Instant::now();
        let deadline = began + self.upstream.shared.settings.connect_timeout;
        let earlier = self.earlier();
        // An account's link for calls has no catalog until its session announces a change.
        let is_first = earlier.is_none() && self.upstream.shared.has_per_user_tokens;
        let topics = if is_first { &ListChangeTopic::ALL } else { topics };
        let fetched = fetch::catalog(connection, topics, earlier.as_deref(), deadline).await;
        let found_change = !fetched.catalog.changed_topics(earlier.as_deref()).is_empty();
        let allowance = self.unconfirmed_allowance;
        self.publish(fetched, topics, announced);
        self.last_fetch = began;
        found_change || (1..allowance).contains(&self.unconfirmed_allowance)
    }

    /// The catalog that supplies the lists which are not fetched again.
    fn earlier(&self) -> Option<Arc<Catalog>> {
        match self.upstream.shared.has_per_user_tokens {
            true => self.account_catalog.clone(),
            false => self.user_catalog.clone().or_else(|| self.upstream.catalogs.fetched()),
        }
    }

    fn publish(
        &mut self,
        fetched: FetchedCatalog,
        topics: &[ListChangeTopic],
        announced: &[ListChangeTopic],
    ) {
        let shared = &self.upstream.shared;
        let FetchedCatalog { catalog, failures, cut_short, faults, filtered } = fetched;
        self.faults.report(shared, &self.upstream.faults, self.is_own, faults);
        self.failed.retain(|(topic, _)| !topics.contains(topic));
        self.failed.extend(failures.into_iter().chain(cut_short).map(|(kind, failure)| {
            (
                kind.topic(),
                format!("asked for {}, it {}", kind.method(), shared.redactor.failure(failure)),
            )
        }));
        if self.upstream.shared.has_per_user_tokens {
            return self.publish_account(catalog);
        }
        let base = self.upstream.catalogs.fetched();
        let served = base.clone().or_else(|| self.upstream.catalogs.inherited());
        let changed = catalog.changed_topics(served.as_deref());
        if !changed.is_empty() && !announced.is_empty() {
            shared.notify_replicas(CrossReplicaUpstreamEvent::ListsChanged);
        }
        if !self.is_own {
            if !changed.is_empty() {
                // The change may apply to all users, which the proxy's own link finds out.
                self.table.own.wake();
            }
            return self.set_user_catalog((!changed.is_empty()).then(|| Arc::new(catalog)));
        }

        let is_modern = catalog.server().revision.era() == ProtocolEra::Modern;
        // A list that turns out to be empty changes no item, but is known from now on.
        let is_outdated = |base: Arc<Catalog>| {
            base.server() != catalog.server()
                || ListKind::ALL.iter().any(|&kind| base.is_loaded(kind) != catalog.is_loaded(kind))
        };
        if !changed.is_empty() || base.is_none_or(is_outdated) {
            self.upstream.catalogs.set_fetched(Arc::new(catalog));
        }
        let is_of_hidden =
            filtered.is_some_and(|now| std::mem::replace(&mut self.filtered, now) != self.filtered);
        // A call may change a list and change it back, and the modern revision's conformance suite
        // expects its announcement. A server that also announces with no call is not believed.
        let is_believed = is_modern
            && self.unconfirmed_allowance > 0
            && self.link.was_used_since(self.last_fetch);
        if !changed.is_empty() {
            self.unconfirmed_allowance = MAX_UNCONFIRMED_ANNOUNCEMENTS;
        } else if !announced.is_empty() {
            self.unconfirmed_allowance =
                if is_believed { self.unconfirmed_allowance - 1 } else { 0 };
        }
        let is_notified = |topic: &ListChangeTopic| {
            changed.contains(topic)
                || (is_believed
                    && announced.contains(topic)
                    && !(is_of_hidden && *topic == ListChangeTopic::Tools))
        };
        shared.notify_list_changes(
            None,
            ListChangeTopic::ALL.into_iter().filter(is_notified).collect(),
        );
        // This comes last. A client that connects once the upstream is ready has the first lists
        // already, and must not be told of them as a change.
        self.upstream.set_health(match self.failed.first() {
            Some((_, cause)) => UpstreamHealth::Degraded(cause.clone()),
            None => UpstreamHealth::Ready,
        });
    }

    fn publish_account(&mut self, catalog: Catalog) {
        // A REST API's health is that of its document.
        if self.upstream.shared.settings.openapi().is_none() {
            self.upstream.set_health(UpstreamHealth::Ready);
        }
        let is_same = |before: &Arc<Catalog>| {
            before.server() == catalog.server() && catalog.changed_topics(Some(before)).is_empty()
        };
        if !self.account_catalog.as_ref().is_some_and(is_same) {
            let catalog = self.account_catalog.insert(Arc::new(catalog)).clone();
            self.set_user_catalog(Some(add_account_tool(
                &self.upstream.shared.settings,
                catalog,
                AccountConnectTool::Disconnect,
            )));
        }
    }

    /// Forgets what belonged to the connection: a new session or child starts from the base catalog
    /// again. An account's catalog outlasts an outage.
    pub(super) fn end_connection(&mut self) {
        self.failed.clear();
        if !self.upstream.shared.has_per_user_tokens || !self.link.context.reads_catalog {
            self.account_catalog = None;
            self.set_user_catalog(None);
        }
    }

    /// Drops the catalog of an account that no longer works, and notifies its user's clients.
    pub(super) fn drop_account_catalog(&mut self) {
        match self.account_catalog.take() {
            Some(_) => self.set_user_catalog(None),
            None => self.drop_user_catalog_silently(),
        }
    }

    /// Drops the user's catalog and notifies nobody, since their next list fetches it again.
    pub(super) fn drop_user_catalog_silently(&mut self) {
        self.account_catalog = None;
        self.link.has_user_catalog.store(false, Relaxed);
        if let Some((catalog, owner)) =
            self.user_catalog.take().zip(self.link.context.owner.as_ref())
        {
            self.upstream.shared.hub.remove_user_catalog(owner, self.upstream.shared.id, &catalog);
        }
    }

    /// Serves the `disconnect` tool, so that an account whose catalog cannot be fetched can still
    /// be disconnected.
    pub(super) fn offer_disconnect(&mut self) {
        let shared = &self.upstream.shared;
        if let (None, Some(base), Some(owner)) =
            (&self.user_catalog, self.upstream.catalogs.fetched(), &self.link.context.owner)
        {
            let catalog = self.user_catalog.insert(add_account_tool(
                &shared.settings,
                base,
                AccountConnectTool::Disconnect,
            ));
            shared.hub.set_user_catalog(owner, shared.id, catalog.clone());
        }
    }

    fn set_user_catalog(&mut self, catalog: Option<Arc<Catalog>>) {
        let shared = &self.upstream.shared;
        let base = self.upstream.catalogs.fetched();
        let changed = match (&catalog, &self.user_catalog) {
            (Some(now), before) => now.changed_topics(before.as_deref().or(base.as_deref())),
            (None, Some(before)) => before.changed_topics(base.as_deref()),
            (None, None) => return,
        };
        let before = std::mem::replace(&mut self.user_catalog, catalog.clone());
        let Some(owner) = &self.link.context.owner else { return };
        match (catalog, before) {
            (Some(now), _) => shared.hub.set_user_catalog(owner, shared.id, now),
            (None, Some(before)) => shared.hub.remove_user_catalog(owner, shared.id, &before),
            (None, None) => {}
        }
        self.link.has_user_catalog.store(self.user_catalog.is_some(), Relaxed);
        shared.supervisor.catalog_changes().send_replace(());
        shared.notify_list_changes(Some(owner), changed);
    }
}
