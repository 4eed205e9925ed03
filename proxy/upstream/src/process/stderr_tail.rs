//! Keeps the last lines of children's standard error for the Upstreams page.
//!
//! A child that serves calls may print their arguments and results. So a line is kept for all
//! admins only if its child cannot have had a call, and otherwise only for the child's own user.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::Mutex;
use wyegate_config::LinkIsolation;
use wyegate_policy::UserId;
use wyegate_wire::SecretSet;

use crate::link::context::LinkSharedState;
use crate::shared::UpstreamSettingsAndServices;

/// How many lines an admin is shown.
const MAX_SHOWN_LINES: usize = 20;
/// How many lines of all users' children together are kept.
const MAX_USERS_LINES: usize = 60;

/// One line of a child's standard error, without the upstream's secrets.
#[derive(Clone)]
pub struct ChildStderrLine {
    /// When the proxy read the line.
    pub time: SystemTime,
    /// The start of the line.
    pub text: String,
}

/// What one admin may see of the standard error of an upstream's children.
pub struct VisibleChildStderr {
    /// The last lines, the oldest first.
    pub lines: Vec<ChildStderrLine>,
    /// Whether a child that serves other users has written something too.
    pub has_private_lines: bool,
}

/// The last lines of one upstream's children on this replica.
#[derive(Default)]
pub(crate) struct ChildStderrTail {
    lines: Mutex<KeptStderrLines>,
    /// How many connections the proxy's own link has made.
    own_connections: AtomicU64,
}

#[derive(Default)]
struct KeptStderrLines {
    for_admins: VecDeque<ChildStderrLine>,
    by_user: VecDeque<(UserId, ChildStderrLine)>,
    /// Whether a shared child has written a line that could be about any user's call.
    has_shared_lines: bool,
}

/// Adds one child's lines to its upstream's [`ChildStderrTail`].
pub(crate) struct ChildStderrRecorder {
    shared: Arc<UpstreamSettingsAndServices>,
    serves: ChildCallers,
    /// The secret of the child's user, if it has been given one.
    user_secret: Option<Arc<SecretSet>>,
}

/// Whose calls a child gets.
enum ChildCallers {
    /// The child only lists the catalog.
    Nobody,
    User(UserId),
    /// Everybody's, once the link has made more connections than these.
    Everybody {
        connections_before: u64,
    },
}

impl ChildStderrTail {
    /// Notes that the child of the proxy's own link has started up, and may get calls from now on.
    pub(crate) fn note_own_connection(&self) {
        self.own_connections.fetch_add(1, Relaxed);
    }

    /// Keeps redacted text that cannot hold any user's data.
    pub(crate) fn record_for_admins(&self, text: String) {
        let line = ChildStderrLine { time: SystemTime::now(), text };
        push_bounded(&mut self.lines.lock().for_admins, line, MAX_SHOWN_LINES);
    }

    pub(crate) fn visible_to(&self, admin: &UserId) -> VisibleChildStderr {
        let kept = self.lines.lock();
        let own = kept.by_user.iter().filter(|(user, _)| user == admin).map(|(_, line)| line);
        let mut lines: Vec<_> = kept.for_admins.iter().chain(own).cloned().collect();
        lines.sort_by_key(|line| line.time);
        lines.drain(..lines.len().saturating_sub(MAX_SHOWN_LINES));
        let has_others_lines = kept.by_user.iter().any(|(user, _)| user != admin);
        VisibleChildStderr { lines, has_private_lines: kept.has_shared_lines || has_others_lines }
    }
}

impl ChildStderrRecorder {
    /// The recorder for a child that `link` has just started.
    pub(crate) fn new(link: &LinkSharedState) -> Self {
        let shared = link.shared.clone();
        let is_shared = shared.has_auth && shared.settings.isolation == Some(LinkIsolation::Shared);
        let serves = match &link.owner {
            Some(owner) => ChildCallers::User(owner.user.clone()),
            None if is_shared => ChildCallers::Everybody {
                connections_before: shared.stderr.own_connections.load(Relaxed),
            },
            None => ChildCallers::Nobody,
        };
        let user_secret = link.tokens().and_then(|tokens| tokens.recent_tokens());
        Self { shared, serves, user_secret }
    }

    /// The start of a whole line, without any secret that the child has.
    pub(crate) fn excerpt(&self, line: &[u8]) -> String {
        self.shared.redactor.excerpt_without(self.user_secret.as_deref(), line)
    }

    /// Keeps a whole line. A part of one must not be passed, since the cut could unmask a secret.
    pub(crate) fn record(&self, line: &[u8]) {
        let (tail, text) = (&self.shared.stderr, self.excerpt(line));
        match &self.serves {
            _ if text.is_empty() => {}
            ChildCallers::User(user) => {
                let line = (user.clone(), ChildStderrLine { time: SystemTime::now(), text });
                push_bounded(&mut tail.lines.lock().by_user, line, MAX_USERS_LINES);
            }
            ChildCallers::Everybody { connections_before }
                if tail.own_connections.load(Relaxed) != *connections_before =>
            {
                tail.lines.lock().has_shared_lines = true;
            }
            ChildCallers::Nobody | ChildCallers::Everybody { .. } => tail.record_for_admins(text),
        }
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, max_length: usize) {
    if queue.len() == max_length {
        queue.pop_front();
    }
    queue.push_back(item);
}
