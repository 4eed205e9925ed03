//! One call from start to result, whichever era the upstream speaks.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout_at};
use wyegate_policy::UserId;
use wyegate_store::Nonce;
use wyegate_wire::{CallKind, Code, Era, InputKind, Json, Object, Outcome, Request, Text};

use crate::flight::{Flight, Step};
use crate::input::{Asked, Awaited};
use crate::link::Lease;
use crate::progress::Progress;
use crate::{Call, Client, Failure, NeedsInput, Upstream, fetch, round};

/// How often one call may stop for input.
const MOST_ROUNDS: u32 = 100;

/// What happens next in a call. `Done` and `Failed` are its end.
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
    /// There will be no result.
    Failed(Failure),
}

/// What is left of a call while its client goes to find input.
pub enum Suspended {
    /// A modern upstream keeps nothing. Call it again with this `requestState`.
    State(Option<Json>),
    /// A legacy upstream is still in the middle of the call, so the exchange must be kept.
    Live(Box<Exchange>),
}

/// A call in progress. It works only while it is polled, and dropping it cancels the call.
pub struct Exchange {
    upstream: Arc<Upstream>,
    user: UserId,
    session: Option<Nonce>,
    call: Call,
    /// `None` before each round.
    flight: Option<(Flight, Era)>,
    link: Option<Lease>,
    awaited: Awaited,
    progress: Progress,
    deadline: Instant,
    rounds: u32,
    resent: bool,
    _place: OwnedSemaphorePermit,
}

impl Exchange {
    pub(crate) fn new(
        upstream: Arc<Upstream>,
        user: UserId,
        session: Option<Nonce>,
        mut call: Call,
        place: OwnedSemaphorePermit,
    ) -> Self {
        if !upstream.settings().roots {
            round::withhold_roots(&mut call.params);
        }
        Self {
            deadline: Instant::now() + upstream.settings().timeout,
            upstream,
            user,
            session,
            call,
            flight: None,
            link: None,
            awaited: Awaited::default(),
            progress: Progress::default(),
            rounds: 0,
            resent: false,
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
            self.flight = None;
            if let Some(link) = self.link.as_ref().filter(|_| failure.is_of_transport()) {
                link.news.request(|chores| chores.probe = true);
            }
            let failure = match failure {
                // Whatever became of this round, the earlier ones ran.
                unrun if self.rounds > 0 && !unrun.may_have_run() => {
                    Failure::LaterRound(unrun.summary())
                }
                failure => failure,
            };
            return Event::Failed(self.upstream.site.redactor.failure(failure));
        }
    }

    /// Sets the call aside after [`Event::NeedsInput`].
    pub fn suspend(mut self) -> Suspended {
        let Some((flight, _)) = &self.flight else {
            return Suspended::State(self.call.params.take("requestState"));
        };
        flight.set_parked(true);
        Suspended::Live(Box::new(self))
    }

    /// Takes up a suspended call for a new request, which may want other logs.
    pub fn resume(&mut self, client: &Client) {
        self.call.client.logs = client.logs;
        self.flight.iter().for_each(|(flight, _)| flight.set_parked(false));
    }

    async fn step(&mut self) -> Result<Option<Event>, Failure> {
        let Some((flight, era)) = &mut self.flight else {
            if self.rounds > 0 {
                Box::pin(self.gather_answers()).await?;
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

    async fn send(&mut self) -> Result<(), Failure> {
        let link = self.link.insert(self.upstream.lease(&self.user, self.session)?);
        let mut connection = link.connection().await?;
        // Shared as modern, it came back as legacy, whose sessions are not for sharing.
        if connection.era() == Era::Legacy
            && self.upstream.is_own(link)
            && !self.upstream.own_link_takes_calls()
        {
            *link = self.upstream.lease(&self.user, self.session)?;
            if self.upstream.is_own(link) {
                return Err(Failure::NotSent("it keeps changing its era".into()));
            }
            connection = link.connection().await?;
        }
        self.flight = Some((connection.call(&self.call).await, connection.era()));
        Ok(())
    }

    /// A request is sent again only once, and only if the upstream turned it away unread.
    async fn prepare_resend(&mut self, failure: Failure) -> Result<(), Failure> {
        if let Failure::Error(error) = &failure
            && matches!(
                error.code(),
                Some(Code::HEADER_MISMATCH | Code::UNSUPPORTED_PROTOCOL_VERSION)
            )
        {
            // Relayed, these would tell the client that its own request was at fault.
            return Err(Failure::Malformed("it refused the proxy's revision or headers".into()));
        }
        if !matches!(failure, Failure::SessionLost | Failure::StaleHeaders)
            || std::mem::replace(&mut self.resent, true)
        {
            return Err(failure);
        }
        self.flight = None;
        if let (Failure::StaleHeaders, CallKind::Tool, Some(link)) =
            (failure, self.call.kind, &self.link)
        {
            link.news.request(|chores| chores.refresh = true);
            let name = self.call.params.text("name").unwrap_or_default();
            let tool = fetch::tool(&*link.connection().await?, &name)
                .await
                .map_err(|_| Failure::StaleHeaders)?;
            self.call.mirrors = tool.ok_or(Failure::StaleHeaders)?.mirrors;
        }
        Ok(())
    }

    fn conclude(&mut self, mut result: Object, era: Era) -> Result<Event, Failure> {
        self.flight = None;
        match result
            .take("resultType")
            .as_ref()
            .map(|kind| kind.text().unwrap_or_default())
            .as_deref()
        {
            None | Some("complete") if result.get("isError").is_some_and(Json::is_true) => {
                Ok(Event::Done(self.upstream.site.redactor.object(result)))
            }
            None | Some("complete") => Ok(Event::Done(result)),
            Some("input_required")
                if era == Era::Modern && self.call.kind != CallKind::Completion =>
            {
                self.end_round(result)
            }
            Some(_) => {
                Err(Failure::Malformed("its `resultType` is not one that was asked for".into()))
            }
        }
    }

    /// A modern upstream has answered `input_required`.
    fn end_round(&mut self, mut result: Object) -> Result<Event, Failure> {
        self.count_round()?;
        let asked = round::read(&mut result, &mut self.call)?;
        let requests: Vec<_> =
            asked.into_iter().map(|(asked, params)| self.awaited.add(asked, params)).collect();
        self.progress.next_round();
        // A round that asks nothing is only a poll, and must not buy the upstream more time.
        if !requests.is_empty() {
            self.restart_clock();
        }
        Ok(Event::NeedsInput(NeedsInput { requests, rest: result }))
    }

    /// Puts a round's answers into the parameters of the next.
    async fn gather_answers(&mut self) -> Result<(), Failure> {
        if self.awaited.is_empty() {
            sleep(Duration::from_millis(50) * self.rounds.min(20)).await;
            return Ok(());
        }
        let mut responses = Vec::new();
        while !self.awaited.is_empty() {
            let (asked, outcome) = self.awaited.next().await;
            // The modern era has no way to hand a server an error.
            let refused = |error| {
                Failure::NoInput(format!("the client refused {}: {error}", asked.kind.method()))
            };
            responses.push((asked.key.clone(), outcome.map_err(refused)?.to_json()));
        }
        self.call.params.set("inputResponses", responses.into_iter().collect::<Object>());
        self.restart_clock();
        Ok(())
    }

    /// A legacy upstream has sent a request.
    fn relay(&mut self, kind: InputKind, request: Request) -> Result<Event, Failure> {
        self.count_round()?;
        let asked = Asked {
            key: format!("{}-{}", kind.capability(), self.rounds).into(),
            kind,
            id: request.id,
        };
        let requests = vec![self.awaited.add(asked, request.params)];
        self.restart_clock();
        Ok(Event::NeedsInput(NeedsInput { requests, rest: Object::new() }))
    }

    fn pass_answer(&mut self, asked: Asked, outcome: Outcome) {
        if let Some((flight, _)) = &self.flight {
            flight.answer(asked.id, asked.kind, outcome);
        }
        self.restart_clock();
    }

    fn count_round(&mut self) -> Result<(), Failure> {
        self.rounds += 1;
        if self.rounds > MOST_ROUNDS {
            return Err(Failure::NoInput(format!(
                "it asked more than {MOST_ROUNDS} times in one call"
            )));
        }
        Ok(())
    }

    /// The upstream's time does not run while it waits for a person.
    fn restart_clock(&mut self) {
        let site = &self.upstream.site;
        let time = if self.awaited.is_empty() {
            site.settings.timeout
        } else {
            site.bounds().input_timeout
        };
        self.deadline = Instant::now() + time;
    }

    fn lateness(&self) -> Failure {
        let site = &self.upstream.site;
        if !self.awaited.is_empty() {
            let time = site.bounds().input_timeout;
            return Failure::NoInput(format!(
                "the client did not answer within {time:?} (bounds.input_timeout)"
            ));
        }
        let late = Failure::TimedOut(site.settings.timeout);
        if self.flight.is_none() && self.rounds == 0 { late.before_sending() } else { late }
    }
}
