//! Publishes what a link fetches: the base catalog, or one user's own.

use std::sync::Arc;

use tokio::time::Instant;
use wyegate_wire::{Json, ListKind, Topic};

use super::Link;
use crate::connection::Connection;
use crate::fetch::{self, Fetched};
use crate::fleet::Tidings;
use crate::{Catalog, Failure, Health, Upstream};

/// How many of the items left out of a catalog are named in the log.
const MOST_NAMED: usize = 10;

pub(super) struct Lists<'a> {
    upstream: &'a Upstream,
    link: &'a Link,
    is_own: bool,
    /// What a user's link lists, once it has announced a change and differs from the base.
    personal: Option<Arc<Catalog>>,
    /// The tools that the filter list kept out of the last catalog.
    filtered: Vec<Json>,
    /// The topics whose last fetch failed, with the cause.
    failed: Vec<(Topic, String)>,
}

impl<'a> Lists<'a> {
    pub(super) fn new(upstream: &'a Upstream, link: &'a Link) -> Self {
        Self {
            upstream,
            link,
            is_own: upstream.is_own(link),
            personal: None,
            filtered: Vec::new(),
            failed: Vec::new(),
        }
    }

    /// Whether anyone is served from this link's lists.
    pub(super) fn is_kept(&self) -> bool {
        self.is_own || self.personal.is_some() || self.is_incomplete()
    }

    pub(super) fn is_incomplete(&self) -> bool {
        !self.failed.is_empty()
    }

    /// The first fetch on a connection. Without its tools, the try has failed.
    pub(super) async fn load(
        &mut self,
        connection: &Connection,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let began = Instant::now();
        let fetched = fetch::catalog(
            connection,
            &Topic::ALL,
            self.upstream.own_catalog().as_deref(),
            deadline,
        )
        .await;
        if let Some((ListKind::Tools, failure)) = fetched.failures.first() {
            return Err(failure.clone());
        }
        self.upstream.note_latency(began.elapsed());
        self.publish(fetched, &Topic::ALL, &[]);
        Ok(())
    }

    /// Fetches `topics` again. A list that fails keeps its items.
    pub(super) async fn refresh(
        &mut self,
        connection: &Connection,
        topics: &[Topic],
        announced: &[Topic],
    ) {
        let deadline = Instant::now() + self.upstream.site.settings.connect_timeout;
        let earlier = self.personal.clone().or_else(|| self.upstream.own_catalog());
        let fetched = fetch::catalog(connection, topics, earlier.as_deref(), deadline).await;
        self.publish(fetched, topics, announced);
    }

    fn publish(&mut self, fetched: Fetched, topics: &[Topic], announced: &[Topic]) {
        let (site, Fetched { catalog, failures, skipped, filtered }) =
            (&self.upstream.site, fetched);
        self.failed.retain(|(topic, _)| !topics.contains(topic));
        self.failed.extend(failures.into_iter().map(|(kind, failure)| {
            (
                kind.topic(),
                format!("asked for {}, it {}", kind.method(), site.redactor.failure(failure)),
            )
        }));
        let base = self.upstream.own_catalog();
        let served = base.clone().or_else(|| self.upstream.retirement.inherited.load_full());
        let changed = catalog.differences(served.as_deref());
        if !changed.is_empty() && !announced.is_empty() {
            site.pass_on(Tidings::Announced);
        }
        if !self.is_own {
            if !changed.is_empty() {
                // The change may be everybody's.
                self.upstream.own.wake();
            }
            return self.set_personal((!changed.is_empty()).then(|| Arc::new(catalog)));
        }

        if !changed.is_empty() || base.is_none_or(|base| base.server() != catalog.server()) {
            for why in skipped.iter().take(MOST_NAMED) {
                let cause = site.redactor.excerpt(why.as_bytes());
                log!(warn, site, cause, of = skipped.len(), "left an item out of the catalog");
            }
            self.upstream.set_catalog(catalog);
        }
        self.upstream.set_health(match self.failed.first() {
            Some((_, cause)) => Health::Degraded(cause.clone()),
            None => Health::Ready,
        });
        // An announcement is passed on even if nothing shows for it, unless it is of hidden tools.
        let is_of_hidden =
            filtered.is_some_and(|now| std::mem::replace(&mut self.filtered, now) != self.filtered);
        let is_news = |topic: &Topic| {
            changed.contains(topic)
                || (announced.contains(topic) && !(is_of_hidden && *topic == Topic::Tools))
        };
        site.tell_of_changes(None, Topic::ALL.into_iter().filter(is_news).collect());
    }

    /// A new session or child starts from the base catalog again.
    pub(super) fn forget_personal(&mut self) {
        self.failed.clear();
        self.set_personal(None);
    }

    fn set_personal(&mut self, catalog: Option<Arc<Catalog>>) {
        let (site, base) = (&self.upstream.site, self.upstream.own_catalog());
        let changed = match (&catalog, &self.personal) {
            (Some(now), before) => now.differences(before.as_deref().or(base.as_deref())),
            (None, Some(before)) => before.differences(base.as_deref()),
            (None, None) => return,
        };
        let before = std::mem::replace(&mut self.personal, catalog.clone());
        let Some(owner) = &self.link.news.owner else { return };
        match (catalog, before) {
            (Some(now), _) => site.hub.set_personal_catalog(owner, site.id, now),
            (None, Some(before)) => site.hub.remove_personal_catalog(owner, site.id, &before),
            (None, None) => {}
        }
        site.supervisor.catalogs.send_replace(());
        site.tell_of_changes(Some(owner), changed);
    }
}
