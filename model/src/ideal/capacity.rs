//! The most load that a cell can carry: the rate at which something that operations wait for first
//! runs out. Servers and real disks have limits too, which only a run can find.

use std::collections::BTreeSet;
use std::time::Duration;

use quorumbox_netem::HostId;
use quorumbox_node::NodeId;

use super::limit::Limit;
use super::medians::Medians;
use super::traffic::Traffic;
use crate::results::{Bottleneck, Capacity};

/// A rate has room to spare at this share of a lower limit. Queues are then short, and a backlog drains
/// as fast as it built up.
const COMFORTABLE_SHARE: f64 = 0.5;
/// Beyond this many operations a second a server is likely to give out first, so a higher limit is
/// stated only to a cell whose rate passes it.
const PLAUSIBLE_RATE: f64 = 100_000.0;
/// The lowest that a profile can ask for.
const LEAST_RATE: f64 = 0.001;

/// Some operations need `needed` of these nodes to answer the host `from`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Wait {
    pub from: HostId,
    pub among: Vec<NodeId>,
    /// 0 for nodes that are sent something which nobody waits for.
    pub needed: usize,
}

impl Wait {
    pub fn for_one(from: HostId, node: NodeId) -> Self {
        Self { from, among: vec![node], needed: 1 }
    }
}

/// The traffic that a load causes, and the replies that its operations wait for.
pub struct Demands<'a> {
    pub traffic: Traffic<'a>,
    pub waits: BTreeSet<Wait>,
    /// The protocol's own limit on what a host sends to a node, where it has one.
    pub windows: Vec<(HostId, NodeId, Limit)>,
    /// And on the cluster as a whole.
    pub overall: Limit,
}

impl<'a> Demands<'a> {
    /// `timeout` is how long an operation can wait in a queue and still succeed.
    pub fn new(medians: &'a Medians<'a>, timeout: Duration) -> Self {
        let traffic = Traffic::new(medians, timeout);
        Self { traffic, waits: BTreeSet::new(), windows: Vec::new(), overall: Limit::NONE }
    }

    fn limit(&self, from: HostId, node: NodeId) -> Limit {
        let windows = self.windows.iter().filter(|window| (window.0, window.1) == (from, node));
        let links = self.traffic.limit(from, HostId(node.position()));
        windows.map(|window| window.2.clone()).fold(links, Limit::and)
    }

    fn limits(&self, per_second: f64) -> Limits {
        let mut limits = Limits {
            clients: self.overall.clone(),
            replicas: self.overall.clone(),
            behind: BTreeSet::new(),
            settling_time: self.traffic.settling_time(per_second),
        };
        for Wait { from, among, needed } in &self.waits {
            let mut nodes: Vec<_> = among.iter().map(|&id| (id, self.limit(*from, id))).collect();
            nodes.sort_by(|a, b| b.1.upper.per_second.total_cmp(&a.1.upper.per_second));
            // A node that cannot be reached at any rate is an outage, and no matter of load.
            nodes.retain(|(_, limit)| limit.upper.per_second > 0.0);
            for (rank, (node, limit)) in nodes.into_iter().enumerate() {
                limits.behind.extend((limit.upper.per_second < per_second).then_some(node));
                if rank < *needed {
                    limits.clients = limits.clients.and(limit.clone());
                }
                limits.replicas = limits.replicas.and(limit);
            }
        }
        limits
    }
}

/// What a cell can carry under one leader.
struct Limits {
    /// Up to this, every client is served.
    clients: Limit,
    /// Up to this, every replica keeps up too.
    replicas: Limit,
    /// The nodes that do not keep up with the cell's rate.
    behind: BTreeSet<NodeId>,
    settling_time: Duration,
}

/// What arithmetic says of an open loop's rate.
pub struct Fit {
    /// Whether clients wait in a queue that never drains.
    pub overloaded: bool,
    /// What leaves clients no room to spare, if anything does.
    pub near: Option<Bottleneck>,
    pub capacity: Option<Capacity>,
    /// The highest rate that leaves every replica room to spare. It may be infinite.
    pub comfortable_rate: f64,
    /// How long the load must run for TCP's windows to reach their steady state.
    pub settling_time: Duration,
}

impl Fit {
    /// `demands` has one entry for each leader that may win. The rate is too high if it is so
    /// whoever wins, and comfortable if it is so whoever wins. `None` if there is no entry.
    pub fn of(demands: &[Demands<'_>], rate: f64) -> Option<Self> {
        let each: Vec<_> = demands.iter().map(|demands| demands.limits(rate)).collect();
        let lower = each.iter().map(|limits| limits.replicas.lower.per_second);
        let comfortable_rate = COMFORTABLE_SHARE * lower.fold(f64::INFINITY, f64::min);
        let settling_time = each.iter().map(|limits| limits.settling_time).max()?;
        let best = each.into_iter().max_by(|a, b| {
            let key =
                |limits: &Limits| [&limits.clients, &limits.replicas].map(|it| it.upper.per_second);
            key(a).partial_cmp(&key(b)).expect("a limit is a number")
        })?;

        let Limit { lower, upper } = best.clients;
        let overloaded = rate > upper.per_second;
        let near = (rate > COMFORTABLE_SHARE * lower.per_second).then_some(lower.bottleneck);
        let (limit, lagging) = match overloaded {
            true => (upper, Vec::new()),
            false => (best.replicas.upper, best.behind.iter().map(NodeId::to_string).collect()),
        };
        let capacity = (limit.per_second < PLAUSIBLE_RATE.max(rate)).then(|| Capacity {
            per_second: limit.per_second,
            suggested_rate: round_rate(comfortable_rate),
            lagging,
            bottleneck: limit.bottleneck,
        });
        Some(Self { overloaded, near, capacity, comfortable_rate, settling_time })
    }
}

/// The rate to suggest for a cell that was seen to serve no more than `per_second`.
pub fn suggested_rate(per_second: f64) -> f64 {
    round_rate(COMFORTABLE_SHARE * per_second)
}

/// The highest figure that a person would choose, such as 0.5, 30 or 150, that is not above `rate`.
pub fn round_rate(rate: f64) -> f64 {
    const STEPS: [u64; 9] = [10, 15, 20, 25, 30, 40, 50, 60, 80];
    // In ten-thousandths, so that the result is the double nearest to its decimal.
    const UNITS: f64 = 1e4;
    let units = (rate.max(LEAST_RATE) * UNITS) as u64;
    let scale = 10u64.pow(units.ilog10() - 1);
    let step = STEPS.into_iter().rfind(|&step| step <= units / scale);
    (step.expect("two digits are at least 10") * scale) as f64 / UNITS
}
