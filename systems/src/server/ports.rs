//! The TCP ports of a cluster's nodes, and how a host connects to them.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use quorumbox_engine::live::Environment;
use quorumbox_netem::{HostId, Network, Port};
use quorumbox_node::NodeId;
use tokio::net::TcpStream;

/// Every node has the same number of ports. Port 0 is the one that clients use.
#[derive(Clone)]
pub struct Ports {
    network: Arc<Network>,
    /// By node, then by port, each with its advertised address.
    ports: Rc<[Vec<(Port, SocketAddr)>]>,
}

impl Ports {
    pub fn new(env: &Environment<'_>, count: usize) -> Result<Self> {
        let Environment { cell, network, .. } = env;
        let open = |host, number| -> Result<_> {
            let port =
                if number == 0 { network.port(host).clone() } else { network.add_port(host)? };
            let advertised = network.advertise(&port)?;
            Ok((port, advertised))
        };
        let of_node =
            |node| (0..count).map(|number| open(cell.topology.node_host(node), number)).collect();
        let ports = cell.topology.node_ids().map(of_node).collect::<Result<_>>()?;
        Ok(Self { network: network.clone(), ports })
    }

    fn port(&self, node: NodeId, port: usize) -> &Port {
        &self.ports[node.position()][port].0
    }

    /// What the node binds. No other node may learn it: on the relay, it is past every link.
    pub fn listen(&self, node: NodeId, port: usize) -> SocketAddr {
        self.port(node, port).listen_address()
    }

    /// What nodes must be told to dial. On the relay it is not the address that the node binds, and
    /// this process may not dial it.
    pub fn advertised(&self, node: NodeId, port: usize) -> SocketAddr {
        self.ports[node.position()][port].1
    }

    /// The node that advertises this address.
    pub fn node_at(&self, address: SocketAddr) -> Option<NodeId> {
        let advertises = |&node: &NodeId| {
            (0..self.ports[0].len()).any(|port| self.advertised(node, port) == address)
        };
        (0..self.ports.len()).map(NodeId::at).find(advertises)
    }

    /// What a client of ours on the host `from` dials.
    pub fn dial_address(&self, from: HostId, node: NodeId, port: usize) -> SocketAddr {
        self.port(node, port).dial_address(from)
    }

    /// Runs `work` so that the sockets which it makes are on `host`.
    pub fn enter<T>(&self, host: HostId, work: impl FnOnce() -> T) -> io::Result<T> {
        self.network.enter(host, work)
    }

    /// If this fails, nothing has reached the node.
    pub async fn connect(&self, from: HostId, node: NodeId, port: usize) -> io::Result<TcpStream> {
        self.start_connecting(from, node, port)?.await
    }

    /// The same, with the lack of a socket told apart as the outer error.
    pub fn start_connecting(
        &self,
        from: HostId,
        node: NodeId,
        port: usize,
    ) -> io::Result<impl Future<Output = io::Result<TcpStream>> + use<>> {
        self.network.dial(from, self.port(node, port))
    }
}
