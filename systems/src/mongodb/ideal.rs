//! What a write concern waits for, and which failures it outlives.

use std::time::Duration;

use quorumbox_model::cell::{Cell, Disk, NodeRole};
use quorumbox_model::ideal::{Ideal, Medians, Quantiles, floor, leader};
use quorumbox_model::results::Availabilities;
use quorumbox_netem::Delay;
use quorumbox_node::{NodeId, Quorum};

use super::settings::{Mongodb, WriteConcern};

/// An arbiter raises the majority, but holds no copy that could count toward it.
pub(super) fn write_quorum(concern: WriteConcern, cell: &Cell) -> Quorum {
    let data_nodes = cell.members(&[NodeRole::Full]);
    let needed = match concern {
        WriteConcern::Majority => Quorum::majority_size(cell.size()).min(data_nodes.len()),
        WriteConcern::Nodes(nodes) => nodes.into(),
    };
    Quorum::at_least(needed, data_nodes)
}

/// Writes need their copies, and a majority of votes for a primary. With at most one arbiter,
/// whichever needs more nodes implies the other.
fn availability_quorum(concern: WriteConcern, cell: &Cell) -> Quorum {
    let (copies, votes) = (write_quorum(concern, cell), Quorum::majority(cell.voters.clone()));
    if copies.size() >= votes.size() { copies } else { votes }
}

pub(super) fn ideal(
    settings: &Mongodb,
    medians: &Medians<'_>,
    primary: Option<NodeId>,
    up: Availabilities,
) -> Ideal {
    let (cell, concern) = (medians.cell, settings.write_concern);
    let mut in_memory = Medians::new(cell, &[], &mut Quantiles::default());
    in_memory.sync.fill(Duration::ZERO);
    let medians = if settings.journal { medians } else { &in_memory };

    let quorum = write_quorum(concern, cell);
    let needed = quorum.size();
    // A number of nodes must include the primary, however slow its disk is.
    let own_copy = primary.filter(|_| concern != WriteConcern::Majority);
    let awaited = quorum.and(Quorum::at_least(own_copy.iter().len(), own_copy));
    let Ideal { write_ms, .. } = leader::ideal(medians, &awaited, primary, up);

    let data_nodes = cell.members(&[NodeRole::Full]);
    let from = cell.topology.node_host(primary.unwrap_or(data_nodes[0]));
    let mut copies = medians.copies(from, &data_nodes, |_| Duration::ZERO);
    let own = own_copy.and_then(|own| copies.iter().position(|copy| copy.node == own.to_string()));
    if let Some(own) = own.filter(|&own| own >= needed) {
        copies[needed - 1..=own].rotate_right(1);
    }
    let available = leader::ideal(medians, &availability_quorum(concern, cell), primary, up);
    Ideal { quorum: needed, write_ms, copies, ..available }
}

pub(super) fn floor(
    settings: &Mongodb,
    cell: &Cell,
    site: usize,
    primary: Option<NodeId>,
) -> Result<Duration, &'static str> {
    let to_primary = floor::under_leader(cell, site, primary, &Quorum::at_least(0, []))?;
    let primary = primary.expect("there is no floor without a leader").position();
    let delays = least_delays(cell, settings.chaining);
    let copy = |node: NodeId| {
        let sync = match &cell.topology.node(node).disk {
            Disk::Emulated(sync) if settings.journal => constant(sync),
            _ => Duration::ZERO,
        };
        delays[primary][node.position()] + sync + delays[node.position()][primary]
    };
    let quorum = write_quorum(settings.write_concern, cell);
    Ok(to_primary + quorum.earliest(copy).unwrap_or_default())
}

/// One way, from node to node. A chain through other secondaries can beat the direct link.
fn least_delays(cell: &Cell, chaining: bool) -> Vec<Vec<Duration>> {
    let topology = &cell.topology;
    let direct = |from, to| {
        let link = &topology.links[topology.node_host(from).0][topology.node_host(to).0];
        if from != to && link.jitter.is_zero() { constant(&link.delay) } else { Duration::ZERO }
    };
    let row = |from| topology.node_ids().map(|to| direct(from, to)).collect();
    let mut delays: Vec<Vec<_>> = topology.node_ids().map(row).collect();
    for via in cell.members(&[NodeRole::Full]).into_iter().filter(|_| chaining) {
        let onward = delays[via.position()].clone();
        for row in &mut delays {
            let first = row[via.position()];
            row.iter_mut().zip(&onward).for_each(|(best, rest)| *best = (first + *rest).min(*best));
        }
    }
    delays
}

fn constant(delay: &Delay) -> Duration {
    if delay.is_constant() { delay.median() } else { Duration::ZERO }
}
