//! An emulated disk for an unmodified server: its syncs take a modelled time, and a power loss
//! drops what it has not synced.
//!
//! A FUSE file system sees every write and every kind of sync in the node's folder. Seccomp sees
//! `fsync` and its relatives wherever the file is. Either can do without the other.

mod channel;
mod fuse;
mod inodes;
mod passthrough;
mod service;
mod unsynced;

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub use channel::DiskChannel;
use hdrhistogram::Histogram;
use service::DiskService;

use crate::conditions::lateness_histogram;
use crate::error::During;
use crate::worker::Worker;
use crate::{Delay, Error, Rng};

/// One node's disk. It must outlive the node's processes, or their syncs fail.
///
/// Each sync waits for its own sample of the delay, and syncs on different threads overlap. None
/// reaches the real disk: the data stays in the page cache, where it survives a kill.
pub struct EmulatedDisk {
    service: Worker<DiskService>,
    channel: UnixDatagram,
}

impl EmulatedDisk {
    /// `folder` is the node's, with no symbolic links. `syncs` is raised as each sync completes.
    pub fn start(
        folder: PathBuf,
        delay: Delay,
        rng: Rng,
        syncs: Arc<AtomicU64>,
    ) -> Result<Self, Error> {
        let start = || {
            let (channel, ours) = UnixDatagram::pair()?;
            let service = Worker::spawn("disk", |registry| {
                DiskService::new(registry, ours, folder, delay, rng, syncs)
            })?;
            io::Result::Ok(Self { service, channel })
        };
        start().during("emulate a server's disk")
    }

    /// The descriptor from which the node makes its [`DiskChannel`].
    pub fn channel(&self) -> io::Result<OwnedFd> {
        Ok(self.channel.try_clone()?.into())
    }

    /// Changes the sync time. A sync in progress ends no later than a new one would, so that a
    /// stalled disk can recover.
    pub fn set_delay(&self, delay: Delay) {
        self.service.call(move |service, _| service.set_delay(delay));
    }

    /// Puts each file's contents and length back as they were at its last sync. Names stay as they
    /// are. The node's processes must all have ended.
    pub fn lose_power(&self) -> io::Result<()> {
        self.service.call(|service, _| {
            service.unmount();
            service.unsynced.roll_back()
        })
    }

    /// Call it when the node's folder has been emptied.
    pub fn forget_files(&self) {
        self.service.call(|service, _| service.unsynced.forget_all());
    }

    /// How late, in nanoseconds, each sync since the last call was answered. The kernel does not
    /// say when a sync began, so its time counts from when the disk's thread saw it.
    pub fn take_lateness(&self) -> Histogram<u64> {
        let fresh = lateness_histogram();
        self.service.call(|service, _| std::mem::replace(&mut service.lateness, fresh))
    }

    /// The kinds of sync that went to the real disk, for want of FUSE.
    pub fn escaped(&self) -> BTreeSet<&'static str> {
        self.service.call(|service, _| service.escaped.clone())
    }

    /// Whether the node synced a file that is not in its folder, and so is safe from a power loss.
    pub fn has_synced_elsewhere(&self) -> bool {
        self.service.call(|service, _| service.has_synced_elsewhere)
    }
}
