//! One round of a modern client's call. Closing the response cancels it.

use futures::{StreamExt, stream};
use wyegate_gateway::{Event, Relay};
use wyegate_upstream::NeedsInput;
use wyegate_wire::{CallKind, InputKind, Json, Message, Object, method};

use super::complete;
use crate::outcome;
use crate::reply::Messages;
use crate::request::ProgressToken;

struct Round {
    id: Json,
    kind: CallKind,
    token: ProgressToken,
    /// `None` once the response has been sent.
    relay: Option<Relay>,
}

pub(super) fn messages(id: Json, kind: CallKind, relay: Relay, token: ProgressToken) -> Messages {
    let round = Box::new(Round { id, kind, token, relay: Some(relay) });
    stream::unfold(round, |mut round| async { Some((round.next().await?, round)) }).boxed()
}

impl Round {
    async fn next(&mut self) -> Option<Message> {
        let result = loop {
            match self.relay.as_mut()?.next().await {
                Event::Progress(report) => match self.token.notification(report) {
                    Some(notification) => return Some(notification),
                    None => continue,
                },
                Event::Log(params) => return Some(Message::notification(method::LOG, params)),
                Event::Withdrawn(_) => continue,
                Event::Finished(result) => break result,
                Event::NeedsInput(needs) => match self.relay.take()?.suspend(for_modern(needs)) {
                    Ok(result) => {
                        let result = result.with("resultType", "input_required");
                        return Some(Message::response(self.id.clone(), Ok(result)));
                    }
                    Err(refusal) => break Err(refusal),
                },
            }
        };
        self.relay = None;
        let result = result.map(|result| {
            if self.kind == CallKind::Resource { with_cache_hints(result) } else { result }
        });
        Some(complete(self.id.clone(), outcome::of_call(result, self.kind)))
    }
}

/// A legacy upstream's requests, less what only its own era has.
fn for_modern(mut needs: NeedsInput) -> NeedsInput {
    for request in
        needs.requests.iter_mut().filter(|request| request.kind == InputKind::Elicitation)
    {
        request.params.take("elicitationId");
    }
    needs
}

/// A read keeps the upstream's lifetime. It is private, since policy decided who gets it.
fn with_cache_hints(result: Object) -> Object {
    let lifetime = result.get("ttlMs").cloned();
    let mut result = super::uncacheable(result);
    lifetime.into_iter().for_each(|lifetime| result.set("ttlMs", lifetime));
    result
}
