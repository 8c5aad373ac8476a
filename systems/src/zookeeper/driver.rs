//! How the engine starts an ensemble's nodes, and gets its clients.

use std::path::Path;

use anyhow::Result;
use quorumbox_model::results;
use quorumbox_netem::HostId;
use quorumbox_node::NodeId;

use super::Reads;
use super::client::ZookeeperClient;
use super::ensemble::Ensemble;
use super::program::JVM_FILES;
use crate::server::{Driver, NodeSetup};

impl Driver for Ensemble<'_> {
    type Client = ZookeeperClient;

    fn node(&self, node: NodeId, _: &Path) -> Result<NodeSetup> {
        let own = [("zoo.cfg", self.config(node)), ("data/myid", self.server_id(node).to_string())];
        let files = JVM_FILES.map(|(name, text)| (name, text.to_owned())).into_iter().chain(own);
        Ok(NodeSetup {
            files: files.map(|(name, text)| (name.into(), text)).collect(),
            before: self.shared.start_order.iter().filter_map(|order| order.wait(node)).collect(),
            programs: vec![self.installation.server("./zoo.cfg")],
            ..NodeSetup::default()
        })
    }

    fn client(&self, from: HostId, to: NodeId) -> ZookeeperClient {
        ZookeeperClient::new(self.shared.clone(), from, to)
    }

    fn reads_locally(&self) -> bool {
        self.shared.settings.reads == Reads::Local
    }

    fn describe(&self) -> results::Server {
        let version = Some(self.installation.version.clone());
        let flags = ["# zoo.cfg".to_owned()].into_iter().chain(self.timing()).collect();
        results::Server { version, flags }
    }
}
