//! A node process's disk: waits for the emulated sync time, then writes with or without a real
//! sync.

use std::io;
use std::task::{Context, Poll};
use std::time::Duration;

use quorumbox_model::cell::Disk;
use quorumbox_node::live::{self, RealDisk, Timer as _};
use quorumbox_node::storage::{Durability, FileStore, Job, Lane, StorageError};

use super::clock::Timer;
use super::readings::{DiskTimes, Timings};
use crate::builtin::{DiskModel, NodeConfig};
use crate::experiment::SyncTime;

pub(super) struct NodeDisk {
    model: DiskModel,
    timer: Timer,
    medium: Medium,
    lateness: Timings,
}

enum Medium {
    /// Writes to the page cache, which survives the death of a process as a disk would.
    Unsynced(FileStore),
    Real(RealDisk),
}

impl NodeDisk {
    pub(super) fn new(config: &NodeConfig, store: FileStore, timer: Timer) -> io::Result<Self> {
        let medium = match config.node.disk {
            Disk::Emulated(_) => Medium::Unsynced(store),
            Disk::Real => Medium::Real(RealDisk::new(store)?),
        };
        Ok(Self { model: config.disk(Duration::ZERO), timer, medium, lateness: Timings::default() })
    }

    pub(super) fn set(&mut self, sync: &SyncTime) {
        self.model.set(self.timer.now(), sync);
    }

    pub(super) fn take_times(&mut self) -> DiskTimes {
        let mut syncs = match &mut self.medium {
            Medium::Unsynced(_) => Vec::new(),
            Medium::Real(disk) => disk.take_sync_times(),
        };
        syncs.sort_unstable();
        let real_sync = syncs.get(syncs.len() / 2).copied();
        DiskTimes { lateness: std::mem::take(&mut self.lateness), real_sync }
    }
}

impl live::Disk for NodeDisk {
    fn submit(&mut self, job: Job) {
        self.model.submit(self.timer.now(), job);
    }

    fn poll_done(&mut self, cx: &mut Context<'_>) -> Poll<Result<Lane, StorageError>> {
        while self.timer.poll_until(cx, self.model.deadline()).is_ready() {
            let (due, job) =
                self.model.pop_due(self.timer.now()).expect("the timer is never early");
            match &mut self.medium {
                Medium::Real(disk) => disk.submit(job),
                Medium::Unsynced(store) => {
                    job.apply(store, Durability::NoSync)?;
                    self.lateness.record(self.timer.now() - due);
                    return Poll::Ready(Ok(job.lane()));
                }
            }
        }
        match &mut self.medium {
            Medium::Real(disk) => disk.poll_done(cx),
            Medium::Unsynced(_) => Poll::Pending,
        }
    }
}
