//! A real server's disk: the profile's sync time, enforced with seccomp, or the host's own disk.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use quorumbox_engine::experiment::SyncTime;
use quorumbox_engine::live::{DiskTimes, Environment, Timings};
use quorumbox_model::cell::Disk;
use quorumbox_netem::{Delay, SyncInterceptor, rng};
use quorumbox_node::NodeId;

/// Longer than any run.
const STALL: Duration = Duration::from_hours(24 * 365);
const REAL_SYNCS_TIMED: u64 = 15;

pub(super) enum ServerDisk {
    Real,
    Emulated { interceptor: SyncInterceptor, own_sync: Delay, lateness: Box<Timings> },
}

impl ServerDisk {
    pub(super) fn new(env: &Environment<'_>, node: NodeId) -> Result<Self> {
        let Disk::Emulated(sync) = &env.cell.topology.node(node).disk else {
            return Ok(Self::Real);
        };
        let interceptor =
            SyncInterceptor::start(sync.clone(), rng(env.seed, &format!("disk of {node}")))?;
        Ok(Self::Emulated { interceptor, own_sync: sync.clone(), lateness: Box::default() })
    }

    pub(super) fn channel(&self) -> io::Result<Option<OwnedFd>> {
        match self {
            Self::Real => Ok(None),
            Self::Emulated { interceptor, .. } => interceptor.channel().map(Some),
        }
    }

    /// Profiles refuse to slow the real disk of a real server.
    pub(super) fn set(&self, sync: &SyncTime) {
        if let Self::Emulated { interceptor, own_sync, .. } = self {
            interceptor.set_delay(match sync {
                SyncTime::Normal => own_sync.clone(),
                SyncTime::Changed(sync) => sync.clone(),
                SyncTime::Stalled => Delay::Constant(STALL),
            });
        }
    }

    /// Keeps the lateness of the syncs since the last call, and of those alone.
    pub(super) fn end_period(&mut self) {
        if let Self::Emulated { interceptor, lateness, .. } = self {
            **lateness = Timings(interceptor.take_lateness());
        }
    }

    pub(super) fn times(&self, folder: &Path) -> DiskTimes {
        match self {
            Self::Real => DiskTimes { real_sync: time_syncs(folder).ok(), ..DiskTimes::default() },
            Self::Emulated { lateness, .. } => {
                DiskTimes { lateness: (**lateness).clone(), real_sync: None }
            }
        }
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
