//! An upstream's requests for input, and the way back for their answers.

use crate::UpstreamId;
use std::future::poll_fn;
use std::task::Poll;

use futures::FutureExt;
use tokio::sync::oneshot;
use tokio::time::Instant;
use wyegate_policy::Caller;
use wyegate_wire::{Code, InputKind, Json, Object, Outcome, RpcError, Text};

/// What an upstream wants before it goes on with a call.
#[derive(Debug)]
pub struct NeedsInput {
    /// None, if a modern upstream wants only to be called again.
    pub requests: Vec<InputRequest>,
    /// Whatever else a modern upstream put in its result.
    pub rest: Object,
}

/// One request for a completion, an elicitation or roots. Dropping it refuses it.
#[derive(Debug)]
pub struct InputRequest {
    /// Tells it from the call's other open requests.
    pub key: Text,
    /// What is asked for.
    pub kind: InputKind,
    /// The upstream's parameters.
    pub params: Object,
    reply: oneshot::Sender<Outcome>,
}

/// The latest call on a user's link.
#[derive(Clone)]
pub struct LastCall {
    /// Who made it.
    pub caller: Caller,
    /// The upstream's own name for its tool, if it was of one.
    pub tool: Option<Text>,
}

/// A request that came while its user had no call in progress.
pub struct Stray {
    /// Who asks.
    pub upstream: UpstreamId,
    /// The link's user, and what it is charged to.
    pub user: LastCall,
    /// What for.
    pub request: InputRequest,
}

impl InputRequest {
    /// A request, and where its answer arrives.
    pub fn new(key: Text, kind: InputKind, params: Object) -> (Self, oneshot::Receiver<Outcome>) {
        let (reply, answer) = oneshot::channel();
        (Self { key, kind, params, reply }, answer)
    }

    /// Resolves when no answer is wanted any more.
    pub async fn abandoned(&mut self) {
        self.reply.closed().await;
    }

    /// Gives the exchange its answer, which it acts on when it is next polled.
    pub fn answer(self, outcome: Outcome) {
        _ = self.reply.send(outcome);
    }
}

/// The exchange's side of its open requests.
#[derive(Default)]
pub(crate) struct Awaited(Vec<(Asked, oneshot::Receiver<Outcome>)>);

pub(crate) struct Asked {
    pub(crate) key: Text,
    pub(crate) kind: InputKind,
    /// A legacy upstream's id for it.
    pub(crate) id: Json,
    pub(crate) deadline: Instant,
}

impl Awaited {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The request whose time runs out first.
    pub(crate) fn most_urgent(&self) -> Option<&Asked> {
        self.0.iter().map(|(asked, _)| asked).min_by_key(|asked| asked.deadline)
    }

    /// Takes the answers that have come.
    pub(crate) fn answered(&mut self) -> Vec<(Asked, Outcome)> {
        std::iter::from_fn(|| tokio::task::unconstrained(self.next()).now_or_never()).collect()
    }

    pub(crate) fn add(&mut self, asked: Asked, params: Object) -> InputRequest {
        let (request, answer) = InputRequest::new(asked.key.clone(), asked.kind, params);
        self.0.push((asked, answer));
        request
    }

    /// Stops waiting for the request `id`, and returns its key.
    pub(crate) fn withdraw(&mut self, id: &Json) -> Option<Text> {
        let index = self.0.iter().position(|(asked, _)| asked.id == *id)?;
        Some(self.0.remove(index).0.key)
    }

    /// The next answer. Dropping the future loses nothing.
    pub(crate) async fn next(&mut self) -> (Asked, Outcome) {
        poll_fn(|cx| {
            for index in 0..self.0.len() {
                if let Poll::Ready(answer) = self.0[index].1.poll_unpin(cx) {
                    let refused =
                        |_| Err(RpcError::new(Code::INTERNAL_ERROR, "The client did not answer"));
                    return Poll::Ready((self.0.remove(index).0, answer.unwrap_or_else(refused)));
                }
            }
            Poll::Pending
        })
        .await
    }
}
