//! The disks of a real server's nodes: emulated ones with the profile's sync time, or the host's.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use quorumbox_engine::experiment::SyncTime;
use quorumbox_engine::live::{DiskTimes, Environment, Timings};
use quorumbox_model::cell::Disk;
use quorumbox_netem::{Delay, EmulatedDisk, rng};
use quorumbox_node::{NodeId, OpId, Operation, Outcome};

/// Longer than any run.
const STALL: Duration = Duration::from_hours(24 * 365);
const REAL_SYNCS_TIMED: u64 = 15;

pub(super) struct Disks {
    /// By node. `None` is the real disk.
    disks: Vec<Option<Emulated>>,
    folder: PathBuf,
    /// How many syncs have completed, on all nodes together.
    syncs: Arc<AtomicU64>,
    is_measuring: bool,
    /// That count when each measured put was submitted.
    puts_in_flight: BTreeMap<OpId, u64>,
    acknowledged: u64,
    /// Those puts during which no sync completed. Others may be unsynced too: a sync in between
    /// need not have covered them.
    acknowledged_unsynced: u64,
}

struct Emulated {
    disk: EmulatedDisk,
    own_sync: Delay,
    lateness: Timings,
    /// The loss is applied at the next start, when the node's processes are certainly gone.
    has_lost_power: bool,
}

impl Disks {
    /// `folder` is the cluster's.
    pub(super) fn new(env: &Environment<'_>, folder: &Path) -> Result<Self> {
        let (folder, syncs) = (folder.canonicalize()?, Arc::<AtomicU64>::default());
        let disk = |node: NodeId| {
            let Disk::Emulated(sync) = &env.cell.topology.node(node).disk else { return Ok(None) };
            let (data, rng) =
                (folder.join(node.to_string()), rng(env.seed, &format!("disk of {node}")));
            let disk = EmulatedDisk::start(data, sync.clone(), rng, syncs.clone())?;
            let (own_sync, lateness) = (sync.clone(), Timings::default());
            Ok(Some(Emulated { disk, own_sync, lateness, has_lost_power: false }))
        };
        Ok(Self {
            disks: env.cell.topology.node_ids().map(disk).collect::<Result<_>>()?,
            folder,
            syncs,
            is_measuring: false,
            puts_in_flight: BTreeMap::new(),
            acknowledged: 0,
            acknowledged_unsynced: 0,
        })
    }

    /// Readies an emulated disk for the node's next start, and returns its channel.
    pub(super) fn restart(&mut self, node: NodeId, is_empty: bool) -> io::Result<Option<OwnedFd>> {
        let Some(Emulated { disk, has_lost_power, .. }) = &mut self.disks[node.position()] else {
            return Ok(None);
        };
        if is_empty {
            disk.write_back();
        }
        if std::mem::take(has_lost_power) {
            disk.lose_power()?;
        }
        disk.channel().map(Some)
    }

    pub(super) fn write_back(&self) {
        self.disks.iter().flatten().for_each(|it| it.disk.write_back());
    }

    pub(super) fn lose_power(&mut self, node: NodeId) {
        let disk = self.disks[node.position()].as_mut();
        disk.expect("a real disk's power loss is refused").has_lost_power = true;
    }

    /// Profiles refuse to slow the real disk of a real server.
    pub(super) fn set(&self, node: NodeId, sync: &SyncTime) {
        if let Some(Emulated { disk, own_sync, .. }) = &self.disks[node.position()] {
            disk.set_delay(match sync {
                SyncTime::Normal => own_sync.clone(),
                SyncTime::Changed(sync) => sync.clone(),
                SyncTime::Stalled => Delay::Constant(STALL),
            });
        }
    }

    /// Keeps the lateness of the syncs since the last call, and of those alone.
    pub(super) fn set_measuring(&mut self, is_measuring: bool) {
        self.is_measuring = is_measuring;
        for Emulated { disk, lateness, .. } in self.disks.iter_mut().flatten() {
            *lateness = Timings(disk.take_lateness());
        }
    }

    /// Only a put is sure to change something, and so to need a sync.
    pub(super) fn note_request(&mut self, id: OpId, operation: &Operation) {
        if self.is_measuring && matches!(operation, Operation::Put(_)) {
            self.puts_in_flight.insert(id, self.syncs.load(Ordering::SeqCst));
        }
    }

    pub(super) fn note_outcome(&mut self, id: OpId, outcome: &Outcome) {
        if let (Some(syncs), Outcome::Written) = (self.puts_in_flight.remove(&id), outcome) {
            self.acknowledged += 1;
            self.acknowledged_unsynced += u64::from(syncs == self.syncs.load(Ordering::SeqCst));
        }
    }

    pub(super) fn times(&self) -> Vec<DiskTimes> {
        let times = |disk: &Option<Emulated>| match disk {
            None => DiskTimes { real_sync: time_syncs(&self.folder).ok(), ..DiskTimes::default() },
            Some(disk) => DiskTimes { lateness: disk.lateness.clone(), real_sync: None },
        };
        self.disks.iter().map(times).collect()
    }

    pub(super) fn remarks(&self) -> Vec<String> {
        let emulated = || self.disks.iter().flatten().map(|it| &it.disk);
        let escaped =
            Vec::from_iter(BTreeSet::from_iter(emulated().flat_map(EmulatedDisk::escaped)));
        let mut remarks = Vec::new();
        if !escaped.is_empty() {
            remarks.push(format!(
                "Some syncs escaped the disk model ({}), and took the real disk's time instead of \
                 the profile's. Modelling them takes /dev/fuse.",
                escaped.join("; ")
            ));
        } else if self.acknowledged_unsynced > 0 && self.disks.iter().all(Option::is_some) {
            remarks.push(format!(
                "The server acknowledges writes without syncing them: for {} of {}, no node \
                 synced its data folder between the request and the reply.",
                self.acknowledged_unsynced, self.acknowledged
            ));
        }
        if emulated().any(EmulatedDisk::has_synced_elsewhere) {
            let remark = "The server syncs files outside its data folder. A power loss does not \
                          reach those, and only their fsync and fdatasync are modelled.";
            remarks.push(remark.to_owned());
        }
        remarks
    }
}

/// The server's own syncs cannot be seen, so this gives the median of a few beside its data.
fn time_syncs(folder: &Path) -> io::Result<Duration> {
    let (file, block) = (tempfile::tempfile_in(folder)?, [1; 256]);
    let time = |number| {
        file.write_all_at(&block, number * block.len() as u64)?;
        let start = Instant::now();
        file.sync_data().map(|()| start.elapsed())
    };
    // As in a log that is allocated ahead, no write but this one changes the file's size.
    time(REAL_SYNCS_TIMED)?;
    let mut times = (0..REAL_SYNCS_TIMED).map(time).collect::<io::Result<Vec<_>>>()?;
    times.sort_unstable();
    Ok(times[times.len() / 2])
}
