//! A cap on children.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::Failure;

/// Long enough for a child that has been told to end to do so.
const PATIENCE: Duration = Duration::from_secs(4);
const ASK_EVERY: Duration = Duration::from_millis(250);

/// Places for children. One is held from before a child starts until after it is reaped.
pub(crate) struct Slots {
    free: Arc<Semaphore>,
    wanted: Notify,
    refusal: &'static str,
}

impl Slots {
    pub(crate) fn new(count: usize, refusal: &'static str) -> Self {
        Self { free: Arc::new(Semaphore::new(count)), wanted: Notify::new(), refusal }
    }

    pub(crate) async fn take(&self) -> Result<OwnedSemaphorePermit, Failure> {
        let place = async {
            loop {
                if self.free.available_permits() == 0 {
                    self.wanted.notify_one();
                }
                // Asked again, since the place that was given up may have gone to another.
                if let Ok(place) = timeout(ASK_EVERY, self.free.clone().acquire_owned()).await {
                    return place.ok();
                }
            }
        };
        timeout(PATIENCE, place)
            .await
            .ok()
            .flatten()
            .ok_or_else(|| Failure::Busy(self.refusal.into()))
    }

    pub(crate) fn free(&self) -> usize {
        self.free.available_permits()
    }

    /// Resolves when somebody has found no place free.
    pub(crate) async fn wanted(&self) {
        self.wanted.notified().await;
    }
}
