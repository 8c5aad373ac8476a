//! What a run needs of other processes: that they end with it, how long they waited for a core,
//! and a way onto a host.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

/// The time that a process's living threads have spent runnable but waiting for a core. `None` if
/// it is gone or the system does not say.
pub fn core_wait(pid: u32) -> Option<Duration> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?;
    let waits = threads.filter_map(|thread| {
        let figures = fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?;
        figures.split(' ').nth(1)?.parse().ok().map(Duration::from_nanos)
    });
    waits.reduce(|a, b| a + b)
}

/// Has the kernel SIGKILL the child when the *thread* that spawns it ends, so spawn it from one
/// that lasts. Only Linux can: elsewhere this does nothing, and the child must watch a pipe.
pub fn die_with_parent(command: &mut Command) {
    #[cfg(target_os = "linux")]
    crate::sys::die_with_parent(command);
    #[cfg(not(target_os = "linux"))]
    let _ = command;
}

/// Lets the engine's thread go ahead of the calling thread and of the processes that it starts.
/// Among hundreds of equals, the one thread that carries all their packets would fall behind.
pub fn give_way_to_engine() {
    #[cfg(target_os = "linux")]
    crate::sys::be_nicer(10);
}

/// Where a host's namespaces can be opened, by the same user, while its network lasts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespaces {
    /// `None` if the run is privileged enough to need none.
    pub user: Option<PathBuf>,
    pub net: PathBuf,
}

impl Namespaces {
    /// Moves this process onto the host, for good. It must have only one thread.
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
