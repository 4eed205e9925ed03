//! What a client hears outside calls: list changes, resource updates and its own links' logs.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use wyegate_policy::{Target, UpstreamId};
use wyegate_upstream::{Listening, Mailbox, Notice, Subscription};
use wyegate_wire::{ListKind, Notification, Object, Text, method};

use crate::fleet::Follower;
use crate::route::{LONGEST_URI, Route};
use crate::{Refusal, Visit};

/// How many resources one client may subscribe to.
pub const MOST_SUBSCRIPTIONS: usize = 1000;

/// One client's ear. Dropping it ends its subscriptions.
pub struct Listener {
    mailbox: Arc<Mailbox>,
    subscriptions: Mutex<HashMap<Text, Arc<Subscribed>>>,
    _listening: Listening,
}

/// One subscription, which lasts until it is dropped.
enum Subscribed {
    /// On this replica's link to the upstream with this name.
    Here(Subscription, String),
    /// On a stateful link, wherever in the fleet that is.
    Followed(Follower),
}

impl Subscribed {
    async fn confirm(&self) -> Result<(), Refusal> {
        match self {
            Self::Here(subscription, upstream) => subscription
                .confirm()
                .await
                .map_err(|failure| Refusal::Failed(upstream.clone(), failure)),
            Self::Followed(follower) => follower.confirm().await,
        }
    }
}

impl Listener {
    /// Ends a subscription, if there is one.
    pub fn unsubscribe(&self, uri: &str) {
        self.subscriptions.lock().remove(uri);
    }

    /// Whether it has any subscription.
    pub fn is_subscribed(&self) -> bool {
        !self.subscriptions.lock().is_empty()
    }

    /// The URIs that it is subscribed to.
    pub fn uris(&self) -> HashSet<Text> {
        self.subscriptions.lock().keys().cloned().collect()
    }
}

impl Visit {
    /// Starts collecting news for this client.
    pub fn listen(&self) -> Listener {
        let mailbox = Arc::new(Mailbox::default());
        let listening = self.tenant.hub.listen(self.user(), self.session, mailbox.clone());
        Listener { mailbox, subscriptions: Mutex::default(), _listening: listening }
    }

    /// Subscribes to resources, and says for each whether its upstream has agreed.
    pub async fn subscribe(&self, listener: &Listener, uris: &[Text]) -> Vec<Result<(), Refusal>> {
        // All are made before any is confirmed, so that an upstream is asked once for all of its own.
        let mut made = Vec::new();
        for uri in uris {
            made.push(self.add_subscription(listener, uri).await);
        }
        let confirm = async |(uri, made): (&Text, Result<Arc<Subscribed>, Refusal>)| {
            made?.confirm().await.inspect_err(|_| listener.unsubscribe(uri))
        };
        let confirmations: Vec<_> = uris.iter().zip(made).map(confirm).collect();
        futures::future::join_all(confirmations).await
    }

    async fn add_subscription(
        &self,
        listener: &Listener,
        uri: &Text,
    ) -> Result<Arc<Subscribed>, Refusal> {
        if uri.len() > LONGEST_URI {
            return Err(Refusal::InvalidParams(format!(
                "A subscribed URI has at most {LONGEST_URI} bytes"
            )));
        }
        let route = self.route(ListKind::Resources, uri).await?;
        let mut subscriptions = listener.subscriptions.lock();
        if subscriptions.len() >= MOST_SUBSCRIPTIONS && !subscriptions.contains_key(uri) {
            return Err(Refusal::too_many_subscriptions());
        }
        let (upstream, mailbox) = (&route.section.upstream, listener.mailbox.clone());
        let subscribed = Arc::new(match &self.services().fleet {
            Some(fleet) if upstream.is_stateful() => {
                Subscribed::Followed(fleet.follow(self, route, mailbox))
            }
            _ => Subscribed::Here(
                self.subscribe_here(&route, mailbox)?,
                upstream.settings().name.clone(),
            ),
        });
        // Copied, or the key would keep the whole request in memory.
        subscriptions.insert(uri.as_str().into(), subscribed.clone());
        Ok(subscribed)
    }

    pub(crate) fn subscribe_here(
        &self,
        route: &Route,
        mailbox: Arc<Mailbox>,
    ) -> Result<Subscription, Refusal> {
        let (upstream, permit) = (&route.section.upstream, self.authorize(route)?);
        let subscription = upstream.subscribe(&permit, self.session, &route.asked, mailbox);
        subscription.map_err(|failure| Refusal::failed(upstream, failure))
    }

    /// The next news that this caller may hear, or `None` once their credential has lapsed.
    /// Dropping the future loses nothing.
    pub async fn hear(&self, listener: &Listener) -> Option<Notification> {
        loop {
            let (from, notice) = tokio::select! {
                biased;
                () = self.identity.lapsed(self.store()) => return None,
                news = listener.mailbox.next() => news,
            };
            if !self.identity.holds(self.store()) {
                // For the stream that the client will open with its next token.
                listener.mailbox.post(from, notice);
            } else if let Some((method, params)) = self.publish_notice(from, notice) {
                return Some(Notification { method: Text::from_static(method), params });
            }
        }
    }

    fn publish_notice(&self, from: UpstreamId, notice: Notice) -> Option<(&'static str, Object)> {
        let place = self.endpoint.place_of(from)?;
        let upstream = &self.endpoint.upstreams[place];
        self.permit(upstream, Target::Upstream)?;
        Some(match notice {
            Notice::Changed(topic) => (topic.method(), Object::new()),
            Notice::Log(params) => (method::LOG, params),
            Notice::ElicitationComplete(params) => (method::ELICITATION_COMPLETE, params),
            Notice::Updated { mut params, subscribed_as } => {
                self.permit(upstream, Target::Resource(&params.text("uri")?))?;
                match subscribed_as {
                    Some(uri) => params.set("uri", uri.as_str()),
                    None => _ = self.view().section(place)?.map_member(&mut params, "uri"),
                }
                (method::RESOURCE_UPDATED, params)
            }
        })
    }
}
