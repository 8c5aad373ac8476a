//! A running etcd cluster.

use std::path::Path;
use std::task::Context;

use anyhow::Result;
use quorumbox_engine::experiment::Input;
use quorumbox_engine::live::Environment;
use quorumbox_model::results;
use quorumbox_node::raft::Config;
use quorumbox_node::{NodeId, ReadMode, Time};

use super::PEER_PORT;
use super::client::EtcdClient;
use super::control::Control;
use super::log::{self, Log};
use super::member_ids::MemberIds;
use super::program::Program;
use crate::server::{NodeSetup, Ports, Server};

pub(super) struct EtcdCluster<'a> {
    program: &'a Program,
    config: &'a Config,
    env: Environment<'a>,
    ids: MemberIds,
    ports: Ports,
    /// A new member asks the others, in the order of their URLs as text, whether it has been one
    /// before. Each that is itself still asking costs it a second, so this first one starts alone.
    first_node: NodeId,
    /// For each node's current process.
    nodes: Vec<Option<(Log, Control)>>,
    comparing: bool,
}

impl<'a> EtcdCluster<'a> {
    pub(super) fn new(
        program: &'a Program,
        config: &'a Config,
        env: Environment<'a>,
    ) -> Result<Self> {
        let topology = &env.cell.topology;
        let ports = Ports::new(&env, 2)?;
        let url = |&node: &NodeId| ports.advertised(node, PEER_PORT).to_string();
        let first_node = topology.node_ids().min_by_key(url);
        Ok(Self {
            program,
            config,
            ids: MemberIds::new(topology.nodes.len()),
            ports,
            first_node: first_node.expect("a cluster has a node"),
            nodes: topology.node_ids().map(|_| None).collect(),
            comparing: false,
            env,
        })
    }

    fn control(&mut self, node: NodeId) -> Option<&mut Control> {
        self.nodes[node.position()].as_mut().map(|(_, control)| control)
    }
}

impl Server for EtcdCluster<'_> {
    type Transport = EtcdClient;

    fn transport(&self, site: usize) -> Result<EtcdClient> {
        Ok(EtcdClient::new(&self.env, &self.ports, site, self.ids.clone(), self.reads_locally()))
    }

    fn reads_locally(&self) -> bool {
        self.config.reads == ReadMode::Local
    }

    fn prepare(&mut self, node: NodeId, folder: &Path) -> Result<NodeSetup> {
        let program = self.program.member(self.config, self.env.cell, node, &self.ports);
        self.nodes[node.position()] = Some((
            Log::new(folder.join(log::PIPE), node, self.ids.clone())?,
            Control::new(&self.env, &self.ports, node, self.ids.clone()),
        ));
        Ok(NodeSetup { programs: vec![program], ..NodeSetup::default() })
    }

    fn transfer(&mut self, leader: NodeId, successor: NodeId) {
        self.control(leader).into_iter().for_each(|control| control.move_leader(successor));
    }

    fn ask_status(&mut self, node: NodeId) {
        self.control(node).into_iter().for_each(Control::ask_status);
    }

    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()> {
        for (position, node) in self.nodes.iter_mut().enumerate() {
            let Some((log, control)) = node else { continue };
            if NodeId::at(position) == self.first_node || self.ids.member(self.first_node).is_some()
            {
                log.open()?;
            }
            log.poll(cx, self.env.clock, inputs)?;
            control.poll(cx, self.env.clock.now(), self.comparing, inputs)?;
        }
        Ok(())
    }

    fn start_comparing(&mut self) {
        self.comparing = true;
    }

    fn describe(&self) -> results::Server {
        self.program.describe(self.config, self.env.cell)
    }
}
