//! The ids of requests to a client, and the way of its answers to the call that asked.
//!
//! In a fleet an id is a token that is sealed to its session. Its payload is the asking replica.

use serde::{Deserialize, Serialize};
use wyegate_store::{Broken, Pipe, Purpose, ReplicaId, Subject};
use wyegate_upstream::InputRequest;
use wyegate_wire::{Json, Outcome};

use super::LiveSessions;
use super::live::{SessionKey, next_number};
use super::session::Session;
use crate::rejection::Rejection;

/// The one message of its pipe. The reply is `null`.
#[derive(Deserialize, Serialize)]
pub(super) struct Answer {
    session: SessionKey,
    id: Json,
    outcome: Outcome,
}

impl Subject for Answer {
    const NAME: &str = "answer";
}

impl Session {
    /// Keeps a request until the client answers it, and returns the id to send it under.
    pub(super) fn ask(&self, request: InputRequest) -> Option<Json> {
        let id = match self.visit.store().fleet() {
            None => format!("wyegate-{}", next_number()),
            Some(fleet) => {
                let (me, lifetime) =
                    (fleet.bus().me().to_string(), self.expires - tokio::time::Instant::now());
                self.visit
                    .seal(Purpose::Ask, &self.name.to_string(), me.as_bytes(), lifetime)
                    .ok()?
                    .token
            }
        };
        let id = Json::from(id.as_str());
        self.live.ask(id.clone(), request);
        Some(id)
    }

    pub(super) async fn answer(&self, id: Json, outcome: Outcome) -> Result<(), Rejection> {
        let elsewhere = self.visit.store().fleet().and_then(|fleet| {
            Some((fleet, self.asker(&id).filter(|asker| *asker != fleet.bus().me())?))
        });
        let Some((fleet, asker)) = elsewhere else {
            self.live.answer(&id, outcome);
            return Ok(());
        };
        let answer = Answer { session: (self.visit.user().clone(), self.name), id, outcome };
        let taken =
            async { fleet.bus().open(asker, &answer).await.ok()?.receive::<()>().await.ok() };
        taken.await.ok_or_else(|| {
            if fleet.is_up() { Rejection::AskerGone } else { Rejection::StoreUnavailable }
        })
    }

    fn asker(&self, id: &Json) -> Option<ReplicaId> {
        let opened =
            self.visit.open(Purpose::Ask, &self.name.to_string(), id.text()?.as_bytes())?;
        ReplicaId::parse(str::from_utf8(&opened.payload).ok()?)
    }
}

pub(super) async fn take_answer(sessions: LiveSessions, pipe: Pipe) -> Result<(), Broken> {
    let Answer { session, id, outcome } = pipe.receive().await?;
    // First, or the answer could finish the last call of a draining replica before it has said so.
    let taken = pipe.send(&()).await;
    sessions.find(&session).inspect(|live| live.answer(&id, outcome));
    taken
}
