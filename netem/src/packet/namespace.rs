//! Creating and entering namespaces. They have no names, so none can collide or be left behind.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::process;

use nix::sched::{CloneFlags, setns, unshare};
use nix::unistd::{getegid, geteuid};

use super::netlink::Netlink;
use super::refusal;
use crate::Error;
use crate::error::During;

/// Where the right to make network namespaces comes from.
#[derive(Clone, Copy)]
pub(super) enum Privilege {
    Root,
    UserNamespace,
}

impl Privilege {
    pub(super) fn user_namespace(self) -> Option<PathBuf> {
        match self {
            Self::Root => None,
            Self::UserNamespace => Some(format!("/proc/{}/ns/user", process::id()).into()),
        }
    }
}

/// Moves the process into a network namespace of its own. From a user namespace, a thread that
/// visits a host would not be allowed back into the machine's.
pub(super) fn isolate_process() -> Result<Privilege, Error> {
    let isolate = || {
        unshare(CloneFlags::CLONE_NEWNET).during("create a network namespace")?;
        Netlink::open().and_then(|netlink| netlink.raise_loopback()).during("bring loopback up")
    };
    let (uid, gid) = (geteuid(), getegid());
    // In a user namespace, root would lose its access to other users' folders.
    if uid.is_root() && isolate().is_ok() {
        return Ok(Privilege::Root);
    }
    unshare(CloneFlags::CLONE_NEWUSER).during(refusal::MAKE_USER_NAMESPACE)?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{uid} {uid} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{gid} {gid} 1")))
        .during("map the user into a user namespace")?;
    isolate().map(|()| Privilege::UserNamespace)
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

/// Brings the thread back, even from a panic.
struct ReturnTo(NetNamespace);

impl Drop for ReturnTo {
    fn drop(&mut self) {
        setns(&self.0.0, CloneFlags::CLONE_NEWNET).expect("a thread can return to where it was");
    }
}
