//! How the engine starts a replica set, and gets its clients.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use quorumbox_engine::live::{Backend, BackendFactory, Environment, Footprint};
use quorumbox_model::results;
use quorumbox_netem::HostId;
use quorumbox_node::NodeId;

use super::client::Client;
use super::program::Mongod;
use super::replica_set::{ReplicaSet, SET_NAME};
use super::settings::Mongodb;
use crate::server::{self, Driver, NodeSetup, driver_backend};

impl BackendFactory for Mongod {
    fn backend<'a>(&'a self, env: Environment<'a>, folder: &Path) -> Result<Box<dyn Backend + 'a>> {
        driver_backend(Rc::new(ReplicaSet::new(self.clone(), &env)?), &env, folder)
    }

    fn programs(&self) -> Vec<(&Path, &str)> {
        vec![(&self.path, &self.version)]
    }

    /// A site has a pool of connections, and a member takes about 240 MB.
    fn footprint(&self) -> Footprint {
        Footprint { files_per_site: 200, weight: 8.0, trial_weight: 16.0, ..server::FOOTPRINT }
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
