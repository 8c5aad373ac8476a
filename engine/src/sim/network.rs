//! The simulated network: a link for each ordered pair of hosts, and over them a connection from
//! each host to each node.

use quorumbox_model::cell::Topology;
use quorumbox_netem::{HostId, Link, LinkSpec, Links, rng};
use quorumbox_node::Time;
use serde::Serialize;

use super::connection::{Arrival, Connection, LinkPair, Peer};
use super::event_queue::EventQueue;
use crate::builtin::stuck_after;

/// Identifies a connection by the host that dialled it and the host that accepts it.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub(super) from: HostId,
    pub(super) to: HostId,
}

pub(super) struct Network<M> {
    hosts: usize,
    links: Links,
    /// These two are indexed by [`number`](Self::number).
    connections: Vec<Connection<M>>,
    cut: Vec<bool>,
    silent: Vec<bool>,
}

impl<M: Serialize> Network<M> {
    pub(super) fn new(topology: &Topology, seed: u64) -> Self {
        let hosts = topology.links.len();
        let connection = |from| Connection::new(stuck_after(topology, from));
        let dialled_by = |from| topology.hosts().map(move |_| connection(from));
        let rng = |from: HostId, to: HostId| rng(seed, &format!("link {} {}", from.0, to.0));
        Self {
            hosts,
            links: Links::new(&topology.links, rng),
            connections: topology.hosts().flat_map(dialled_by).collect(),
            cut: vec![false; hosts * hosts],
            silent: vec![false; hosts],
        }
    }

    pub(super) fn routes(&self) -> usize {
        self.connections.len()
    }

    fn number(&self, route: Route) -> usize {
        route.from.0 * self.hosts + route.to.0
    }

    pub(super) fn route(&self, number: usize) -> Route {
        Route { from: HostId(number / self.hosts), to: HostId(number % self.hosts) }
    }

    /// Schedules the connection's next turn. Call it after anything that may bring that forward.
    #[inline]
    pub(super) fn schedule(&self, route: Route, queue: &mut EventQueue) {
        let number = self.number(route);
        queue.wake_by(number, self.connections[number].deadline());
    }

    #[inline]
    pub(super) fn connection(&mut self, route: Route) -> &mut Connection<M> {
        let number = self.number(route);
        &mut self.connections[number]
    }

    #[inline]
    fn parts(&mut self, route: Route) -> (&mut Connection<M>, LinkPair<'_>) {
        let number = self.number(route);
        (&mut self.connections[number], self.links.both_ways(route.from, route.to))
    }

    #[inline]
    pub(super) fn send(&mut self, now: Time, route: Route, message: M) {
        let (connection, [link, _]) = self.parts(route);
        let bytes = size(&message, link);
        connection.send(now, link, message, bytes);
    }

    #[inline]
    pub(super) fn reply(&mut self, now: Time, route: Route, message: M) {
        let (connection, [_, link]) = self.parts(route);
        let bytes = size(&message, link);
        connection.reply(now, link, message, bytes);
    }

    pub(super) fn reset(&mut self, now: Time, route: Route) {
        let (connection, [_, link]) = self.parts(route);
        connection.reset(now, link);
    }

    #[inline]
    pub(super) fn poll(&mut self, now: Time, route: Route, node: Peer) -> Option<Arrival<M>> {
        let (connection, path) = self.parts(route);
        connection.poll(now, path, node)
    }

    pub(super) fn is_silent(&self, host: HostId) -> bool {
        self.silent[host.0]
    }

    pub(super) fn set_link(&mut self, route: Route, spec: LinkSpec) {
        self.links.set_spec(route.from, route.to, spec);
        self.refresh(route);
    }

    pub(super) fn set_cut(&mut self, route: Route, cut: bool) {
        let number = self.number(route);
        self.cut[number] = cut;
        self.refresh(route);
    }

    pub(super) fn set_silent(&mut self, host: HostId, silent: bool) {
        self.silent[host.0] = silent;
        for other in (0..self.hosts).map(HostId).filter(|&other| other != host) {
            self.refresh(Route { from: host, to: other });
        }
    }

    /// Brings the connections between two hosts up to date, whichever of them dialled.
    fn refresh(&mut self, between: Route) {
        for route in [between, between.reversed()] {
            let blocked = self.cut[self.number(route)]
                || self.is_silent(route.from)
                || self.is_silent(route.to);
            let (connection, path) = self.parts(route);
            connection.refresh(blocked, &path);
        }
    }
}

impl Route {
    pub(super) fn reversed(self) -> Self {
        Self { from: self.to, to: self.from }
    }
}

/// A message's size on the wire. It is not computed for a link that only delays.
#[inline]
fn size(message: &impl Serialize, link: &Link) -> usize {
    const PREFIX_BYTES: usize = size_of::<u32>();
    if link.only_delays() {
        return 0;
    }
    PREFIX_BYTES
        + postcard::experimental::serialized_size(message).expect("a message can be encoded")
}
