//! A channel after its handshake. It chooses between the adapters of the two eras.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::timeout;
use wyegate_credential::CredentialError;
use wyegate_store::OpaqueId;
use wyegate_wire::{ErrorCode, JsonObject, McpLogLevel, ProtocolEra, Text, method};

use super::channel::UpstreamMessageChannel;
use super::request::PendingRequest;
use super::watcher::UpstreamSubscriptionSet;
use super::{legacy, lost_session, modern};
use crate::shared::UpstreamSettingsAndServices;
use crate::transport::UpstreamTransportSender;
use crate::transport::cookies::CookieJar;
use crate::{CallRequest, ClientLogFilter, ServerDescription, UpstreamFailure};

const END_SESSION_TIMEOUT: Duration = Duration::from_secs(2);
/// The most bytes of a session's id, and of its server's description, that replicas exchange.
const MAX_RESUMABLE_PART: usize = 8 << 10;

/// One session with an upstream, or one child, whose handshake has succeeded.
pub(crate) struct UpstreamConnection {
    pub(crate) channel: Arc<UpstreamMessageChannel>,
    pub(crate) server: ServerDescription,
    logs_enabled: OnceCell<()>,
    watcher: Mutex<UpstreamSubscriptionSet>,
    is_session_left_open: AtomicBool,
}

/// What another link needs to go on with a Streamable HTTP session. It has no `Debug`, because the
/// id and the cookies are secrets. Replicas exchange it, so its wire names are fixed.
#[derive(Deserialize, Serialize)]
pub(crate) struct ResumableUpstreamSession {
    id: String,
    cookies: CookieJar,
    server: ServerDescription,
    last_request_id: u64,
    /// The fingerprint of the upstream's settings, so that the id never goes to another server.
    settings: String,
    account: Option<OpaqueId>,
}

impl UpstreamConnection {
    pub(crate) fn new(channel: Arc<UpstreamMessageChannel>, server: ServerDescription) -> Self {
        Self {
            channel,
            server,
            logs_enabled: OnceCell::new(),
            watcher: Mutex::default(),
            is_session_left_open: AtomicBool::new(false),
        }
    }

    /// Takes up `session` on a new channel, in place of a handshake. `None` if it cannot be used.
    pub(crate) async fn resume(
        channel: Arc<UpstreamMessageChannel>,
        session: ResumableUpstreamSession,
    ) -> Result<Option<Self>, UpstreamFailure> {
        let ResumableUpstreamSession { id, cookies, server, last_request_id, settings, account } =
            session;
        let has_same_settings = settings == channel.context.shared.settings.fingerprint.to_hex();
        let (true, Some(http), Ok(id)) =
            (has_same_settings, channel.transport.streamable(), id.try_into())
        else {
            return Ok(None);
        };
        http.join_session(id, cookies, server.revision);
        channel.skip_request_ids_after(last_request_id);
        // Nothing says whether the upstream has been given its client's latest roots.
        channel.needs_roots.store(true, Relaxed);
        let connection = Self::new(channel.clone(), server);
        // A link knows its account only once a request has fetched the token.
        if !connection.answers_ping().await? || channel.context.account_id() != account {
            return Ok(None);
        }
        legacy::open_get_stream(&channel, http).await;
        Ok(Some(connection))
    }

    /// What another link needs to [resume](Self::resume) the session, if it is one that can be.
    pub(crate) fn to_resumable(&self) -> Option<ResumableUpstreamSession> {
        let (id, cookies) = self.channel.transport.streamable()?.session()?;
        let mut server = self.server.clone();
        if serde_json::to_vec(&server).ok()?.len() > MAX_RESUMABLE_PART {
            (server.info, server.instructions) = (None, None);
        }
        let fits = id.len().max(server.capabilities.size()) <= MAX_RESUMABLE_PART;
        Some(ResumableUpstreamSession {
            id: id.to_str().ok().filter(|_| fits)?.to_owned(),
            cookies,
            server,
            last_request_id: self.channel.next_request_id(),
            settings: self.shared().settings.fingerprint.to_hex(),
            account: self.channel.context.account_id(),
        })
    }

    /// Whether the upstream can keep state for this connection between its requests.
    pub(crate) fn is_session_or_child(&self) -> bool {
        match &self.channel.transport {
            UpstreamTransportSender::Streamable(http) => http.has_session(),
            UpstreamTransportSender::Sse(_) | UpstreamTransportSender::Stdio(_) => true,
            UpstreamTransportSender::Rest(_) | UpstreamTransportSender::InProcess(_) => false,
        }
    }

    /// Whether a legacy upstream still knows the session. Fails if the upstream cannot be asked.
    pub(crate) async fn answers_ping(&self) -> Result<bool, UpstreamFailure> {
        match self.request(method::PING, JsonObject::new()).await {
            Ok(_) => Ok(true),
            Err(UpstreamFailure::Error(error)) => {
                Ok(error.code() == Some(ErrorCode::METHOD_NOT_FOUND))
            }
            Err(
                failure @ (UpstreamFailure::Status(StatusCode::TOO_MANY_REQUESTS, _)
                | UpstreamFailure::NoCredential(_)
                | UpstreamFailure::Busy(_)),
            ) => Err(failure),
            Err(failure) if failure.is_outage() => Err(failure),
            Err(_) => Ok(false),
        }
    }

    /// Keeps [`end`](Self::end) from ending the session, which another link will use. Returns
    /// `false` if it has already been left to one.
    pub(crate) fn leave_session_open(&self) -> bool {
        !self.is_session_left_open.swap(true, Relaxed)
    }

    pub(crate) fn is_session_left_open(&self) -> bool {
        self.is_session_left_open.load(Relaxed)
    }

    pub(crate) fn shared(&self) -> &UpstreamSettingsAndServices {
        &self.channel.context.shared
    }

    pub(crate) fn era(&self) -> ProtocolEra {
        self.server.revision.era()
    }

    /// Makes a request of the proxy's own.
    pub(crate) async fn request(
        &self,
        method: &'static str,
        params: JsonObject,
    ) -> Result<JsonObject, UpstreamFailure> {
        match self.era() {
            ProtocolEra::Modern => {
                modern::own_request(&self.channel, method, params).result().await
            }
            ProtocolEra::Legacy => {
                legacy::own_request(&self.channel, method, params).result().await
            }
        }
    }

    /// Starts a client's call.
    pub(crate) async fn call(&self, call: &CallRequest, headers: HeaderMap) -> PendingRequest {
        let first_call = &self.channel.usage.first_call;
        if !first_call.initialized() {
            let history = &self.shared().supervisor.link_history;
            Box::pin(first_call.get_or_init(|| history.record_first_call(self))).await;
        }
        if self.era() == ProtocolEra::Modern {
            return modern::call(&self.channel, call, headers);
        }
        if matches!(call.client.logs, ClientLogFilter::AtLeast(_)) {
            Box::pin(self.enable_logs()).await;
        }
        legacy::call(&self.channel, call, headers)
    }

    /// Asks a legacy upstream for all log messages. Its session has one level and many clients, so
    /// the proxy does the filtering.
    async fn enable_logs(&self) {
        let set_level = async || {
            if self.server.has_capability("logging") {
                let params = JsonObject::new().with("level", McpLogLevel::Debug);
                _ = timeout(legacy::OPTIONAL_STEP_TIMEOUT, self.request(method::SET_LEVEL, params))
                    .await;
            }
        };
        self.logs_enabled.get_or_init(set_level).await;
    }

    /// Has the upstream report its list changes, and the resources that the link's clients want.
    pub(crate) async fn watch_changes(&self) -> Result<(), UpstreamFailure> {
        self.watcher.lock().await.update(&self.channel, &self.server).await
    }

    /// The upstream's answer for the subscription `id` to `uri`.
    pub(crate) async fn confirm_subscription(
        &self,
        uri: &Text,
        id: u64,
    ) -> Result<(), UpstreamFailure> {
        self.watcher.lock().await.confirm(&self.channel, &self.server, uri, id).await
    }

    /// Closes the connection unless the upstream shows that it is still there.
    pub(crate) async fn probe(&self) {
        let method =
            if self.era() == ProtocolEra::Modern { method::DISCOVER } else { method::PING };
        let limit = self.shared().settings.connect_timeout;
        let mut answer = pin!(self.request(method, JsonObject::new()));
        let mut answered = timeout(limit, &mut answer).await;
        if answered.is_err() && self.channel.router.has_calls() {
            // The upstream may do one thing at a time, and closing would fail the call that it is
            // busy with.
            answered = timeout(self.shared().settings.timeout, answer).await;
        }
        match answered.unwrap_or(Err(UpstreamFailure::TimedOut(limit))) {
            Ok(_)
            | Err(
                UpstreamFailure::Status(StatusCode::TOO_MANY_REQUESTS, _)
                | UpstreamFailure::NoCredential(CredentialError::Unavailable)
                | UpstreamFailure::Busy(_),
            ) => {}
            Err(UpstreamFailure::Error(error))
                if lost_session::is_about_session(&error)
                    && self
                        .channel
                        .transport
                        .streamable()
                        .is_some_and(|http| http.has_session()) =>
            {
                self.channel.close(UpstreamFailure::SessionLost);
            }
            // Not every legacy server knows `ping`, but one that says so is alive.
            Err(UpstreamFailure::Error(_)) if self.era() == ProtocolEra::Legacy => {}
            // Closing would lose a reply that waits for room, and which holds up the probe's answer.
            Err(_) if self.channel.is_held_up_by_memory() => {}
            Err(failure) => self.channel.close(failure),
        }
    }

    /// Closes the connection, and ends its session or its child.
    pub(crate) async fn end(&self) {
        self.channel.closed.cancel();
        if let Some(http) = self.channel.transport.streamable()
            && !self.is_session_left_open()
        {
            _ = timeout(END_SESSION_TIMEOUT, http.end_session()).await;
        }
    }
}
