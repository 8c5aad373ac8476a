//! The packet engine: a network namespace for each host, with a veth pair to the switch's
//! namespace, where the switch reads and writes the other end of every pair.

mod coalesce;
mod diagnose;
mod header;
mod namespace;
mod netlink;
mod switch;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use crate::conditions::SharedConditions;
use crate::error::During;
use crate::sys::PacketSocket;
use crate::worker::Worker;
use crate::{EngineUnavailable, Error, HostId, Namespaces};
use namespace::NetNamespace;
use netlink::Netlink;
use switch::Switch;

/// Above any interface that the kernel puts in a new namespace by itself.
const FIRST_INTERFACE: u32 = 100;

/// The switch, and the state needed to connect hosts to it.
pub(crate) struct PacketEngine {
    switch: Worker<Switch>,
    /// Configures the switch's namespace, and keeps it alive.
    netlink: Mutex<Netlink>,
    user_namespace: Option<PathBuf>,
    /// Indexes are never reused, so a late packet cannot reach another network.
    next_interface: AtomicU32,
    congestion_control: &'static str,
}

impl PacketEngine {
    pub(crate) fn start() -> Result<Self, EngineUnavailable> {
        Self::try_start().map_err(|error| diagnose::explain(&error))
    }

    fn try_start() -> Result<Self, Error> {
        let user_namespace = namespace::isolate_process()?;
        let namespace = NetNamespace::create().during("create a network namespace")?;
        let (netlink, socket) = namespace
            .enter(|| io::Result::Ok((Netlink::open()?, PacketSocket::open()?)))
            .flatten()
            .during("open a packet socket")?;
        let mut engine = Self {
            switch: Switch::start(socket).during("start the switch")?,
            netlink: Mutex::new(netlink),
            user_namespace,
            next_interface: AtomicU32::new(FIRST_INTERFACE),
            // An inherited BBR would pace a steady trickle of messages into long stalls.
            congestion_control: "cubic",
        };
        if engine.add_host(HostId(0), engine.allocate_interfaces(1)).is_err() {
            // Cubic is Linux's default, but only Reno is in every kernel.
            engine.congestion_control = "reno";
            engine.add_host(HostId(0), engine.allocate_interfaces(1))?;
        }
        Ok(engine)
    }

    pub(crate) fn congestion_control(&self) -> &'static str {
        self.congestion_control
    }

    fn allocate_interfaces(&self, count: usize) -> u32 {
        self.next_interface.fetch_add(count as u32, Ordering::Relaxed)
    }

    /// Creates a host whose packets appear on the switch's `interface`.
    fn add_host(&self, host: HostId, interface: u32) -> Result<NetNamespace, Error> {
        let namespace = NetNamespace::create().during("create a network namespace")?;
        let netlink = self.netlink.lock().expect("requests do not panic");
        netlink.add_veth(interface, &namespace).during(diagnose::MAKE_VETH)?;
        drop(netlink);
        let configure =
            || Netlink::open()?.configure_host(header::address(host), self.congestion_control);
        namespace.enter(configure).flatten().during("configure a host's interface")?;
        Ok(namespace)
    }
}

/// The hosts of one network. Once these handles, and the hosts' processes and sockets, are gone,
/// the kernel removes the namespaces and their veth pairs in the background.
pub(crate) struct Subnet {
    engine: Arc<PacketEngine>,
    first_interface: u32,
    hosts: Vec<NetNamespace>,
}

impl Subnet {
    pub(crate) fn new(
        engine: Arc<PacketEngine>,
        conditions: SharedConditions,
    ) -> Result<Self, Error> {
        let hosts = conditions.hosts();
        let first_interface = engine.allocate_interfaces(hosts.max(1));
        let add = |host| engine.add_host(HostId(host), first_interface + host as u32);
        let hosts = (0..hosts).map(add).collect::<Result<Vec<_>, _>>()?;
        let network = switch::SwitchedNetwork::new(conditions);
        engine.switch.call(move |switch, _| switch.attach(first_interface, network));
        Ok(Self { engine, first_interface, hosts })
    }

    pub(crate) fn address(&self, host: HostId) -> Ipv4Addr {
        header::address(host)
    }

    pub(crate) fn enter<T>(&self, host: HostId, work: impl FnOnce() -> T) -> io::Result<T> {
        self.hosts[host.0].enter(work)
    }

    pub(crate) fn namespaces(&self, host: HostId) -> Namespaces {
        Namespaces { user: self.engine.user_namespace.clone(), net: self.hosts[host.0].path() }
    }
}

impl Drop for Subnet {
    fn drop(&mut self) {
        let first_interface = self.first_interface;
        self.engine.switch.call(move |switch, _| switch.detach(first_interface));
        for host in &self.hosts {
            // A closed socket keeps its namespace alive while it retransmits, which by default
            // takes minutes. If /proc/sys is read-only, the namespace just lingers that long.
            let _ = host.enter(|| fs::write("/proc/sys/net/ipv4/tcp_orphan_retries", "1"));
        }
    }
}
