//! The node's end of an emulated disk. A mount and a filter can only be made from within the node,
//! which then sends their descriptors to the disk's thread.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::Command;

use nix::mount::{MsFlags, mount};
use nix::unistd::{getegid, geteuid};

use crate::sys::{descriptors, seccomp};

/// The first word of a message. `MOUNTED` is followed by the files' user and group.
pub(super) const FILTERED: u32 = 1;
pub(super) const MOUNTED: u32 = 2;
pub(super) const KILLED: u32 = 3;

pub struct DiskChannel {
    socket: UnixDatagram,
    is_mounted: bool,
}

impl From<OwnedFd> for DiskChannel {
    fn from(channel: OwnedFd) -> Self {
        Self { socket: channel.into(), is_mounted: false }
    }
}

impl DiskChannel {
    /// Covers the node's folder with the disk's file system, in which every file seems to belong
    /// to `user` and `group`. The caller must be in a mount namespace of its own.
    pub fn mount(&mut self, folder: &Path, user: u32, group: u32) -> io::Result<()> {
        let device = mount_fuse(folder)?;
        descriptors::send(&self.socket, [MOUNTED, user, group], Some(device.as_raw_fd()))?;
        self.is_mounted = true;
        // Until the kernel has asked, it takes the folder to be root's, and in a user namespace
        // refuses every write to it.
        folder.metadata().map(drop)
    }

    /// Intercepts the syncs of the process that `command` starts, and of its children. This makes
    /// `spawn` fork, which stalls every thread of a large process.
    pub fn intercept(&self, command: &mut Command) -> io::Result<()> {
        seccomp::filter_syncs(command, !self.is_mounted, self.socket.try_clone()?, FILTERED);
        Ok(())
    }

    /// Says that every process has been sent SIGKILL. One that is in a FUSE sync cannot die until
    /// that is answered, which a stalled disk would never do.
    pub fn report_kill(&self) {
        // If the disk is gone, its syncs have already failed.
        let _ = descriptors::send(&self.socket, [KILLED, 0, 0], None);
    }

    /// Tries what `mount` needs, in a throwaway mount namespace.
    pub fn probe_mount(folder: &Path) -> io::Result<()> {
        mount_fuse(folder).map(drop)
    }

    /// Tries what `intercept` needs, in a throwaway process.
    pub fn probe_interception() -> io::Result<()> {
        seccomp::probe()
    }
}

fn mount_fuse(folder: &Path) -> io::Result<File> {
    let mut options = File::options();
    let device = options.read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/fuse")?;
    let (fd, user, group) = (device.as_raw_fd(), geteuid(), getegid());
    let options = format!("fd={fd},rootmode=40000,user_id={user},group_id={group},allow_other");
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    mount(Some("quorumbox"), folder, Some("fuse"), flags, Some(&*options))?;
    Ok(device)
}
