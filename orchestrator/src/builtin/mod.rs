//! How a cell becomes built-in nodes and clients. Node processes and the simulator both start here.

mod disk;
mod shaper;

use std::time::Duration;

use quorumbox_netem::{HostId, rng};
use quorumbox_node::host::{Host, HostConfig};
use quorumbox_node::leaderless::{self, Leaderless};
use quorumbox_node::live::{CLIENT_STUCK_AFTER, PEER_STUCK_AFTER};
use quorumbox_node::raft::Raft;
use quorumbox_node::storage::{StorageError, Store};
use quorumbox_node::{Client, ClientId, NodeId, Protocol, Time};
use serde::{Deserialize, Serialize};

pub use disk::DiskModel;

use crate::cell::{self, Cell, System, Topology};
use crate::experiment::Conditions;

/// A protocol that quorumbox implements itself.
pub trait BuiltIn: Protocol {
    fn node_config(cell: &Cell) -> Self::Config;

    fn client_config(cell: &Cell, site: usize) -> <Self::Client as Client>::Config;
}

impl BuiltIn for Raft {
    fn node_config(cell: &Cell) -> Self::Config {
        cell.raft.clone()
    }

    fn client_config(_: &Cell, _: usize) {}
}

impl BuiltIn for Leaderless {
    fn node_config(cell: &Cell) -> Self::Config {
        let System::Leaderless(config) = &cell.system else { panic!("the cell is not leaderless") };
        config.clone()
    }

    fn client_config(cell: &Cell, site: usize) -> leaderless::ClientConfig {
        let store = Self::node_config(cell);
        let region_of = |id| &cell.topology.node(id).place.region;
        let local = store
            .nodes
            .iter()
            .find(|node| *region_of(node.id) == cell.topology.clients[site].place.region);
        // In a region with no nodes, a client counts the nearest node's region as its own.
        let home = local
            .unwrap_or_else(|| &store.nodes[cell.topology.nodes_by_nearness(site)[0].position()]);
        leaderless::ClientConfig { region: home.region, store }
    }
}

/// How long a host waits for a connection that it dialled to move, before it dials another.
pub fn stuck_after(topology: &Topology, host: HostId) -> Duration {
    topology.node_on(host).map_or(CLIENT_STUCK_AFTER, |_| PEER_STUCK_AFTER)
}

pub fn client_id(site: usize) -> ClientId {
    ClientId(u32::try_from(site).expect("a cell has few client sites"))
}

pub fn client<P: BuiltIn>(cell: &Cell, site: usize, seed: u64) -> P::Client {
    let rng = rng(seed, &format!("client {site}"));
    P::Client::new(client_id(site), P::client_config(cell, site), cell.client_policy(site), rng)
}

/// One life of one node: all that it needs, beside its protocol's settings, in order to start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Life {
    pub id: NodeId,
    pub node: cell::Node,
    pub seed: u64,
    /// How many lives the node has had before. Each draws its own random numbers.
    pub number: u32,
}

impl Life {
    pub fn first(cell: &Cell, id: NodeId, seed: u64) -> Self {
        Self { id, node: cell.topology.node(id).clone(), seed, number: 0 }
    }

    fn rng(&self, purpose: &str) -> quorumbox_netem::Rng {
        rng(self.seed, &format!("{} life {} {purpose}", self.id, self.number))
    }

    pub fn boot<P: Protocol>(
        &self,
        config: P::Config,
        store: &mut impl Store,
        host_config: HostConfig,
        now: Time,
    ) -> Result<Host<P>, StorageError> {
        Host::recover(self.id, config, self.rng("protocol"), store, host_config, now)
    }

    /// `own_sync` is how long the node's disk takes when no fault has changed it.
    pub fn disk(&self, own_sync: quorumbox_netem::Delay) -> DiskModel {
        DiskModel::new(own_sync, self.rng("disk"))
    }

    /// Puts a host under the conditions that do not concern its disk.
    pub fn impose<P: Protocol>(&self, conditions: &Conditions, host: &mut Host<P>, now: Time) {
        host.set_clock(now, conditions.clock);
        let rng = self.rng(&format!("messages from {}", now.0));
        host.set_shaper(shaper::for_node(
            self.node.service.clone(),
            conditions.messages.clone(),
            rng,
        ));
    }
}
