//! What each request waits for, by client site and part of the ring.

use std::time::Duration;

use quorumbox_model::cell::Place;
use quorumbox_model::ideal::Medians;
use quorumbox_netem::HostId;
use quorumbox_node::leaderless::{Config, CoordinatorKind, ReplicaSet, Ring};
use quorumbox_node::{Consistency, NodeId, Quorum};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Write,
    Read,
}

/// The requests of one site for the keys that have one set of replicas.
pub(super) struct Route {
    pub(super) site: usize,
    /// Of the site's requests.
    pub(super) share: f64,
    pub(super) coordinator: HostId,
    /// In order of preference.
    pub(super) replicas: Vec<NodeId>,
    /// For a write, and for a read.
    pub(super) quorums: [Quorum; 2],
}

pub(super) struct Store<'a> {
    pub(super) medians: &'a Medians<'a>,
    pub(super) config: &'a Config,
    pub(super) ring: Ring,
}

impl<'a> Store<'a> {
    pub(super) fn new(medians: &'a Medians<'a>, config: &'a Config) -> Self {
        Self { medians, config, ring: Ring::new(config) }
    }

    pub(super) fn place(&self, node: NodeId) -> &'a Place {
        &self.medians.cell.topology.node(node).place
    }

    /// By site, then by set of replicas, while the nodes in `lost` are down. `None` if a site has no
    /// coordinator left.
    pub(super) fn routes(&self, lost: Option<&Place>) -> Option<Vec<Route>> {
        let (topology, config) = (&self.medians.cell.topology, self.config);
        let up = |node| lost.is_none_or(|lost| !lost.contains(self.place(node)));
        let mut routes = Vec::new();
        for site in 0..topology.clients.len() {
            let coordinator = match config.coordinator {
                CoordinatorKind::Client => topology.client_host(site),
                CoordinatorKind::Node => topology.node_host(self.medians.member_for(site, up)?),
            };
            let region = &topology.place(coordinator).region;
            let local = config.nodes.iter().find(|node| self.place(node.id).region == *region);
            let local = local.map_or(u16::MAX, |node| node.region);
            routes.extend(self.ring.replica_sets().iter().map(|set: &ReplicaSet| Route {
                site,
                share: set.share,
                coordinator,
                replicas: set.replicas.iter().map(|node| node.id).collect(),
                quorums: [config.w, config.r].map(|level| {
                    level.quorum(local, set.replicas.iter().map(|node| (node.id, node.region)))
                }),
            }));
        }
        Some(routes)
    }

    /// A request's thresholds in order of region name, each with its replicas in order of preference.
    pub(super) fn thresholds(&self, route: &Route, kind: Kind) -> Vec<(usize, Vec<NodeId>)> {
        let in_order = |(needed, nodes): (_, &[NodeId])| {
            (needed, Vec::from_iter(route.replicas.iter().copied().filter(|it| nodes.contains(it))))
        };
        let mut all = Vec::from_iter(route.quorums[kind as usize].thresholds().map(in_order));
        all.sort_by_key(|(_, nodes)| nodes.first().map(|&node| &self.place(node).region));
        all
    }

    /// The nodes that an operation needs to be up, a sloppy quorum's stand-ins included. Under ABD,
    /// either kind of operation needs both quorums.
    pub(super) fn needs(&self, route: &Route, kind: Kind) -> Quorum {
        let [write, read] = &route.quorums;
        if self.config.abd {
            return std::cmp::max_by_key(write, read, |quorum| quorum.size()).clone();
        }
        let quorum = &route.quorums[kind as usize];
        if !self.config.sloppy || (kind == Kind::Read && self.config.r == Consistency::All) {
            return quorum.clone();
        }
        let with_stand_ins = |(needed, among): (_, &[NodeId])| {
            let same_region = |node| {
                among.first().is_some_and(|&it| self.place(it).region == self.place(node).region)
            };
            let nodes = self.config.nodes.iter().map(|node| node.id);
            Quorum::at_least(
                needed,
                nodes.filter(|&node| among.len() == route.replicas.len() || same_region(node)),
            )
        };
        quorum
            .thresholds()
            .map(with_stand_ins)
            .reduce(Quorum::and)
            .expect("a level needs a replica")
    }

    /// The replicas that get every request. A hedged read spares those that it does not need.
    pub(super) fn asked(&self, route: &Route, kind: Kind) -> Vec<NodeId> {
        if kind == Kind::Write || self.config.hedge.is_none() {
            return route.replicas.clone();
        }
        let nearest = |(needed, mut among): (_, Vec<_>)| {
            among.sort_by_key(|&node| self.medians.rtt_to(route.coordinator, node));
            among.into_iter().take(needed)
        };
        self.thresholds(route, kind).into_iter().flat_map(nearest).collect()
    }

    /// What a replica adds to a request, even to one that it coordinates.
    pub(super) fn service(&self, node: NodeId, kind: Kind) -> Duration {
        self.medians.service[node.position()][kind as usize]
    }

    /// Each route's part of all the requests of a kind.
    pub(super) fn weights(&self, routes: &[Route], kind: Kind) -> Vec<f64> {
        let cell = self.medians.cell;
        let sites = if kind == Kind::Write { cell.write_shares() } else { cell.read_shares() };
        routes.iter().map(|route| sites[route.site] * route.share).collect()
    }
}
