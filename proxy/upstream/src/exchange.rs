//! One call from start to result, whichever era the upstream speaks.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout_at};
use wyegate_policy::{Caller, UserId};
use wyegate_store::Nonce;
use wyegate_wire::{
    CallKind, Code, Era, InputKind, Json, Object, Outcome, Request, RpcError, Text,
};

use crate::flight::{Flight, Step};
use crate::input::{Asked, Awaited};
use crate::link::Lease;
use crate::progress::Progress;
use crate::retry::Attempts;
use crate::{
    Call, Client, Failure, InputRequest, LastCall, NeedsInput, Upstream, Visitor, fetch, round,
};

/// How often one call may stop for input.
const MOST_ROUNDS: u32 = 100;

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

/// What is left of a call while its client goes to find input.
pub enum Suspended {
    /// A modern upstream keeps nothing, and is to be called again.
    Between {
        /// With this `requestState`.
        state: Option<Json>,
        /// With these answers, beside the client's.
        answers: Object,
        /// As its `earlier_rounds`.
        rounds: u32,
    },
    /// A legacy upstream is still in the middle of the call, so the exchange must be kept.
    Live(Box<Exchange>),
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

    /// Takes note of a failure. `None` if the time has come to send the call again.
    async fn ride_out(&mut self, failure: Failure) -> Option<Failure> {
        let (upstream, has_flown) = (&self.upstream, self.flight.take().is_some());
        // With no link, the breaker or a pause has held it back.
        let Some(link) = self.link.as_ref() else { return Some(failure) };
        if failure.is_of_transport() {
            link.news.request(|chores| chores.probe = true);
        }
        match &failure {
            Failure::ForNow(_, pause) => upstream.pause(&self.user, *pause),
            Failure::NoCredential(_) => {}
            // A handshake can also fail for a credential, or for one user alone.
            outage if outage.is_outage() && (has_flown || upstream.breaker.is_unreachable()) => {
                upstream.note_outage()
            }
            _ if has_flown => upstream.note_answer(),
            _ => {}
        }
        let wait = (self.rounds == 0)
            .then(|| {
                upstream.retry(&self.user, &self.call, &failure, &mut self.attempts, self.deadline)
            })
            .flatten();
        let Some(wait) = wait else {
            // An upstream's own error passes as it is.
            return Some(if let own @ Failure::Error(_) = failure.cause() {
                own.clone()
            } else {
                failure
            });
        };
        self.may_have_run |= failure.may_have_run();
        self.progress.next_round();
        sleep(wait).await;
        None
    }

    /// Sets the call aside after [`Event::NeedsInput`].
    /// It also returns how long the client has for its answers.
    pub fn suspend(mut self) -> (Suspended, Duration) {
        let answered = self.awaited.answered().into_iter();
        let Some((flight, _)) = &self.flight else {
            let answers = answered
                .filter_map(|(asked, outcome)| Some((asked.key, outcome.ok()?.into())))
                .collect();
            let state = self.call.params.take("requestState");
            let rounds = self.call.earlier_rounds + self.rounds;
            return (Suspended::Between { state, answers, rounds }, self.patience());
        };
        answered.for_each(|(asked, outcome)| flight.answer(asked.id, asked.kind, outcome));
        flight.set_parked(true);
        // It is never sent again, and these would keep the client's whole request in memory.
        (self.call.params, self.call.meta, self.call.headers) = Default::default();
        self.call.client = Client { progress: self.call.client.progress, ..Client::default() };
        self.restart_clock();
        let patience = self.patience();
        (Suspended::Live(Box::new(self)), patience)
    }

    /// What its client can be asked, of what the operator allows.
    pub fn client(&self) -> &Client {
        &self.call.client
    }

    /// Time until it gives up waiting.
    pub fn patience(&self) -> Duration {
        self.awaited.most_urgent().map_or(self.upstream.site.bounds().input_timeout, |asked| {
            asked.deadline - Instant::now()
        })
    }

    /// Takes up a suspended call for a new request, which may offer and want other things.
    pub fn resume(&mut self, client: &Client) {
        self.call.client.logs = client.logs;
        self.call.client.capabilities = self.upstream.site.allowed(client.capabilities.clone());
        self.flight.iter().for_each(|(flight, _)| flight.set_parked(false));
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

    async fn send(&mut self) -> Result<(), Failure> {
        let _last_rounds_link = self.link.take();
        while let Some(pause) = self.upstream.clearance(&self.user, self.deadline)? {
            Box::pin(sleep(pause)).await;
        }
        let link = self.link.insert(self.upstream.lease(
            &self.user,
            self.session,
            self.visitor.as_deref(),
        )?);
        let mut connection = link.connection().await?;
        // Shared as modern, it came back as legacy, whose sessions are not for sharing.
        if connection.era() == Era::Legacy
            && self.upstream.is_own(link)
            && !self.upstream.own_link_takes_calls()
        {
            *link = self.upstream.lease(&self.user, self.session, self.visitor.as_deref())?;
            if self.upstream.is_own(link) {
                return Err(Failure::NotSent("it keeps changing its era".into()));
            }
            connection = link.connection().await?;
        }
        if connection.era() == Era::Legacy && self.call.kind.is_of_task() {
            return Err(Failure::Error(RpcError::invalid_params("Task not found")));
        }
        if let Some(caller) = self.caller.take().filter(|_| link.news.owner.is_some()) {
            let tool = self.call.params.text("name").filter(|_| self.call.kind == CallKind::Tool);
            *link.news.last_call.lock() =
                Some(LastCall { caller: *caller, tool: tool.map(|name| name.as_str().into()) });
        }
        let mut headers = HeaderMap::new();
        if let Some((teller, visitor)) =
            self.upstream.site.teller.as_ref().zip(self.visitor.as_ref())
        {
            teller.tell(Some(&visitor.caller), &mut headers);
        }
        self.flight = Some((connection.call(&self.call, headers).await, connection.era()));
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
        // A legacy upstream that has asked for something has read the request.
        let has_asked = self.rounds > 0 && matches!(self.flight, Some((_, Era::Legacy)));
        if has_asked
            || !matches!(failure, Failure::SessionLost | Failure::StaleHeaders)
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
        self.upstream.note_answer();
        match result
            .take("resultType")
            .as_ref()
            .map(|kind| kind.text().unwrap_or_default())
            .as_deref()
        {
            None | Some("complete") if result.get("isError").is_some_and(Json::is_true) => {
                Ok(Event::Done(self.upstream.site.redactor.object(result)))
            }
            None | Some("complete") if self.call.kind == CallKind::GetTask => {
                Ok(Event::Done(self.upstream.site.redactor.task(result)))
            }
            None | Some("complete") => Ok(Event::Done(result)),
            Some("task")
                if era == Era::Modern
                    && self.call.kind == CallKind::Tool
                    && self.call.client.capabilities.has_tasks() =>
            {
                Ok(Event::Task(self.upstream.site.redactor.task(result)))
            }
            Some("input_required") if era == Era::Modern && self.call.kind.is_work() => {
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
        let requests: Vec<_> = asked
            .into_iter()
            .map(|(key, kind, params)| self.await_answer(key, kind, Json::NULL, params))
            .collect();
        self.progress.next_round();
        // A round that asks nothing is only a poll, and must not buy the upstream more time.
        if !requests.is_empty() {
            self.restart_clock();
        }
        Ok(Event::NeedsInput(NeedsInput { requests, rest: result }))
    }

    /// Waits for one answer, and puts a round's last into the parameters of the next with the rest.
    async fn gather_answer(&mut self) -> Result<(), Failure> {
        // Requests that were given up for lack of time must not pass for the client's refusals.
        if self.deadline <= Instant::now() {
            return Err(self.lateness());
        }
        let (asked, outcome) = self.awaited.next().await;
        // The modern era has no way to hand a server an error.
        let refused = |error| {
            Failure::NoInput(format!("the client refused {}: {error}", asked.kind.method()))
        };
        self.responses.push((asked.key.clone(), outcome.map_err(refused)?.to_json()));
        if self.awaited.is_empty() {
            self.call.params.set("inputResponses", self.responses.drain(..).collect::<Object>());
        }
        self.restart_clock();
        Ok(())
    }

    /// A legacy upstream has sent a request.
    fn relay(&mut self, kind: InputKind, request: Request) -> Result<Event, Failure> {
        self.count_round()?;
        let key = format!("{}-{}", kind.capability(), self.rounds).into();
        let requests = vec![self.await_answer(key, kind, request.id, request.params)];
        self.restart_clock();
        Ok(Event::NeedsInput(NeedsInput { requests, rest: Object::new() }))
    }

    fn await_answer(
        &mut self,
        key: Text,
        kind: InputKind,
        id: Json,
        params: Object,
    ) -> InputRequest {
        let deadline = Instant::now() + self.upstream.site.input_timeout(kind);
        self.awaited.add(Asked { key, kind, id, deadline }, params)
    }

    fn pass_answer(&mut self, asked: Asked, outcome: Outcome) {
        if let Some((flight, _)) = &self.flight {
            flight.answer(asked.id, asked.kind, outcome);
        }
        self.restart_clock();
    }

    fn count_round(&mut self) -> Result<(), Failure> {
        self.rounds += 1;
        if self.call.earlier_rounds + self.rounds > MOST_ROUNDS {
            return Err(Failure::NoInput(format!(
                "it asked more than {MOST_ROUNDS} times in one call"
            )));
        }
        Ok(())
    }

    /// The upstream's time does not run while it waits for a person.
    fn restart_clock(&mut self) {
        let own = || Instant::now() + self.upstream.settings().timeout;
        self.deadline = self.awaited.most_urgent().map_or_else(own, |asked| asked.deadline);
    }

    fn lateness(&self) -> Failure {
        let site = &self.upstream.site;
        if let Some(&Asked { kind, .. }) = self.awaited.most_urgent() {
            let key = match site.settings.input_timeout(kind) {
                Some(_) => format!("{}.timeout", kind.capability()),
                None => "bounds.input_timeout".into(),
            };
            return Failure::NoInput(format!(
                "no answer came within {:?} ({key})",
                site.input_timeout(kind)
            ));
        }
        let late = Failure::TimedOut(site.settings.timeout);
        if self.flight.is_none() && self.rounds == 0 { late.before_sending() } else { late }
    }
}
