//! A call that runs on another replica, seen from the replica that has its client.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use wyegate_store::{
    BusTopic, MemoryAccount, MemoryCharge, NoMemoryError, RedisFleet, ReplicaDeliveryError,
    ReplicaId, ReplicaPipe, ReplicaPipeClosedError, TransitDirection,
};
use wyegate_upstream::{CallRequest, InputRequest, NeedsInput, Upstream, UpstreamFailure};
use wyegate_wire::{InputRequestKind, JsonObject, ProtocolEra, RpcResult, Text};

use super::CrossReplicaRequestContext;
use crate::call::handle::CallEvent;
use crate::request::context::RequestContext;
use crate::request::refusal::Refusal;

/// The first message of a call's pipe. Closing the pipe cancels the call.
#[derive(Deserialize, Serialize)]
pub(super) struct CrossReplicaCallRequest {
    #[serde(rename = "guest")]
    pub(super) context: CrossReplicaRequestContext,
    /// The era that stands for the [`InputDeliveryMode`](crate::call::stages::InputDeliveryMode) of the client.
    pub(super) era: ProtocolEra,
    pub(super) call: CallRequest,
    /// Whether the sender understands [`CrossReplicaCallEvent::ReplyReady`]. A replica of an earlier
    /// release does not, and ignores this field.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) asks_for_large_reply: bool,
}

impl BusTopic for CrossReplicaCallRequest {
    const NAME: &str = "call";
}

/// What the client's replica sends after the [`CrossReplicaCallRequest`].
#[derive(Deserialize, Serialize)]
pub(super) enum CrossReplicaClientMessage {
    /// The answer to the input request with this key. `None` refuses the request.
    Answer(Text, Option<RpcResult>),
    /// The client has hung up, and the call goes on.
    Gone,
    /// There is room for the reply that [`CrossReplicaCallEvent::ReplyReady`] has announced.
    SendReply,
}

/// What the replica that runs a call sends back: each [`CallEvent`], or that it has not begun the call.
#[derive(Deserialize, Serialize)]
pub(super) enum CrossReplicaCallEvent {
    Declined,
    /// The result that follows was got with input, though the client may have been asked nothing.
    HasAsked,
    Progress(JsonObject),
    Log(JsonObject),
    NeedsInput(Vec<(Text, InputRequestKind, JsonObject)>),
    Withdrawn(Text),
    /// The call has a reply of this many bytes, which is held back until it is asked for.
    ReplyReady(usize),
    Deferred(JsonObject),
    Finished(Result<JsonObject, Refusal>),
}

/// A call that another replica runs for this replica's client.
pub(crate) struct CrossReplicaCall {
    pipe: Arc<ReplicaPipe>,
    upstream: Arc<Upstream>,
    pub(crate) has_asked_for_input: bool,
    /// The first event, which showed that the other replica has taken the call.
    first: Option<CrossReplicaCallEvent>,
    /// The answers that the client may yet give, and its hanging up.
    client_messages: FuturesUnordered<BoxFuture<'static, CrossReplicaClientMessage>>,
}

impl CrossReplicaCall {
    /// Forwards a call to the replica `to`. `None` if it is certain that the call has not begun
    /// there.
    pub(crate) async fn open(
        fleet: &RedisFleet,
        to: ReplicaId,
        context: &RequestContext,
        upstream: &Arc<Upstream>,
        call: &CallRequest,
        era: ProtocolEra,
    ) -> Result<Option<Box<Self>>, Refusal> {
        let request = CrossReplicaCallRequest {
            context: CrossReplicaRequestContext::of(context),
            era,
            call: call.clone(),
            asks_for_large_reply: true,
        };
        let pipe = match fleet.bus().open_pipe(to, &request).await {
            Ok(pipe) => pipe,
            Err(ReplicaDeliveryError::NotDelivered) => return Ok(None),
            Err(ReplicaDeliveryError::MaybeDelivered) => return Err(replica_lost(upstream)),
        };
        let gone = request.call.client.disconnected.map(CancellationToken::cancelled_owned);
        let client_messages = gone
            .map(|gone| gone.map(|()| CrossReplicaClientMessage::Gone).boxed())
            .into_iter()
            .collect();
        let mut forwarded = Self {
            pipe: Arc::new(pipe),
            upstream: upstream.clone(),
            has_asked_for_input: false,
            first: None,
            client_messages,
        };
        forwarded.first = match forwarded.receive().await {
            Ok(CrossReplicaCallEvent::Declined) => return Ok(None),
            Ok(event) => Some(event),
            Err(ReplicaPipeClosedError) => return Err(replica_lost(upstream)),
        };
        Ok(Some(Box::new(forwarded)))
    }

    /// The other replica's refusal, if that is all that it has sent.
    pub(crate) fn first_refusal(&self) -> Option<&Refusal> {
        match &self.first {
            Some(CrossReplicaCallEvent::Finished(Err(refusal))) => Some(refusal),
            _ => None,
        }
    }

    /// The next event. A reply is charged to `account`.
    pub(crate) async fn next_charged(&mut self, account: &MemoryAccount) -> CallEvent {
        let event = match self.next_with_room(account).await {
            Ok((event, charge)) => {
                account.keep_reply(charge);
                event
            }
            Err(error) => CallEvent::Finished(Err(Refusal::failed(&self.upstream, error.into()))),
        };
        if event.is_slow_to_write() {
            // The other replica holds the call's slots and its memory while the pipe is open.
            account.keep_slots(self.pipe.clone());
        }
        event
    }

    async fn next_with_room(
        &mut self,
        account: &MemoryAccount,
    ) -> Result<(CallEvent, MemoryCharge), NoMemoryError> {
        let (received, mut charge) = (self.receive().await, MemoryCharge::default());
        let Ok(CrossReplicaCallEvent::ReplyReady(bytes)) = received else {
            let event = self.read_event(received);
            let room = account.adopt_reply(charge, event.reply_size());
            let charge = timeout(MemoryAccount::MAX_REPLY_WAIT, room).await;
            return Ok((event, charge.map_err(|_| NoMemoryError)??));
        };
        let room = account.resize(&mut charge, TransitDirection::ForwardedReply, bytes);
        tokio::select! {
            room = timeout(MemoryAccount::MAX_REPLY_WAIT, room) => room.map_err(|_| NoMemoryError)??,
            () = self.pipe.closed() => {}
        }
        let received = match self.pipe.send(&CrossReplicaClientMessage::SendReply).await {
            Ok(()) => self.receive().await,
            Err(closed) => Err(closed),
        };
        Ok((self.read_event(received), charge))
    }

    fn read_event(
        &mut self,
        received: Result<CrossReplicaCallEvent, ReplicaPipeClosedError>,
    ) -> CallEvent {
        match received {
            Ok(CrossReplicaCallEvent::Progress(params)) => CallEvent::Progress(params),
            Ok(CrossReplicaCallEvent::Log(params)) => CallEvent::Log(params),
            Ok(CrossReplicaCallEvent::NeedsInput(asked)) => {
                let requests = asked.into_iter().map(|(key, kind, params)| {
                    let (request, answer) = InputRequest::new(key.clone(), kind, params);
                    self.client_messages.push(
                        answer
                            .map(|answer| CrossReplicaClientMessage::Answer(key, answer.ok()))
                            .boxed(),
                    );
                    request
                });
                CallEvent::NeedsInput(NeedsInput {
                    requests: requests.collect(),
                    rest: JsonObject::new(),
                })
            }
            Ok(CrossReplicaCallEvent::Withdrawn(key)) => CallEvent::InputCancelled(key),
            Ok(CrossReplicaCallEvent::Deferred(result)) => CallEvent::Deferred(result),
            Ok(CrossReplicaCallEvent::Finished(Err(Refusal::NotConnected {
                upstream,
                cause,
                url,
                kind,
            }))) if !kind.is_oauth() => {
                let cause = cause.about_secret();
                CallEvent::Finished(Err(Refusal::NotConnected { upstream, cause, url, kind }))
            }
            Ok(CrossReplicaCallEvent::Finished(result)) => CallEvent::Finished(result),
            Ok(
                CrossReplicaCallEvent::Declined
                | CrossReplicaCallEvent::HasAsked
                | CrossReplicaCallEvent::ReplyReady(_),
            )
            | Err(ReplicaPipeClosedError) => CallEvent::Finished(Err(replica_lost(&self.upstream))),
        }
    }

    async fn receive(&mut self) -> Result<CrossReplicaCallEvent, ReplicaPipeClosedError> {
        if let Some(first) = self.first.take() {
            return Ok(first);
        }
        loop {
            tokio::select! {
                biased;
                // If the pipe is closed, what came before that is still to be read.
                Some(message) = self.client_messages.next() => drop(self.pipe.send(&message).await),
                event = self.pipe.receive() => match event {
                    Ok(CrossReplicaCallEvent::HasAsked) => self.has_asked_for_input = true,
                    event => return event,
                },
            }
        }
    }
}

/// The refusal for a call whose replica has gone out of reach, so that its outcome is unknown.
pub(crate) fn replica_lost(upstream: &Upstream) -> Refusal {
    Refusal::failed(
        upstream,
        UpstreamFailure::Unanswered("the replica that had the call is out of reach".into()),
    )
}
