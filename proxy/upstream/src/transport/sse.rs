//! The HTTP+SSE transport of 2024-11-05: one event stream in, and a POST for each message out.

use std::sync::Arc;

use futures::{StreamExt, stream};
use http::{HeaderMap, Method, StatusCode, Uri};
use wyegate_wire::Rope;

use super::{Events, Inbound, Remote};
use crate::Failure;
use crate::retry::pause_in;

pub(crate) struct Sse {
    remote: Arc<Remote>,
    endpoint: Uri,
}

impl Sse {
    /// Opens the stream, whose first event says where to post.
    pub(crate) async fn connect(remote: Arc<Remote>) -> Result<(Self, Inbound), Failure> {
        let mut events = Events::open(&remote, HeaderMap::new()).await?;
        let mut event = events.next().await?;
        while event.name != "endpoint" {
            event = events.next().await?;
        }
        let endpoint =
            str::from_utf8(&event.data).ok().and_then(|url| remote.resolve(&remote.uri, url));
        let endpoint = endpoint
            .ok_or_else(|| Failure::Malformed("its endpoint is on another origin".into()))?;
        let inbound = stream::unfold(events, |mut events| async {
            Some((events.next_message().await, events))
        });
        Ok((Self { remote, endpoint }, inbound.boxed()))
    }

    pub(super) async fn send(
        self: Arc<Self>,
        body: Rope,
        headers: HeaderMap,
        is_call: bool,
    ) -> Result<(), Failure> {
        let response = self.remote.request(Method::POST, &self.endpoint, &headers, &body).await?;
        match response.status() {
            // The body says nothing, but reading it frees the connection for the next message.
            status if status.is_success() => self.remote.read(response.into_body()).await.map(drop),
            StatusCode::NOT_FOUND => Err(Failure::SessionLost),
            status => Err(Failure::Status(status, None)
                .retry_after(pause_in(status, response.headers()).filter(|_| is_call))),
        }
    }
}
