//! A folder of skills, kept as a library that follows its edits.

mod folder;
mod front_matter;
mod inbox;
mod library;
mod markdown;
mod router;
mod routes;
mod server;
mod skill;
mod tools;
mod trigger;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;
use wyegate_config::{Bounds, Diagnostic};

use self::inbox::Inbox;
use self::library::Library;
use self::server::Server;
pub use self::tools::APPLY_TOOL;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A large folder is looked at less often, so that looking takes at most this share of a core.
const ONE_PART_IN: u32 = 50;
/// How many of one look's new faults are logged.
const MOST_LOGGED: usize = 20;

/// One upstream's skills.
pub struct Skills {
    tenant: String,
    upstream: String,
    settings: Arc<wyegate_config::Skills>,
    room: Room,
    library: watch::Sender<Arc<Library>>,
    inbox: Option<Inbox>,
}

/// What the proxy takes in one list of an upstream's.
#[derive(Clone, Copy)]
struct Room {
    items: usize,
    bytes: usize,
}

/// What is wrong with a folder of skills.
#[derive(Default)]
pub struct Findings {
    /// Each leaves out a skill, or the router.
    pub errors: Vec<Diagnostic>,
    /// Each is about something that is skipped, or not served as it is written.
    pub warnings: Vec<Diagnostic>,
}

impl Skills {
    /// It reads nothing until its server is started.
    pub fn new(
        tenant: &str,
        upstream: &str,
        settings: Arc<wyegate_config::Skills>,
        bounds: &Bounds,
    ) -> Arc<Self> {
        Arc::new(Self {
            tenant: tenant.to_owned(),
            upstream: upstream.to_owned(),
            room: Room::of(bounds),
            library: watch::Sender::default(),
            inbox: settings.inbox.clone().map(Inbox::new),
            settings,
        })
    }

    /// Reads a folder just as its server would.
    pub fn check(settings: &wyegate_config::Skills, bounds: &Bounds) -> Findings {
        Library::read(settings, Room::of(bounds), &Library::default()).unwrap_or_default().findings
    }

    /// The routing table, for a caller who knows [`APPLY_TOOL`] as `apply`.
    pub fn instructions(&self, apply: &str) -> String {
        self.library().router.instructions(apply)
    }

    fn library(&self) -> Arc<Library> {
        self.library.borrow().clone()
    }

    /// Reads the folder, and follows it until `closed`.
    pub(crate) async fn open(
        self: &Arc<Self>,
        closed: CancellationToken,
    ) -> Result<Server, String> {
        self.look().await;
        if self.library().folder.is_none() {
            return Err("its folder of skills cannot be read".into());
        }
        let skills = self.clone();
        tokio::spawn(closed.run_until_cancelled_owned(async move {
            let mut took = Duration::ZERO;
            loop {
                tokio::time::sleep(LOOK_EVERY.max(took * ONE_PART_IN)).await;
                took = skills.look().await;
            }
        }));
        Ok(Server(self.clone()))
    }

    /// Returns how long it took to find no change. After one, more are likely soon.
    async fn look(self: &Arc<Self>) -> Duration {
        let skills = self.clone();
        let look = move || {
            let (began, earlier) = (Instant::now(), skills.library());
            let Some(library) = Library::read(&skills.settings, skills.room, &earlier) else {
                return began.elapsed();
            };
            skills.log_new_faults(&library.findings, &earlier.findings);
            skills.library.send_replace(Arc::new(library));
            Duration::ZERO
        };
        spawn_blocking(look).await.unwrap_or_default()
    }

    fn log_new_faults(&self, now: &Findings, before: &Findings) {
        let new = now.first().filter(|fault| !before.first().any(|known| known == *fault));
        for fault in new {
            let (tenant, upstream, cause) = (&self.tenant, &self.upstream, fault.to_string());
            let of = now.errors.len() + now.warnings.len();
            tracing::warn!(tenant, upstream, cause, of, "left out a part of the skills");
        }
    }
}

impl Room {
    fn of(bounds: &Bounds) -> Self {
        // Less the message around the list.
        Self { items: bounds.list_items, bytes: bounds.upstream_message_size.saturating_sub(512) }
    }
}

impl Findings {
    fn first(&self) -> impl Iterator<Item = &Diagnostic> {
        self.errors.iter().chain(&self.warnings).take(MOST_LOGGED)
    }
}
