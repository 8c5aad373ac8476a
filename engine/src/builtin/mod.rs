//! Builds a cell's built-in nodes and clients, for both node processes and the simulator.

mod disk;
mod shaper;
mod shutdown;

use std::time::Duration;

pub use disk::DiskModel;
use quorumbox_model::cell::{self, Cell, Disk, Topology};
use quorumbox_model::system::System;
use quorumbox_netem::{Delay, HostId, Rng, rng};
use quorumbox_node::host::Host;
use quorumbox_node::live::{CLIENT_STUCK_AFTER, PEER_STUCK_AFTER};
use quorumbox_node::storage::{JournalConfig, StorageError, Store};
use quorumbox_node::{Client, ClientId, NodeId, Protocol, Time};
use serde::{Deserialize, Serialize};
use shaper::RandomShaper;
pub(crate) use shutdown::Shutdown;

use crate::experiment::Conditions;

/// A system whose nodes are a [`Protocol`], and so run both as processes and in the simulator.
pub trait BuiltIn: System {
    type Protocol: Protocol;

    fn node_config(&self, cell: &Cell) -> <Self::Protocol as Protocol>::Config;

    fn client_config(&self, cell: &Cell, site: usize) -> <ClientOf<Self> as Client>::Config;

    fn invariants() -> Option<Box<dyn Invariants<Self::Protocol>>> {
        None
    }
}

pub type ClientOf<S> = <<S as BuiltIn>::Protocol as Protocol>::Client;

/// Checks the state inside the nodes, as only a simulation can.
pub trait Invariants<P> {
    fn node_started(&mut self, node: NodeId);

    /// Called after each of a node's turns.
    fn check(&mut self, node: &P) -> Result<(), Violation>;
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Violation(pub String);

/// How long a host lets an outgoing connection stall before it reconnects.
pub fn stuck_after(topology: &Topology, host: HostId) -> Duration {
    topology.node_on(host).map_or(CLIENT_STUCK_AFTER, |_| PEER_STUCK_AFTER)
}

pub fn client_id(site: usize) -> ClientId {
    ClientId(u32::try_from(site).expect("a cell has few client sites"))
}

pub fn client<C: Client>(config: C::Config, cell: &Cell, site: usize, seed: u64) -> C {
    C::new(client_id(site), config, cell.client_policy(site), rng(seed, &format!("client {site}")))
}

/// What a node needs in order to start, apart from its protocol's settings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeConfig {
    pub id: NodeId,
    pub node: cell::Node,
    pub seed: u64,
    /// How many times the node has started before. Each incarnation draws its own random numbers.
    pub incarnation: u32,
}

impl NodeConfig {
    pub fn first(cell: &Cell, id: NodeId, seed: u64) -> Self {
        Self { id, node: cell.topology.node(id).clone(), seed, incarnation: 0 }
    }

    /// Changing the label changes the results of every seed.
    fn rng(&self, purpose: &str) -> Rng {
        rng(self.seed, &format!("{} life {} {purpose}", self.id, self.incarnation))
    }

    pub fn boot<P: Protocol>(
        &self,
        config: P::Config,
        store: &mut impl Store,
        journal: JournalConfig,
        now: Time,
    ) -> Result<Host<P>, StorageError> {
        Host::recover(self.id, config, self.rng("protocol"), store, journal, now)
    }

    /// `real_sync` is the sync time to emulate if the node's disk is configured as real.
    pub fn disk(&self, real_sync: Duration) -> DiskModel {
        let own_sync = match &self.node.disk {
            Disk::Emulated(sync) => sync.clone(),
            Disk::Real => Delay::Constant(real_sync),
        };
        DiskModel::new(own_sync, self.rng("disk"))
    }

    /// Applies the clock and message conditions. The caller applies the disk's.
    pub fn set_conditions<P: Protocol>(
        &self,
        conditions: &Conditions,
        host: &mut Host<P>,
        now: Time,
    ) {
        host.set_clock(now, conditions.clock);
        let rng = self.rng(&format!("messages from {}", now.0));
        let (service, faults) = (self.node.service.clone(), conditions.messages.clone());
        let is_needed = service.is_some() || faults.is_some();
        host.set_shaper(is_needed.then(|| Box::new(RandomShaper { service, faults, rng }) as _));
    }
}
