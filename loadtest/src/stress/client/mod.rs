//! One user's client, which enters all that it sees in the ledger.

mod message;
mod request;

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use hyper::header::HeaderValue;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use self::message::{Message, rejection};
use super::act::{Act, Era, Order, Via};
use super::ledger::{Caller, Ledger, Outcome};
use super::load::PATIENCE;
use super::transport::{Balancer, Pool, Reply};

const SESSION_ID: &str = "mcp-session-id";

pub(super) struct Client {
    caller: Caller,
    era: Era,
    ledger: Arc<Ledger>,
    pool: Pool,
    session: Mutex<Option<HeaderValue>>,
    /// Before each read of a call's reply.
    pub(super) pause: Duration,
}

impl Client {
    pub(super) fn new(caller: Caller, era: Era, ledger: Arc<Ledger>, to: Arc<Balancer>) -> Self {
        let (session, pause) = Default::default();
        Self { caller, era, ledger, pool: Pool::new(to), session, pause }
    }

    pub(super) async fn call(&self, via: Via, act: Act) -> Outcome {
        self.pursue(via, self.begin(act)).await
    }

    pub(super) fn begin(&self, act: Act) -> Order {
        self.ledger.begin(self.caller, act)
    }

    /// Sends a call that has been begun, and sees it through.
    pub(super) async fn pursue(&self, via: Via, order: Order) -> Outcome {
        let outcome = match timeout(PATIENCE, self.rounds(via, order)).await {
            Ok(Ok(outcome) | Err(outcome)) => outcome,
            Err(_) => Outcome::Lost("no response came".into()),
        };
        self.ledger.end(order.call, outcome.clone());
        outcome
    }

    /// Sends a call that it will not see through, and returns the reply unread.
    pub(super) async fn abandon(&self, via: Via, act: Act) -> Result<Reply<'_>, Outcome> {
        let order = self.begin(act);
        self.ledger.end(order.call, Outcome::Abandoned);
        self.send_call(order, request::call_params(via, order)).await
    }

    /// Opens the stream for news.
    pub(super) async fn listen(&self) -> Result<Reply<'_>, Outcome> {
        self.ensure_session().await?;
        let params = json!({ "notifications": { "toolsListChanged": true } });
        let request = match self.era {
            Era::Modern => self.request(0, "subscriptions/listen", params),
            Era::Legacy => self.http("GET", None),
        };
        accepted(self.pool.send(request?).await?).await
    }

    pub(super) async fn end_session(&self) -> Result<(), Outcome> {
        if self.session.lock().is_some() {
            self.pool.send(self.http("DELETE", None)?).await?.finish().await?;
        }
        Ok(())
    }

    /// Enters a response that has come some other way, and ends the call with it.
    pub(super) fn conclude(&self, order: Order, response: &[u8]) -> Outcome {
        let outcome =
            Message::parse(response).map_or_else(|lost| lost, |it| self.enter(order, &it));
        self.ledger.end(order.call, outcome.clone());
        outcome
    }

    async fn rounds(&self, via: Via, order: Order) -> Result<Outcome, Outcome> {
        let mut params = request::call_params(via, order);
        let first = self.round(order, params.clone()).await?;
        let Some(state) = &first.result.request_state else { return Ok(first.outcome()) };

        let questions = first.result.input_requests.iter();
        let answers = questions.map(|(key, it)| Ok((key.clone(), self.complete(&it["params"])?)));
        params["inputResponses"] = answers.collect::<Result<Map<_, _>, Outcome>>()?.into();
        params["requestState"] = json!(state);
        match self.round(order, params).await.map_or_else(|ended| ended, |last| last.outcome()) {
            // That speaks of this round, and the first has run.
            Outcome::Refused(reason) => Ok(Outcome::Failed(reason)),
            other => Ok(other),
        }
    }

    /// Reads the whole reply, so that a second response would be seen.
    async fn round(&self, order: Order, params: Value) -> Result<Message, Outcome> {
        let (mut reply, mut response) = (self.send_call(order, params).await?, None);
        reply.pause = self.pause;
        while let Some(bytes) = reply.next().await? {
            let message = Message::parse(&bytes)?;
            match message.method.as_deref() {
                Some("sampling/createMessage") => self.answer(&message).await?,
                Some("notifications/progress") => {
                    self.ledger.heard(order.call, number(&message.params["progressToken"]));
                }
                Some(_) => {}
                None => {
                    self.enter(order, &message);
                    response = Some(message);
                }
            }
        }
        response.ok_or_else(|| Outcome::Lost("its reply ended without a response".into()))
    }

    fn enter(&self, order: Order, response: &Message) -> Outcome {
        self.ledger.heard(order.call, number(&response.id));
        if response.result.request_state.is_none() {
            self.ledger.responded(order.call, response.result.structured_content.as_ref());
        }
        response.outcome()
    }

    async fn send_call(&self, order: Order, params: Value) -> Result<Reply<'_>, Outcome> {
        self.ensure_session().await?;
        let reply = self.pool.send(self.request(order.call, "tools/call", params.clone())?).await?;
        if reply.head.status != StatusCode::NOT_FOUND || self.session.lock().take().is_none() {
            return accepted(reply).await;
        }
        // As real clients do when their session has ended.
        self.ensure_session().await?;
        accepted(self.pool.send(self.request(order.call, "tools/call", params)?).await?).await
    }

    async fn ensure_session(&self) -> Result<(), Outcome> {
        if self.era == Era::Modern || self.session.lock().is_some() {
            return Ok(());
        }
        let initialize = self.request(0, "initialize", request::initialize_params())?;
        let reply = accepted(self.pool.send(initialize).await?).await?;
        *self.session.lock() = reply.head.headers.get(SESSION_ID).cloned();
        reply.finish().await?;
        let initialized = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
        self.pool.send(self.http("POST", Some(&initialized))?).await?.finish().await.map(drop)
    }

    /// If the answer does not get through, the call must still end.
    async fn answer(&self, question: &Message) -> Result<(), Outcome> {
        let result = self.complete(&question.params)?;
        let answer = json!({ "jsonrpc": "2.0", "id": question.id, "result": result });
        let sent =
            async { self.pool.send(self.http("POST", Some(&answer))?).await?.finish().await };
        match sent.await {
            Err(lost @ Outcome::Lost(_)) => Err(lost),
            _ => Ok(()),
        }
    }

    fn complete(&self, question: &Value) -> Result<Value, Outcome> {
        let prompt = question["messages"][0]["content"]["text"].as_str();
        let call = prompt.and_then(|prompt| prompt.parse().ok());
        let call = call.ok_or_else(|| Outcome::Lost(format!("it was asked {question}")))?;
        self.ledger.asked(call, self.caller);
        let content = json!({ "type": "text", "text": self.caller.completion(call) });
        Ok(json!({ "role": "assistant", "model": "stress", "content": content }))
    }
}

async fn accepted(reply: Reply<'_>) -> Result<Reply<'_>, Outcome> {
    match reply.head.status {
        StatusCode::OK => Ok(reply),
        status => Err(rejection(status, &reply.finish().await?)),
    }
}

fn number(value: &Value) -> Option<usize> {
    usize::deserialize(value).ok()
}
