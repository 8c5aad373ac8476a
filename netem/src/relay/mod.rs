//! The relay engine: a port on loopback for each directed link, whose connections are carried to
//! the server through the [`Stream`](crate::Stream) model. One thread serves all networks.

mod advertised;
mod connection;
mod endpoint;
mod flow;
mod network;
mod owners;
#[cfg(target_os = "linux")]
mod procfs;

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use mio::event::Event;
use mio::net::TcpListener;
use mio::{Registry, Token};

use crate::conditions::SharedConditions;
use crate::now;
use crate::worker::{Service, Worker, watch};
use connection::{Connection, Path};
use network::Handshakes;
pub(crate) use network::RelayNetwork;

const CONNECTIONS_PER_TICK: usize = 16;
const READ_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub(crate) struct Relay {
    listeners: HashMap<Id, Listener>,
    /// Each with its deadline in `deadlines`.
    connections: HashMap<Id, (Connection, Option<Duration>)>,
    deadlines: BTreeSet<(Duration, Id)>,
    last_id: Id,
    networks: usize,
    buffer: Box<[u8]>,
}

/// Identifies a listener or a connection, and is never reused.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Id(usize);

impl Id {
    fn token(self, side: usize) -> Token {
        Token(2 * self.0 + side)
    }

    fn with_side(token: Token) -> (Self, usize) {
        (Self(token.0 / 2), token.0 % 2)
    }
}

/// The socket that one host dials to reach one port of another.
struct Listener {
    socket: TcpListener,
    path: Path,
    server: SocketAddr,
    handshakes: Handshakes,
}

impl Relay {
    pub(crate) fn start() -> io::Result<Worker<Self>> {
        let buffer = vec![0; READ_BYTES].into();
        Worker::spawn("relay", |_| Ok(Self { buffer, ..Self::default() }))
    }

    fn new_id(&mut self) -> Id {
        self.last_id.0 += 1;
        self.last_id
    }

    fn add_listener(&mut self, listener: Listener, registry: &Registry) -> io::Result<()> {
        let id = self.new_id();
        watch(registry, &listener.socket, id.token(0))?;
        self.listeners.insert(id, listener);
        Ok(())
    }

    fn add_connection(
        &mut self,
        open: impl FnOnce(Id) -> io::Result<Connection>,
    ) -> io::Result<()> {
        let id = self.new_id();
        self.connections.insert(id, (open(id)?, None));
        self.schedule(id, Some(Duration::ZERO));
        Ok(())
    }

    fn accept(&mut self, listener: Id, registry: &Registry) {
        while let Some(Listener { socket, path, server, handshakes }) =
            self.listeners.get(&listener)
        {
            let (path, server, handshakes) = (path.clone(), *server, handshakes.clone());
            let added = socket.accept().and_then(|(socket, dialler)| {
                let watcher = handshakes.lock().remove(&dialler.port());
                self.add_connection(|id| {
                    let connection = Connection::dial(id, path.clone(), socket, server, registry)?;
                    Ok(connection.with_watcher(watcher))
                })
            });
            match added.map_err(|error| error.kind()) {
                Ok(()) | Err(ErrorKind::ConnectionAborted | ErrorKind::Interrupted) => {}
                Err(ErrorKind::WouldBlock) => return,
                Err(_) => return path.conditions.lock().stats.overflowed += 1,
            }
        }
    }

    fn schedule(&mut self, id: Id, at: Option<Duration>) {
        let Some((_, deadline)) = self.connections.get_mut(&id) else { return };
        if let Some(old) = std::mem::replace(deadline, at) {
            self.deadlines.remove(&(old, id));
        }
        self.deadlines.extend(at.map(|at| (at, id)));
    }

    fn serve(&mut self, id: Id, registry: &Registry) {
        let Some((connection, _)) = self.connections.get_mut(&id) else { return };
        connection.advance(&mut self.buffer, registry);
        if connection.is_over() {
            self.schedule(id, None);
            self.connections.remove(&id);
        } else {
            let deadline = connection.deadline();
            self.schedule(id, deadline);
        }
    }

    /// Returns a network's sockets, so that the caller's thread closes them.
    fn remove(&mut self, network: &SharedConditions) -> (Vec<Listener>, Vec<Connection>) {
        self.networks -= 1;
        let listeners = self.listeners.extract_if(|_, it| it.path.conditions.is(network));
        let listeners = listeners.map(|(_, listener)| listener).collect();
        let connections = self.connections.extract_if(|_, (it, _)| it.path.conditions.is(network));
        let connections = connections.map(|(_, (connection, _))| connection).collect();
        self.deadlines.retain(|(_, id)| self.connections.contains_key(id));
        (listeners, connections)
    }
}

impl Service for Relay {
    fn ready(&mut self, event: &Event, registry: &Registry) {
        let (id, side) = Id::with_side(event.token());
        if let Some((connection, _)) = self.connections.get_mut(&id) {
            connection.on_event(side, event);
            self.serve(id, registry);
        } else {
            self.accept(id, registry);
        }
    }

    fn tick(&mut self, registry: &Registry) -> Option<Duration> {
        for _ in 0..CONNECTIONS_PER_TICK {
            match self.deadlines.first() {
                Some(&(at, id)) if at <= now() => self.serve(id, registry),
                _ => break,
            }
        }
        self.deadlines.first().map(|(at, _)| *at)
    }

    fn networks(&self) -> usize {
        self.networks
    }
}
