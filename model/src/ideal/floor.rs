//! The least time that a write can take. A median below it means that some delay was not applied.
//!
//! The ideal will not do: it takes the median of a delay that varies, and the mean over key ranges
//! and possible leaders. This counts only constant delays, and takes the best case of all the rest.

use std::time::Duration;

use quorumbox_netem::{Delay, HostId};
use quorumbox_node::{NodeId, Quorum};

use crate::cell::{Cell, Disk, TalksTo};

/// For a write from `site`, with no fault in force.
pub fn under_leader(
    cell: &Cell,
    site: usize,
    leader: Option<NodeId>,
    quorum: &Quorum,
) -> Result<Duration, &'static str> {
    let leader = leader.ok_or("no node led when recording began")?;
    let (client, host) = (cell.topology.client_host(site), cell.topology.node_host(leader));
    let through = |member| rtt(cell, client, member) + rtt(cell, member, host);
    let to_leader = match cell.topology.clients[site].talks_to {
        TalksTo::Leader => through(host),
        TalksTo::Member(_) | TalksTo::Nearest => {
            members(cell, site).map(through).min().unwrap_or_default()
        }
    };
    Ok(to_leader + quorum.earliest(|node| durable_copy(cell, host, node)).unwrap_or_default())
}

/// The hosts that a site may ask. It moves on from the nearest after a timeout.
pub fn members(cell: &Cell, site: usize) -> impl Iterator<Item = HostId> {
    cell.client_policy(site).nodes.into_iter().map(|node| cell.topology.node_host(node))
}

pub fn durable_copy(cell: &Cell, from: HostId, node: NodeId) -> Duration {
    let sync = match &cell.topology.node(node).disk {
        Disk::Emulated(sync) => constant(sync),
        Disk::Real => Duration::ZERO,
    };
    rtt(cell, from, cell.topology.node_host(node)) + sync
}

pub fn rtt(cell: &Cell, a: HostId, b: HostId) -> Duration {
    let legs = [(a, b), (b, a)].map(|(from, to)| &cell.topology.links[from.0][to.0]);
    legs.iter().filter(|link| link.jitter.is_zero()).map(|link| constant(&link.delay)).sum()
}

fn constant(delay: &Delay) -> Duration {
    if delay.is_constant() { delay.median() } else { Duration::ZERO }
}
