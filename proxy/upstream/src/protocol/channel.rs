//! Carries messages to and from one session or child, whatever its era.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::StreamExt;
use http::HeaderMap;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use wyegate_store::MemoryCharge;
use wyegate_wire::{
    ErrorCode, InputRequestKind, Json, JsonObject, RpcError, RpcMessage, RpcRequest, Text, method,
};

use super::router::{MessageRouter, request_id};
use super::usage::UpstreamSessionUsage;
use crate::link::context::LinkSharedState;
use crate::transport::{InboundStream, ReceivedPayload, UpstreamTransportSender};
use crate::{InputRequest, OutOfCallSamplingRequest, UpstreamFailure};

/// The time that a message which nobody waits for has to go out.
const BACKGROUND_SEND_TIMEOUT: Duration = Duration::from_secs(5);
/// How many unreadable lines are logged for one channel. A banner takes a few, and a flood would
/// fill the disk.
const MAX_WARNINGS: u64 = 20;
/// How many sampling requests that belong to no call may be open at once.
const MAX_UNLINKED_SAMPLING: usize = 4;

/// An open transport, with the routing of what arrives on it.
pub(crate) struct UpstreamMessageChannel {
    pub(crate) context: Arc<LinkSharedState>,
    pub(crate) transport: UpstreamTransportSender,
    pub(crate) router: MessageRouter,
    pub(crate) usage: UpstreamSessionUsage,
    /// Cancelling it ends the channel's tasks and its child.
    pub(crate) closed: CancellationToken,
    cause: OnceLock<UpstreamFailure>,
    next_id: AtomicU64,
    background_sends: Arc<Semaphore>,
    unlinked_sampling: Arc<Semaphore>,
    unreadable_lines: AtomicU64,
    /// Whether the upstream's view of the roots is wrong: they have changed, or it was told that
    /// there are none only because no client was there to ask.
    pub(crate) needs_roots: AtomicBool,
    /// Whether the upstream has opened a GET stream, on which it could answer a request.
    pub(crate) has_get_stream: AtomicBool,
    /// Fires when an answer to `roots/list` has been sent.
    pub(crate) roots_given: Notify,
}

/// A channel's first request id. It is random, because a retry must have a new id even if another
/// replica sends it. It leaves room below 2^31, which is all that some servers can hold.
fn first_id() -> u64 {
    1 + wyegate_store::random_bytes().map_or(0, |bytes| u64::from(u32::from_be_bytes(bytes) >> 4))
}

impl UpstreamMessageChannel {
    pub(crate) fn open(
        context: Arc<LinkSharedState>,
        transport: UpstreamTransportSender,
        inbound: Option<InboundStream>,
        closed: CancellationToken,
        usage: UpstreamSessionUsage,
    ) -> Arc<Self> {
        // Room for every call to be cancelled at once.
        let background_sends = Arc::new(Semaphore::new(context.shared.settings.max_calls + 64));
        let channel = Arc::new(Self {
            context,
            transport,
            router: MessageRouter::default(),
            usage,
            closed,
            cause: OnceLock::new(),
            next_id: AtomicU64::new(first_id()),
            background_sends,
            unlinked_sampling: Arc::new(Semaphore::new(MAX_UNLINKED_SAMPLING)),
            unreadable_lines: AtomicU64::new(0),
            needs_roots: AtomicBool::new(false),
            has_get_stream: AtomicBool::new(false),
            roots_given: Notify::new(),
        });
        if let Some(inbound) = inbound {
            tokio::spawn(channel.clone().read(inbound));
        }
        channel
    }

    async fn read(self: Arc<Self>, mut inbound: InboundStream) {
        while let Some(Some(received)) = self.closed.run_until_cancelled(inbound.next()).await {
            match received {
                Ok(payload) => self.receive(payload).await,
                Err(failure) => self.close(failure),
            }
        }
        // Whatever closed the channel, the requests still on it had gone out.
        self.router.end(match self.cause() {
            cause @ (UpstreamFailure::Unanswered(_) | UpstreamFailure::Malformed(_)) => cause,
            cause => UpstreamFailure::Unanswered(format!("it {cause}")),
        });
    }

    pub(crate) fn is_usable(&self) -> bool {
        !self.closed.is_cancelled() && !self.transport.has_ended()
    }

    /// Whether the one stream on which all messages arrive is not being read, for lack of room.
    pub(crate) fn is_held_up_by_memory(&self) -> bool {
        self.transport.has_one_reply_stream() && self.context.memory.is_waiting()
    }

    pub(crate) fn close(&self, cause: UpstreamFailure) {
        _ = self.cause.set(cause);
        self.closed.cancel();
    }

    /// Why the channel was closed.
    pub(crate) fn cause(&self) -> UpstreamFailure {
        let by_proxy = || UpstreamFailure::Unanswered("the proxy closed the connection".into());
        self.cause.get().cloned().unwrap_or_else(by_proxy)
    }

    pub(crate) fn next_request_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Keeps this channel's request ids clear of those of another channel on the same session,
    /// which had reached `used` a minute ago at most, and may still be sending. The random part is
    /// for replicas that resume a session at the same time, as they may while Redis is away.
    pub(crate) fn skip_request_ids_after(&self, used: u64) {
        let next = used % (1 << 30) + (1 << 22) + (first_id() >> 4);
        self.next_id.store(next, Ordering::Relaxed);
    }

    /// Takes in what arrived on a stream that belongs to no single request.
    pub(crate) async fn receive(
        self: &Arc<Self>,
        ReceivedPayload { bytes, mut memory }: ReceivedPayload,
    ) {
        // A full buffer is read without ever waiting, and the receivers need their turn.
        tokio::task::consume_budget().await;
        let shared = &self.context.shared;
        match self.context.parse(bytes.clone()) {
            Ok(payload) => {
                payload.into_messages().for_each(|message| self.route(message, None, &mut memory))
            }
            Err(malformed) if malformed.is_response => {
                self.router.finish(
                    &malformed.id,
                    Err(UpstreamFailure::Malformed(malformed.to_string())),
                    MemoryCharge::default(),
                );
            }
            Err(_) if bytes.trim_ascii().is_empty() => {}
            Err(_) if self.unreadable_lines.fetch_add(1, Ordering::Relaxed) >= MAX_WARNINGS => {}
            Err(malformed) => {
                // What looks like a message may hold a user's data.
                let line =
                    (!bytes.trim_ascii().starts_with(b"{")).then(|| self.context.excerpt(&bytes));
                let cause = malformed.to_string();
                log!(warn, shared, cause, line, "skipped output that is not MCP");
            }
        }
    }

    /// Hands a message to whoever it is for. `stream_of` is the request on whose own stream it
    /// came. A response takes `memory`, which is the reader's charge for it.
    pub(crate) fn route(
        self: &Arc<Self>,
        message: RpcMessage,
        stream_of: Option<u64>,
        memory: &mut MemoryCharge,
    ) {
        match message {
            // One request's stream may not answer another request.
            RpcMessage::Response(_) if stream_of.is_some() => {}
            RpcMessage::Response(ref response)
                if response.outcome.is_err() && request_id(&response.id).is_none() =>
            {
                self.route_error_without_id(message);
            }
            RpcMessage::Response(ref response) => {
                if self.has_get_stream.load(Ordering::Relaxed) {
                    self.context.shared.quirks.answers_on_get_stream.store(true, Ordering::Relaxed);
                }
                self.router.finish(&response.id.clone(), Ok(message), std::mem::take(memory))
            }
            RpcMessage::Notification(notification) => {
                if let Some(unlinked) =
                    self.router.route_notification(notification, self.context.owner.is_some())
                {
                    self.context.handle_notification(unlinked);
                }
            }
            RpcMessage::Request(request) => {
                let Some(kind) = InputRequestKind::of(&request.method) else {
                    return self.answer_without_client(request);
                };
                let has_fallback = kind == InputRequestKind::Sampling
                    && self.context.shared.settings.fallback_model().is_some();
                match self.router.route_input_request(kind, request, stream_of, has_fallback) {
                    Some(request) if has_fallback && stream_of.is_none() => {
                        self.pass_to_fallback_model(request)
                    }
                    Some(request) => self.answer_without_client(request),
                    None => {}
                }
            }
        }
    }

    /// Gives an error that names no request to the only request that it can be about, if any.
    fn route_error_without_id(&self, error: RpcMessage) {
        // Over Streamable HTTP, a request's error comes on the request's own stream.
        if self.transport.has_one_reply_stream() {
            let rejects_notifications = &self.context.shared.quirks.rejects_notifications;
            self.router.finish_sole_request(error, rejects_notifications);
        }
    }

    /// Passes a sampling request that belongs to no call to the fallback model, on behalf of the
    /// link's user.
    fn pass_to_fallback_model(self: &Arc<Self>, request: RpcRequest) {
        let shared = &self.context.shared;
        let last = self.context.last_call.lock().clone();
        let Some((user, permit)) =
            last.zip(self.unlinked_sampling.clone().try_acquire_owned().ok())
        else {
            return self.answer_without_client(request);
        };
        let (asked, answer) =
            InputRequest::new(Text::default(), InputRequestKind::Sampling, request.params.clone());
        shared.hub.post_unlinked_sampling(OutOfCallSamplingRequest {
            upstream: shared.id,
            last_call: user,
            request: asked,
        });
        let channel = self.clone();
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            match answer.await {
                Ok(outcome) => {
                    _ = channel.send_in_background(&RpcMessage::response(request.id, outcome))
                }
                Err(_) => channel.answer_without_client(request),
            }
            drop(permit);
        }));
    }

    /// Answers a request that no client will.
    pub(crate) fn answer_without_client(&self, request: RpcRequest) {
        let outcome = match &*request.method {
            method::PING => Ok(JsonObject::new()),
            method::LIST_ROOTS => {
                self.needs_roots.store(true, Ordering::Relaxed);
                Ok(JsonObject::new().with("roots", Json::literal("[]")))
            }
            method::SAMPLE | method::ELICIT => Err(RpcError::new(
                ErrorCode::METHOD_NOT_FOUND,
                "No call is in progress from a client that can answer this request",
            )),
            _ => Err(RpcError::method_not_found()),
        };
        self.send_in_background(&RpcMessage::response(request.id, outcome));
    }

    /// Sends a notification or a response, and waits until it has been taken.
    pub(crate) async fn send(&self, message: &RpcMessage) -> Result<(), UpstreamFailure> {
        self.router.count_one_way_message();
        self.transport
            .send(message, HeaderMap::new(), None, &self.context.memory)
            .next()
            .await
            .transpose()
            .map(drop)
    }

    /// Sends a notification or a response without waiting, unless too many such are still on their
    /// way.
    pub(crate) fn send_in_background(&self, message: &RpcMessage) -> Option<JoinHandle<()>> {
        let permit = self.background_sends.clone().try_acquire_owned().ok()?;
        self.router.count_one_way_message();
        let mut sending =
            self.transport.send(message, HeaderMap::new(), None, &self.context.memory);
        Some(self.context.shared.supervisor.tasks.spawn(async move {
            _ = timeout(BACKGROUND_SEND_TIMEOUT, sending.next()).await;
            drop(permit);
        }))
    }
}
