//! Builds test clusters of the leaderless store, each with two clients.

use std::collections::BTreeMap;
use std::time::Duration;

use quorumbox_node::host::Clock;
use quorumbox_node::leaderless::*;
use quorumbox_node::*;

pub(super) use crate::cluster::{N1, N2, N3, N4, N5, Op, found};

pub(super) type Cluster = crate::cluster::Cluster<Leaderless>;

pub(super) const C1: ClientId = ClientId(1);
pub(super) const C2: ClientId = ClientId(2);
pub(super) const KEY: &str = "k";
/// The one-way delay of a message, and the time that a sync takes.
pub(super) const MS: Duration = Duration::from_millis(1);
pub(super) const TIMEOUT: Duration = Duration::from_millis(100);

/// Nodes in these regions, with nothing that repairs.
pub(super) fn config(regions: &[u16]) -> Config {
    let member = |(at, &region)| Member { id: NodeId::at(at), region, zone: 0 };
    Config {
        read_repair: ReadRepair::Off,
        hints: None,
        anti_entropy: None,
        replica_timeout: TIMEOUT,
        ..Config::new(regions.iter().enumerate().map(member).collect())
    }
}

pub(super) fn three() -> Config {
    config(&[0; 3])
}

pub(super) fn put(value: &str) -> Operation {
    Operation::Put(value.to_owned().into())
}

impl Cluster {
    /// [`C1`] prefers `n1`, and [`C2`] the last node. Both are in region 0.
    pub(super) fn new(config: Config) -> Self {
        config.validate().unwrap();
        let mut cluster = Self::empty(config.clone());
        (cluster.now, cluster.delay) = (Duration::from_secs(1000).into(), MS);
        // A restarted node must not reuse a version, even with the same seed.
        (cluster.torn_writes, cluster.reuse_seeds) = (true, true);
        config.nodes.iter().for_each(|_| cluster.add_node().sync = MS);
        for nodes in [cluster.ids(), cluster.ids().into_iter().rev().collect()] {
            let policy = ClientPolicy {
                nodes,
                follow_leader: false,
                deadline: 10 * TIMEOUT,
                attempt_timeout: 4 * TIMEOUT,
                retry: true,
                backoff: 10 * MS,
            };
            cluster.add_client(ClientConfig { store: config.clone(), region: 0 }, policy);
        }
        cluster.run_for(2 * MS);
        cluster
    }

    /// Resets both clients' connections to the node.
    pub(super) fn reset(&mut self, id: NodeId) {
        [C1, C2].into_iter().for_each(|client| self.disconnect(client, id));
    }

    /// Sets the node's wall clock ahead, if it is running.
    pub(super) fn skew(&mut self, id: NodeId, ahead: Duration) {
        let clock = Clock { offset_nanos: ahead.as_nanos() as i64, rate: 1.0 };
        self.turn(id, |host, now| host.set_clock(now, clock));
    }

    /// Returns a millisecond after the operation has ended.
    pub(super) fn wait(&mut self, op: OpId) -> Outcome {
        let (_, outcome) = self.finish(op);
        self.run_for(MS);
        outcome
    }

    pub(super) fn ask(&mut self, client: ClientId, operation: Operation) -> Outcome {
        let op = self.submit(client, Request::new(KEY, operation));
        self.wait(op)
    }

    pub(super) fn ask_at(&mut self, level: Consistency, operation: Operation) -> Outcome {
        let op =
            self.submit(C1, Request { consistency: Some(level), ..Request::new(KEY, operation) });
        self.wait(op)
    }

    /// How long the latest operation took.
    pub(super) fn latency(&self) -> Duration {
        let op = self.ops.last().unwrap();
        op.ended.as_ref().unwrap().0 - op.invoked
    }

    pub(super) fn repair(&mut self) {
        self.ids().into_iter().for_each(|id| self.command(id, Command::Repair));
        self.run_for(TIMEOUT);
    }

    fn statuses(&self) -> impl Iterator<Item = Status> {
        self.ids().into_iter().filter(|&id| self.is_up(id)).map(|id| self.status(id))
    }

    pub(super) fn pending_hints(&self) -> u64 {
        self.statuses().map(|status| status.pending_hints).sum()
    }

    pub(super) fn has_converged(&self) -> bool {
        let mut hashes = BTreeMap::new();
        let mut digests = self.statuses().flat_map(|status| status.digests);
        digests.all(|Digest { part, hash }| *hashes.entry(part).or_insert(hash) == hash)
    }

    /// Whether the operations on `KEY`, whose puts all differ, fit one order (Gibbons and Korach):
    /// they do unless the operations on each of two values must come before some on the other.
    pub(super) fn is_linearizable(&self) -> bool {
        let mut spans = BTreeMap::from([(None, (Time::ZERO, Time::ZERO))]);
        for op in self.ops.iter().filter(|op| op.request.key == KEY) {
            let (value, end) = match (&op.request.operation, &op.ended) {
                (Operation::Put(value), Some((end, Outcome::Written))) => (Some(value), *end),
                (Operation::Put(value), _) => (Some(value), Time::NEVER),
                (_, Some((end, Outcome::Read(value)))) => (value.as_ref(), *end),
                _ => continue,
            };
            let (first_end, last_start) = spans.entry(value).or_insert((end, op.invoked));
            (*first_end, *last_start) = (end.min(*first_end), op.invoked.max(*last_start));
        }
        spans.iter().all(|(x, a)| spans.iter().all(|(y, b)| x == y || a.0 >= b.1 || b.0 >= a.1))
    }
}
