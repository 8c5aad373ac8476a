//! The delays of a healthy cluster, from which default timeouts are derived.

use std::time::Duration;

use super::medians::Quantiles;
use super::traffic::{least_throughput, share_lost};
use crate::cell::{Disk, Topology};
use crate::settings::limits;

/// The quantile that counts as far out in a tail.
const TAIL: f64 = 0.999;
/// About what a value finds ahead of it in that tail, itself included, on a link that is half full.
const VALUES_IN_A_QUEUE: u32 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// The slowest round trip between two nodes or, if that is longer, the time to send one value,
    /// which a heartbeat may wait behind.
    pub node_rtt: Duration,
    /// The slowest round trip of all, clients included.
    pub rtt: Duration,
    /// The slowest median sync.
    pub sync: Duration,
    /// One replica's round trip, sync and service, each far out in its tail, and the time to send
    /// a short queue of values.
    pub request: Duration,
    /// A client's way to a member, that member's to the leader, and a request from there.
    pub operation: Duration,
}

impl Pace {
    pub fn of(topology: &Topology, value_bytes: usize, quantiles: &mut Quantiles) -> Self {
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
                let loss = ways.into_iter().map(share_lost).filter(|&loss| loss < 1.0).sum();
                tail_rtt = tail_rtt.max(tail[0] + tail[1] + retransmissions(rtt, loss));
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
        let seconds = value_bytes as f64 / least_throughput(topology, quantiles);
        let sending = Duration::from_secs_f64(seconds.min(limits::WAIT.as_secs_f64()));
        (pace.node_rtt, pace.request) =
            (pace.node_rtt.max(sending), pace.request + sending * VALUES_IN_A_QUEUE);
        Self { operation: pace.rtt + pace.request, ..pace }
    }

    /// A pace that suits both set-ups.
    pub fn max(self, other: Self) -> Self {
        Self {
            node_rtt: self.node_rtt.max(other.node_rtt),
            rtt: self.rtt.max(other.rtt),
            sync: self.sync.max(other.sync),
            request: self.request.max(other.request),
            operation: self.operation.max(other.operation),
        }
    }
}

/// How long a round trip that loses a packet with the chance `loss` waits for TCP, in its tail.
fn retransmissions(rtt: Duration, loss: f64) -> Duration {
    /// A link that needs more tries than this is out, not slow.
    const MOST: i32 = 3;
    let in_a_row = (1..=MOST).take_while(|&count| loss.powi(count) > 1.0 - TAIL).count();
    (rtt + quorumbox_netem::MIN_RTO) * in_a_row as u32
}

/// The least election timeout and the heartbeat that suit the slowest round trip between two nodes
/// and the slowest sync. A vote takes one of each, and split votes are rare when the timeout's
/// range is several times that.
pub fn suggested_timeouts(rtt: Duration, sync: Duration) -> (Duration, Duration) {
    let election = tidy(rtt * 5).max(tidy(sync * 10)).max(Duration::from_millis(150));
    (election, heartbeat_for(election))
}

pub fn heartbeat_for(election: Duration) -> Duration {
    tidy(election / 6)
}

/// The nearest figure that a person would choose, such as 25ms, 600ms or 1.5s.
pub fn tidy(time: Duration) -> Duration {
    const STEPS: [u64; 12] = [10, 12, 15, 20, 25, 30, 40, 50, 60, 70, 80, 100];
    let nanos = time.min(limits::WAIT / 4).as_nanos() as u64;
    let unit = 10u64.pow(nanos.checked_ilog10().unwrap_or(0).saturating_sub(1));
    let nearest = STEPS.map(|step| step * unit).into_iter().min_by_key(|tidy| tidy.abs_diff(nanos));
    Duration::from_nanos(nearest.filter(|_| nanos > 0).unwrap_or(0))
}
