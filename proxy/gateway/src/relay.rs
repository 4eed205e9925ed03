//! A call on its way back, from this replica's link or another's.

use wyegate_telemetry::Operation;
use wyegate_upstream::NeedsInput;
use wyegate_wire::{Era, Object, Text};

use crate::Refusal;
use crate::audit::Trail;
use crate::fleet::Forwarded;
use crate::running::Running;

/// What happens next in a call. `Deferred` and `Finished` are its end.
#[derive(Debug)]
pub enum Event {
    /// The parameters of a progress notification. The client's own token is still to be set.
    Progress(Object),
    /// The parameters of a log message.
    Log(Object),
    /// For a legacy client: answer each request, and go on.
    NeedsInput(NeedsInput),
    /// The input with this key is no longer wanted.
    Withdrawn(Text),
    /// For a modern client: a result of the type `input_required` or `task`.
    Deferred(Object),
    /// The result.
    Finished(Result<Object, Refusal>),
}

/// A call in progress. Dropping it cancels the call.
pub struct Relay {
    place: Place,
    pub(crate) trail: Option<Box<Trail>>,
    operation: Option<Operation>,
}

#[expect(clippy::large_enum_variant, reason = "the large one is nearly every call")]
enum Place {
    Here(Running, Era),
    There(Box<Forwarded>),
    Over,
}

impl Relay {
    pub(crate) fn here(running: Running, era: Era) -> Self {
        Self { place: Place::Here(running, era), trail: None, operation: None }
    }

    pub(crate) fn there(forwarded: Forwarded) -> Self {
        Self { place: Place::There(Box::new(forwarded)), trail: None, operation: None }
    }

    pub(crate) fn observed_by(self, operation: Option<Operation>) -> Self {
        Self { operation, ..self }
    }

    /// Waits for the next event. If the future is dropped, the relay must be too.
    pub async fn next(&mut self) -> Event {
        let event = self.next_event().await;
        self.trail.iter_mut().for_each(|trail| trail.note(&event));
        if let Some(ending) = self.operation.as_ref().and_then(|_| event.ending()) {
            _ = self.operation.take().map(|operation| operation.end(ending));
        }
        event
    }

    async fn next_event(&mut self) -> Event {
        let needs = match &mut self.place {
            Place::Here(running, era) => match running.next().await {
                Event::NeedsInput(needs) if *era == Era::Modern => needs,
                event => return event,
            },
            Place::There(forwarded) => return Box::pin(forwarded.next()).await,
            Place::Over => return std::future::pending().await,
        };
        let Place::Here(running, _) = std::mem::replace(&mut self.place, Place::Over) else {
            return std::future::pending().await;
        };
        Box::pin(running.suspend(needs))
            .await
            .map_or_else(|refusal| Event::Finished(Err(refusal)), Event::Deferred)
    }
}
