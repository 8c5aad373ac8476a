//! How the engine starts a cluster's nodes, and gets its clients.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use quorumbox_engine::live::{Backend, BackendFactory, Environment, Footprint};
use quorumbox_model::cell::NodeRole;
use quorumbox_model::results;
use quorumbox_netem::HostId;
use quorumbox_node::NodeId;

use super::client::PostgresClient;
use super::cluster::Cluster;
use super::config::DATA_DIR;
use super::connection::Route;
use super::programs::Programs;
use crate::server::{self, Driver, NodeSetup, driver_backend};

impl BackendFactory for Programs {
    fn backend<'a>(&'a self, env: Environment<'a>, folder: &Path) -> Result<Box<dyn Backend + 'a>> {
        let cluster = Rc::new(Cluster::new(&env, self.bin_dir(), folder)?);
        driver_backend(PostgresDriver { programs: self, cluster }, &env, folder)
    }

    fn programs(&self) -> Vec<(&Path, &str)> {
        [&self.postgres, &self.patroni, &self.etcd].map(|it| (&*it.path, &*it.version)).into()
    }

    /// Passwords would not help, since whoever writes to Patroni's etcd sets `archive_command`.
    fn loopback_refusal(&self) -> Option<&str> {
        (!self.trusts_local_users).then_some(
            "any user of the host could connect as the superuser, and run programs as you. Use the \
             packet engine or, if the host has no other users, add --trust-local-users",
        )
    }

    /// A node is three servers, and a site has a pool of connections.
    fn footprint(&self) -> Footprint {
        Footprint { files_per_node: 16, files_per_site: 200, weight: 8.0, ..server::FOOTPRINT }
    }
}

struct PostgresDriver<'a> {
    programs: &'a Programs,
    cluster: Rc<Cluster>,
}

impl Driver for PostgresDriver<'_> {
    type Client = PostgresClient;

    fn node(&self, node: NodeId, folder: &Path) -> Result<NodeSetup> {
        // The process id in a killed server's lock file may by now be another process's.
        let _ = std::fs::remove_file(folder.join(DATA_DIR).join("postmaster.pid"));
        let config = &self.cluster.config;
        let patroni = self.programs.patroni(&config.patroni_file(node));
        let etcd = self.programs.etcd().args(config.etcd_flags(node));
        let programs = match config.role(node) {
            // Patroni stops first, since it needs etcd to give up the leader key.
            NodeRole::Full => vec![patroni, etcd],
            NodeRole::Witness => vec![etcd],
            NodeRole::Learner => vec![patroni],
        };
        Ok(NodeSetup { programs, refuses_root: true, ..NodeSetup::default() })
    }

    fn client(&self, from: HostId, to: NodeId) -> PostgresClient {
        let route = Route { ports: self.cluster.config.ports.clone(), from, to };
        PostgresClient::new(self.cluster.clone(), route)
    }

    fn describe(&self) -> results::Server {
        let version = Some(self.programs.version());
        results::Server { version, flags: self.cluster.config.describe() }
    }
}
