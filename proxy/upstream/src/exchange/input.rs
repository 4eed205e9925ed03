//! A call while it waits for input: its rounds, its clock, and setting it aside.

use std::time::Duration;

use tokio::time::Instant;
use wyegate_wire::{InputKind, Json, Object, Outcome, Request, Text};

use super::awaited::Asked;
use super::{Event, Exchange};
use crate::{Client, Failure, InputRequest, NeedsInput, round};

/// How often one call may stop for input.
const MOST_ROUNDS: u32 = 100;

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

impl Exchange {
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
        if let Some((flight, _)) = &self.flight {
            flight.set_parked(false);
        }
    }

    /// A modern upstream has answered `input_required`.
    pub(super) fn end_round(&mut self, mut result: Object) -> Result<Event, Failure> {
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
    pub(super) async fn gather_answer(&mut self) -> Result<(), Failure> {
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
    pub(super) fn relay(&mut self, kind: InputKind, request: Request) -> Result<Event, Failure> {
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

    pub(super) fn pass_answer(&mut self, asked: Asked, outcome: Outcome) {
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
    pub(super) fn restart_clock(&mut self) {
        let own = || Instant::now() + self.upstream.settings().timeout;
        self.deadline = self.awaited.most_urgent().map_or_else(own, |asked| asked.deadline);
    }

    pub(super) fn lateness(&self) -> Failure {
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
