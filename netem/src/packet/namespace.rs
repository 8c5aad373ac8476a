//! Creating and entering namespaces. They have no names, so none can collide or be left behind.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::process;

use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{getegid, geteuid};

use super::diagnose;
use super::netlink::Netlink;
use crate::Error;
use crate::error::During;

/// Moves the process into its own network namespace, since a thread in a user namespace cannot
/// return from a host to the machine's. Returns the user namespace's path, if one was needed.
pub(super) fn isolate_process() -> Result<Option<PathBuf>, Error> {
    let isolate = || {
        unshare(CloneFlags::CLONE_NEWNET).during("create a network namespace")?;
        Netlink::open().and_then(|netlink| netlink.set_loopback_up()).during("bring loopback up")
    };
    let (uid, gid) = (geteuid(), getegid());
    // In a user namespace, root would lose its access to other users' folders.
    if uid.is_root() && isolate().is_ok() {
        return Ok(None);
    }
    unshare(CloneFlags::CLONE_NEWUSER).during(diagnose::MAKE_USER_NAMESPACE)?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
        .during("map the user into a user namespace")?;
    isolate().map(|()| Some(format!("/proc/{}/ns/user", process::id()).into()))
}

pub(super) struct NetNamespace(File);

impl NetNamespace {
    pub(super) fn create() -> io::Result<Self> {
        let origin = Self::current()?;
        unshare(CloneFlags::CLONE_NEWNET)?;
        let _return = ReturnTo(origin);
        Self::current()
    }

    fn current() -> io::Result<Self> {
        File::open("/proc/thread-self/ns/net").map(Self)
    }

    pub(super) fn enter<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        let origin = Self::current()?;
        setns(&self.0, CloneFlags::CLONE_NEWNET)?;
        let _return = ReturnTo(origin);
        Ok(work())
    }

    pub(super) fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", process::id(), self.as_raw_fd()).into()
    }
}

impl AsRawFd for NetNamespace {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// Returns the thread to its original namespace, even on a panic.
struct ReturnTo(NetNamespace);

impl Drop for ReturnTo {
    fn drop(&mut self) {
        setns(&self.0.0, CloneFlags::CLONE_NEWNET).expect("a thread can return to where it was");
    }
}
