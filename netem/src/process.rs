//! Process helpers: descendants, run-queue time, parent-death signals, priority, and joining a
//! host's namespaces.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

/// A process's children, oldest first, then theirs, and so on. Only Linux reports them.
pub fn descendants(pid: u32) -> Vec<u32> {
    let (mut found, mut next) = (vec![pid], 0);
    while let Some(parent) = found.get(next) {
        for thread in fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten() {
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            found.extend(children.split_whitespace().filter_map(|id| id.parse::<u32>().ok()));
        }
        next += 1;
    }
    found.split_off(1)
}

/// The time that a process's live threads have spent runnable but waiting for a core. `None` if it
/// has exited or the system does not report it.
pub fn run_queue_wait(pid: u32) -> Option<Duration> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?;
    let waits = threads.filter_map(|thread| {
        let figures = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        figures.split(' ').nth(1)?.parse().ok().map(Duration::from_nanos)
    });
    waits.reduce(|a, b| a + b)
}

/// Has the kernel SIGKILL the child when the *thread* that spawns it ends, so spawn it from a
/// long-lived one. Outside Linux this does nothing, and the child must watch a pipe.
pub fn die_with_parent(command: &mut Command) {
    #[cfg(target_os = "linux")]
    crate::sys::die_with_parent(command);
    #[cfg(not(target_os = "linux"))]
    let _ = command;
}

/// Lets the calling thread take a core as soon as it wakes, where the system allows that.
pub fn prefer_short_slices() {
    #[cfg(target_os = "linux")]
    crate::sys::prefer_short_slices();
}

/// Renices the calling thread and the processes that it starts. At the same priority as hundreds of
/// nodes, the one engine thread that carries all their packets would fall behind.
pub fn lower_priority() {
    #[cfg(target_os = "linux")]
    crate::sys::nice(10);
}

/// The paths of a host's namespaces. The same user can open them while the network exists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespaces {
    /// `None` if the run is privileged enough to need none.
    pub user: Option<PathBuf>,
    pub net: PathBuf,
}

impl Namespaces {
    /// Permanently moves this process into the host's namespaces. It must have only one thread.
    #[cfg(target_os = "linux")]
    pub fn join(&self) -> io::Result<()> {
        use nix::sched::{CloneFlags, setns};
        let net = fs::File::open(&self.net)?;
        if let Some(user) = &self.user {
            setns(fs::File::open(user)?, CloneFlags::CLONE_NEWUSER)?;
        }
        Ok(setns(net, CloneFlags::CLONE_NEWNET)?)
    }

    /// Fails: only Linux has namespaces.
    #[cfg(not(target_os = "linux"))]
    pub fn join(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
