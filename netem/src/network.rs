//! One cluster's hosts and the links between them: addresses, faults and counters.

use std::io;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU16, Ordering};

use socket2::Socket;
use tokio::net::{TcpSocket, TcpStream};

use crate::conditions::SharedConditions;
use crate::emulator::Backend;
use crate::error::During;
use crate::model::MAX_HOSTS;
use crate::packet::Subnet;
use crate::relay::RelayNetwork;
use crate::{
    Emulator, Error, HostId, Link, LinkSpec, Links, Namespaces, Stats, TcpTimeouts, loopback, rng,
};

/// The first port to allocate in a namespace. It is below the ephemeral range.
const FIRST_PORT: u16 = 7000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NetworkSpec {
    /// A square table, by sender and then receiver. A host reaches itself directly, whatever the
    /// diagonal says.
    pub links: Vec<Vec<LinkSpec>>,
    pub seed: u64,
}

impl NetworkSpec {
    /// `hosts` hosts with the same link in every direction.
    pub fn uniform(hosts: usize, link: LinkSpec, seed: u64) -> Self {
        Self { links: vec![vec![link; hosts]; hosts], seed }
    }

    fn into_links(mut self) -> Result<Links, Error> {
        let hosts = self.links.len();
        if hosts > MAX_HOSTS {
            return Err(Error::TooManyHosts(hosts));
        }
        for (from, row) in self.links.iter_mut().enumerate() {
            row[from] = LinkSpec::default();
            for (to, spec) in row.iter().enumerate() {
                let (from, to) = (HostId(from), HostId(to));
                spec.validate().map_err(|rule| Error::Link { from, to, rule })?;
            }
        }
        Ok(Links::new(&self.links, |from, to| rng(self.seed, &format!("link {}>{}", from.0, to.0))))
    }
}

/// A TCP port of one host, which stays the same while the network lasts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    host: HostId,
    listen: SocketAddr,
    /// Indexed by dialler.
    dial: Vec<SocketAddr>,
}

impl Port {
    /// What the server binds, with `SO_REUSEADDR`.
    pub fn listen_address(&self) -> SocketAddr {
        self.listen
    }

    /// What `from` dials to reach the server.
    pub fn dial_address(&self, from: HostId) -> SocketAddr {
        self.dial[from.0]
    }
}

/// Hosts and links, torn down when dropped.
///
/// A fault applies to whatever is sent after its call returns; packets already in flight still
/// arrive. Under [`Engine::Direct`](crate::Engine::Direct) there are no links, so it has no effect.
pub struct Network {
    pub(crate) transport: Transport,
    conditions: SharedConditions,
    /// Each host's first port.
    ports: Vec<Port>,
    next_port: Vec<AtomicU16>,
    reservations: Mutex<Vec<Socket>>,
}

pub(crate) enum Transport {
    Packet(Subnet),
    Relay(RelayNetwork),
    Direct,
}

impl Emulator {
    /// Builds a network. That blocks for about a millisecond a host, so keep it off any thread
    /// that is timing something.
    pub fn network(&self, spec: NetworkSpec) -> Result<Network, Error> {
        let hosts = spec.links.len();
        let conditions = SharedConditions::new(spec.into_links()?);
        let transport = match &self.0 {
            Backend::Packet(engine) => {
                Transport::Packet(Subnet::new(engine.clone(), conditions.clone())?)
            }
            Backend::Relay(relay) => {
                Transport::Relay(RelayNetwork::new(relay.clone(), conditions.clone()))
            }
            Backend::Direct => Transport::Direct,
        };
        let mut network = Network {
            transport,
            conditions,
            ports: Vec::new(),
            next_port: (0..hosts).map(|_| AtomicU16::new(FIRST_PORT)).collect(),
            reservations: Mutex::default(),
        };
        network.ports =
            (0..hosts).map(|host| network.add_port(HostId(host))).collect::<Result<_, _>>()?;
        Ok(network)
    }
}

impl Network {
    /// The host's first port.
    pub fn port(&self, host: HostId) -> &Port {
        &self.ports[host.0]
    }

    /// What the host's server binds, with `SO_REUSEADDR`.
    pub fn listen_address(&self, host: HostId) -> SocketAddr {
        self.ports[host.0].listen_address()
    }

    /// What `from` dials, from a socket made inside [`enter`](Self::enter), to reach `to`.
    pub fn dial_address(&self, from: HostId, to: HostId) -> SocketAddr {
        self.ports[to.0].dial_address(from)
    }

    /// A further port for a host. Under the packet engine, any other port of its address works too.
    pub fn add_port(&self, host: HostId) -> Result<Port, Error> {
        let listen = if let Transport::Packet(subnet) = &self.transport {
            (subnet.address(host), self.next_port[host.0].fetch_add(1, Ordering::Relaxed)).into()
        } else {
            let (socket, address) = loopback::reserve_port().during("reserve a port")?;
            self.reservations.lock().expect("pushing does not panic").push(socket);
            address
        };
        let dial = match &self.transport {
            Transport::Relay(relay) => relay.open(host, listen).during("open the relay's ports")?,
            Transport::Packet(_) | Transport::Direct => vec![listen; self.conditions.hosts()],
        };
        Ok(Port { host, listen, dial })
    }

    /// An address of `port` that is the same for every host, its own included. On the relay it is
    /// not the one that the server binds, and only [adopted](Self::adopt) processes may dial it.
    pub fn advertise(&self, port: &Port) -> Result<SocketAddr, Error> {
        let advertise = |relay: &RelayNetwork| relay.advertise(port.host, port.listen);
        self.relay().map_or(Ok(port.listen), advertise).during("open the relay's ports")
    }

    /// Makes a process and its descendants part of `host`, for as long as that process lives. Only
    /// the relay needs to be told.
    pub fn adopt(&self, host: HostId, pid: u32) {
        self.relay().into_iter().for_each(|relay| relay.adopt(host, pid));
    }

    /// How many connections to advertised addresses have been reset because no host made them.
    pub fn refused_connections(&self) -> u64 {
        self.relay().map_or(0, RelayNetwork::refused_connections)
    }

    /// A host that is now connected straight to an advertised port's server, so that no delay or
    /// fault applies, and that server's host. Looking takes milliseconds.
    pub fn find_bypass(&self) -> Option<[HostId; 2]> {
        self.relay()?.find_bypass()
    }

    fn relay(&self) -> Option<&RelayNetwork> {
        if let Transport::Relay(relay) = &self.transport { Some(relay) } else { None }
    }

    /// Connects from `from`, within a runtime. Even on the relay, the future ends only when the
    /// handshake has crossed the link or been refused. The outer error is the lack of a socket.
    pub fn dial(
        &self,
        from: HostId,
        port: &Port,
    ) -> io::Result<impl Future<Output = io::Result<TcpStream>> + use<>> {
        let (socket, address) = (self.enter(from, TcpSocket::new_v4)??, port.dial_address(from));
        let relay = self.relay().filter(|_| from != port.host);
        let handshake = relay.map(|relay| relay.watch_handshake(&socket)).transpose()?;
        Ok(async move {
            let stream = socket.connect(address).await?;
            if let Some(handshake) = handshake {
                handshake.await?;
            }
            stream.set_nodelay(true)?;
            Ok(stream)
        })
    }

    /// Runs `work` with the calling thread on `host`. The sockets, threads and processes that it
    /// makes stay there.
    pub fn enter<T>(&self, host: HostId, work: impl FnOnce() -> T) -> io::Result<T> {
        match &self.transport {
            Transport::Packet(subnet) => subnet.enter(host, work),
            Transport::Relay(_) | Transport::Direct => Ok(work()),
        }
    }

    /// What another process needs to move onto `host`. `None` where hosts share loopback.
    pub fn namespaces(&self, host: HostId) -> Option<Namespaces> {
        match &self.transport {
            Transport::Packet(subnet) => Some(subnet.namespaces(host)),
            Transport::Relay(_) | Transport::Direct => None,
        }
    }

    /// Changes one direction of a link to a `spec` that [`LinkSpec::validate`] accepts.
    pub fn set_link(&self, from: HostId, to: HostId, spec: LinkSpec) {
        assert_eq!(spec.validate(), Ok(()));
        let spec = if from == to { LinkSpec::default() } else { spec };
        let new = Link::unseeded(spec);
        self.conditions.lock().links.replace(from, to, new);
    }

    /// Blocks, both ways, the connections that `from` dials to `to`, and also its datagrams to
    /// `to`. Connections that `to` dials are left alone.
    pub fn set_cut(&self, from: HostId, to: HostId, cut: bool) {
        self.conditions.lock().cut[from.0][to.0] = cut;
    }

    /// Blocks everything to and from `host`, resets included, so that peers do not notice a crash.
    pub fn set_silent(&self, host: HostId, silent: bool) {
        self.conditions.lock().silent[host.0] = silent;
    }

    /// Sets the timeouts of the connections that `host` dials from now on. Only the relay uses
    /// them: loopback completes every handshake and acknowledges every byte, so the program's own
    /// timers never fire.
    pub fn set_tcp_timeouts(&self, host: HostId, timeouts: TcpTimeouts) {
        assert!(!timeouts.syn_interval.is_zero());
        self.conditions.lock().timeouts[host.0] = timeouts;
    }

    /// The counters since the last call.
    pub fn take_stats(&self) -> Stats {
        let fresh = Stats::default();
        std::mem::replace(&mut self.conditions.lock().stats, fresh)
    }
}
