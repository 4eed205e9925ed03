//! One child and its process group.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};
use wyegate_config::Program;
use wyegate_store::Place;

use crate::Supervisor;

/// All that a child inherits: enough to find programs, a home, a locale and trusted authorities.
const INHERITED: [&str; 17] = [
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "XDG_CACHE_HOME",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];
const GRACE_AFTER_EOF: Duration = Duration::from_secs(1);
const GRACE_AFTER_TERM: Duration = Duration::from_secs(2);

/// A running program. Dropping it kills its whole group.
pub(crate) struct Child {
    process: Box<dyn ChildWrapper>,
    group: Pid,
    supervisor: Arc<Supervisor>,
    _slots: [Place; 2],
}

pub(crate) struct Pipes {
    pub(crate) stdin: ChildStdin,
    pub(crate) stdout: ChildStdout,
    pub(crate) stderr: ChildStderr,
}

impl Child {
    pub(crate) fn spawn(
        program: &Program,
        slots: [Place; 2],
        supervisor: Arc<Supervisor>,
    ) -> io::Result<(Self, Pipes)> {
        if !program.cwd.is_dir() {
            // The system's own error would seem to say that the program is missing.
            return Err(io::Error::other("its `cwd` is not a folder"));
        }
        let inherited =
            INHERITED.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = Command::new(&program.command);
        command.args(&program.args).current_dir(&program.cwd).process_group(0);
        command.env_clear().envs(inherited).envs(program.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut command = CommandWrap::from(command);
        // For when the keeper is killed together with the proxy.
        #[cfg(target_os = "linux")]
        command.wrap(process_wrap::tokio::PropagateThreadDeath::new(Signal::KILL.as_raw())?);

        let mut process = command.spawn()?;
        let group = process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        let pipes = (process.stdin().take(), process.stdout().take(), process.stderr().take());
        let (Some(group), (Some(stdin), Some(stdout), Some(stderr))) = (group, pipes) else {
            return Err(io::Error::other("it has no id or no pipes"));
        };
        let child = Self { process, group, supervisor, _slots: slots };
        let kept = child.supervisor.keeper.watch(group);
        kept.map_err(|error| io::Error::other(format!("its keeper did not start: {error}")))?;
        Ok((child, Pipes { stdin, stdout, stderr }))
    }

    pub(crate) async fn exited(&mut self) -> Option<ExitStatus> {
        self.process.wait().await.ok()
    }

    /// Ends the group, once the child's stdin has been closed: a wait, TERM, a wait, KILL.
    pub(crate) async fn end(mut self) {
        for (grace, signal) in [(GRACE_AFTER_EOF, Signal::TERM), (GRACE_AFTER_TERM, Signal::KILL)] {
            if timeout(grace, self.group_gone()).await.is_ok() {
                return;
            }
            _ = kill_process_group(self.group, signal);
        }
        _ = timeout(GRACE_AFTER_EOF, self.exited()).await;
    }

    async fn group_gone(&mut self) {
        self.exited().await;
        // Nothing reports the end of a grandchild.
        while test_kill_process_group(self.group).is_ok() {
            sleep(Duration::from_millis(20)).await;
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Once the child is reaped, its number may be another group's.
        if self.process.id().is_some() {
            _ = kill_process_group(self.group, Signal::KILL);
        }
        self.supervisor.keeper.forget(self.group);
    }
}
