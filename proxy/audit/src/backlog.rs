//! The lines that wait to be written, and what happens when they cannot be.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde_json::Value;

use crate::recent::Recent;
use crate::sink::Sink;
use crate::{Event, Record};

/// From here on, calls are refused or lines are lost.
const FULL: usize = 4 << 20;
/// Where calls are refused, room beyond that for the lines of those already under way.
const BRIM: usize = 8 * FULL;
/// Anyone can cause a refusal's line, so those alone can never fill the backlog.
const FULL_FOR_STRANGERS: usize = FULL / 2;
/// Lets lines gather, so that a busy proxy makes few writes.
const GATHERING_TIME: Duration = Duration::from_millis(10);
const RETRY_EVERY: Duration = Duration::from_millis(250);
const LONGEST_FLUSH: Duration = Duration::from_secs(2);

/// Where records go.
pub struct Audit {
    settings: wyegate_config::Audit,
    backlog: Mutex<Backlog>,
    recent: Mutex<Recent>,
    changed: Condvar,
    is_stuck: AtomicBool,
}

#[derive(Default)]
struct Backlog {
    lines: Vec<u8>,
    /// The size of what the writer has in hand.
    taken: usize,
    /// Since the last line that said so.
    lost: u64,
    lost_in_all: u64,
}

impl Audit {
    /// It writes nothing until it is started.
    pub fn new(settings: wyegate_config::Audit) -> Arc<Self> {
        let (backlog, recent, changed, is_stuck) = Default::default();
        Arc::new(Self { settings, backlog, recent, changed, is_stuck })
    }

    /// Opens the file, and starts the thread that writes.
    pub fn start(self: &Arc<Self>) -> io::Result<()> {
        let (audit, sink) = (self.clone(), Sink::open(&self.settings.destination)?);
        std::thread::Builder::new()
            .name("audit".into())
            .spawn(move || audit.write_for_ever(sink))?;
        Ok(())
    }

    /// Whether a call's record is to have its arguments.
    pub fn wants_arguments(&self) -> bool {
        self.settings.arguments
    }

    /// Whether a call must not begin now, because it might go unrecorded.
    pub fn refuses_calls(&self) -> bool {
        self.settings.refuses && self.is_stuck()
    }

    /// Whether the last write has failed, or the backlog is full.
    pub fn is_stuck(&self) -> bool {
        self.is_stuck.load(Ordering::Relaxed)
    }

    /// How many lines have been lost since the start.
    pub fn lost_in_all(&self) -> u64 {
        self.backlog.lock().lost_in_all
    }

    /// A tenant's latest lines, the newest first.
    pub fn recent(&self, tenant: &str) -> Vec<Value> {
        let lines = self.recent.lock().of(tenant);
        lines.iter().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Ends a record with its outcome, and has it written.
    pub fn write(&self, record: Record, outcome: &str) {
        let room = match record.event {
            Event::Refusal => FULL_FOR_STRANGERS,
            _ if self.settings.refuses => BRIM,
            _ => FULL,
        };
        self.add(&record.into_line(outcome), room);
    }

    /// The same for a call that has not run, which must leave the room to those that have.
    pub fn write_unless_full(&self, record: Record, outcome: &str) {
        self.add(&record.into_line(outcome), FULL);
    }

    fn add(&self, line: &[u8], room: usize) {
        let mut backlog = self.backlog.lock();
        if backlog.size() >= room {
            backlog.lost += 1;
            backlog.lost_in_all += 1;
            let lost = backlog.lost;
            drop(backlog);
            if lost.is_power_of_two() {
                tracing::error!(lost, "audit records are being lost");
            }
            return;
        }
        backlog.lines.extend(line);
        self.is_stuck.fetch_or(backlog.size() >= FULL, Ordering::Relaxed);
        self.changed.notify_all();
    }

    /// Blocks until everything is written, or for a short while.
    pub fn flush(&self) {
        let (deadline, mut backlog) = (Instant::now() + LONGEST_FLUSH, self.backlog.lock());
        self.changed.wait_while_until(&mut backlog, |backlog| backlog.size() > 0, deadline);
        if backlog.size() > 0 {
            tracing::error!(
                bytes = backlog.size(),
                lost = backlog.lost,
                "audit records are left unwritten"
            );
        }
    }

    fn write_for_ever(&self, mut sink: Sink) {
        loop {
            let batch = self.take();
            self.recent.lock().add(&batch);
            let (mut rest, mut has_failed) = (&batch[..], false);
            while let Err(error) = sink.write(&mut rest) {
                self.is_stuck.store(true, Ordering::Relaxed);
                if !std::mem::replace(&mut has_failed, true) {
                    tracing::error!(cause = error.to_string(), "cannot write the audit log");
                }
                std::thread::sleep(RETRY_EVERY);
            }
            if has_failed {
                tracing::info!("the audit log is being written again");
            }
            self.note_written();
            std::thread::sleep(GATHERING_TIME);
        }
    }

    fn take(&self) -> Vec<u8> {
        let mut backlog = self.backlog.lock();
        self.changed.wait_while(&mut backlog, |backlog| backlog.lines.is_empty());
        backlog.taken = backlog.lines.len();
        std::mem::take(&mut backlog.lines)
    }

    fn note_written(&self) {
        let mut backlog = self.backlog.lock();
        backlog.taken = 0;
        if backlog.lost > 0 {
            let loss = Record::new(Event::Loss).value("count", std::mem::take(&mut backlog.lost));
            backlog.lines.extend(loss.into_line("lost"));
        }
        self.is_stuck.store(backlog.size() >= FULL, Ordering::Relaxed);
        self.changed.notify_all();
    }
}

impl Backlog {
    fn size(&self) -> usize {
        self.lines.len() + self.taken
    }
}
