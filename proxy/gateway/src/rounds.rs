//! Calls that stop for input and come back as a new request, as a modern client's do.
//!
//! The client's `requestState` is a sealed token. Its payload is `{"state": ...}` with a modern
//! upstream's own state, or `{"parked": true}` for a legacy upstream's live call.

use aws_lc_rs::digest::{SHA256, digest};
use wyegate_store::{Key, Nonce, Purpose};
use wyegate_upstream::{Call, Exchange, Failure, InputRequest, NeedsInput, Suspended};
use wyegate_wire::{CallKind, Json, Object};

use crate::route::Route;
use crate::{Refusal, Relay, Visit};

/// How a request goes on.
pub(crate) enum Round {
    /// As a new request to the upstream, for which this `requestState` has been used up, if any.
    Fresh(Option<Nonce>),
    /// In the call that was left waiting, with the requests that are still unanswered.
    Parked(Box<Exchange>, Vec<InputRequest>),
}

impl Relay {
    /// Ends this round, and returns the members of the client's `input_required` result.
    pub fn suspend(self, NeedsInput { requests, mut rest }: NeedsInput) -> Result<Object, Refusal> {
        let Self { visit, route, method, arguments, exchange, .. } = self;
        if !requests.is_empty() {
            let asked = requests.iter().map(|request| {
                let body = Object::new()
                    .with("method", request.kind.method())
                    .with("params", request.params.to_json());
                (request.key.clone(), body.to_json())
            });
            rest.set("inputRequests", asked.collect::<Object>());
        }
        let (payload, live) = match exchange.suspend() {
            Suspended::State(state) => {
                (Object::new().with("state", state.unwrap_or(Json::NULL)), None)
            }
            Suspended::Live(exchange) => (Object::new().with("parked", true), Some(exchange)),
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
        if let Some(exchange) = live {
            visit.services().parked.put(visit.user(), sealed.nonce, (exchange, requests), lifetime);
        }
        Ok(rest.with("requestState", sealed.token.as_str()))
    }
}

impl Visit {
    /// Lets a `requestState` be used again if its round did not run, as the client is told to.
    pub(crate) async fn spare_state(&self, state: Option<Nonce>, failure: &Failure) {
        if let Some(token) = state.filter(|_| !failure.may_have_run()) {
            self.services()
                .state
                .store
                .release(Key { user: self.user(), purpose: Purpose::RequestState, token })
                .await;
        }
    }

    /// Uses up a `requestState`. The call has been authorized anew, as in every round.
    pub(crate) async fn resume(
        &self,
        route: &Route,
        state: &Json,
        call: &mut Call,
    ) -> Result<Round, Refusal> {
        let subject = subject(route, call.kind, call.params.get("arguments"));
        let opened = state
            .text()
            .and_then(|token| self.open(Purpose::RequestState, &subject, token.as_bytes()));
        let opened = opened.ok_or(Refusal::InvalidState)?;
        let key = Key { user: self.user(), purpose: Purpose::RequestState, token: opened.nonce };
        if !self
            .services()
            .state
            .store
            .claim(key, opened.remaining)
            .await
            .map_err(Refusal::internal)?
        {
            return Err(Refusal::InvalidState);
        }
        let payload = str::from_utf8(&opened.payload)
            .ok()
            .and_then(Json::parse)
            .and_then(|json| json.object());
        let mut payload = payload.ok_or(Refusal::InvalidState)?;
        if payload.get("parked").is_none() {
            call.params.set_or_remove("requestState", payload.take("state"));
            return Ok(Round::Fresh(Some(opened.nonce)));
        }

        let parked = self.services().parked.take(self.user(), opened.nonce);
        let (mut exchange, requests) = parked.ok_or(Refusal::InvalidState)?;
        exchange.resume(&call.client);
        let (responses, mut unanswered) =
            (call.params.object("inputResponses").unwrap_or_default(), Vec::new());
        for request in requests {
            match responses.object(&request.key) {
                Some(response) => request.answer(Ok(response)),
                None => unanswered.push(request),
            }
        }
        Ok(Round::Parked(exchange, unanswered))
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
