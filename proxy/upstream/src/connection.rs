//! A channel after its handshake. This is where the two era adapters are chosen between.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OnceCell};
use tokio::time::timeout;
use wyegate_wire::{Era, Level, Object, RpcError, Text, Topic, method};

use crate::channel::Channel;
use crate::flight::Flight;
use crate::modern::Listen;
use crate::site::Site;
use crate::{Call, Failure, Logs, Server, legacy, modern};

const FAREWELL_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Connection {
    pub(crate) channel: Arc<Channel>,
    pub(crate) server: Server,
    logs_enabled: OnceCell<()>,
    watch: Mutex<Watch>,
}

/// What the upstream has been asked to report on.
#[derive(Default)]
struct Watch {
    /// Its answer for each resource.
    uris: HashMap<Text, Result<(), Failure>>,
    listen: Option<Listen>,
}

impl Connection {
    pub(crate) fn new(channel: Arc<Channel>, server: Server) -> Self {
        Self { channel, server, logs_enabled: OnceCell::new(), watch: Mutex::default() }
    }

    pub(crate) fn site(&self) -> &Site {
        &self.channel.news.site
    }

    pub(crate) fn era(&self) -> Era {
        self.server.revision.era()
    }

    /// Makes a request of the proxy's own.
    pub(crate) async fn request(
        &self,
        method: &'static str,
        params: Object,
    ) -> Result<Object, Failure> {
        match self.era() {
            Era::Modern => modern::errand(&self.channel, method, params).result().await,
            Era::Legacy => legacy::errand(&self.channel, method, params).result().await,
        }
    }

    /// Starts a client's call.
    pub(crate) async fn call(&self, call: &Call) -> Flight {
        if self.era() == Era::Modern {
            return modern::call(&self.channel, call);
        }
        if matches!(call.client.logs, Logs::From(_)) {
            Box::pin(self.enable_logs()).await;
        }
        legacy::call(&self.channel, call)
    }

    /// A legacy session has one level and many clients, so it sends all and the proxy filters.
    async fn enable_logs(&self) {
        let set_level = async || {
            if self.server.has("logging") {
                let params = Object::new().with("level", Level::Debug);
                _ = timeout(legacy::COURTESY, self.request(method::SET_LEVEL, params)).await;
            }
        };
        self.logs_enabled.get_or_init(set_level).await;
    }

    /// Closes the connection unless the upstream shows that it is still there.
    pub(crate) async fn probe(&self) {
        let method = if self.era() == Era::Modern { method::DISCOVER } else { method::PING };
        let limit = self.site().settings.connect_timeout;
        match timeout(limit, self.request(method, Object::new())).await {
            Ok(Ok(_)) => {}
            // Not every legacy server knows `ping`, but one that says so is alive.
            Ok(Err(Failure::Error(_))) if self.era() == Era::Legacy => {}
            Ok(Err(failure)) => self.channel.close(failure),
            Err(_) => self.channel.close(Failure::TimedOut(limit)),
        }
    }

    /// Closes the connection, and ends its session or its child.
    pub(crate) async fn end(&self) {
        self.channel.closed.cancel();
        if let Some(http) = self.channel.transport.streamable() {
            _ = timeout(FAREWELL_TIME, http.end_session()).await;
        }
    }

    pub(crate) async fn confirm_subscription(&self, uri: &Text) -> Result<(), Failure> {
        let mut watch = self.watch.lock().await;
        if !watch.uris.contains_key(uri) {
            self.update(&mut watch).await?;
        }
        watch.uris.get(uri).cloned().unwrap_or_else(|| Err(unsubscribable()))
    }

    /// Has the upstream report its list changes, and the resources that the link's clients want.
    pub(crate) async fn watch(&self) -> Result<(), Failure> {
        self.update(&mut *self.watch.lock().await).await
    }

    async fn update(&self, watch: &mut Watch) -> Result<(), Failure> {
        let mut wanted = self.channel.news.subscribers.uris();
        if !self.server.sets(Topic::Resources, "subscribe") {
            wanted.clear();
        }
        let unchanged = wanted.len() == watch.uris.len()
            && wanted.iter().all(|uri| watch.uris.contains_key(uri));
        if self.era() == Era::Modern && !(unchanged && watch.listen.is_some()) {
            // The new stream opens before the old one is dropped, so that nothing falls between.
            watch.listen = Listen::open(&self.channel, &self.server, &wanted).await?;
            let honoured = |uri: &Text| {
                watch.listen.as_ref().is_some_and(|listen| listen.honoured.contains(uri))
            };
            let answer =
                |uri: Text| (uri.clone(), honoured(&uri).then_some(()).ok_or_else(unsubscribable));
            watch.uris = wanted.into_iter().map(answer).collect();
            return Ok(());
        }

        let about = |uri: &Text| Object::new().with("uri", uri.as_str());
        let unwanted: Vec<_> = watch.uris.extract_if(|uri, _| !wanted.contains(uri)).collect();
        for (uri, _) in unwanted.iter().filter(|(_, answer)| answer.is_ok()) {
            _ = self.request(method::UNSUBSCRIBE, about(uri)).await;
        }
        wanted.retain(|uri| !watch.uris.contains_key(uri));
        for uri in wanted {
            match self.request(method::SUBSCRIBE, about(&uri)).await.map(drop) {
                answer @ (Ok(()) | Err(Failure::Error(_))) => watch.uris.insert(uri, answer),
                Err(failure) => return Err(failure),
            };
        }
        Ok(())
    }
}

fn unsubscribable() -> Failure {
    Failure::Error(RpcError::invalid_params("The upstream offers no subscription to this resource"))
}
