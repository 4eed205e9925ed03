//! The transports, which move bytes to and from an upstream: Streamable HTTP, HTTP+SSE, a child's
//! stdio, and servers that run in the proxy.
//!
//! Both HTTP transports stand on `http_client`, which knows nothing of MCP and adds the
//! credentials.

pub(crate) mod body;
pub(crate) mod cookies;
pub(crate) mod credentials;
pub(crate) mod events;
pub(crate) mod host;
pub(crate) mod http_client;
pub(crate) mod in_process;
mod query_secret;
pub(crate) mod sse;
pub(crate) mod stdio;
pub(crate) mod streamable;

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use http::HeaderMap;
use tokio_util::sync::CancellationToken;
use wyegate_store::{MemoryAccount, MemoryCharge};
use wyegate_wire::{RpcMessage, UpstreamCallKind};

use self::sse::UpstreamSseSender;
use self::stdio::UpstreamStdioSender;
use self::streamable::UpstreamStreamableHttpSender;
use crate::rest::sender::RestApiSender;
use crate::{InProcessSender, ProxyAccessForBuiltinHandle, UpstreamFailure};

/// The sending half of a transport.
pub(crate) enum UpstreamTransportSender {
    Streamable(Arc<UpstreamStreamableHttpSender>),
    Sse(Arc<UpstreamSseSender>),
    Stdio(UpstreamStdioSender),
    Rest(Arc<RestApiSender>),
    InProcess(InProcessSender),
}

/// Sends a message when first polled, and yields whatever comes back on its own stream.
pub(crate) type ReplyStream =
    BoxStream<'static, Result<ReplyPayloadOrInterruption, UpstreamFailure>>;

/// The one stream on which stdio, HTTP+SSE and a built-in server deliver all messages. It ends with
/// an error.
pub(crate) type InboundStream = BoxStream<'static, Result<ReceivedPayload, UpstreamFailure>>;

/// The bytes of one message or batch, with their room in the memory budget.
pub(crate) struct ReceivedPayload {
    pub(crate) bytes: Bytes,
    pub(crate) memory: MemoryCharge,
}

impl From<Bytes> for ReceivedPayload {
    /// A payload that has been made in the proxy, and so was not charged while it was read.
    fn from(bytes: Bytes) -> Self {
        Self { bytes, memory: MemoryCharge::default() }
    }
}

/// What comes back on one request's own stream.
pub(crate) enum ReplyPayloadOrInterruption {
    /// One message or batch.
    Payload(ReceivedPayload),
    /// The stream has ended or broken. Polling on resumes it.
    Interrupted,
    /// The upstream took the request with HTTP 202, and so does not answer it on this stream.
    Accepted,
}

/// Whether a message is a client's call. A pause is heeded only in the answer to a call, and not in
/// that to a probe or a list.
fn is_call(message: &RpcMessage) -> bool {
    matches!(message, RpcMessage::Request(request) if UpstreamCallKind::of(&request.method).is_some())
}

impl UpstreamTransportSender {
    /// Sends a message. Stdio has no use for `headers`, and `host` is only for a server that runs
    /// in the proxy. What comes back on the message's own stream is charged to `memory`.
    pub(crate) fn send(
        &self,
        message: &RpcMessage,
        headers: HeaderMap,
        host: Option<ProxyAccessForBuiltinHandle>,
        memory: &Arc<MemoryAccount>,
    ) -> ReplyStream {
        let nothing = |()| stream::empty();
        match self {
            Self::Streamable(http) => http.clone().send(message, headers, memory.clone()),
            Self::Rest(rest) => rest.clone().send(message, headers, memory.clone()),
            Self::Sse(sse) => sse
                .clone()
                .send(message.to_body(), headers, is_call(message))
                .map_ok(nothing)
                .try_flatten_stream()
                .boxed(),
            Self::Stdio(stdio) => {
                stdio.clone().send(message.to_line()).map_ok(nothing).try_flatten_stream().boxed()
            }
            Self::InProcess(send) => {
                send(message, headers, host).map_ok(nothing).try_flatten_stream().boxed()
            }
        }
    }

    /// The transport's name, for people.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Streamable(_) => "Streamable HTTP",
            Self::Sse(_) => "HTTP+SSE",
            Self::Stdio(_) => "stdio",
            Self::Rest(_) => "REST",
            Self::InProcess(_) => "built in",
        }
    }

    /// Whether nothing more can be sent, though last answers may still be on their way.
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self, Self::Stdio(stdio) if stdio.has_ended())
    }

    /// For a child, the token that is cancelled once it is gone.
    pub(crate) fn child_ended(&self) -> Option<Arc<CancellationToken>> {
        if let Self::Stdio(stdio) = self { Some(stdio.child_ended.clone()) } else { None }
    }

    /// Whether all replies arrive on one stream, and not each on its request's own.
    pub(crate) fn has_one_reply_stream(&self) -> bool {
        !matches!(self, Self::Streamable(_) | Self::Rest(_))
    }

    pub(crate) fn streamable(&self) -> Option<&Arc<UpstreamStreamableHttpSender>> {
        match self {
            Self::Streamable(http) => Some(http),
            Self::Sse(_) | Self::Stdio(_) | Self::Rest(_) | Self::InProcess(_) => None,
        }
    }
}
