//! The ways in which bytes reach an upstream.

mod events;
mod remote;
mod sse;
mod stdio;
mod streamable;

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use http::HeaderMap;
use wyegate_builtin::{Hosting, Port};
use wyegate_wire::{CallKind, Message, RpcError};

pub(crate) use self::events::Events;
pub(crate) use self::remote::Remote;
pub(crate) use self::sse::Sse;
pub(crate) use self::stdio::Stdio;
pub(crate) use self::streamable::Streamable;
use crate::Failure;

/// The sending half of a transport.
pub(crate) enum Transport {
    Streamable(Arc<Streamable>),
    Sse(Arc<Sse>),
    Stdio(Stdio),
    Builtin(Port),
}

/// Sends a message when first polled, and yields whatever comes back on its own stream.
pub(crate) type Replies = BoxStream<'static, Result<Reply, Failure>>;

/// The one stream on which all but Streamable HTTP receive everything. It ends with an error.
pub(crate) type Inbound = BoxStream<'static, Result<Bytes, Failure>>;

pub(crate) enum Reply {
    /// One message or batch.
    Payload(Bytes),
    /// The stream has ended or broken. Polling on resumes it.
    Interrupted,
}

/// Only the answer to a call is heeded when it asks for a pause, and not that to a probe or a list.
fn is_call(message: &Message) -> bool {
    matches!(message, Message::Request(request) if CallKind::of(&request.method).is_some())
}

impl Transport {
    /// `headers` are for HTTP alone, and `hosting` for a built-in server.
    pub(crate) fn send(
        &self,
        message: &Message,
        headers: HeaderMap,
        hosting: Option<Hosting>,
    ) -> Replies {
        let nothing = |()| stream::empty();
        match self {
            Self::Streamable(http) => http.clone().send(message, headers),
            Self::Sse(sse) => sse
                .clone()
                .send(message.to_body(), headers, is_call(message))
                .map_ok(nothing)
                .try_flatten_stream()
                .boxed(),
            Self::Stdio(stdio) => {
                stdio.clone().send(message.to_line()).map_ok(nothing).try_flatten_stream().boxed()
            }
            Self::Builtin(port) => port
                .send(message, hosting)
                .map_err(|why| Failure::Error(RpcError::invalid_params(why)))
                .map_ok(nothing)
                .try_flatten_stream()
                .boxed(),
        }
    }

    /// Whether nothing more can be sent, though last answers may still be on their way.
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self, Self::Stdio(stdio) if stdio.has_ended())
    }

    pub(crate) fn streamable(&self) -> Option<&Arc<Streamable>> {
        match self {
            Self::Streamable(http) => Some(http),
            Self::Sse(_) | Self::Stdio(_) | Self::Builtin(_) => None,
        }
    }
}
