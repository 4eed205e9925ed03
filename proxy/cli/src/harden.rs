//! What the process asks of the system before it serves.

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Children run as the proxy's user. This keeps them from reading its memory and environment.
pub(crate) fn refuse_inspection() -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
        .context("cannot make the process non-dumpable")?;
    Ok(())
}

/// The usual soft limit of 1,024 open files is far below `bounds.connections`.
pub(crate) fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // Children inherit it, and some close every possible descriptor when they start.
    let wanted = maximum.unwrap_or(u64::MAX).min(1 << 17);
    if current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
