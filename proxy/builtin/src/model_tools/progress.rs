//! Tells a caller of the output so far, at a pace that no model's speed changes.

use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use tokio::sync::watch;

const PAUSE: Duration = Duration::from_millis(50);
/// Of a longer output, the rest is only in the result.
const LONGEST: usize = 1 << 20;

/// Everything that a call has put out. Dropping it ends the reports.
pub(super) struct Transcript(watch::Sender<String>);

impl Transcript {
    pub(super) fn add(&self, piece: &str) {
        self.0.send_if_modified(|text| {
            let is_wanted = !piece.is_empty() && text.len() < LONGEST;
            is_wanted.then(|| text.push_str(piece)).is_some()
        });
    }
}

/// A transcript, and the work of reporting it. Each report's message is what is new since the last.
pub(super) fn report(
    context: &RequestContext<RoleServer>,
) -> (Transcript, impl Future<Output = ()> + '_) {
    let (transcript, mut output) = watch::channel(String::new());
    let reports = async move {
        let Some(token) = context.meta.get_progress_token() else { return };
        let mut told = 0;
        while output.changed().await.is_ok() {
            let news = output.borrow_and_update()[told..].to_owned();
            told += news.len();
            let report = ProgressNotificationParam::new(token.clone(), told as f64);
            _ = context.peer.notify_progress(report.with_message(news)).await;
            tokio::time::sleep(PAUSE).await;
        }
    };
    (Transcript(transcript), reports)
}
