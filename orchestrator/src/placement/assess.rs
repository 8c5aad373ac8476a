//! The figures of one placement, by the arithmetic that `predict` and runs use.

use std::cmp::Ordering;
use std::time::Duration;

use quorumbox_model::cell::Place;
use quorumbox_model::ideal::{quorum_survives, suggested_timeouts};
use quorumbox_model::predict::to_nanosecond;
use quorumbox_model::results::{Survives, millis};
use quorumbox_node::{NodeId, Quorum};
use serde::Serialize;

use super::{Demand, Failure, Objective, Reads};
use crate::profile::DEFAULT_ZONES;

#[derive(Clone, Debug, Serialize)]
pub struct Placement {
    /// One for each node, the leader's first.
    pub regions: Vec<String>,
    pub leader: String,
    /// The clients' round trip to the leader plus the ideal commit, as a mean by share.
    pub write_ms: f64,
    pub worst_write_ms: f64,
    pub read_ms: f64,
    /// What placements are ranked by: the objective, over the mix of writes and reads.
    pub score_ms: f64,
    /// The objective's write latency after the worst tolerated failure, under the worst leader.
    pub after_failure_ms: f64,
    pub clients: Vec<ClientFigures>,
    pub survives: Survives,
    pub availability: f64,
    pub election_timeout_ms: [f64; 2],
    pub heartbeat_ms: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ClientFigures {
    pub region: String,
    pub share: f64,
    pub write_ms: f64,
    pub worst_case: WorstCase,
}

/// A client's slowest write after a tolerated failure.
#[derive(Clone, Debug, Serialize)]
pub struct WorstCase {
    pub write_ms: f64,
    /// Such as `us-east-1` or `a node in us-east-1`.
    pub lost: String,
    pub leader: String,
}

impl Placement {
    /// Ties go to fewer nodes, then to the better after a failure.
    pub(super) fn rank(&self, other: &Self) -> Ordering {
        (self.score_ms.total_cmp(&other.score_ms))
            .then(self.regions.len().cmp(&other.regions.len()))
            .then(self.after_failure_ms.total_cmp(&other.after_failure_ms))
    }
}

/// The cluster after one failure, under one of its survivors.
struct Aftermath {
    lost: String,
    leader: usize,
    commit: Duration,
}

/// `nodes` has each node's region, the leader's first, and outlives the failure asked for.
pub(super) fn assess(demand: &Demand, nodes: &[usize]) -> Placement {
    let places = places(demand, nodes);
    let (leader, quorum) = (nodes[0], Quorum::majority((0..nodes.len()).map(NodeId::at)));
    let commit = commit(demand, nodes, 0, &quorum, &|_| false);
    let confirm =
        if demand.read_mode == Reads::Lease { Duration::ZERO } else { commit - demand.fsync };
    let seen =
        |objective, leader, wait| to_nanosecond(demand.reach_ms(leader, objective) + millis(wait));
    let [write, read] = [commit, confirm].map(|wait| seen(demand.objective, leader, wait));
    let aftermaths = aftermaths(demand, nodes, &places, &quorum);
    let client = |&(region, share): &(usize, f64)| {
        let write = |after: &&Aftermath| demand.rtt(region, after.leader) + after.commit;
        let worst = aftermaths.iter().max_by_key(write).expect("some node can fail");
        ClientFigures {
            region: demand.name(region).to_owned(),
            share,
            write_ms: millis(demand.rtt(region, leader) + commit),
            worst_case: WorstCase {
                write_ms: millis(write(&worst)),
                lost: worst.lost.clone(),
                leader: demand.name(worst.leader).to_owned(),
            },
        }
    };
    let slowest = nodes.iter().flat_map(|&a| nodes.iter().map(move |&b| demand.rtt(a, b))).max();
    let (election, heartbeat) = suggested_timeouts(slowest.unwrap_or_default(), demand.fsync);
    let place = |node: NodeId| &places[node.position()];
    Placement {
        regions: nodes.iter().map(|&region| demand.name(region).to_owned()).collect(),
        leader: demand.name(leader).to_owned(),
        write_ms: seen(Objective::Mean, leader, commit),
        worst_write_ms: seen(Objective::Worst, leader, commit),
        read_ms: seen(Objective::Mean, leader, confirm),
        score_ms: to_nanosecond(write * (1.0 - demand.reads) + read * demand.reads),
        after_failure_ms: aftermaths
            .iter()
            .map(|a| seen(demand.objective, a.leader, a.commit))
            .fold(0.0, f64::max),
        clients: demand.clients.iter().map(client).collect(),
        survives: quorum_survives(&quorum, place),
        availability: demand.availabilities.of_quorum(&quorum, place),
        election_timeout_ms: [election, election * 2].map(millis),
        heartbeat_ms: millis(heartbeat),
    }
}

fn places(demand: &Demand, nodes: &[usize]) -> Vec<Place> {
    let place = |(position, &region): (usize, &usize)| {
        let earlier = nodes[..position].iter().filter(|&&other| other == region).count();
        let zone = DEFAULT_ZONES[earlier % DEFAULT_ZONES.len()];
        Place { region: demand.name(region).to_owned(), zone: Some(zone.to_owned()) }
    };
    nodes.iter().enumerate().map(place).collect()
}

/// `leader` is a position in `nodes`, as is what `is_lost` takes. The others must be a quorum.
fn commit(
    demand: &Demand,
    nodes: &[usize],
    leader: usize,
    quorum: &Quorum,
    is_lost: &dyn Fn(usize) -> bool,
) -> Duration {
    let rtt = |node: NodeId| match node.position() {
        node if is_lost(node) => Duration::MAX,
        node if node == leader => Duration::ZERO,
        node => demand.rtt(nodes[leader], nodes[node]),
    };
    quorum.earliest(rtt).unwrap_or_default() + demand.fsync
}

/// Any survivor counts as a leader, even where the first outlives the failure: leadership stays
/// wherever an earlier election left it.
fn aftermaths(
    demand: &Demand,
    nodes: &[usize],
    places: &[Place],
    quorum: &Quorum,
) -> Vec<Aftermath> {
    let mut all = Vec::new();
    for failure in
        [Failure::Node, Failure::Zone, Failure::Region].into_iter().filter(|&f| f <= demand.survive)
    {
        for (failed, place) in places.iter().enumerate() {
            let (lost, takes): (_, &dyn Fn(usize) -> bool) = match failure {
                Failure::Node => (format!("a node in {}", place.region), &|node| node == failed),
                Failure::Zone => {
                    (format!("a zone of {}", place.region), &|node| places[node] == *place)
                }
                Failure::Region => (place.region.clone(), &|node| nodes[node] == nodes[failed]),
            };
            all.extend((0..nodes.len()).filter(|&node| !takes(node)).map(|leader| Aftermath {
                lost: lost.clone(),
                leader: nodes[leader],
                commit: commit(demand, nodes, leader, quorum, takes),
            }));
        }
    }
    all
}
