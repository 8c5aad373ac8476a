//! The backend for quorumbox's own protocols: this program as the nodes, and their own clients.

use std::cell::Cell;
use std::io;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::{Context as _, Result};
use quorumbox_netem::{HostId, TcpTimeouts};
use quorumbox_node::live::{Connector, DIAL_INTERVAL, Dial};
use quorumbox_node::{self as node, Event, NodeId, OpId, Outcome, Request, Time};
use tokio::net::TcpSocket;

use super::backend::{Backend, BackendFactory, Environment, Footprint, NO_SOCKET};
use super::channel::{Channel, FromNode, Launch, ToNode};
use super::clock::Timer;
use super::processes::this_program;
use super::readings::DiskTimes;
use crate::builtin::{self, BuiltIn, ClientOf, NodeConfig, Shutdown};
use crate::experiment::{Conditions, Input};

pub struct BuiltInFactory<S>(pub PhantomData<S>);

impl<S: BuiltIn> BackendFactory for BuiltInFactory<S> {
    fn backend<'a>(&'a self, env: Environment<'a>, _: &Path) -> Result<Box<dyn Backend + 'a>> {
        let topology = &env.cell.topology;
        for host in topology.hosts() {
            let user_timeout = builtin::stuck_after(topology, host);
            env.network
                .set_tcp_timeouts(host, TcpTimeouts { syn_interval: DIAL_INTERVAL, user_timeout });
        }
        let no_socket = Rc::new(Cell::new(None));
        let connector = |site| {
            let (network, here) = (env.network.clone(), topology.client_host(site));
            let no_socket = no_socket.clone();
            let dial: Dial =
                Box::new(move |node| match network.enter(here, TcpSocket::new_v4).flatten() {
                    Ok(socket) => Ok((socket, network.dial_address(here, HostId(node.position())))),
                    Err(error) => {
                        let kind = error.kind();
                        no_socket.set(Some(error));
                        Err(kind.into())
                    }
                });
            let config = env.system.downcast::<S>().client_config(env.cell, site);
            let client = builtin::client(config, env.cell, site, env.seed);
            let timer = env.clock.timer(Duration::ZERO)?;
            Ok(Connector::new(builtin::client_id(site), client, timer, dial))
        };
        let clients = (0..topology.clients.len()).map(connector).collect::<Result<_>>()?;
        let handle = |id| NodeHandle {
            next_config: NodeConfig::first(env.cell, id, env.seed),
            channel: None,
            dialled: false,
            disk_times: DiskTimes::default(),
        };
        let nodes = topology.node_ids().map(handle).collect();
        Ok(Box::new(BuiltInBackend::<S> { env, nodes, clients, outcomes: Vec::new(), no_socket }))
    }

    fn footprint(&self) -> Footprint {
        Footprint::BUILT_IN
    }
}

struct BuiltInBackend<'a, S: BuiltIn> {
    env: Environment<'a>,
    nodes: Vec<NodeHandle>,
    clients: Vec<Connector<ClientOf<S>, Timer>>,
    outcomes: Vec<(OpId, Outcome)>,
    /// A client treats a failure to open a socket as a dead node. The error is kept here so that it
    /// fails the run and does not distort the results.
    no_socket: Rc<Cell<Option<io::Error>>>,
}

struct NodeHandle {
    next_config: NodeConfig,
    channel: Option<Channel<ToNode, FromNode>>,
    /// Whether the clients have connected to it, which they do as soon as it first listens.
    dialled: bool,
    disk_times: DiskTimes,
}

impl<S: BuiltIn> BuiltInBackend<'_, S> {
    fn send(&mut self, node: NodeId, message: &ToNode) {
        if let Some(channel) = &mut self.nodes[node.position()].channel {
            channel.send(message);
        }
    }

    fn broadcast(&mut self, message: &ToNode) {
        self.env.cell.topology.node_ids().for_each(|node| self.send(node, message));
    }

    fn poll_node(&mut self, id: NodeId, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) {
        let handle = &mut self.nodes[id.position()];
        while let Some(Poll::Ready(message)) =
            handle.channel.as_mut().map(|channel| channel.poll_next(cx))
        {
            match message {
                None => handle.channel = None,
                Some(FromNode::Event(at, event)) => {
                    if matches!(event, Event::Role { .. })
                        && !std::mem::replace(&mut handle.dialled, true)
                    {
                        self.clients.iter_mut().for_each(|client| client.connect([id]));
                    }
                    inputs.push((at, Input::Event(id, event)));
                }
                Some(FromNode::Status(status)) => {
                    inputs.push((self.env.clock.now(), Input::Status(id, status)))
                }
                Some(FromNode::DiskTimes(times)) => handle.disk_times = times,
            }
        }
    }
}

impl<S: BuiltIn> Backend for BuiltInBackend<'_, S> {
    fn prepare(&mut self, node: NodeId, folder: &Path, conditions: &Conditions) -> Result<Command> {
        let Environment { cell, system, network, clock, spin, .. } = &self.env;
        let (handle, here) = (&mut self.nodes[node.position()], cell.topology.node_host(node));
        let address = |peer| (peer, network.dial_address(here, cell.topology.node_host(peer)));
        let launch = Launch {
            config: handle.next_config.clone(),
            protocol_config: postcard::to_stdvec(&system.downcast::<S>().node_config(cell))?,
            conditions: conditions.clone(),
            clock: *clock,
            spin: *spin,
            handover_limit: Shutdown::handover_limit(*system),
            listen: network.listen_address(here),
            peers: cell.topology.node_ids().map(address).collect(),
        };
        handle.next_config.incarnation += 1;
        let (ours, theirs) = UnixStream::pair()?;
        handle.channel.insert(Channel::new(ours)?).send(&ToNode::Launch(Box::new(launch)));

        let mut command = this_program()?;
        command.args(["node", system.name()]).arg(folder).stdin(OwnedFd::from(theirs));
        Ok(command)
    }

    fn set_conditions(&mut self, node: NodeId, conditions: &Conditions) {
        self.send(node, &ToNode::SetConditions(Box::new(conditions.clone())));
    }

    fn command(&mut self, node: NodeId, command: node::Command) {
        self.send(node, &ToNode::Command(command));
    }

    fn ask_status(&mut self, node: NodeId) {
        self.send(node, &ToNode::AskStatus);
    }

    fn submit(&mut self, site: usize, id: OpId, request: Request) {
        self.clients[site].submit(id, request);
    }

    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()> {
        for client in &mut self.clients {
            client.poll_outcomes(cx, &mut self.outcomes);
            let now = self.env.clock.now();
            let outcomes = self.outcomes.drain(..);
            inputs.extend(outcomes.map(|(id, outcome)| (now, Input::Outcome(id, outcome))));
        }
        self.env.cell.topology.node_ids().for_each(|id| self.poll_node(id, cx, inputs));
        self.no_socket.take().map_or(Ok(()), Err).context(NO_SOCKET)
    }

    fn start_timing_disks(&mut self) {
        self.broadcast(&ToNode::StartTimingDisk);
    }

    fn stop_timing_disks(&mut self) {
        self.broadcast(&ToNode::AskDiskTimes);
    }

    fn disk_times(&mut self) -> Vec<DiskTimes> {
        self.nodes.iter_mut().map(|handle| std::mem::take(&mut handle.disk_times)).collect()
    }
}
