//! A cell's typical delays, which its ideal latency is made of.

use std::time::Duration;

use quorumbox_netem::{Delay, HostId};
use quorumbox_node::NodeId;

use crate::cell::{Cell, Disk, Legs, TalksTo, Topology};
use crate::results::{DurableCopy, millis};

/// Remembers the quantiles that take many draws to estimate.
#[derive(Default)]
pub struct Quantiles(Vec<(f64, Delay, Duration)>);

impl Quantiles {
    pub fn of(&mut self, delay: &Delay, quantile: f64) -> Duration {
        if !matches!(delay, Delay::Sum(_) | Delay::Mixture(_)) {
            return delay.quantile(quantile);
        }
        if let Some(known) = self.0.iter().find(|known| known.0 == quantile && known.1 == *delay) {
            return known.2;
        }
        let time = delay.quantile(quantile);
        self.0.push((quantile, delay.clone(), time));
        time
    }

    pub fn of_legs(&mut self, legs: &Legs, quantile: f64) -> Duration {
        match legs {
            Legs::RoundTrip(delay) => self.of(delay, quantile),
            Legs::Each { request, reply } => self.of(request, quantile) + self.of(reply, quantile),
        }
    }

    /// As [`Topology::rtt`].
    pub fn rtt(&mut self, topology: &Topology, a: HostId, b: HostId) -> Duration {
        self.of(&topology.links[a.0][b.0].delay, 0.5)
            + self.of(&topology.links[b.0][a.0].delay, 0.5)
    }
}

#[derive(Clone)]
pub struct Medians<'a> {
    pub cell: &'a Cell,
    rtts: Vec<Vec<Duration>>,
    /// By node. A real disk's is as measured, and zero until then.
    pub sync: Vec<Duration>,
    /// By node, for a write and for a read.
    pub service: Vec<[Duration; 2]>,
}

impl<'a> Medians<'a> {
    /// `real_syncs` is by node, for the real disks that have been measured.
    pub fn new(cell: &'a Cell, real_syncs: &[Option<Duration>], quantiles: &mut Quantiles) -> Self {
        let topology = &cell.topology;
        let row = |a| topology.hosts().map(|b| quantiles.rtt(topology, a, b)).collect();
        let rtts = topology.hosts().map(row).collect();
        let sync = topology.nodes.iter().enumerate().map(|(position, node)| match &node.disk {
            Disk::Emulated(delay) => quantiles.of(delay, 0.5),
            Disk::Real => real_syncs.get(position).copied().flatten().unwrap_or_default(),
        });
        let sync = sync.collect();
        let service = topology.nodes.iter().map(|node| {
            let service = node.service.as_ref();
            service
                .map(|s| [&s.write, &s.read].map(|legs| quantiles.of_legs(legs, 0.5)))
                .unwrap_or_default()
        });
        Self { cell, rtts, sync, service: service.collect() }
    }

    pub fn rtt(&self, a: HostId, b: HostId) -> Duration {
        self.rtts[a.0][b.0]
    }

    pub fn rtt_to(&self, from: HostId, node: NodeId) -> Duration {
        self.rtt(from, self.cell.topology.node_host(node))
    }

    /// The member that a site asks, among those that are `up`, unless it follows a leader.
    pub fn member_for(&self, site: usize, up: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        let topology = &self.cell.topology;
        match topology.clients[site].talks_to {
            TalksTo::Member(member) => up(member).then_some(member),
            TalksTo::Leader | TalksTo::Nearest => {
                let running = self.cell.voters.iter().copied().filter(|&node| up(node));
                running.min_by_key(|&node| self.rtt_to(topology.client_host(site), node))
            }
        }
    }

    /// Soonest first. `extra` is what a copy takes besides the link and the sync.
    pub fn copies(
        &self,
        from: HostId,
        nodes: &[NodeId],
        extra: impl Fn(NodeId) -> Duration,
    ) -> Vec<DurableCopy> {
        let times = nodes
            .iter()
            .map(|&id| (id, self.rtt_to(from, id) + extra(id), self.sync[id.position()]));
        let mut times: Vec<_> = times.collect();
        times.sort_by_key(|&(id, rtt, sync)| (rtt + sync, id));
        let copy = |(id, rtt, sync): (NodeId, _, _)| DurableCopy {
            node: id.to_string(),
            place: self.cell.topology.node(id).place.to_string(),
            rtt_ms: millis(rtt),
            sync_ms: millis(sync),
        };
        times.into_iter().map(copy).collect()
    }
}
