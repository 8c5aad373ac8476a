//! One network's links, faults and counters, shared by its owner and the engine's thread.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use hdrhistogram::Histogram;

use crate::{HostId, Link, Links};

/// Marks a probe's packets for the switch: a DSCP that RFC 2474 reserves for local use.
pub(crate) const PROBE_TOS: u8 = 0b11_1111 << 2;

/// The timeouts that a host's program sets on its outgoing TCP connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TcpTimeouts {
    /// The time between SYNs while a handshake is unanswered. It must be above zero.
    pub syn_interval: Duration,
    /// `TCP_USER_TIMEOUT`: the connection is aborted if nothing sent gets through for this long.
    pub user_timeout: Duration,
}

impl Default for TcpTimeouts {
    /// Linux's defaults, from `TCP_TIMEOUT_INIT` and `tcp_retries2`.
    fn default() -> Self {
        Self { syn_interval: Duration::from_secs(1), user_timeout: Duration::from_secs(924) }
    }
}

/// The engine's counters and timing accuracy for one network. The relay counts reads, not packets.
#[derive(Clone, Debug)]
pub struct Stats {
    /// Nanoseconds from each packet's due time to its delivery. The due time is the kernel's send
    /// timestamp plus the link's delay, so time spent unread counts.
    pub lateness: Histogram<u64>,
    pub forwarded: u64,
    /// Dropped as configured: by loss, a full link, a cut or silence.
    pub dropped: u64,
    /// Lost because the engine could not keep up. The kernel does not say which network a packet
    /// dropped from its ring belonged to, so such a packet counts for every network.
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
    /// Indexed by dialler, then server.
    pub(crate) cut: Vec<Vec<bool>>,
    pub(crate) silent: Vec<bool>,
    /// Indexed by dialler.
    pub(crate) timeouts: Vec<TcpTimeouts>,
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

/// The engine takes this lock for every packet, so do nothing slow while holding it.
#[derive(Clone)]
pub(crate) struct SharedConditions(Arc<Mutex<Conditions>>);

impl SharedConditions {
    pub(crate) fn new(links: Links) -> Self {
        let hosts = links.hosts();
        Self(Arc::new(Mutex::new(Conditions {
            links,
            cut: vec![vec![false; hosts]; hosts],
            silent: vec![false; hosts],
            timeouts: vec![TcpTimeouts::default(); hosts],
            stats: Stats::default(),
        })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Conditions> {
        // Every update is a single store, so a panic under the lock leaves nothing half done.
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub(crate) fn hosts(&self) -> usize {
        self.lock().links.hosts()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
