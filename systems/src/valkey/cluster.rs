//! One cluster: its nodes' configuration files, and its clients.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::Environment;
use quorumbox_model::cell::Cell;
use quorumbox_model::results;
use quorumbox_netem::HostId;
use quorumbox_node::NodeId;

use super::client::ValkeyClient;
use super::connection::{Nodes, SENTINEL_PORT, SERVER_PORT};
use super::control::Observed;
use super::program::Program;
use super::sentinel::MASTER_NAME;
use super::settings::{AppendFsync, Valkey};
use super::{data_nodes, sentinel_quorum};
use crate::server::{self, Driver, NodeSetup, Ports};

pub(super) struct ValkeyDriver<'a> {
    program: &'a Program,
    cell: &'a Cell,
    settings: &'a Valkey,
    first_master: NodeId,
    nodes: Rc<Nodes>,
    observed: Rc<Observed>,
}

impl<'a> ValkeyDriver<'a> {
    pub(super) fn new(program: &'a Program, env: &Environment<'a>) -> Result<Self> {
        let (cell, data) = (env.cell, data_nodes(env.cell));
        let hosts = cell.topology.node_ids().map(|node| cell.topology.node_host(node)).collect();
        Ok(Self {
            program,
            cell,
            settings: env.system.downcast(),
            first_master: cell.leader.unwrap_or(data[0]),
            nodes: Rc::new(Nodes { ports: Ports::new(env, 2)?, hosts, data }),
            observed: Rc::new(Observed::new(matches!(env.script, Script::Trials(_)))),
        })
    }

    /// As a configuration file writes it.
    fn address(&self, node: NodeId, port: usize) -> String {
        let address = self.nodes.ports.advertised(node, port);
        format!("{} {}", address.ip(), address.port())
    }

    /// `prefix` begins the keys that say how others reach this port.
    fn listener(&self, node: NodeId, port: usize, prefix: &str) -> Vec<String> {
        let ports = &self.nodes.ports;
        let (listen, advertised) = (ports.listen(node, port), ports.advertised(node, port));
        vec![
            format!("bind {}", listen.ip()),
            format!("port {}", listen.port()),
            // It would refuse every other host of the emulated network.
            "protected-mode no".to_owned(),
            format!("{prefix}announce-ip {}", advertised.ip()),
            format!("{prefix}announce-port {}", advertised.port()),
        ]
    }

    fn server_settings(&self) -> Vec<String> {
        let Valkey { appendfsync, min_replicas_to_write, min_replicas_max_lag, .. } = self.settings;
        let mut lines: Vec<_> = match appendfsync {
            AppendFsync::Off => &["appendonly no"][..],
            AppendFsync::No => &["appendonly yes", "appendfsync no"],
            AppendFsync::Everysec => &["appendonly yes", "appendfsync everysec"],
            AppendFsync::Always => &["appendonly yes", "appendfsync always"],
        }
        .iter()
        .map(|&line| line.to_owned())
        .collect();
        lines.extend([
            format!("min-replicas-to-write {min_replicas_to_write}"),
            format!("min-replicas-max-lag {}", min_replicas_max_lag.as_secs()),
            // Without it, a new master waits 5 s for further replicas even when all have connected.
            format!("repl-diskless-sync-max-replicas {}", self.nodes.data.len() - 1),
        ]);
        lines
    }

    fn sentinel_settings(&self, master_address: &str) -> Vec<String> {
        let Valkey { down_after, failover_timeout, .. } = self.settings;
        let quorum = sentinel_quorum(self.cell);
        vec![
            format!("sentinel monitor {MASTER_NAME} {master_address} {quorum}"),
            format!("sentinel down-after-milliseconds {MASTER_NAME} {}", down_after.as_millis()),
            format!("sentinel failover-timeout {MASTER_NAME} {}", failover_timeout.as_millis()),
        ]
    }

    fn server_config(&self, node: NodeId) -> Vec<String> {
        let mut lines = self.listener(node, SERVER_PORT, "replica-");
        lines.extend(self.server_settings());
        if node != self.first_master {
            lines.push(format!("replicaof {}", self.address(self.first_master, SERVER_PORT)));
        }
        lines
    }

    /// It lists the replicas and the other Sentinels. Until it had discovered them, which takes up
    /// to 10 s, a Sentinel could not fail over.
    fn sentinel_config(&self, node: NodeId) -> Vec<String> {
        let id = |node: NodeId| format!("{:040}", node.position() + 1);
        let mut lines = self.listener(node, SENTINEL_PORT, "sentinel ");
        lines.push(format!("sentinel myid {}", id(node)));
        lines.extend(self.sentinel_settings(&self.address(self.first_master, SERVER_PORT)));
        for &replica in self.nodes.data.iter().filter(|&&other| other != self.first_master) {
            let address = self.address(replica, SERVER_PORT);
            lines.push(format!("sentinel known-replica {MASTER_NAME} {address}"));
        }
        for &peer in self.cell.voters.iter().filter(|&&other| other != node) {
            let address = self.address(peer, SENTINEL_PORT);
            lines.push(format!("sentinel known-sentinel {MASTER_NAME} {address} {}", id(peer)));
        }
        lines
    }
}

impl Driver for ValkeyDriver<'_> {
    type Client = ValkeyClient;

    /// Sentinel rewrites both files, so a node restarts in the role that it last had.
    fn node(&self, node: NodeId, _: &Path) -> Result<NodeSetup> {
        let mut setup = NodeSetup::default();
        let mut add = |file: &str, lines: Vec<String>, flags: &[&str]| {
            setup.files.push((file.into(), lines.join("\n") + "\n"));
            setup.programs.push(server::Program::new(&self.program.path).args([file]).args(flags));
        };
        if self.nodes.data.contains(&node) {
            add("valkey.conf", self.server_config(node), &[]);
        }
        add("sentinel.conf", self.sentinel_config(node), &["--sentinel"]);
        Ok(setup)
    }

    fn client(&self, from: HostId, to: NodeId) -> ValkeyClient {
        ValkeyClient::new(&self.nodes, &self.observed, self.settings, from, to)
    }

    fn describe(&self) -> results::Server {
        let Valkey { wait, wait_timeout, .. } = *self.settings;
        let mut lines = vec!["# valkey.conf".to_owned()];
        lines.extend(self.server_settings());
        lines.push("# sentinel.conf".to_owned());
        lines.extend(self.sentinel_settings("MASTER_HOST 6379"));
        if wait > 0 {
            lines.push(format!("# after each write: WAIT {wait} {}", wait_timeout.as_millis()));
        }
        results::Server { version: Some(self.program.version.clone()), flags: lines }
    }
}
