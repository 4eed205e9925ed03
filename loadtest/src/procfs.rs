//! Reads what a process and its descendants cost from `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Pid;

/// The time that all living threads of `root` and its descendants have spent on a CPU.
pub(crate) fn cpu_time(root: Pid) -> Result<Duration> {
    let mut total = Duration::ZERO;
    for member in family(root)? {
        for thread in fs::read_dir(format!("/proc/{member}/task"))? {
            let path = thread?.path().join("schedstat");
            let schedstat =
                fs::read_to_string(&path).with_context(|| format!("cannot read {path:?}"))?;
            total += Duration::from_nanos(first_number(&schedstat).context("bad schedstat")?);
        }
    }
    Ok(total)
}

/// The resident memory of `root` and its descendants. Shared pages count once for each process.
pub(crate) fn resident_bytes(root: Pid) -> Result<u64> {
    let kibibytes = family(root)?.into_iter().filter_map(|member| status(member, "VmRSS:"));
    Ok(1024 * kibibytes.reduce(|a, b| a + b).context("the process has ended")?)
}

/// `root` and all of its descendants.
pub(crate) fn family(root: Pid) -> Result<Vec<Pid>> {
    let children_and_parents: Vec<(Pid, Pid)> = fs::read_dir("/proc")?
        .filter_map(|entry| {
            let child = Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?)?;
            let parent = Pid::from_raw(status(child, "PPid:")?.try_into().ok()?)?;
            Some((child, parent))
        })
        .collect();

    let (mut family, mut unvisited) = (Vec::new(), vec![root]);
    while let Some(member) = unvisited.pop() {
        family.push(member);
        let children = children_and_parents.iter().filter(|(_, parent)| *parent == member);
        unvisited.extend(children.map(|(child, _)| child));
    }
    Ok(family)
}

/// A number from the status file, or `None` if the process has ended.
fn status(process: Pid, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    first_number(status.lines().find_map(|line| line.strip_prefix(field))?)
}

fn first_number(text: &str) -> Option<u64> {
    text.split_whitespace().next()?.parse().ok()
}
