//! `subscriptions/listen`.

use futures::{StreamExt, stream};
use tokio_util::sync::CancellationToken;
use wyegate_gateway::{Listener, MOST_SUBSCRIPTIONS, Refusal, Visit};
use wyegate_wire::{
    Code, Json, Message, Notification, Object, RpcError, Text, Topic, meta, method,
};

use crate::door::{Edge, Response};
use crate::outcome;
use crate::reply::{self, Accept};
use crate::request::Opened;

const RESOURCES: &str = "resourceSubscriptions";

struct Listen {
    id: Json,
    visit: Visit,
    listener: Listener,
    topics: Vec<Topic>,
    stopping: CancellationToken,
}

pub(super) async fn open(
    edge: &Edge,
    visit: Visit,
    request: Opened,
    accept: Accept,
) -> Result<Response, RpcError> {
    if !accept.events {
        return Err(RpcError::new(
            Code::INVALID_REQUEST,
            "To listen, Accept must admit text/event-stream",
        ));
    }
    let invalid = || RpcError::invalid_params("The request needs a valid `notifications` filter");
    let filter = request.params.object("notifications").ok_or_else(invalid)?;
    let uris: Vec<Text> = match filter.get(RESOURCES) {
        Some(uris) if uris.is_longer_than(MOST_SUBSCRIPTIONS) => {
            return Err(outcome::error(Refusal::too_many_subscriptions()));
        }
        Some(uris) => uris
            .items()
            .and_then(|uris| uris.iter().map(Json::text).collect())
            .ok_or_else(invalid)?,
        None => Vec::new(),
    };
    let asked = |topic: &Topic| filter.get(topic.filter()).is_some_and(Json::is_true);
    let topics: Vec<Topic> = Topic::ALL.into_iter().filter(asked).collect();

    let listener = visit.listen();
    let answers = visit.subscribe(&listener, &uris).await;
    let mut honoured =
        topics.iter().fold(Object::new(), |filter, topic| filter.with(topic.filter(), true));
    let agreed = uris.iter().zip(answers).filter(|(_, answer)| answer.is_ok());
    let agreed: Vec<Json> = agreed.map(|(uri, _)| uri.as_str().into()).collect();
    if !agreed.is_empty() {
        honoured.set(RESOURCES, Json::array(&agreed));
    }

    let listen =
        Listen { id: request.id, visit, listener, topics, stopping: edge.closing.child_token() };
    let first = Message::notification(
        method::ACKNOWLEDGED,
        listen.tag(Object::new().with("notifications", honoured)),
    );
    let last = super::complete(listen.id.clone(), Ok(listen.tag(Object::new())));
    let news = stream::unfold(listen, |listen| async { Some((listen.next().await?, listen)) });
    Ok(reply::events(stream::iter([first]).chain(news).chain(stream::iter([last]))))
}

impl Listen {
    /// The next notification that was asked for, until the proxy stops or the credential lapses.
    async fn next(&self) -> Option<Message> {
        loop {
            let Notification { method, params } =
                self.stopping.run_until_cancelled(self.visit.hear(&self.listener)).await??;
            let is_asked = Topic::of(&method).is_some_and(|topic| self.topics.contains(&topic));
            if is_asked || method == method::RESOURCE_UPDATED {
                return Some(Message::Notification(Notification {
                    method,
                    params: self.tag(params),
                }));
            }
        }
    }

    fn tag(&self, params: Object) -> Object {
        let meta = params.object(meta::META).unwrap_or_default();
        params.with(meta::META, meta.with(meta::SUBSCRIPTION_ID, self.id.clone()))
    }
}
