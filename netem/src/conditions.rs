//! One network's links, faults and counters, shared by its owner and the engine's thread.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use hdrhistogram::Histogram;

use crate::{HostId, Link, Links};

/// How a host's program treats the connections that it dials.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Patience {
    /// While a handshake is unanswered, another is begun this often. It is above zero.
    pub redial: Duration,
    /// It gives a connection up when nothing that it has sent gets through for this long.
    pub stuck_after: Duration,
}

impl Default for Patience {
    /// That of a program which leaves both to Linux (`TCP_TIMEOUT_INIT` and `tcp_retries2`).
    fn default() -> Self {
        Self { redial: Duration::from_secs(1), stuck_after: Duration::from_secs(924) }
    }
}

/// How faithfully the engine served one network. The relay counts reads, not packets.
#[derive(Clone, Debug)]
pub struct Stats {
    /// Nanoseconds from when each packet was due until it had been delivered. It is due a link's
    /// delay after the kernel took it from its sender, so time that it sat unread counts.
    pub lateness: Histogram<u64>,
    pub forwarded: u64,
    /// Dropped as configured: by loss, a full link, a cut or silence.
    pub dropped: u64,
    /// Lost because the engine could not keep up. Whose packets the kernel could not hand over is
    /// unknown, so those count for every network.
    pub overflowed: u64,
}

impl Default for Stats {
    fn default() -> Self {
        Self { lateness: lateness_histogram(), forwarded: 0, dropped: 0, overflowed: 0 }
    }
}

impl Stats {
    pub(crate) fn record_delivery(&mut self, due: Duration, now: Duration) {
        self.forwarded += 1;
        record_lateness(&mut self.lateness, due, now);
    }
}

/// Nanoseconds up to an hour, to two digits. Its size is fixed, so recording never allocates.
pub(crate) fn lateness_histogram() -> Histogram<u64> {
    Histogram::new_with_max(3_600_000_000_000, 2).expect("the bounds are valid")
}

pub(crate) fn record_lateness(histogram: &mut Histogram<u64>, due: Duration, now: Duration) {
    histogram.saturating_record(now.saturating_sub(due).as_nanos() as u64);
}

pub(crate) struct Conditions {
    pub(crate) links: Links,
    /// By the host that dials, then the host dialled.
    pub(crate) cut: Vec<Vec<bool>>,
    pub(crate) silent: Vec<bool>,
    /// By the host that dials.
    pub(crate) patience: Vec<Patience>,
    pub(crate) stats: Stats,
}

impl Conditions {
    pub(crate) fn link(&mut self, from: HostId, to: HostId) -> &mut Link {
        &mut self.links[(from, to)]
    }

    /// Whether nothing passes, either way, on connections that `dialler` made to `server`.
    pub(crate) fn blocks(&self, dialler: HostId, server: HostId) -> bool {
        self.cut[dialler.0][server.0] || self.silent[dialler.0] || self.silent[server.0]
    }

    pub(crate) fn round_trip(&self, a: HostId, b: HostId) -> Duration {
        self.links[(a, b)].median_delay() + self.links[(b, a)].median_delay()
    }
}

/// The engine takes this lock for every packet, so nobody does anything slow under it.
#[derive(Clone)]
pub(crate) struct SharedConditions(Arc<Mutex<Conditions>>);

impl SharedConditions {
    pub(crate) fn new(links: Links) -> Self {
        let hosts = links.hosts();
        Self(Arc::new(Mutex::new(Conditions {
            links,
            cut: vec![vec![false; hosts]; hosts],
            silent: vec![false; hosts],
            patience: vec![Patience::default(); hosts],
            stats: Stats::default(),
        })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Conditions> {
        // Every update is a single store, so a panic under the lock leaves nothing half done.
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
