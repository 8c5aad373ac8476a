//! A running replica set.

use std::time::Duration;

use anyhow::Result;
use bson::{Document, doc};
use quorumbox_engine::live::Environment;
use quorumbox_model::cell::{Cell, NodeRole};
use quorumbox_netem::HostId;
use quorumbox_node::NodeId;

use super::formation::Formation;
use super::member::Member;
use super::pool::{self, Pool};
use super::program::Mongod;
use super::settings::Mongodb;
use crate::server::Ports;

pub(super) const SET_NAME: &str = "quorumbox";

/// What the clients of one cluster share.
pub(super) struct ReplicaSet {
    pub(super) mongod: Mongod,
    pub(super) settings: Mongodb,
    pub(super) formation: Formation,
    pub(super) ports: Ports,
    /// By node.
    pub(super) hosts: Vec<HostId>,
    /// How many connections a client keeps to the primary.
    pub(super) pool_size: usize,
    pub(super) deadline: Duration,
}

impl ReplicaSet {
    pub(super) fn new(mongod: Mongod, env: &Environment<'_>) -> Result<Self> {
        let (cell, settings) = (env.cell, *env.system.downcast::<Mongodb>());
        let ports = Ports::new(env, 1)?;
        Ok(Self {
            mongod,
            settings,
            formation: Formation::new(cell, config(&settings, cell, &ports)),
            ports,
            hosts: cell.topology.node_ids().map(|node| cell.topology.node_host(node)).collect(),
            // With room for bursts and slow commits.
            pool_size: (pool::in_flight(cell) * 2 + 8).min(pool::MAX_CONNECTIONS),
            deadline: cell.client.deadline,
        })
    }

    /// A new pool of connections from a host to a member.
    pub(super) fn reach(&self, from: HostId, node: NodeId) -> Member {
        Member { node, pool: Pool::new(self.ports.clone(), from, node, self.pool_size) }
    }

    /// The node that has this `host` in the configuration.
    pub(super) fn member(&self, host: &str) -> Option<NodeId> {
        self.ports.node_at(host.parse().ok()?)
    }
}

fn config(settings: &Mongodb, cell: &Cell, ports: &Ports) -> Document {
    let member = |&node: &NodeId| {
        doc! {
            "_id": node.position() as i32,
            "host": ports.advertised(node, 0).to_string(),
            "arbiterOnly": cell.topology.node(node).role == NodeRole::Witness,
        }
    };
    doc! {
        "_id": SET_NAME,
        "members": Vec::from_iter(cell.voters.iter().map(member)),
        "writeConcernMajorityJournalDefault": settings.majority_journals(),
        "settings": {
            "electionTimeoutMillis": settings.election_timeout.as_millis() as i32,
            "heartbeatIntervalMillis": settings.heartbeat.as_millis() as i32,
            "chainingAllowed": settings.chaining,
        },
    }
}
