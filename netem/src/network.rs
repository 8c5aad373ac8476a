//! One cluster's hosts and the links between them: addresses, faults and counters.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};

use socket2::Socket;

use crate::conditions::SharedConditions;
use crate::error::During;
use crate::fabric::Backend;
use crate::packet::Subnet;
use crate::relay::Routes;
use crate::{
    Error, Fabric, HostId, Link, LinkSpec, Links, Namespaces, Patience, Stats, loopback, rng,
};

/// The most hosts that one network can have.
pub const MAX_HOSTS: usize = 250;

/// In a namespace, ports are handed out from here: below the ephemeral range.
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

    fn into_links(self) -> Result<Links, Error> {
        let hosts = self.links.len();
        if hosts > MAX_HOSTS {
            return Err(Error::TooManyHosts(hosts));
        }
        for (from, row) in self.links.iter().enumerate() {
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
    listen: SocketAddr,
    /// By the host that dials.
    dial: Vec<SocketAddr>,
}

impl Port {
    /// What the server binds, with `SO_REUSEADDR` and `SO_REUSEPORT`.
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
/// A fault applies to whatever is sent after its call returns; packets already under way still
/// arrive. Under [`Engine::Direct`](crate::Engine::Direct) there are no links for it to apply to.
pub struct Network {
    pub(crate) wiring: Wiring,
    conditions: SharedConditions,
    hosts: usize,
    /// Each host's first port.
    ports: Vec<Port>,
    next_port: Vec<AtomicU16>,
    reservations: Mutex<Vec<Socket>>,
}

pub(crate) enum Wiring {
    Packet(Subnet),
    Relay(Routes),
    Direct,
}

impl Fabric {
    /// Builds a network. That blocks for about a millisecond a host, so keep it off any thread
    /// that is timing something.
    pub fn network(&self, spec: NetworkSpec) -> Result<Network, Error> {
        let hosts = spec.links.len();
        let conditions = SharedConditions::new(spec.into_links()?);
        let wiring = match &self.0 {
            Backend::Packet(hub) => {
                Wiring::Packet(Subnet::new(Arc::clone(hub), hosts, conditions.clone())?)
            }
            Backend::Relay(relay) => {
                Wiring::Relay(Routes::new(Arc::clone(relay), hosts, conditions.clone()))
            }
            Backend::Direct => Wiring::Direct,
        };
        let mut network = Network {
            wiring,
            conditions,
            hosts,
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
    /// What the host's server binds, with `SO_REUSEADDR` and `SO_REUSEPORT`.
    pub fn listen_address(&self, host: HostId) -> SocketAddr {
        self.ports[host.0].listen_address()
    }

    /// What `from` dials, from a socket made inside [`enter`](Self::enter), to reach `to`.
    pub fn dial_address(&self, from: HostId, to: HostId) -> SocketAddr {
        self.ports[to.0].dial_address(from)
    }

    /// A further port for a host. Under the packet engine, any other port of its address works too.
    pub fn add_port(&self, host: HostId) -> Result<Port, Error> {
        let listen = if let Wiring::Packet(subnet) = &self.wiring {
            (subnet.address(host), self.next_port[host.0].fetch_add(1, Ordering::Relaxed)).into()
        } else {
            let (socket, address) = loopback::reserve_port().during("reserve a port")?;
            self.reservations.lock().expect("pushing does not panic").push(socket);
            address
        };
        let dial = match &self.wiring {
            Wiring::Relay(routes) => routes.open(host, listen).during("open the relay's ports")?,
            Wiring::Packet(_) | Wiring::Direct => vec![listen; self.hosts],
        };
        Ok(Port { listen, dial })
    }

    /// Runs `work` with the calling thread on `host`. The sockets, threads and processes that it
    /// makes stay there.
    pub fn enter<T>(&self, host: HostId, work: impl FnOnce() -> T) -> io::Result<T> {
        match &self.wiring {
            Wiring::Packet(subnet) => subnet.enter(host, work),
            Wiring::Relay(_) | Wiring::Direct => Ok(work()),
        }
    }

    /// What another process needs to move onto `host`. `None` where hosts share loopback.
    pub fn namespaces(&self, host: HostId) -> Option<Namespaces> {
        match &self.wiring {
            Wiring::Packet(subnet) => Some(subnet.namespaces(host)),
            Wiring::Relay(_) | Wiring::Direct => None,
        }
    }

    /// Changes one direction of a link to a `spec` that [`LinkSpec::validate`] accepts.
    pub fn set_link(&self, from: HostId, to: HostId, spec: LinkSpec) {
        assert_eq!(spec.validate(), Ok(()));
        let successor = Link::successor(spec);
        self.conditions.lock().links.replace(from, to, successor);
    }

    /// Blocks, both ways, the connections that `from` dials to `to`, and also its datagrams to
    /// `to`. Connections that `to` dials are left alone.
    pub fn set_cut(&self, from: HostId, to: HostId, cut: bool) {
        self.conditions.lock().cut[from.0][to.0] = cut;
    }

    /// Blocks everything to and from `host`, so that nobody learns of a death there.
    pub fn set_silent(&self, host: HostId, silent: bool) {
        self.conditions.lock().silent[host.0] = silent;
    }

    /// Describes the program on `host`, for the connections that it dials from now on. The relay
    /// acts for it, because loopback completes every handshake and acknowledges every byte. On the
    /// other engines, the program sees for itself.
    pub fn set_patience(&self, host: HostId, patience: Patience) {
        assert!(!patience.redial.is_zero());
        self.conditions.lock().patience[host.0] = patience;
    }

    /// The counters since the last call.
    pub fn take_stats(&self) -> Stats {
        let fresh = Stats::default();
        std::mem::replace(&mut self.conditions.lock().stats, fresh)
    }
}
