//! The latency of a leaderless request as an order statistic of the configured delays, by seeded
//! Monte Carlo. Requests are independent: nothing queues, and lost packets are left out.

use std::time::Duration;

use quorumbox_model::cell::{Disk, Legs};
use quorumbox_model::results::{Latency, histogram};
use quorumbox_netem::{HostId, Rng, rng};
use quorumbox_node::NodeId;
use rand::RngExt;
use rand::distr::weighted::WeightedIndex;
use rand_distr::StandardNormal;

use super::routes::{Kind, Route, Store};

/// Replicas' answers drawn for one distribution: 100,000 operations on three replicas.
const ANSWERS: usize = 300_000;
/// Enough operations to quote p99.9, however many replicas each asks.
const MIN_OPERATIONS: usize = 12_000;
/// The time of an answer that never comes.
const NEVER: Duration = Duration::MAX;

pub(super) fn latency(store: &Store<'_>, routes: &[Route], kind: Kind) -> Latency {
    let cell = store.medians.cell;
    let choice = WeightedIndex::new(store.weights(routes, kind)).expect("shares add up to 1");
    let requests: Vec<_> = routes.iter().map(|route| requests(store, route)).collect();
    let mut draw = Draw { store, rng: rng(0, "prediction"), answers: vec![NEVER; cell.size()] };
    let (mut successes, mut errors) = (histogram(), 0);
    for _ in 0..(ANSWERS / store.config.replicas).max(MIN_OPERATIONS) {
        let at = draw.rng.sample(&choice);
        match draw
            .operation(&routes[at], &requests[at], kind)
            .filter(|&time| time <= cell.client.deadline)
        {
            Some(time) => successes.record(time.as_nanos() as u64).expect("the histogram grows"),
            None => errors += 1,
        }
    }
    Latency::of(&successes, errors)
}

/// For a write and for a read: the replicas that count, each with the time at which it is asked.
type Requests = [Vec<(NodeId, Duration)>; 2];

/// A hedged read asks the nearest replicas that it needs at once, and the others later.
fn requests(store: &Store<'_>, route: &Route) -> Requests {
    let nearness = |node| (store.medians.rtt_to(route.coordinator, node), node);
    [(Kind::Write, None), (Kind::Read, store.config.hedge)].map(|(kind, hedge)| {
        let mut requests = Vec::new();
        for (needed, among) in store.thresholds(route, kind) {
            let nearer =
                |node| among.iter().filter(|&&other| nearness(other) < nearness(node)).count();
            let asked = |node| hedge.filter(|_| nearer(node) >= needed).unwrap_or_default();
            requests.extend(among.iter().map(|&node| (node, asked(node))));
        }
        requests
    })
}

struct Draw<'a> {
    store: &'a Store<'a>,
    rng: Rng,
    /// By node, in the round that is being drawn.
    answers: Vec<Duration>,
}

impl Draw<'_> {
    /// A read is taken to find its replicas in agreement, and so to write nothing back.
    fn operation(&mut self, route: &Route, requests: &Requests, kind: Kind) -> Option<Duration> {
        let client = self.store.medians.cell.topology.client_host(route.site);
        let queries = self.store.config.abd && kind == Kind::Write;
        let query = if queries { self.round(route, requests, Kind::Read)? } else { Duration::ZERO };
        Some(self.rtt(client, route.coordinator) + query + self.round(route, requests, kind)?)
    }

    fn round(&mut self, route: &Route, requests: &Requests, kind: Kind) -> Option<Duration> {
        let config = self.store.config;
        for &(node, asked) in &requests[kind as usize] {
            self.answers[node.position()] =
                self.answer(route.coordinator, node, kind).saturating_add(asked);
        }
        let met = route.quorums[kind as usize].earliest(|node| self.answers[node.position()]);
        met.filter(|&time| time <= config.replica_timeout)
    }

    fn answer(&mut self, from: HostId, id: NodeId, kind: Kind) -> Duration {
        let topology = &self.store.medians.cell.topology;
        let (node, host) = (topology.node(id), topology.node_host(id));
        let mut time = self.rtt(from, host);
        if let Some(service) = &node.service {
            if self.rng.random_bool(service.unanswered) {
                return NEVER;
            }
            time += match if kind == Kind::Write { &service.write } else { &service.read } {
                Legs::RoundTrip(delay) => delay.sample(&mut self.rng),
                Legs::Each { request, reply } => {
                    request.sample(&mut self.rng) + reply.sample(&mut self.rng)
                }
            };
        }
        time + match (&node.disk, kind) {
            (_, Kind::Read) => Duration::ZERO,
            (Disk::Emulated(sync), Kind::Write) => sync.sample(&mut self.rng),
            (Disk::Real, Kind::Write) => self.store.medians.sync[id.position()],
        }
    }

    fn rtt(&mut self, a: HostId, b: HostId) -> Duration {
        let links = &self.store.medians.cell.topology.links;
        let ways = [&links[a.0][b.0], &links[b.0][a.0]].map(|link| {
            let delay = link.delay.sample(&mut self.rng);
            if link.jitter.is_zero() {
                return delay;
            }
            let wander = link.jitter.as_secs_f64() * self.rng.sample::<f64, _>(StandardNormal);
            Duration::from_secs_f64((delay.as_secs_f64() + wander).max(0.0))
        });
        ways[0] + ways[1]
    }
}
