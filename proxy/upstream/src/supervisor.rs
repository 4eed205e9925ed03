//! What the upstreams of every tenant share.

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use wyegate_config::{Bounds, Outbound};

use crate::process::{Keeper, Slots};

/// Owns every link and child, so that all can be capped and stopped together.
pub struct Supervisor {
    pub(crate) bounds: Bounds,
    pub(crate) outbound: Outbound,
    pub(crate) stopping: CancellationToken,
    /// The tasks that have something to clean up when the proxy stops.
    pub(crate) tasks: TaskTracker,
    pub(crate) children: Slots,
    pub(crate) keeper: Keeper,
}

impl Supervisor {
    /// A supervisor with nothing to look after yet.
    pub fn new(bounds: Bounds, outbound: Outbound) -> Self {
        Self {
            bounds,
            outbound,
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            children: Slots::new(
                bounds.children,
                "the proxy has as many children as it may (bounds.children)",
            ),
            keeper: Keeper::default(),
        }
    }

    /// Ends every session and child, and waits for that. Each has a deadline of a few seconds.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
