//! One call from start to result, whichever era the upstream speaks.

mod awaited;
mod input;
mod progress;
mod send;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout_at};
use wyegate_policy::{Caller, UserId};
use wyegate_store::Nonce;
use wyegate_wire::{CallKind, Era, Json, Object, Text};

use self::awaited::Awaited;
pub use self::input::Suspended;
use self::progress::Progress;
use crate::flight::{Flight, Step};
use crate::link::Lease;
use crate::retry::Attempts;
use crate::{Call, Client, Failure, NeedsInput, Upstream, Visitor};

/// What happens next in a call. `Done`, `Task` and `Failed` are its end.
#[derive(Debug)]
pub enum Event {
    /// The parameters of a progress notification, with the proxy's token in them.
    Progress(Object),
    /// The parameters of a log message that the client wants.
    Log(Object),
    /// Answer each request and go on, or [suspend](Exchange::suspend) the exchange.
    NeedsInput(NeedsInput),
    /// The upstream no longer wants the input with this key.
    Withdrawn(Text),
    /// The result, without `resultType`.
    Done(Object),
    /// A task that the upstream has begun in place of a result, likewise.
    Task(Object),
    /// There will be no result.
    Failed(Failure),
}

/// A call in progress. It works only while it is polled, and dropping it cancels the call.
pub struct Exchange {
    upstream: Arc<Upstream>,
    user: UserId,
    /// The same with their groups, if the link must remember them.
    caller: Option<Box<Caller>>,
    session: Option<Nonce>,
    visitor: Option<Box<Visitor>>,
    call: Call,
    /// `None` before each round.
    flight: Option<(Flight, Era)>,
    link: Option<Lease>,
    awaited: Awaited,
    /// The answers so far to a modern upstream's round.
    responses: Vec<(Text, Json)>,
    progress: Progress,
    deadline: Instant,
    rounds: u32,
    resent: bool,
    attempts: Attempts,
    /// Whether an earlier attempt at a `repeatable` call may have.
    may_have_run: bool,
    _place: OwnedSemaphorePermit,
}

impl Exchange {
    pub(crate) fn new(
        upstream: Arc<Upstream>,
        caller: &Caller,
        session: Option<Nonce>,
        visitor: Option<Visitor>,
        call: Call,
        place: OwnedSemaphorePermit,
    ) -> Self {
        let now = Instant::now();
        upstream.traffic.note_call(now);
        Self {
            deadline: now + upstream.settings().timeout,
            user: caller.user.clone(),
            caller: upstream.settings().fallback().map(|_| Box::new(caller.clone())),
            upstream,
            session,
            visitor: visitor.map(Box::new),
            call,
            flight: None,
            link: None,
            awaited: Awaited::default(),
            responses: Vec::new(),
            progress: Progress::default(),
            rounds: 0,
            resent: false,
            attempts: Attempts::default(),
            may_have_run: false,
            _place: place,
        }
    }

    /// Waits for the next event.
    pub async fn next(&mut self) -> Event {
        loop {
            let failure = match timeout_at(self.deadline, self.step()).await {
                Ok(Ok(Some(event))) => return event,
                Ok(Ok(None)) => continue,
                Ok(Err(failure)) => failure,
                Err(_) => self.lateness(),
            };
            let Some(failure) = Box::pin(self.ride_out(failure)).await else { continue };
            let failure = match failure {
                // Whatever became of this round, the earlier ones ran.
                unrun if self.rounds > 0 && !unrun.may_have_run() => {
                    Failure::LaterRound(unrun.summary())
                }
                unrun if self.may_have_run && !unrun.may_have_run() => Failure::Unanswered(
                    format!("an attempt failed, and at the next {}", unrun.summary()),
                ),
                failure => failure,
            };
            self.upstream.traffic.note_failure(Instant::now());
            return Event::Failed(self.upstream.site.redactor.failure(failure));
        }
    }

    /// What its client can be asked, of what the operator allows.
    pub fn client(&self) -> &Client {
        &self.call.client
    }

    async fn step(&mut self) -> Result<Option<Event>, Failure> {
        let Some((flight, era)) = &mut self.flight else {
            if !self.awaited.is_empty() {
                return Box::pin(self.gather_answer()).await.map(|()| None);
            }
            if self.rounds > 0 && self.call.params.get("inputResponses").is_none() {
                Box::pin(sleep(Duration::from_millis(50) * self.rounds.min(20))).await;
            }
            self.send().await?;
            return Ok(None);
        };
        let era = *era;
        let step = tokio::select! {
            biased;
            (asked, outcome) = self.awaited.next() => {
                self.pass_answer(asked, outcome);
                return Ok(None);
            }
            step = flight.next() => step,
        };
        let redactor = &self.upstream.site.redactor;
        Ok(match step {
            Ok(Step::Done(result)) => Some(self.conclude(result, era)?),
            Ok(Step::Progress(report)) if self.call.client.progress => {
                self.progress.adjust(report).map(Event::Progress)
            }
            Ok(Step::Log(log)) if self.call.client.logs.admits(&log) => {
                Some(Event::Log(redactor.object(log)))
            }
            Ok(Step::Asked(kind, request)) => Some(self.relay(kind, request)?),
            Ok(Step::Withdrawn(id)) => self.awaited.withdraw(&id).map(|key| {
                self.restart_clock();
                Event::Withdrawn(key)
            }),
            Ok(Step::Progress(_) | Step::Log(_) | Step::Acknowledged(_)) => None,
            Err(failure) => Box::pin(self.prepare_resend(failure)).await.map(|()| None)?,
        })
    }

    fn conclude(&mut self, mut result: Object, era: Era) -> Result<Event, Failure> {
        self.flight = None;
        self.upstream.note_answer();
        let redactor = &self.upstream.site.redactor;
        let kind = result.take("resultType").map(|kind| kind.text().unwrap_or_default());
        match kind.as_deref() {
            None | Some("complete") if result.get("isError").is_some_and(Json::is_true) => {
                Ok(Event::Done(redactor.object(result)))
            }
            None | Some("complete") if self.call.kind == CallKind::GetTask => {
                Ok(Event::Done(redactor.task(result)))
            }
            None | Some("complete") => Ok(Event::Done(result)),
            Some("task")
                if era == Era::Modern
                    && self.call.kind == CallKind::Tool
                    && self.call.client.capabilities.has_tasks() =>
            {
                Ok(Event::Task(redactor.task(result)))
            }
            Some("input_required") if era == Era::Modern && self.call.kind.is_work() => {
                self.end_round(result)
            }
            Some(_) => {
                Err(Failure::Malformed("its `resultType` is not one that was asked for".into()))
            }
        }
    }
}
