//! The least time that a write can take. A median below it means that some delay was not applied.
//!
//! The ideal will not do: it takes the median of a delay that varies, and the mean over key ranges
//! and possible leaders. This counts only constant delays, and takes the best case of all the rest.

use std::time::Duration;

use quorumbox_netem::{Delay, HostId};
use quorumbox_node::leaderless::{Config, Coordinator};
use quorumbox_node::{Consistency, NodeId};

use crate::cell::{Cell, Disk, System, TalksTo};
use crate::predict::quorum::{majority, nth_fastest};

/// For a write from `site`, with no fault in force.
pub(super) fn under_leader(cell: &Cell, site: usize, leader: NodeId) -> Duration {
    let (client, host) = (cell.topology.client_host(site), cell.topology.node_host(leader));
    let through = |member| rtt(cell, client, member) + rtt(cell, member, host);
    let to_leader = match cell.topology.clients[site].talks_to {
        TalksTo::Leader => through(host),
        TalksTo::Member(_) | TalksTo::Nearest => least(members(cell, site).map(through)),
    };
    let copy = |&node: &NodeId| match cell.system {
        // Before 3.4.21 and 3.5.5, a lone etcd answers while its sync is under way.
        System::Etcd if cell.size() == 1 => Duration::ZERO,
        _ => durable_copy(cell, host, node),
    };
    let mut copies: Vec<_> = cell.raft.voters.iter().map(copy).collect();
    to_leader + nth_fastest(&mut copies, majority(cell.size()))
}

/// The same for a key whose replicas are the nearest nodes.
pub(super) fn leaderless(cell: &Cell, site: usize, store: &Config) -> Duration {
    let needed = match store.w {
        Consistency::Count(count) => count.into(),
        Consistency::Quorum => majority(store.replicas),
        Consistency::All => store.replicas,
        // A region may hold a single replica of a key.
        Consistency::LocalQuorum | Consistency::EachQuorum => 1,
    };
    let client = cell.topology.client_host(site);
    let through = |coordinator| {
        let copies = store.nodes.iter().map(|node| durable_copy(cell, coordinator, node.id));
        rtt(cell, client, coordinator) + nth_fastest(&mut copies.collect::<Vec<_>>(), needed)
    };
    match store.coordinator {
        Coordinator::Client => through(client),
        Coordinator::Node => least(members(cell, site).map(through)),
    }
}

/// The hosts that a site may ask. It moves on from the nearest after a timeout.
fn members(cell: &Cell, site: usize) -> impl Iterator<Item = HostId> {
    cell.client_policy(site).nodes.into_iter().map(|node| cell.topology.node_host(node))
}

fn durable_copy(cell: &Cell, from: HostId, node: NodeId) -> Duration {
    let sync = match &cell.topology.node(node).disk {
        Disk::Emulated(sync) => constant(sync),
        Disk::Real => Duration::ZERO,
    };
    rtt(cell, from, cell.topology.node_host(node)) + sync
}

fn rtt(cell: &Cell, a: HostId, b: HostId) -> Duration {
    let legs = [(a, b), (b, a)].map(|(from, to)| &cell.topology.links[from.0][to.0]);
    legs.iter().filter(|link| link.jitter.is_zero()).map(|link| constant(&link.delay)).sum()
}

fn constant(delay: &Delay) -> Duration {
    if delay.is_constant() { delay.median() } else { Duration::ZERO }
}

fn least(times: impl Iterator<Item = Duration>) -> Duration {
    times.min().expect("a site has a member to ask")
}
