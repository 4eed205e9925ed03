//! A cap on children.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;
use wyegate_store::{Place, Share};

use crate::Failure;

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// For 4 s, which is long enough for a child that has been told to end to do so.
const LOOKS: u32 = 80;
const LOOKS_PER_ASK: u32 = 5;

/// Places for children. One is held from before a child starts until after it is reaped.
pub(crate) struct Slots {
    share: Arc<Share>,
    /// Common to all shares of a cap, since a place that any gives up helps each.
    wanted: Arc<Notify>,
    refusal: &'static str,
}

impl Slots {
    pub(crate) fn new(share: Arc<Share>, wanted: Arc<Notify>, refusal: &'static str) -> Self {
        Self { share, wanted, refusal }
    }

    pub(crate) async fn take(&self) -> Result<Place, Failure> {
        for look in 0..LOOKS {
            if let Some(place) = self.share.take() {
                return Ok(place);
            }
            // Asked again, since the place that was given up may have gone to another.
            if look % LOOKS_PER_ASK == 0 {
                self.wanted.notify_one();
            }
            sleep(LOOK_EVERY).await;
        }
        Err(Failure::Busy(self.refusal.into()))
    }

    /// Resolves when somebody has found no place free.
    pub(crate) async fn wanted(&self) {
        self.wanted.notified().await;
    }
}
