//! The body of every response.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use http_body::{Frame, SizeHint};
use tokio::sync::OwnedSemaphorePermit;
use wyegate_wire::Rope;

use super::watchdog::Open;

pub(crate) type Response = http::Response<Body>;

/// Bytes at hand, and perhaps a stream of more.
///
/// It carries the request's place under the caps, so that an open stream still counts.
#[derive(Default)]
pub(crate) struct Body {
    ready: Rope,
    more: Option<BoxStream<'static, Rope>>,
    place: Option<OwnedSemaphorePermit>,
    open: Option<Open>,
}

impl Body {
    pub(crate) fn whole(ready: Rope) -> Self {
        Self { ready, ..Self::default() }
    }

    pub(crate) fn stream(ropes: BoxStream<'static, Rope>) -> Self {
        Self { more: Some(ropes), ..Self::default() }
    }

    pub(super) fn in_place(self, place: OwnedSemaphorePermit) -> Self {
        Self { place: Some(place), ..self }
    }

    pub(super) fn keeping(self, open: Open) -> Self {
        Self { open: Some(open), ..self }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        loop {
            if let Some(chunk) = self.ready.next() {
                return Poll::Ready(Some(Ok(Frame::data(chunk))));
            }
            let Some(more) = &mut self.more else { return Poll::Ready(None) };
            match ready!(more.poll_next_unpin(cx)) {
                Some(rope) => self.ready = rope,
                None => (self.more, self.place, self.open) = (None, None, None),
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.more.is_none() && self.ready.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        if self.more.is_some() { SizeHint::new() } else { http_body::Body::size_hint(&self.ready) }
    }
}
