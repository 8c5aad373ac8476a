//! Unmodified etcd as a cluster's nodes, driven over gRPC.

mod api;
mod client;
mod control;
mod grpc;
mod log;
mod program;

use std::cell::Cell;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::task::Context;

use anyhow::Result;
use quorumbox_netem::Port;
use quorumbox_node::{NodeId, Time};

pub use program::Etcd;

use crate::experiment::Input;
use crate::foreign::Server;
use crate::live::Site;
use crate::results;
use client::EtcdClient;
use control::Control;
use log::Log;

/// The id that etcd gave each node, once its log has said it.
#[derive(Clone)]
struct Roster(Rc<[Cell<Option<u64>>]>);

impl Roster {
    fn enrol(&self, node: NodeId, member: u64) {
        self.0[node.position()].set(Some(member));
    }

    fn member(&self, node: NodeId) -> Option<u64> {
        self.0[node.position()].get()
    }

    fn node(&self, member: u64) -> Option<NodeId> {
        self.0.iter().position(|id| id.get() == Some(member)).map(NodeId::at)
    }
}

pub struct EtcdCluster<'a> {
    etcd: &'a Etcd,
    site: Site<'a>,
    roster: Roster,
    peers: Vec<SocketAddr>,
    /// A new member asks the others, in the order of their URLs as text, whether it has been one
    /// before. Each that is itself still asking costs it a second, so this first one starts alone.
    founder: NodeId,
    /// Of each node's latest life.
    lives: Vec<Option<(Log, Control)>>,
    comparing: bool,
}

impl<'a> EtcdCluster<'a> {
    pub fn new(etcd: &'a Etcd, site: Site<'a>) -> Result<Self> {
        let topology = &site.cell.topology;
        let port = |node| site.network.add_port(topology.node_host(node));
        let ports: Vec<_> = topology.node_ids().map(port).collect::<Result<_, _>>()?;
        let peers: Vec<_> = ports.iter().map(Port::listen_address).collect();
        let founder = topology.node_ids().min_by_key(|node| peers[node.position()].to_string());
        Ok(Self {
            etcd,
            roster: Roster(topology.node_ids().map(|_| Cell::new(None)).collect()),
            peers,
            founder: founder.expect("a cluster has a node"),
            lives: topology.node_ids().map(|_| None).collect(),
            comparing: false,
            site,
        })
    }

    fn control(&mut self, node: NodeId) -> Option<&mut Control> {
        self.lives[node.position()].as_mut().map(|(_, control)| control)
    }
}

impl Server for EtcdCluster<'_> {
    type Transport = EtcdClient;

    fn transport(&self, site: usize) -> Result<EtcdClient> {
        Ok(EtcdClient::new(&self.site, site, self.roster.clone()))
    }

    fn prepare(&mut self, node: NodeId, folder: &Path, command: &mut Command) -> Result<()> {
        let Site { cell, network, .. } = &self.site;
        let address = network.listen_address(cell.topology.node_host(node));
        self.etcd.configure(command, &cell.raft, node, address, &self.peers);
        // etcd reads a log's path as a URL, which a name within its own folder survives.
        command.current_dir(folder);
        self.lives[node.position()] = Some((
            Log::new(folder.join(log::PIPE), node, self.roster.clone())?,
            Control::new(&self.site, node, self.roster.clone()),
        ));
        Ok(())
    }

    fn transfer(&mut self, leader: NodeId, heir: NodeId) {
        self.control(leader).into_iter().for_each(|control| control.move_leader(heir));
    }

    fn ask_status(&mut self, node: NodeId) {
        self.control(node).into_iter().for_each(Control::ask_status);
    }

    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()> {
        for (position, life) in self.lives.iter_mut().enumerate() {
            let Some((log, control)) = life else { continue };
            if NodeId::at(position) == self.founder || self.roster.member(self.founder).is_some() {
                log.open()?;
            }
            log.poll(cx, self.site.clock, inputs)?;
            control.poll(cx, self.site.clock.now(), self.comparing, inputs)?;
        }
        Ok(())
    }

    fn start_comparing(&mut self) {
        self.comparing = true;
    }

    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    fn describe(&self) -> results::Server {
        self.etcd.describe(&self.site.cell.raft)
    }
}
