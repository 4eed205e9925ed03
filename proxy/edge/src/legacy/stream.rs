//! A session's GET stream.

use futures::stream;
use http::HeaderMap;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;
use wyegate_gateway::Visit;
use wyegate_wire::{Message, header, meta, method};

use super::session::Session;
use crate::door::{Edge, Response};
use crate::rejection::Rejection;
use crate::reply::{self, Accept};

struct Stream {
    session: Session,
    ended: CancellationToken,
    stopping: CancellationToken,
}

pub(crate) fn open_stream(
    edge: &Edge,
    visit: Visit,
    headers: &HeaderMap,
) -> Result<Response, Rejection> {
    let session = Session::open_for_get_or_delete(edge, visit, headers)?;
    if !Accept::of(headers)?.events {
        return Err(Rejection::NotAcceptable(header::EVENT_STREAM));
    }
    // Now, so that a client that has seen the response's head misses nothing.
    session.live.listener(&session.visit);
    let stream = Stream {
        ended: session.live.begin_stream(),
        stopping: edge.stopping.child_token(),
        session,
    };
    Ok(reply::events(stream::unfold(stream, |stream| async {
        Some((stream.next().await?, stream))
    })))
}

impl Stream {
    async fn next(&self) -> Option<Message> {
        let Session { visit, live, expires, .. } = &self.session;
        loop {
            let mut news = tokio::select! {
                biased;
                () = self.ended.cancelled() => return None,
                () = self.stopping.cancelled() => return None,
                () = sleep_until(*expires) => return None,
                news = visit.hear(live.listener(visit)) => news?,
            };
            if news.method == method::LOG && !self.session.logs().admits(&news.params) {
                continue;
            }
            // It names the proxy's own listen on a modern upstream.
            if let Some(mut meta) = news.params.object(meta::META)
                && meta.take(meta::SUBSCRIPTION_ID).is_some()
            {
                news.params.set_or_remove(meta::META, (!meta.is_empty()).then(|| meta.into()));
            }
            return Some(Message::Notification(news));
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.session.live.linger();
    }
}
