//! A running replica set.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use bson::{Document, doc};
use quorumbox_engine::live::Environment;
use quorumbox_model::cell::{Cell, NodeRole};
use quorumbox_model::results;
use quorumbox_netem::HostId;
use quorumbox_node::NodeId;

use super::client::Client;
use super::formation::Formation;
use super::pool;
use super::program::Mongod;
use super::settings::Mongodb;
use crate::server::{Driver, NodeSetup, Ports};

const SET_NAME: &str = "quorumbox";

/// What the clients of one cluster share.
pub(super) struct ReplicaSet {
    mongod: Mongod,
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

impl Driver for Rc<ReplicaSet> {
    type Client = Client;

    fn node(&self, node: NodeId, _: &Path) -> Result<NodeSetup> {
        let programs = vec![self.mongod.member(SET_NAME, self.ports.listen(node, 0))];
        Ok(NodeSetup { programs, ..NodeSetup::default() })
    }

    fn client(&self, from: HostId, to: NodeId) -> Client {
        Client::new(self.clone(), from, to)
    }

    /// Lines for `mongosh`, and the options of a connection string.
    fn describe(&self) -> results::Server {
        let Mongodb { journal, election_timeout, heartbeat, chaining, .. } = self.settings;
        let (level, journals) =
            (self.settings.read_concern.level(), self.settings.majority_journals());
        let w = String::from(self.settings.write_concern);
        let flags = vec![
            "config = rs.conf();".to_owned(),
            format!("config.settings.electionTimeoutMillis = {};", election_timeout.as_millis()),
            format!("config.settings.heartbeatIntervalMillis = {};", heartbeat.as_millis()),
            format!("config.settings.chainingAllowed = {chaining};"),
            format!("config.writeConcernMajorityJournalDefault = {journals};"),
            "rs.reconfig(config);".to_owned(),
            format!(
                "// Connect with ?w={w}&journal={journal}&readConcernLevel={level}&retryWrites=false"
            ),
        ];
        results::Server { version: Some(self.mongod.version.clone()), flags }
    }
}
