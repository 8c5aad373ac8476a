//! The arithmetic of a cluster with a leader.

use std::time::Duration;

use quorumbox_node::NodeId;

use super::medians::Medians;
use super::quorum::{majority, majority_survives, nth_fastest};
use super::{Arithmetic, Availabilities};
use crate::cell::TalksTo;
use crate::results::millis;

/// With no known leader, the ideals are means over all the voters that could win.
pub(super) fn arithmetic(
    medians: &Medians<'_>,
    leader: Option<NodeId>,
    up: Availabilities,
) -> Arithmetic {
    let (topology, voters) = (&medians.cell.topology, &medians.cell.raft.voters);
    let leaders = leader.as_ref().map_or(&voters[..], std::slice::from_ref);
    let ideal = |site| {
        let writes = leaders
            .iter()
            .map(|&leader| to_leader(medians, site, leader) + commit(medians, leader));
        millis(writes.sum()) / leaders.len() as f64
    };
    let places: Vec<_> = voters.iter().map(|&id| &topology.node(id).place).collect();
    let quorum = majority(voters.len());
    Arithmetic {
        quorum,
        survives: majority_survives(&places),
        availability: up.of_quorum(&places, quorum),
        ideals_ms: (0..topology.clients.len()).map(ideal).collect(),
        copies: medians.copies(topology.node_host(leaders[0]), voters, |_| Duration::ZERO),
        leaderless: None,
    }
}

/// The leader's own copy is at a round trip of 0, and its sync runs beside the followers'.
fn commit(medians: &Medians<'_>, leader: NodeId) -> Duration {
    let (from, voters) = (medians.cell.topology.node_host(leader), &medians.cell.raft.voters);
    let copies = voters.iter().map(|&id| medians.rtt_to(from, id) + medians.sync[id.position()]);
    nth_fastest(&mut copies.collect::<Vec<_>>(), majority(voters.len()))
}

/// A site's round trip to the leader, through the member that forwards for it if there is one.
fn to_leader(medians: &Medians<'_>, site: usize, leader: NodeId) -> Duration {
    let topology = &medians.cell.topology;
    let forwards = topology.clients[site].talks_to != TalksTo::Leader;
    let member = medians.member_for(site, |_| true).filter(|_| forwards).unwrap_or(leader);
    medians.rtt_to(topology.client_host(site), member)
        + medians.rtt_to(topology.node_host(member), leader)
}
