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

use super::Timer;
use super::backend::{Backend, BackendFactory, Environment, Footprint, NO_SOCKET};
use super::control::{FromNode, Launch, Line, ToNode};
use super::readings::DiskTimes;
use crate::builtin::{self, BuiltIn, ClientOf, NodeConfig};
use crate::experiment::{Conditions, Input};

pub struct BuiltInFactory<S>(pub PhantomData<S>);

impl<S: BuiltIn> BackendFactory for BuiltInFactory<S> {
    fn backend<'a>(&'a self, env: Environment<'a>, _: &Path) -> Result<Box<dyn Backend + 'a>> {
        Ok(Box::new(BuiltInBackend::<S>::new(env)?))
    }

    fn footprint(&self) -> Footprint {
        Footprint::BUILT_IN
    }
}

struct BuiltInBackend<'a, S: BuiltIn> {
    env: Environment<'a>,
    nodes: Vec<NodeEnd>,
    clients: Vec<Connector<ClientOf<S>, Timer>>,
    outcomes: Vec<(OpId, Outcome)>,
    /// A client takes the lack of a socket for a dead node, which must not be measured as one.
    no_socket: Rc<Cell<Option<io::Error>>>,
}

struct NodeEnd {
    next_life: NodeConfig,
    line: Option<Line<ToNode, FromNode>>,
    /// Whether the clients have dialled it ahead of need, which they do when it first listens.
    dialled: bool,
    disk_times: DiskTimes,
}

impl<'a, S: BuiltIn> BuiltInBackend<'a, S> {
    fn new(env: Environment<'a>) -> Result<Self> {
        let topology = &env.cell.topology;
        for host in topology.hosts() {
            let user_timeout = builtin::stuck_after(topology, host);
            env.network
                .set_tcp_timeouts(host, TcpTimeouts { syn_interval: DIAL_INTERVAL, user_timeout });
        }
        let no_socket = Rc::new(Cell::new(None));
        let connector = |number| {
            let (network, here) = (env.network.clone(), topology.client_host(number));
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
            let config = env.system.downcast::<S>().client_config(env.cell, number);
            let client = builtin::client(config, env.cell, number, env.seed);
            Ok(Connector::new(
                builtin::client_id(number),
                client,
                env.clock.timer(Duration::ZERO)?,
                dial,
            ))
        };
        let clients = (0..topology.clients.len()).map(connector).collect::<Result<_>>()?;
        let end = |id| NodeEnd {
            next_life: NodeConfig::first(env.cell, id, env.seed),
            line: None,
            dialled: false,
            disk_times: DiskTimes::default(),
        };
        Ok(Self {
            nodes: topology.node_ids().map(end).collect(),
            clients,
            outcomes: Vec::new(),
            no_socket,
            env,
        })
    }

    fn tell(&mut self, node: NodeId, message: &ToNode) {
        if let Some(line) = &mut self.nodes[node.position()].line {
            line.send(message);
        }
    }

    fn tell_all(&mut self, message: &ToNode) {
        self.env.cell.topology.node_ids().for_each(|node| self.tell(node, message));
    }

    fn poll_node(&mut self, id: NodeId, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) {
        let end = &mut self.nodes[id.position()];
        while let Some(Poll::Ready(message)) = end.line.as_mut().map(|line| line.poll_next(cx)) {
            match message {
                None => end.line = None,
                Some(FromNode::Event(at, event)) => {
                    if matches!(event, Event::Role { .. })
                        && !std::mem::replace(&mut end.dialled, true)
                    {
                        self.clients.iter_mut().for_each(|client| client.connect([id]));
                    }
                    inputs.push((at, Input::Event(id, event)));
                }
                Some(FromNode::Status(status)) => {
                    inputs.push((self.env.clock.now(), Input::Status(id, status)))
                }
                Some(FromNode::DiskTimes(times)) => end.disk_times = times,
            }
        }
    }
}

impl<S: BuiltIn> Backend for BuiltInBackend<'_, S> {
    fn prepare(&mut self, node: NodeId, folder: &Path, conditions: &Conditions) -> Result<Command> {
        let Environment { cell, system, network, clock, spin, .. } = &self.env;
        let (end, here) = (&mut self.nodes[node.position()], cell.topology.node_host(node));
        let address = |peer| (peer, network.dial_address(here, cell.topology.node_host(peer)));
        let launch = Launch {
            life: end.next_life.clone(),
            protocol_config: postcard::to_stdvec(&system.downcast::<S>().node_config(cell))?,
            conditions: conditions.clone(),
            clock: *clock,
            spin: *spin,
            listen: network.listen_address(here),
            peers: cell.topology.node_ids().map(address).collect(),
        };
        end.next_life.number += 1;
        let (ours, theirs) = UnixStream::pair()?;
        end.line.insert(Line::new(ours)?).send(&ToNode::Launch(Box::new(launch)));

        let mut command = super::this_program()?;
        command.args(["node", system.name()]).arg(folder).stdin(OwnedFd::from(theirs));
        Ok(command)
    }

    fn impose(&mut self, node: NodeId, conditions: &Conditions) {
        self.tell(node, &ToNode::Impose(Box::new(conditions.clone())));
    }

    fn command(&mut self, node: NodeId, command: node::Command) {
        self.tell(node, &ToNode::Command(command));
    }

    fn ask_status(&mut self, node: NodeId) {
        self.tell(node, &ToNode::AskStatus);
    }

    fn submit(&mut self, site: usize, id: OpId, request: Request) {
        self.clients[site].submit(id, request);
    }

    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()> {
        for client in &mut self.clients {
            client.poll_outcomes(cx, &mut self.outcomes);
            let now = self.env.clock.now();
            inputs.extend(
                self.outcomes.drain(..).map(|(id, outcome)| (now, Input::Outcome(id, outcome))),
            );
        }
        self.env.cell.topology.node_ids().for_each(|id| self.poll_node(id, cx, inputs));
        self.no_socket.take().map_or(Ok(()), Err).context(NO_SOCKET)
    }

    fn start_timing_disks(&mut self) {
        self.tell_all(&ToNode::StartTimingDisk);
    }

    fn stop_timing_disks(&mut self) {
        self.tell_all(&ToNode::AskDiskTimes);
    }

    fn disk_times(&mut self) -> Vec<DiskTimes> {
        self.nodes.iter_mut().map(|end| std::mem::take(&mut end.disk_times)).collect()
    }
}
