//! Calls that stop for input and come back as a new request, as a modern client's do.
//!
//! The client's `requestState` is a sealed token. Its payload is `{"state": ...}` with a modern
//! upstream's own state, or `{"parked": true}` for a legacy upstream's live call. In a fleet the
//! latter also has `"replica"`, which holds the call.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use wyegate_store::{Key, Nonce, Purpose, ReplicaId};
use wyegate_upstream::{Call, NeedsInput, Suspended};
use wyegate_wire::{CallKind, InputKind, Json, Object};

use crate::parked::Waiting;
use crate::route::Route;
use crate::running::{Running, Work};
use crate::{Refusal, Visit};

/// A genuine `requestState`, which may yet have been used.
pub(crate) struct State {
    name: Nonce,
    remaining: Duration,
    payload: Object,
}

/// How a request goes on.
pub(crate) enum Resumed {
    /// As a new request to the upstream, for which this `requestState` has been used up, if any.
    Afresh(Option<Nonce>),
    /// In the call that was left waiting, with the requests that are still unanswered.
    Parked(Waiting),
}

impl State {
    /// The replica that holds the live call.
    pub(crate) fn parked_at(&self) -> Option<ReplicaId> {
        ReplicaId::parse(&self.payload.text("replica")?)
    }
}

impl Running {
    /// Ends this round, and returns the members of the client's `input_required` result.
    pub(crate) async fn suspend(
        self,
        NeedsInput { requests, mut rest }: NeedsInput,
    ) -> Result<Object, Refusal> {
        let Self { visit, route, method, arguments, work, .. } = self;
        if !requests.is_empty() {
            let asked = requests.iter().map(|request| {
                let mut params = request.params.clone();
                if request.kind == InputKind::Elicitation {
                    // Only the legacy era has it.
                    params.take("elicitationId");
                }
                let body =
                    Object::new().with("method", request.kind.method()).with("params", params);
                (request.key.clone(), body.to_json())
            });
            rest.set("inputRequests", asked.collect::<Object>());
        }
        let Work { exchange, mut slots, _held } = work;
        let (payload, live) = match exchange.suspend() {
            Suspended::State(state) => {
                slots.free().await;
                (Object::new().with("state", state.unwrap_or(Json::NULL)), None)
            }
            Suspended::Live(exchange) => {
                let mut payload = Object::new().with("parked", true);
                let me = visit.store().fleet().map(|fleet| fleet.bus().me().to_string());
                payload.set_or_remove("replica", me.as_deref().map(Json::from));
                (payload, Some(Box::new(Work { exchange: *exchange, slots, _held })))
            }
        };
        let (subject, lifetime) =
            (subject(&route, method, arguments.as_ref()), visit.services().bounds.input_timeout);
        let sealed = visit.seal(
            Purpose::RequestState,
            &subject,
            payload.to_json().raw().as_bytes(),
            lifetime,
        );
        let sealed = sealed.map_err(Refusal::internal)?;
        if let Some(work) = live {
            let services = visit.services();
            let _awaited = services.fleet.as_ref().map(|fleet| fleet.calls.token());
            services.parked.put(
                visit.user(),
                sealed.nonce,
                Waiting { work, requests, _awaited },
                lifetime,
            );
        }
        Ok(rest.with("requestState", sealed.token.as_str()))
    }
}

impl Visit {
    /// The call's `requestState`, if it has one.
    pub(crate) fn open_state(&self, route: &Route, call: &Call) -> Result<Option<State>, Refusal> {
        let open = |token: &Json| {
            let subject = subject(route, call.kind, call.params.get("arguments"));
            let opened = self.open(Purpose::RequestState, &subject, token.text()?.as_bytes())?;
            let payload = Json::parse(str::from_utf8(&opened.payload).ok()?)?.object()?;
            Some(State { name: opened.nonce, remaining: opened.remaining, payload })
        };
        call.params
            .get("requestState")
            .map(|token| open(token).ok_or(Refusal::InvalidState))
            .transpose()
    }

    /// Uses up a `requestState`. The call has been authorized anew, as in every round.
    pub(crate) async fn resume(
        &self,
        mut state: State,
        call: &mut Call,
    ) -> Result<Resumed, Refusal> {
        if state.payload.get("parked").is_none() {
            if !self.store().claim(self.state_key(state.name), state.remaining).await? {
                return Err(Refusal::InvalidState);
            }
            call.params.set_or_remove("requestState", state.payload.take("state"));
            return Ok(Resumed::Afresh(Some(state.name)));
        }
        // A parked call can be taken only once, so it needs no claim.
        let mut waiting =
            self.services().parked.take(self.user(), state.name).ok_or(Refusal::InvalidState)?;
        waiting.work.exchange.resume(&call.client);
        let responses = call.params.object("inputResponses").unwrap_or_default();
        for request in std::mem::take(&mut waiting.requests) {
            match responses.object(&request.key) {
                Some(response) => request.answer(Ok(response)),
                None => waiting.requests.push(request),
            }
        }
        Ok(Resumed::Parked(waiting))
    }

    /// Lets a `requestState` be used again, after a round that did not run.
    pub(crate) async fn spare_state(&self, state: Option<Nonce>) {
        if let Some(name) = state {
            Box::pin(self.store().release(self.state_key(name))).await;
        }
    }

    fn state_key(&self, token: Nonce) -> Key<'_> {
        Key { user: self.user(), purpose: Purpose::RequestState, token }
    }
}

/// Names a request, so that the answer to one cannot be spent on another.
fn subject(route: &Route, method: CallKind, arguments: Option<&Json>) -> String {
    let arguments = arguments.cloned().unwrap_or(Json::EMPTY_OBJECT);
    // A client may write the arguments in another order when it retries. Their values stay text,
    // so that every digit counts.
    let sorted = arguments.object().map(|arguments| {
        let mut members: Vec<_> =
            arguments.iter().map(|(key, value)| (key.clone(), value.clone())).collect();
        members.sort_by(|(a, _), (b, _)| a.cmp(b));
        members.into_iter().collect::<Object>().to_json()
    });
    let upstream = route.section.upstream.settings().name.as_str();
    let parts = [
        upstream.into(),
        method.method().into(),
        route.original.as_str().into(),
        sorted.unwrap_or(arguments),
    ];
    hex::encode(digest(&SHA256, Json::array(&parts).raw().as_bytes()))
}
