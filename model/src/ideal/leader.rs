//! The ideal of a system in which one leader commits each write.

use std::time::Duration;

use quorumbox_node::{NodeId, Quorum};

use super::Ideal;
use super::medians::Medians;
use super::survival::quorum_survives;
use crate::cell::{Cell, NodeRole, TalksTo};
use crate::results::{Availabilities, millis};

/// With no known leader, the latencies are means over all the nodes that could win.
pub fn ideal(
    medians: &Medians<'_>,
    quorum: &Quorum,
    leader: Option<NodeId>,
    up: Availabilities,
) -> Ideal {
    let (cell, topology) = (medians.cell, &medians.cell.topology);
    let leaders = possible_leaders(cell, leader);
    let write_ms = |site| {
        let write = |&leader| to_leader(medians, site, leader) + commit(medians, quorum, leader);
        millis(leaders.iter().map(write).sum()) / leaders.len() as f64
    };
    let place = |node| &topology.node(node).place;
    let mut copies = cell.members(&[NodeRole::Full]);
    // Witnesses alone may be a quorum, but none of them can lead it.
    let with_a_leader = quorum.clone().and(Quorum::at_least(1, copies.iter().copied()));
    let counts = |node: &NodeId| quorum.thresholds().any(|(_, nodes)| nodes.contains(node));
    copies.extend(cell.members(&[NodeRole::Witness]).into_iter().filter(counts));
    Ideal {
        quorum: quorum.size(),
        survives: quorum_survives(&with_a_leader, place),
        availability: up.of_quorum(quorum, place),
        write_ms: (0..topology.clients.len()).map(write_ms).collect(),
        copies: medians.copies(topology.node_host(leaders[0]), &copies, |_| Duration::ZERO),
        quorums: None,
    }
}

pub fn possible_leaders(cell: &Cell, known: Option<NodeId>) -> Vec<NodeId> {
    known.map_or_else(|| cell.members(&[NodeRole::Full]), |leader| vec![leader])
}

/// The leader's own copy is at a round trip of 0, and its sync runs beside the followers'.
fn commit(medians: &Medians<'_>, quorum: &Quorum, leader: NodeId) -> Duration {
    let from = medians.cell.topology.node_host(leader);
    let durable = |node| medians.rtt_to(from, node) + medians.sync[node.position()];
    quorum.earliest(durable).unwrap_or_default()
}

/// A site's round trip to the leader, through the member that forwards for it if there is one.
fn to_leader(medians: &Medians<'_>, site: usize, leader: NodeId) -> Duration {
    let topology = &medians.cell.topology;
    let member = member_asked(medians, site, leader);
    medians.rtt_to(topology.client_host(site), member)
        + medians.rtt_to(topology.node_host(member), leader)
}

pub fn member_asked(medians: &Medians<'_>, site: usize, leader: NodeId) -> NodeId {
    let topology = &medians.cell.topology;
    let forwards = topology.clients[site].talks_to != TalksTo::Leader;
    let serves = |node| topology.node(node).role != NodeRole::Witness;
    medians.member_for(site, serves).filter(|_| forwards).unwrap_or(leader)
}
