//! One network's handle on the relay.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use mio::net::TcpListener;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;

use super::advertised::{Advertised, Target};
use super::connection::{Connection, Path};
use super::owners::Owners;
use super::{Listener, Relay};
use crate::conditions::SharedConditions;
use crate::worker::Worker;
use crate::{HostId, loopback};

/// Dropping it closes the network's sockets.
pub(crate) struct RelayNetwork {
    relay: Arc<Worker<Relay>>,
    conditions: SharedConditions,
    handshakes: Handshakes,
    owners: Owners,
    refused: Arc<AtomicU64>,
    /// `None` until a port is advertised.
    advertising: Mutex<Option<Advertising>>,
}

struct Advertising {
    worker: Worker<Advertised>,
    /// The host of each port behind an advertised one.
    hosts: HashMap<u16, HostId>,
}

/// The diallers in this process that wait to hear how their handshake ends, by their own port.
#[derive(Clone, Default)]
pub(super) struct Handshakes(Arc<Mutex<HashMap<u16, oneshot::Sender<()>>>>);

impl Handshakes {
    pub(super) fn lock(&self) -> MutexGuard<'_, HashMap<u16, oneshot::Sender<()>>> {
        self.0.lock().expect("nothing panics under the lock")
    }
}

impl RelayNetwork {
    pub(crate) fn new(relay: Arc<Worker<Relay>>, conditions: SharedConditions) -> Self {
        relay.call(|relay, _| relay.networks += 1);
        Self {
            relay,
            conditions,
            handshakes: Handshakes::default(),
            owners: Owners::default(),
            refused: Arc::default(),
            advertising: Mutex::default(),
        }
    }

    fn path(&self, from: HostId, to: HostId) -> Path {
        Path { conditions: self.conditions.clone(), hosts: [from, to] }
    }

    /// For each host, the address at which it reaches `server`, which is on `to`.
    pub(crate) fn open(&self, to: HostId, server: SocketAddr) -> io::Result<Vec<SocketAddr>> {
        let mut addresses = vec![server; self.conditions.hosts()];
        let mut listeners = Vec::new();
        for from in (0..addresses.len()).map(HostId).filter(|from| *from != to) {
            let (socket, path, handshakes) =
                (listen()?, self.path(from, to), self.handshakes.clone());
            addresses[from.0] = socket.local_addr()?;
            listeners.push(Listener { socket, path, server, handshakes });
        }
        self.relay.call(|relay, registry| {
            listeners.into_iter().try_for_each(|listener| relay.add_listener(listener, registry))
        })?;
        Ok(addresses)
    }

    /// One address at which every host's processes reach `server`, which is on `host`.
    pub(crate) fn advertise(&self, host: HostId, server: SocketAddr) -> io::Result<SocketAddr> {
        let mut advertising = self.advertising();
        let Advertising { worker, hosts } = match &mut *advertising {
            Some(advertising) => advertising,
            none => none.insert(self.start_advertising()?),
        };
        let socket = listen()?;
        let address = socket.local_addr()?;
        worker.call(move |ports, registry| ports.add(socket, Target { host, server }, registry))?;
        hosts.insert(server.port(), host);
        Ok(address)
    }

    fn start_advertising(&self) -> io::Result<Advertising> {
        let (relay, conditions) = (self.relay.clone(), self.conditions.clone());
        let service = Advertised::new(relay, conditions, self.owners.clone(), self.refused.clone());
        Ok(Advertising { worker: Worker::spawn("owners", |_| Ok(service))?, hosts: HashMap::new() })
    }

    fn advertising(&self) -> MutexGuard<'_, Option<Advertising>> {
        self.advertising.lock().expect("nothing panics under the lock")
    }

    pub(crate) fn adopt(&self, host: HostId, pid: u32) {
        self.owners.adopt(host, pid);
    }

    pub(crate) fn refused_connections(&self) -> u64 {
        self.refused.load(Ordering::Relaxed)
    }

    pub(crate) fn find_bypass(&self) -> Option<[HostId; 2]> {
        let advertising = self.advertising();
        let hosts = &advertising.as_ref()?.hosts;
        self.owners.find_connection(|from, port| {
            hosts.get(&port).filter(|&&to| to != from).map(|&to| [from, to])
        })
    }

    /// For a socket that is about to dial a link's port. The future ends once the handshake has
    /// crossed that link, which is long after loopback has completed it.
    pub(crate) fn watch_handshake(
        &self,
        socket: &TcpSocket,
    ) -> io::Result<impl Future<Output = io::Result<()>> + use<>> {
        socket.bind(loopback::ANY_PORT)?;
        let (port, (sender, established)) = (socket.local_addr()?.port(), oneshot::channel());
        let mut handshakes = self.handshakes.lock();
        handshakes.retain(|_, sender| !sender.is_closed());
        handshakes.insert(port, sender);
        Ok(async { established.await.map_err(|_| ErrorKind::ConnectionRefused.into()) })
    }

    /// The two ends of an established connection through the relay, for probes.
    pub(crate) fn connect_probe(&self, from: HostId, to: HostId) -> io::Result<[TcpStream; 2]> {
        let [dialler, near] = loopback::connected_pair()?;
        let [far, server] = loopback::connected_pair()?;
        let (path, sockets) = (self.path(from, to), [near, far].map(mio::net::TcpStream::from_std));
        self.relay.call(|relay, registry| {
            relay.add_connection(|id| Connection::for_probes(id, path, sockets, registry))
        })?;
        Ok([dialler, server])
    }
}

impl Drop for RelayNetwork {
    fn drop(&mut self) {
        // First, or it could hand over a connection that nothing would remove.
        *self.advertising() = None;
        let network = self.conditions.clone();
        self.relay.call(move |relay, _| relay.remove(&network));
    }
}

fn listen() -> io::Result<TcpListener> {
    let socket = loopback::listen()?;
    socket.set_nonblocking(true)?;
    Ok(TcpListener::from_std(socket))
}
