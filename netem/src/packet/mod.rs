//! The packet engine: a network namespace for each host, wired by a veth pair to the hub, a
//! namespace in which the switch reads and writes every pair's other end.

mod header;
mod namespace;
mod netlink;
mod refusal;
mod switch;
mod train;

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use crate::conditions::SharedConditions;
use crate::error::During;
use crate::sys::PacketSocket;
use crate::worker::Worker;
use crate::{Error, HostId, Namespaces, Refusal};
use namespace::{NetNamespace, Privilege};
use netlink::Netlink;
use switch::Switch;

/// Above any interface that the kernel puts in a new namespace by itself.
const FIRST_INTERFACE: u32 = 100;

/// The switch, and what it takes to plug hosts into it.
pub(crate) struct Hub {
    switch: Worker<Switch>,
    /// Configures the hub's namespace, and keeps it alive.
    netlink: Mutex<Netlink>,
    privilege: Privilege,
    /// Indexes are never reused, so a late packet cannot reach another network.
    next_interface: AtomicU32,
    congestion_control: &'static str,
}

impl Hub {
    pub(crate) fn start() -> Result<Self, Refusal> {
        Self::try_start().map_err(|error| refusal::explain(&error))
    }

    fn try_start() -> Result<Self, Error> {
        let privilege = namespace::isolate_process()?;
        let hub = NetNamespace::create().during("create a network namespace")?;
        let (netlink, socket) = hub
            .enter(|| io::Result::Ok((Netlink::open()?, PacketSocket::open()?)))
            .flatten()
            .during("open a packet socket")?;
        let mut hub = Self {
            switch: Switch::start(socket).during("start the switch")?,
            netlink: Mutex::new(netlink),
            privilege,
            next_interface: AtomicU32::new(FIRST_INTERFACE),
            // An inherited BBR would pace a steady trickle of messages into long stalls.
            congestion_control: "cubic",
        };
        if hub.add_host(HostId(0), hub.claim_interfaces(1)).is_err() {
            // Cubic is Linux's default, but only Reno is in every kernel.
            hub.congestion_control = "reno";
            hub.add_host(HostId(0), hub.claim_interfaces(1))?;
        }
        Ok(hub)
    }

    pub(crate) fn congestion_control(&self) -> &'static str {
        self.congestion_control
    }

    fn claim_interfaces(&self, count: usize) -> u32 {
        self.next_interface.fetch_add(count as u32, Ordering::Relaxed)
    }

    /// Makes a host whose packets appear on the hub's `interface`.
    fn add_host(&self, host: HostId, interface: u32) -> Result<NetNamespace, Error> {
        let namespace = NetNamespace::create().during("create a network namespace")?;
        let hub = self.netlink.lock().expect("requests do not panic");
        hub.add_veth(interface, &namespace).during(refusal::MAKE_VETH)?;
        drop(hub);
        let configure =
            || Netlink::open()?.configure_host(header::address(host), self.congestion_control);
        namespace.enter(configure).flatten().during("configure a host's interface")?;
        Ok(namespace)
    }
}

/// The hosts of one network. Once these handles, and the hosts' processes and sockets, are gone,
/// the kernel removes the namespaces and their veth pairs in the background.
pub(crate) struct Subnet {
    hub: Arc<Hub>,
    first_interface: u32,
    hosts: Vec<NetNamespace>,
}

impl Subnet {
    pub(crate) fn new(
        hub: Arc<Hub>,
        hosts: usize,
        conditions: SharedConditions,
    ) -> Result<Self, Error> {
        let first_interface = hub.claim_interfaces(hosts.max(1));
        let add = |host| hub.add_host(HostId(host), first_interface + host as u32);
        let hosts = (0..hosts).map(add).collect::<Result<Vec<_>, _>>()?;
        let segment = switch::Segment::new(hosts.len(), conditions);
        hub.switch.call(move |switch, _| switch.attach(first_interface, segment));
        Ok(Self { hub, first_interface, hosts })
    }

    pub(crate) fn address(&self, host: HostId) -> Ipv4Addr {
        header::address(host)
    }

    pub(crate) fn enter<T>(&self, host: HostId, work: impl FnOnce() -> T) -> io::Result<T> {
        self.hosts[host.0].enter(work)
    }

    pub(crate) fn namespaces(&self, host: HostId) -> Namespaces {
        Namespaces { user: self.hub.privilege.user_namespace(), net: self.hosts[host.0].path() }
    }
}

impl Drop for Subnet {
    fn drop(&mut self) {
        let first_interface = self.first_interface;
        self.hub.switch.call(move |switch, _| switch.detach(first_interface));
        for host in &self.hosts {
            // A closed socket keeps its namespace alive while it retransmits, which is for minutes
            // by default. Where /proc/sys is read-only, that is how long it takes.
            let _ = host.enter(|| fs::write("/proc/sys/net/ipv4/tcp_orphan_retries", "1"));
        }
    }
}
