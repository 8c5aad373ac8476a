//! How slow a set-up is when healthy, which is what timeouts left out are derived from.

use std::time::Duration;

use super::within;
use crate::cell::{Disk, Topology};
use crate::predict::Quantiles;
use crate::profile::error::Checked;
use crate::profile::units::Span;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pace {
    /// The slowest round trip between two nodes.
    pub(crate) node_rtt: Duration,
    /// The slowest round trip of all, clients included.
    pub(crate) rtt: Duration,
    /// The slowest median sync.
    pub(crate) sync: Duration,
    /// One replica's round trip, sync and service, each far out in its tail.
    pub(crate) request: Duration,
    /// A client's way to a member, that member's to the leader, and a request from there.
    pub(crate) operation: Duration,
}

impl Pace {
    pub(crate) fn of(topology: &Topology, quantiles: &mut Quantiles) -> Self {
        const TAIL: f64 = 0.999;
        let mut pace = Self::default();
        let mut tail_rtt = Duration::ZERO;
        for a in topology.hosts() {
            for b in topology.node_ids().map(|id| topology.node_host(id)) {
                let rtt = quantiles.rtt(topology, a, b);
                pace.rtt = pace.rtt.max(rtt);
                if topology.node_on(a).is_some() {
                    pace.node_rtt = pace.node_rtt.max(rtt);
                }
                let ways = [&topology.links[a.0][b.0], &topology.links[b.0][a.0]];
                let tail = ways.map(|way| quantiles.of(&way.delay, TAIL) + way.jitter * 3);
                tail_rtt = tail_rtt.max(tail[0] + tail[1]);
            }
        }
        for node in &topology.nodes {
            let [sync, tail_sync] = [0.5, TAIL].map(|q| match &node.disk {
                Disk::Emulated(delay) => quantiles.of(delay, q),
                Disk::Real => Duration::ZERO,
            });
            let kinds = node.service.iter().flat_map(|service| [&service.write, &service.read]);
            let service = kinds.map(|legs| quantiles.of_legs(legs, TAIL));
            pace.sync = pace.sync.max(sync);
            // A write may wait out a sync that is under way before its own begins.
            pace.request =
                pace.request.max(tail_rtt + sync + tail_sync + service.max().unwrap_or_default());
        }
        Self { operation: pace.rtt + pace.request, ..pace }
    }

    /// A pace that suits both set-ups.
    pub(crate) fn max(self, other: Self) -> Self {
        Self {
            node_rtt: self.node_rtt.max(other.node_rtt),
            rtt: self.rtt.max(other.rtt),
            sync: self.sync.max(other.sync),
            request: self.request.max(other.request),
            operation: self.operation.max(other.operation),
        }
    }
}

/// The least election timeout and the heartbeat that suit the slowest round trip between two nodes
/// and the slowest sync. A vote takes one of each, and split votes are rare when the timeout's
/// range is several times that.
pub fn suggested_timeouts(rtt: Duration, sync: Duration) -> (Duration, Duration) {
    let election = tidy(rtt * 5).max(tidy(sync * 10)).max(Duration::from_millis(150));
    (election, heartbeat_for(election))
}

pub(super) fn heartbeat_for(election: Duration) -> Duration {
    tidy(election / 6)
}

/// The nearest figure that a person would choose, such as 25ms, 600ms or 1.5s.
pub(super) fn tidy(time: Duration) -> Duration {
    const STEPS: [u64; 12] = [10, 12, 15, 20, 25, 30, 40, 50, 60, 70, 80, 100];
    let nanos = time.min(crate::profile::limits::WAIT / 4).as_nanos() as u64;
    let unit = 10u64.pow(nanos.checked_ilog10().unwrap_or(0).saturating_sub(1));
    let nearest = STEPS.map(|step| step * unit).into_iter().min_by_key(|tidy| tidy.abs_diff(nanos));
    Duration::from_nanos(nearest.filter(|_| nanos > 0).unwrap_or(0))
}

/// A time that something waits or lasts for, if it is given.
pub(super) fn wait(key: &str, written: Option<Span>) -> Checked<Option<Duration>> {
    within(key, written, Duration::from_millis(1))
}
