//! A call that runs on another replica, seen from the replica that has its client.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use wyegate_store::{Broken, Pipe, ReplicaId, Subject, Undelivered};
use wyegate_upstream::{Call, Failure, InputRequest, NeedsInput, Upstream};
use wyegate_wire::{Era, InputKind, Object, Outcome, Text};

use super::owners::Place;
use super::{Guest, Replica};
use crate::call::Checked;
use crate::{Event, Refusal, Relay, Visit};

/// The first message of a call's pipe. Closing the pipe cancels the call.
#[derive(Deserialize, Serialize)]
pub(super) struct Errand {
    pub(super) guest: Guest,
    pub(super) era: Era,
    pub(super) call: Call,
}

impl Subject for Errand {
    const NAME: &str = "call";
}

/// What follows it.
#[derive(Deserialize, Serialize)]
pub(super) enum Word {
    /// To the request with this key. `None` refuses it.
    Answer(Text, Option<Outcome>),
    /// The client has hung up, and the call goes on.
    Gone,
}

/// What comes back: each [`Event`], or the word that the call has not been begun.
#[derive(Deserialize, Serialize)]
pub(super) enum Report {
    Declined,
    /// The result that follows was got with input, though the client may have been asked nothing.
    HasAsked,
    Progress(Object),
    Log(Object),
    NeedsInput(Vec<(Text, InputKind, Object)>),
    Withdrawn(Text),
    Deferred(Object),
    Finished(Result<Object, Refusal>),
}

pub(crate) struct Forwarded {
    pipe: Pipe,
    upstream: Arc<Upstream>,
    pub(crate) has_asked: bool,
    /// The report that showed the call to have been taken.
    first: Option<Report>,
    /// What the client may yet say or do.
    words: FuturesUnordered<BoxFuture<'static, Word>>,
}

impl Replica {
    /// Runs a call where its parked self or its link is.
    pub(crate) async fn place_call(
        &self,
        visit: &Visit,
        checked: Box<Checked>,
    ) -> Result<Relay, Refusal> {
        let upstream = &checked.route.section.upstream;
        if let Some(replica) = checked.state.as_ref().and_then(|state| state.parked_at()) {
            if replica == self.fleet.bus().me() {
                return visit.call_here(checked, None).await;
            }
            // Nowhere else, for the tool must not run again.
            return match self.forward(replica, visit, &checked).await? {
                Some(relay) => Ok(relay),
                None if self.fleet.is_up() => Err(lost(upstream)),
                None => Err(Refusal::StoreUnavailable),
            };
        }
        let mut search = self.owners.search(visit, upstream);
        loop {
            match search.next().await? {
                Place::Here(held) => return visit.call_here(checked, Some(held)).await,
                Place::There(replica) => {
                    if let Some(relay) = self.forward(replica, visit, &checked).await? {
                        return Ok(relay);
                    }
                }
            }
        }
    }

    /// `None` if it is certain that the call has not been begun there.
    async fn forward(
        &self,
        to: ReplicaId,
        visit: &Visit,
        checked: &Checked,
    ) -> Result<Option<Relay>, Refusal> {
        let upstream = checked.route.section.upstream.clone();
        let errand =
            Errand { guest: Guest::of(visit), era: checked.era, call: checked.call.clone() };
        let pipe = match self.fleet.bus().open(to, &errand).await {
            Ok(pipe) => pipe,
            Err(Undelivered::Surely) => return Ok(None),
            Err(Undelivered::Perhaps) => return Err(lost(&upstream)),
        };
        let gone = errand.call.client.gone.map(CancellationToken::cancelled_owned);
        let words = gone.map(|gone| gone.map(|()| Word::Gone).boxed()).into_iter().collect();
        let mut forwarded = Forwarded { pipe, upstream, has_asked: false, first: None, words };
        forwarded.first = match forwarded.receive().await {
            Ok(Report::Declined) => return Ok(None),
            Ok(report) => Some(report),
            Err(Broken) => return Err(lost(&forwarded.upstream)),
        };
        Ok(Some(Relay::there(forwarded)))
    }
}

impl Forwarded {
    pub(crate) async fn next(&mut self) -> Event {
        match self.receive().await {
            Ok(Report::Progress(params)) => Event::Progress(params),
            Ok(Report::Log(params)) => Event::Log(params),
            Ok(Report::NeedsInput(asked)) => {
                let requests = asked.into_iter().map(|(key, kind, params)| {
                    let (request, answer) = InputRequest::new(key.clone(), kind, params);
                    self.words.push(answer.map(|answer| Word::Answer(key, answer.ok())).boxed());
                    request
                });
                Event::NeedsInput(NeedsInput { requests: requests.collect(), rest: Object::new() })
            }
            Ok(Report::Withdrawn(key)) => Event::Withdrawn(key),
            Ok(Report::Deferred(result)) => Event::Deferred(result),
            Ok(Report::Finished(result)) => Event::Finished(result),
            Ok(Report::Declined | Report::HasAsked) | Err(Broken) => {
                Event::Finished(Err(lost(&self.upstream)))
            }
        }
    }

    async fn receive(&mut self) -> Result<Report, Broken> {
        if let Some(first) = self.first.take() {
            return Ok(first);
        }
        loop {
            tokio::select! {
                biased;
                // If the pipe is closed, what came before that is still to be read.
                Some(word) = self.words.next() => drop(self.pipe.send(&word).await),
                report = self.pipe.receive() => match report {
                    Ok(Report::HasAsked) => self.has_asked = true,
                    report => return report,
                },
            }
        }
    }
}

fn lost(upstream: &Upstream) -> Refusal {
    Refusal::failed(
        upstream,
        Failure::Unanswered("the replica that had the call is out of reach".into()),
    )
}
