//! The TCP ports of a cluster's nodes, and how a host connects to them.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use quorumbox_engine::live::Environment;
use quorumbox_netem::{HostId, Network, Port};
use quorumbox_node::NodeId;
use tokio::net::{TcpSocket, TcpStream};

/// Every node has the same number of ports. Port 0 is the one that clients use.
#[derive(Clone)]
pub struct Ports {
    network: Arc<Network>,
    /// By node, then by port.
    ports: Rc<[Vec<Port>]>,
}

impl Ports {
    pub fn new(env: &Environment<'_>, count: usize) -> Result<Self> {
        let of_node = |node| {
            let host = env.cell.topology.node_host(node);
            let more = (1..count).map(|_| env.network.add_port(host));
            std::iter::once(Ok(env.network.port(host).clone())).chain(more).collect()
        };
        let ports = env.cell.topology.node_ids().map(of_node).collect::<Result<_, _>>()?;
        Ok(Self { network: env.network.clone(), ports })
    }

    /// What the node binds.
    pub fn listen(&self, node: NodeId, port: usize) -> SocketAddr {
        self.ports[node.position()][port].listen_address()
    }

    /// What other nodes must be told to dial. It is not always the address that the node binds.
    pub fn advertised(&self, node: NodeId, port: usize) -> SocketAddr {
        self.listen(node, port)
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
        self.ports[node.position()][port].dial_address(from)
    }

    /// Runs `work` so that the sockets which it makes are on `host`.
    pub fn enter<T>(&self, host: HostId, work: impl FnOnce() -> T) -> io::Result<T> {
        self.network.enter(host, work)
    }

    pub async fn connect(&self, from: HostId, node: NodeId, port: usize) -> io::Result<TcpStream> {
        let socket = self.enter(from, TcpSocket::new_v4)??;
        let stream = socket.connect(self.dial_address(from, node, port)).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}
