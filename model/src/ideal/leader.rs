//! The ideal of a system in which one leader commits each write.

use std::time::Duration;

use quorumbox_node::{NodeId, Quorum};

use super::Ideal;
use super::medians::Medians;
use super::survival::quorum_survives;
use crate::cell::{Cell, TalksTo};
use crate::results::{Availabilities, millis};

/// With no known leader, the latencies are means over all the voters that could win.
pub fn ideal(
    medians: &Medians<'_>,
    quorum: &Quorum,
    leader: Option<NodeId>,
    up: Availabilities,
) -> Ideal {
    let Cell { topology, voters, .. } = medians.cell;
    let leaders = possible_leaders(medians.cell, leader);
    let write_ms = |site| {
        let write = |&leader| to_leader(medians, site, leader) + commit(medians, quorum, leader);
        millis(leaders.iter().map(write).sum()) / leaders.len() as f64
    };
    let place = |node| &topology.node(node).place;
    Ideal {
        quorum: quorum.size(),
        survives: quorum_survives(quorum, place),
        availability: up.of_quorum(quorum, place),
        write_ms: (0..topology.clients.len()).map(write_ms).collect(),
        copies: medians.copies(topology.node_host(leaders[0]), voters, |_| Duration::ZERO),
        quorums: None,
    }
}

pub fn possible_leaders(cell: &Cell, known: Option<NodeId>) -> Vec<NodeId> {
    known.map_or_else(|| cell.voters.clone(), |leader| vec![leader])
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
    let forwards = medians.cell.topology.clients[site].talks_to != TalksTo::Leader;
    medians.member_for(site, |_| true).filter(|_| forwards).unwrap_or(leader)
}
