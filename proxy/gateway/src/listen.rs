//! What a client hears outside calls: list changes, resource updates and its own links' logs.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use wyegate_policy::{Target, UpstreamId};
use wyegate_upstream::{Listening, Mailbox, Notice, Subscription};
use wyegate_wire::{ListKind, Notification, Object, Text, method};

use crate::route::LONGEST_URI;
use crate::{Refusal, Visit};

/// How many resources one client may subscribe to.
pub const MOST_SUBSCRIPTIONS: usize = 1000;

/// One client's ear. Dropping it ends its subscriptions.
pub struct Listener {
    mailbox: Arc<Mailbox>,
    subscriptions: Mutex<HashMap<Text, Arc<Subscription>>>,
    _listening: Listening,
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
        let confirm = async |(uri, made): (&Text, Result<(Arc<Subscription>, String), Refusal>)| {
            let (subscription, upstream) = made?;
            let confirmed = subscription.confirm().await.inspect_err(|_| listener.unsubscribe(uri));
            confirmed.map_err(|failure| Refusal::Failed(upstream, failure))
        };
        let confirmations: Vec<_> = uris.iter().zip(made).map(confirm).collect();
        futures::future::join_all(confirmations).await
    }

    async fn add_subscription(
        &self,
        listener: &Listener,
        uri: &Text,
    ) -> Result<(Arc<Subscription>, String), Refusal> {
        if uri.len() > LONGEST_URI {
            return Err(Refusal::InvalidParams(format!(
                "A subscribed URI has at most {LONGEST_URI} bytes"
            )));
        }
        let route = self.route(ListKind::Resources, uri).await?;
        let (upstream, permit) = (&route.section.upstream, self.authorize(&route)?);
        let mut subscriptions = listener.subscriptions.lock();
        if subscriptions.len() >= MOST_SUBSCRIPTIONS && !subscriptions.contains_key(uri) {
            return Err(Refusal::InvalidParams(format!(
                "A client has at most {MOST_SUBSCRIPTIONS} subscriptions"
            )));
        }
        let subscription = upstream.subscribe(&permit, self.session, uri, listener.mailbox.clone());
        let subscription =
            Arc::new(subscription.map_err(|failure| Refusal::failed(upstream, failure))?);
        // Copied, or the key would keep the whole request in memory.
        subscriptions.insert(uri.as_str().into(), subscription.clone());
        Ok((subscription, upstream.settings().name.clone()))
    }

    /// The next news that this caller may hear, or `None` once their credential has lapsed.
    /// Dropping the future loses nothing.
    pub async fn hear(&self, listener: &Listener) -> Option<Notification> {
        loop {
            let (from, notice) = tokio::select! {
                biased;
                () = self.identity.lapsed(&self.services().state.store) => return None,
                news = listener.mailbox.next() => news,
            };
            if !self.identity.holds(&self.services().state.store) {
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
