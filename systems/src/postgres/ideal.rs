//! Which standbys a commit waits for, how long that takes, and which losses Patroni survives.

use std::time::Duration;

use quorumbox_model::cell::{Cell, Disk, NodeRole};
use quorumbox_model::ideal::{Ideal, Medians, floor, quorum_survives};
use quorumbox_model::results::{Availabilities, DurableCopy, millis};
use quorumbox_node::{NodeId, Quorum};

use super::settings::{Postgres, SynchronousCommit};

/// The node that creates the database.
pub(super) fn first_primary(cell: &Cell) -> NodeId {
    cell.leader.unwrap_or_else(|| cell.members(&[NodeRole::Full])[0])
}

/// The standbys that may be synchronous or promoted, by their round trip plus their sync.
pub(super) fn nearest_standbys(cell: &Cell, primary: NodeId) -> Vec<NodeId> {
    let topology = &cell.topology;
    let mut standbys = cell.members(&[NodeRole::Full]);
    standbys.retain(|&node| node != primary);
    standbys.sort_by_cached_key(|&node| {
        let sync = match &topology.node(node).disk {
            Disk::Emulated(sync) => sync.median(),
            Disk::Real => Duration::ZERO,
        };
        topology.rtt(topology.node_host(primary), topology.node_host(node)) + sync
    });
    standbys
}

impl Postgres {
    /// Patroni makes do with as many synchronous standbys as there are.
    pub(super) fn standby_count(&self, cell: &Cell) -> usize {
        self.synchronous_standbys.min(cell.members(&[NodeRole::Full]).len().saturating_sub(1))
    }

    /// The synchronous standbys that Patroni is made to choose before anything is measured.
    pub(super) fn chosen_standbys(&self, cell: &Cell, primary: NodeId) -> Vec<NodeId> {
        let mut standbys = nearest_standbys(cell, primary);
        standbys.truncate(self.synchronous_standbys);
        standbys
    }

    /// The nodes that a commit waits for.
    pub(super) fn awaited(&self, cell: &Cell, primary: NodeId) -> Vec<NodeId> {
        match self.synchronous_commit {
            SynchronousCommit::Off => Vec::new(),
            SynchronousCommit::Local => vec![primary],
            _ => [vec![primary], self.chosen_standbys(cell, primary)].concat(),
        }
    }

    /// The syncs before `node` acknowledges a commit. They run in turn, because the primary sends
    /// only what it has flushed.
    fn syncs(&self, primary: NodeId, node: NodeId, sync: impl Fn(NodeId) -> Duration) -> Duration {
        let own = node != primary && self.synchronous_commit != SynchronousCommit::RemoteWrite;
        sync(primary) + if own { sync(node) } else { Duration::ZERO }
    }

    /// The nodes that must be up for writes to go on, after a failover if need be.
    fn needed_to_write(&self, cell: &Cell, primary: NodeId) -> Quorum {
        let etcd = Quorum::majority(cell.members(&[NodeRole::Full, NodeRole::Witness]));
        let promotable = match self.synchronous_standbys {
            0 => nearest_standbys(cell, primary),
            _ => self.chosen_standbys(cell, primary),
        };
        // With no standby of its choice, strict mode waits for any standby at all.
        let waits = self.strict && self.synchronous_commit > SynchronousCommit::Local;
        let databases = cell.members(&[NodeRole::Full, NodeRole::Learner]);
        etcd.and(Quorum::at_least(1, promotable.into_iter().chain([primary])))
            .and(Quorum::at_least(if waits { 2 } else { 0 }, databases))
    }
}

pub(super) fn ideal(
    postgres: &Postgres,
    medians: &Medians<'_>,
    primary: NodeId,
    up: Availabilities,
) -> Ideal {
    let (cell, topology) = (medians.cell, &medians.cell.topology);
    let place = |node| &topology.node(node).place;
    let copy = |node: NodeId| DurableCopy {
        node: node.to_string(),
        place: place(node).to_string(),
        rtt_ms: millis(medians.rtt_to(topology.node_host(primary), node)),
        sync_ms: millis(postgres.syncs(primary, node, |node| medians.sync[node.position()])),
    };
    let nodes = [primary].into_iter().chain(nearest_standbys(cell, primary));
    let mut copies: Vec<_> = nodes.map(copy).collect();
    let quorum = postgres.awaited(cell, primary).len();
    copies[..quorum].sort_by(|a, b| a.arrival_ms().total_cmp(&b.arrival_ms()));
    let commit_ms = copies[..quorum].last().map_or(0.0, DurableCopy::arrival_ms);
    let write_ms = |site| millis(medians.rtt_to(topology.client_host(site), primary)) + commit_ms;
    let needed = postgres.needed_to_write(cell, primary);
    Ideal {
        quorum,
        survives: quorum_survives(&needed, place),
        availability: up.of_overlapping(&needed, place),
        write_ms: (0..topology.clients.len()).map(write_ms).collect(),
        copies,
        quorums: None,
    }
}

/// It holds whichever standbys are synchronous.
pub(super) fn floor(
    postgres: &Postgres,
    cell: &Cell,
    site: usize,
    primary: Option<NodeId>,
) -> Result<Duration, &'static str> {
    let to_primary = floor::under_leader(cell, site, primary, &Quorum::at_least(0, []))?;
    let primary = primary.expect("there is no floor without a leader");
    let host = |node| cell.topology.node_host(node);
    let sync = |node| floor::durable_copy(cell, host(node), node);
    let copy =
        |node| floor::rtt(cell, host(primary), host(node)) + postgres.syncs(primary, node, sync);
    let needed = postgres.awaited(cell, primary).len();
    let commit = Quorum::at_least(needed, cell.members(&[NodeRole::Full])).earliest(copy);
    Ok(to_primary + commit.unwrap_or_default())
}
