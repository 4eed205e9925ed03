//! The stdio transport: one message a line, to and from a child.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use wyegate_store::{MemoryAccount, MemoryCharge, TransitDirection};
use wyegate_wire::OutgoingBytes;

use super::{InboundStream, ReceivedPayload};
use crate::UpstreamFailure;
use crate::link::context::LinkSharedState;
use crate::process::{ChildPipes, ChildProcess, ChildStderrRecorder};
use crate::shared::UpstreamSettingsAndServices;

const MAX_QUEUED_LINES: usize = 16;
/// How long the child may take to exit after a pipe closes, and its output to end after it exits.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);
/// How much of a line is read before it is charged to the memory budget.
const READ_STEP: usize = 64 << 10;
const MEMORY_RETRY_INTERVAL: Duration = Duration::from_millis(100);
const MAX_STDERR_LINE: usize = 16 << 10;
const MAX_STDERR_LINES_PER_SECOND: u32 = 100;

/// The queue of lines for a child's standard input.
#[derive(Clone)]
pub(crate) struct UpstreamStdioSender {
    lines: mpsc::Sender<OutgoingBytes>,
    /// Cancelled once the child's whole process group is gone.
    pub(super) child_ended: Arc<CancellationToken>,
}

impl UpstreamStdioSender {
    /// Takes over a child, which ends when `closed` is cancelled.
    pub(crate) fn open(
        child: ChildProcess,
        ChildPipes { stdin, stdout, stderr }: ChildPipes,
        link: &LinkSharedState,
        closed: CancellationToken,
    ) -> (Self, InboundStream) {
        let shared = &link.shared;
        let (lines, queue) = mpsc::channel(MAX_QUEUED_LINES);
        let (exit, exited) = oneshot::channel();
        let child_ended = Arc::new(CancellationToken::new());
        let until_ended = CancellationToken::clone(&child_ended).drop_guard();
        let writing = write_until_exit(child, stdin, queue, exit, closed);
        shared.supervisor.tasks.spawn(writing.map(move |()| drop(until_ended)));
        tokio::spawn(log_stderr(stderr, shared.clone(), ChildStderrRecorder::new(link)));
        (
            Self { lines, child_ended },
            inbound(stdout, exited, shared.bounds().upstream_message_size, link.memory.clone()),
        )
    }

    pub(super) fn has_ended(&self) -> bool {
        self.lines.is_closed()
    }

    pub(super) async fn send(self, line: OutgoingBytes) -> Result<(), UpstreamFailure> {
        self.lines
            .send(line)
            .await
            .map_err(|_| UpstreamFailure::NotSent("its process has ended".into()))
    }
}

/// Writes the queued lines to the child until it exits or `closed` is cancelled, and then ends it.
async fn write_until_exit(
    mut child: ChildProcess,
    mut stdin: ChildStdin,
    mut queue: mpsc::Receiver<OutgoingBytes>,
    exit: oneshot::Sender<String>,
    closed: CancellationToken,
) {
    let write = async move {
        while let Some(line) = queue.recv().await {
            for chunk in line {
                stdin.write_all(&chunk).await?;
            }
        }
        std::io::Result::Ok(())
    };
    // Leaving this block drops `write`, which closes stdin.
    let status = tokio::select! {
        () = closed.cancelled() => None,
        status = child.exited() => status,
        _ = write => timeout(EXIT_TIMEOUT, child.exited()).await.ok().flatten(),
    };
    if let Some(status) = status {
        _ = exit.send(status.to_string());
    }
    child.end().await;
}

fn inbound(
    stdout: ChildStdout,
    exited: oneshot::Receiver<String>,
    limit: usize,
    account: Arc<MemoryAccount>,
) -> InboundStream {
    let exited = exited.map(Result::ok).shared();
    let next = move |mut stdout: BufReader<ChildStdout>| {
        let (exited, account) = (exited.clone(), account.clone());
        async move {
            // A grandchild can keep the pipe open.
            let abandoned = || exited.clone().then(|_| sleep(EXIT_TIMEOUT));
            let line = read_line(&mut stdout, limit, Some(&account), abandoned).await;
            let line = match line {
                LineReadOutcome::Whole(line) => Ok(line),
                LineReadOutcome::TooLong => Err(UpstreamFailure::too_large(limit)),
                LineReadOutcome::End => {
                    Err(UpstreamFailure::Unanswered(match timeout(EXIT_TIMEOUT, exited).await {
                        Ok(Some(status)) => format!("its process ended ({status})"),
                        _ => "its process closed its output".into(),
                    }))
                }
            };
            Some((line, stdout))
        }
    };
    stream::unfold(BufReader::with_capacity(READ_STEP, stdout), next).boxed()
}

/// Logs a child's standard error. It reads on however much the child writes, because a full pipe
/// would block the child.
async fn log_stderr(
    stderr: ChildStderr,
    shared: Arc<UpstreamSettingsAndServices>,
    tail: ChildStderrRecorder,
) {
    let mut stderr = BufReader::new(stderr);
    let (mut second, mut logged) = (Instant::now(), 0);
    let mut in_long_line = false;
    loop {
        let line = read_line(&mut stderr, MAX_STDERR_LINE, None, std::future::pending).await;
        // No part of a long line is logged: a cut could pass through a secret and unmask it.
        let is_rest =
            std::mem::replace(&mut in_long_line, matches!(line, LineReadOutcome::TooLong));
        if let (LineReadOutcome::Whole(whole), false) = (&line, is_rest) {
            tail.record(&whole.bytes);
        }
        if second.elapsed() >= Duration::from_secs(1) {
            (second, logged) = (Instant::now(), 0);
        }
        match line {
            LineReadOutcome::End => return,
            LineReadOutcome::Whole(ReceivedPayload { bytes: line, .. })
                if !is_rest
                    && logged < MAX_STDERR_LINES_PER_SECOND
                    && !line.trim_ascii().is_empty() =>
            {
                logged += 1;
                log!(info, shared, line = tail.excerpt(&line), "child wrote to stderr");
            }
            _ => tokio::task::consume_budget().await,
        }
    }
}

enum LineReadOutcome {
    Whole(ReceivedPayload),
    TooLong,
    End,
}

/// Reads one line. With an `account`, it stops reading while that has no room.
///
/// Each read from the pipe ends the output if a future from `abandoned` resolves first. The wait for
/// room does not, because the rest of the line may be in the pipe already.
async fn read_line<F: Future<Output = ()>>(
    pipe: &mut BufReader<impl AsyncRead + Unpin>,
    limit: usize,
    account: Option<&MemoryAccount>,
    abandoned: impl Fn() -> F,
) -> LineReadOutcome {
    let (mut line, mut memory) = (Vec::new(), MemoryCharge::default());
    loop {
        let step = (limit + 1 - line.len()).min(READ_STEP);
        let mut part = pipe.take(step as u64);
        let read = tokio::select! {
            biased;
            read = part.read_until(b'\n', &mut line) => read.ok(),
            () = abandoned() => None,
        };
        let Some(read) = read else { return LineReadOutcome::End };
        let is_whole = line.ends_with(b"\n") || read < step;
        if line.is_empty() {
            return LineReadOutcome::End;
        } else if line.len() > limit && !is_whole {
            return LineReadOutcome::TooLong;
        }
        // A reader that gave up would end the child, and each child has only one reader.
        while let Some(account) = account
            && account.resize(&mut memory, TransitDirection::Reply, line.len()).await.is_err()
        {
            sleep(MEMORY_RETRY_INTERVAL).await;
        }
        if is_whole {
            return LineReadOutcome::Whole(ReceivedPayload { bytes: line.into(), memory });
        }
    }
}
