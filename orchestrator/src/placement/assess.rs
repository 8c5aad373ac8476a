//! The figures of one placement, by the arithmetic that `predict` and runs use.

use std::cmp::Ordering;
use std::time::Duration;

use quorumbox_model::cell::Place;
use quorumbox_model::ideal::{quorum_survives, suggested_timeouts};
use quorumbox_model::predict::to_nanosecond;
use quorumbox_model::results::{Survives, millis};
use quorumbox_node::{NodeId, Quorum};
use serde::Serialize;

use super::{Criteria, FailureDomain, Objective, ReadMode};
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

/// The commit time after one failure, with one of the survivors as leader.
struct FailureCase {
    lost: String,
    leader: usize,
    commit: Duration,
}

/// `nodes` has each node's region, the leader's first. It must survive the required failure.
pub(super) fn assess(criteria: &Criteria, nodes: &[usize]) -> Placement {
    let places = places(criteria, nodes);
    let (leader, quorum) = (nodes[0], Quorum::majority((0..nodes.len()).map(NodeId::at)));
    let commit = commit(criteria, nodes, 0, &quorum, &|_| false);
    let confirm = if criteria.read_mode == ReadMode::Lease {
        Duration::ZERO
    } else {
        commit - criteria.fsync
    };
    let latency_ms = |objective, leader, wait| {
        to_nanosecond(criteria.client_rtt_ms(leader, objective) + millis(wait))
    };
    let [write, read] = [commit, confirm].map(|wait| latency_ms(criteria.objective, leader, wait));
    let failure_cases = failure_cases(criteria, nodes, &places, &quorum);
    let client = |&(region, share): &(usize, f64)| {
        let write = |after: &&FailureCase| criteria.rtt(region, after.leader) + after.commit;
        let worst = failure_cases.iter().max_by_key(write).expect("some node can fail");
        ClientFigures {
            region: criteria.name(region).to_owned(),
            share,
            write_ms: millis(criteria.rtt(region, leader) + commit),
            worst_case: WorstCase {
                write_ms: millis(write(&worst)),
                lost: worst.lost.clone(),
                leader: criteria.name(worst.leader).to_owned(),
            },
        }
    };
    let slowest = nodes.iter().flat_map(|&a| nodes.iter().map(move |&b| criteria.rtt(a, b))).max();
    let (election, heartbeat) = suggested_timeouts(slowest.unwrap_or_default(), criteria.fsync);
    let place = |node: NodeId| &places[node.position()];
    Placement {
        regions: nodes.iter().map(|&region| criteria.name(region).to_owned()).collect(),
        leader: criteria.name(leader).to_owned(),
        write_ms: latency_ms(Objective::Mean, leader, commit),
        worst_write_ms: latency_ms(Objective::Worst, leader, commit),
        read_ms: latency_ms(Objective::Mean, leader, confirm),
        score_ms: to_nanosecond(write * (1.0 - criteria.reads) + read * criteria.reads),
        after_failure_ms: failure_cases
            .iter()
            .map(|a| latency_ms(criteria.objective, a.leader, a.commit))
            .fold(0.0, f64::max),
        clients: criteria.clients.iter().map(client).collect(),
        survives: quorum_survives(&quorum, place),
        availability: criteria.availabilities.of_quorum(&quorum, place),
        election_timeout_ms: [election, election * 2].map(millis),
        heartbeat_ms: millis(heartbeat),
    }
}

fn places(criteria: &Criteria, nodes: &[usize]) -> Vec<Place> {
    let place = |(position, &region): (usize, &usize)| {
        let earlier = nodes[..position].iter().filter(|&&other| other == region).count();
        let zone = DEFAULT_ZONES[earlier % DEFAULT_ZONES.len()];
        Place { region: criteria.name(region).to_owned(), zone: Some(zone.to_owned()) }
    };
    nodes.iter().enumerate().map(place).collect()
}

/// `leader` and the argument of `is_lost` are indexes into `nodes`. The survivors must be a quorum.
fn commit(
    criteria: &Criteria,
    nodes: &[usize],
    leader: usize,
    quorum: &Quorum,
    is_lost: &dyn Fn(usize) -> bool,
) -> Duration {
    let rtt = |node: NodeId| match node.position() {
        node if is_lost(node) => Duration::MAX,
        node if node == leader => Duration::ZERO,
        node => criteria.rtt(nodes[leader], nodes[node]),
    };
    quorum.earliest(rtt).unwrap_or_default() + criteria.fsync
}

/// Every survivor counts as a possible leader, even if the first leader survives, since an earlier
/// election may have moved the leadership.
fn failure_cases(
    criteria: &Criteria,
    nodes: &[usize],
    places: &[Place],
    quorum: &Quorum,
) -> Vec<FailureCase> {
    let mut all = Vec::new();
    for failure in [FailureDomain::Node, FailureDomain::Zone, FailureDomain::Region]
        .into_iter()
        .filter(|&f| f <= criteria.survive)
    {
        for (failed, place) in places.iter().enumerate() {
            let (lost, is_lost): (_, &dyn Fn(usize) -> bool) = match failure {
                FailureDomain::Node => {
                    (format!("a node in {}", place.region), &|node| node == failed)
                }
                FailureDomain::Zone => {
                    (format!("a zone of {}", place.region), &|node| places[node] == *place)
                }
                FailureDomain::Region => {
                    (place.region.clone(), &|node| nodes[node] == nodes[failed])
                }
            };
            all.extend((0..nodes.len()).filter(|&node| !is_lost(node)).map(|leader| FailureCase {
                lost: lost.clone(),
                leader: nodes[leader],
                commit: commit(criteria, nodes, leader, quorum, is_lost),
            }));
        }
    }
    all
}
