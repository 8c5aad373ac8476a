//! The arithmetic of a leaderless store: what each request waits for, on each part of the ring.

use std::collections::BTreeMap;
use std::time::Duration;

use quorumbox_netem::HostId;
use quorumbox_node::leaderless::{Config, Coordinator, Ring};
use quorumbox_node::{Consistency, NodeId};

use super::capacity::{Demands, Wait};
use super::medians::{Medians, Quantiles};
use super::quorum::{majority, nth_fastest, survives};
use super::traffic::Mix;
use super::{Arithmetic, Availabilities, Observed, tails};
use crate::cell::{Cell, Place};
use crate::results::{DurableCopy, Quorums, millis};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Write,
    Read,
}

/// So many of these replicas must answer. A request has one demand, or one for each region.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Demand {
    pub(super) among: Vec<NodeId>,
    pub(super) needed: usize,
    /// Whether stand-ins count.
    sloppy: bool,
}

/// The requests of one site for the keys that have one set of replicas.
pub(super) struct Route {
    pub(super) site: usize,
    /// Of the site's requests.
    share: f64,
    pub(super) coordinator: HostId,
    replicas: Vec<NodeId>,
    /// For a write, and for a read.
    pub(super) demands: [Vec<Demand>; 2],
}

pub(super) struct Store<'a> {
    pub(super) medians: &'a Medians<'a>,
    pub(super) config: &'a Config,
    /// Each set of replicas, with its share of the keys.
    sets: Vec<(Vec<NodeId>, f64)>,
}

impl<'a> Store<'a> {
    fn new(medians: &'a Medians<'a>, config: &'a Config) -> Self {
        let ring = Ring::new(config);
        let sets = ring.replica_sets().iter();
        let sets = sets.map(|set| (set.replicas.iter().map(|site| site.id).collect(), set.share));
        Self { medians, config, sets: sets.collect() }
    }

    fn place(&self, node: NodeId) -> &'a Place {
        &self.medians.cell.topology.node(node).place
    }

    /// The routes while the nodes in `lost` are down, or `None` if a site has no coordinator left.
    fn routes(&self, lost: Option<&Place>) -> Option<Vec<Route>> {
        let topology = &self.medians.cell.topology;
        let up = |node| lost.is_none_or(|lost| !lost.contains(self.place(node)));
        let mut routes = Vec::new();
        for site in 0..topology.clients.len() {
            let coordinator = match self.config.coordinator {
                Coordinator::Client => topology.client_host(site),
                Coordinator::Node => topology.node_host(self.medians.member_for(site, up)?),
            };
            let local = &topology.place(coordinator).region;
            routes.extend(self.sets.iter().map(|(replicas, share)| {
                let demands =
                    [Kind::Write, Kind::Read].map(|kind| self.demands(kind, replicas, local));
                Route { site, share: *share, coordinator, replicas: replicas.clone(), demands }
            }));
        }
        Some(routes)
    }

    fn demands(&self, kind: Kind, replicas: &[NodeId], local: &str) -> Vec<Demand> {
        let level = if kind == Kind::Write { self.config.w } else { self.config.r };
        let sloppy = self.config.sloppy && (kind == Kind::Write || level != Consistency::All);
        let most_of = |among: Vec<NodeId>| Demand { needed: majority(among.len()), among, sloppy };
        let mut regions = BTreeMap::<&str, Vec<NodeId>>::new();
        replicas
            .iter()
            .for_each(|&node| regions.entry(&self.place(node).region).or_default().push(node));
        let among = replicas.to_vec();
        match level {
            Consistency::Count(count) => vec![Demand { among, needed: count.into(), sloppy }],
            Consistency::All => vec![Demand { needed: among.len(), among, sloppy }],
            Consistency::Quorum => vec![most_of(among)],
            Consistency::LocalQuorum => vec![most_of(regions.remove(local).unwrap_or_default())],
            Consistency::EachQuorum => regions.into_values().map(most_of).collect(),
        }
    }

    /// The places of the nodes that can meet a demand, a sloppy quorum's stand-ins included.
    fn able(&self, route: &Route, demand: &Demand) -> Vec<&'a Place> {
        let anywhere = demand.among.len() == route.replicas.len();
        let stands_in =
            |node| anywhere || self.place(node).region == self.place(demand.among[0]).region;
        let nodes = self.config.nodes.iter().map(|site| site.id);
        let able =
            nodes.filter(|node| demand.among.contains(node) || (demand.sloppy && stands_in(*node)));
        able.map(|node| self.place(node)).collect()
    }

    /// The replicas that get every request. A hedged read spares those that it does not need.
    fn asked(&self, route: &Route, kind: Kind) -> Vec<NodeId> {
        if kind == Kind::Write || self.config.hedge.is_none() {
            return route.replicas.clone();
        }
        let nearest = |demand: &Demand| {
            let mut among = demand.among.clone();
            among.sort_by_key(|&node| self.medians.rtt_to(route.coordinator, node));
            among.into_iter().take(demand.needed)
        };
        route.demands[kind as usize].iter().flat_map(nearest).collect()
    }

    /// What a replica adds to a request, even to one that it coordinates.
    fn service(&self, node: NodeId, kind: Kind) -> Duration {
        self.medians.service[node.position()][kind as usize]
    }

    fn ideal(&self, route: &Route) -> Duration {
        let medians = self.medians;
        let round = |kind: Kind| {
            let time = |&node: &NodeId| {
                let sync = if kind == Kind::Write {
                    medians.sync[node.position()]
                } else {
                    Duration::ZERO
                };
                medians.rtt_to(route.coordinator, node) + self.service(node, kind) + sync
            };
            let met = |demand: &Demand| {
                nth_fastest(&mut demand.among.iter().map(time).collect::<Vec<_>>(), demand.needed)
            };
            route.demands[kind as usize].iter().map(met).max().unwrap_or_default()
        };
        let query = if self.config.abd { round(Kind::Read) } else { Duration::ZERO };
        medians.rtt(medians.cell.topology.client_host(route.site), route.coordinator)
            + query
            + round(Kind::Write)
    }

    /// The demands of an operation. Under ABD, either kind needs both quorums.
    fn needs<'r>(&self, route: &'r Route, kind: Kind) -> &'r [Demand] {
        let [write, read] = &route.demands;
        match kind {
            _ if self.config.abd => std::cmp::max_by_key(write, read, |demands| total(demands)),
            Kind::Write => write,
            Kind::Read => read,
        }
    }

    /// How many nodes can fail with every key still served.
    fn tolerates(&self, routes: &[Route], kind: Kind) -> usize {
        let spare = |route| {
            self.needs(route, kind).iter().map(move |d| self.able(route, d).len() - d.needed)
        };
        routes.iter().flat_map(spare).min().unwrap_or(0)
    }

    fn outlives(&self, lost: &Place, kind: Kind) -> bool {
        let met = |route: &Route, demand: &Demand| {
            !demand.among.is_empty()
                && self.able(route, demand).iter().filter(|place| !lost.contains(place)).count()
                    >= demand.needed
        };
        let routes = self.routes(Some(lost));
        routes.is_some_and(|routes| {
            routes.iter().all(|r| self.needs(r, kind).iter().all(|d| met(r, d)))
        })
    }

    /// The kinds of request that the load has.
    fn kinds(&self) -> Vec<Kind> {
        let Cell { topology, workload, .. } = self.medians.cell;
        let sites = topology.clients.iter().filter(|site| site.share > 0.0);
        let reads = || sites.clone().map(|site| site.reads.unwrap_or(workload.reads));
        let has_writes = reads().any(|share| share < 1.0);
        let has_reads = reads().any(|share| share > 0.0) || !workload.read_after_write.is_empty();
        has_writes
            .then_some(Kind::Write)
            .into_iter()
            .chain(has_reads.then_some(Kind::Read))
            .collect()
    }

    /// Each route's part of all the requests of a kind.
    pub(super) fn weights(&self, routes: &[Route], kind: Kind) -> Vec<f64> {
        let cell = self.medians.cell;
        let sites = if kind == Kind::Write { cell.write_shares() } else { cell.read_shares() };
        routes.iter().map(|route| sites[route.site] * route.share).collect()
    }

    /// A write's copies: those that it waits for and then the others, each soonest first. Where
    /// every region must answer, a copy can come early and yet be of no use.
    fn copies(&self, route: &Route) -> Vec<DurableCopy> {
        let service = |node| self.service(node, Kind::Write);
        let mut copies = Vec::new();
        for demand in &route.demands[Kind::Write as usize] {
            let among = self.medians.copies(route.coordinator, &demand.among, service);
            copies.extend(among.into_iter().zip(0..).map(|(copy, at)| (at >= demand.needed, copy)));
        }
        copies.sort_by(|(a_spare, a), (b_spare, b)| {
            a_spare.cmp(b_spare).then(a.arrival_ms().total_cmp(&b.arrival_ms()))
        });
        copies.into_iter().map(|(_, copy)| copy).collect()
    }

    /// The demands of one request lie in different regions, and so are met independently.
    fn availability(&self, routes: &[Route], kind: Kind, up: Availabilities) -> f64 {
        let of_route = |route: &Route| {
            let demands = self
                .needs(route, kind)
                .iter()
                .map(|d| up.of_quorum(&self.able(route, d), d.needed));
            demands.product::<f64>()
        };
        let weighted = routes.iter().zip(self.weights(routes, kind));
        weighted.map(|(route, weight)| weight * of_route(route)).sum::<f64>().min(1.0)
    }

    /// The fewest replicas that any site's read shares with any site's write.
    fn overlap(&self, routes: &[Route]) -> usize {
        if self.config.sloppy && self.config.replicas < self.config.nodes.len() {
            return 0;
        }
        let shared = |write: &[Demand], read: &[Demand]| {
            if [write, read].iter().any(|demands| demands[0].among.len() == self.config.replicas) {
                return (total(write) + total(read)).saturating_sub(self.config.replicas);
            }
            let in_region = |w: &Demand| {
                Some(w.needed + read.iter().find(|r| r.among == w.among)?.needed - w.among.len())
            };
            write.iter().filter_map(in_region).sum()
        };
        // Routes are by site, then by set.
        let same_keys =
            |at: usize| routes.iter().skip(at % self.sets.len()).step_by(self.sets.len());
        let pairs = routes
            .iter()
            .enumerate()
            .flat_map(|(at, writer)| same_keys(at).map(move |reader| (writer, reader)));
        pairs
            .map(|(writer, reader)| shared(&writer.demands[0], &reader.demands[1]))
            .min()
            .unwrap_or(0)
    }
}

fn total(demands: &[Demand]) -> usize {
    demands.iter().map(|demand| demand.needed).sum()
}

pub(super) fn arithmetic(medians: &Medians<'_>, config: &Config, up: Availabilities) -> Arithmetic {
    let store = Store::new(medians, config);
    let routes = store.routes(None).expect("with every node up, every site has a coordinator");
    let first = &routes[0];
    let ideal = |site| {
        let own = routes.iter().filter(|route| route.site == site);
        own.map(|route| route.share * millis(store.ideal(route))).sum()
    };
    let places: Vec<_> = config.nodes.iter().map(|site| store.place(site.id)).collect();
    let [w, r] = first.demands.each_ref().map(|demands| total(demands));
    let kinds = store.kinds();
    let tolerated = kinds.iter().map(|&kind| store.tolerates(&routes, kind)).min();
    Arithmetic {
        quorum: w,
        survives: survives(&places, tolerated.unwrap_or(0), |lost| {
            kinds.iter().all(|&kind| store.outlives(lost, kind))
        }),
        availability: store.availability(&routes, Kind::Write, up),
        ideals_ms: (0..medians.cell.topology.clients.len()).map(ideal).collect(),
        copies: store.copies(first),
        leaderless: Some(Quorums {
            w,
            r,
            replicas: config.replicas,
            overlap: store.overlap(&routes),
            writes_survive_nodes: store.tolerates(&routes, Kind::Write),
            reads_survive_nodes: store.tolerates(&routes, Kind::Read),
            read_availability: store.availability(&routes, Kind::Read, up),
            predicted_write: tails::latency(&store, &routes, Kind::Write),
            predicted_read: tails::latency(&store, &routes, Kind::Read),
        }),
    }
}

pub(super) fn demands<'a>(medians: &'a Medians<'a>, config: &Config) -> Demands<'a> {
    /// The bytes of a message beside its value, and of the stamp and writer that a version adds.
    const ENVELOPE: f64 = 17.0;
    const VERSION: f64 = 24.0;
    let (topology, store) = (&medians.cell.topology, Store::new(medians, config));
    let mut demands = Demands::new(medians);
    let Demands { traffic, waits, .. } = &mut demands;
    let routes = store.routes(None).expect("with every node up, every site has a coordinator");
    for route in routes.iter().filter(|route| topology.clients[route.site].share > 0.0) {
        let Mix { writes, reads, bytes_written, bytes_read, bytes_held } =
            Mix::of(medians.cell, route.site).times(route.share);
        let (client, from) = (topology.client_host(route.site), route.coordinator);
        traffic.send(client, from, writes + reads, ENVELOPE, bytes_written);
        traffic.send(from, client, writes + reads, ENVELOPE, bytes_read);
        waits.extend(topology.node_on(from).map(|node| Wait::for_one(client, node)));

        // Under ABD a write reads first.
        let (reads, bytes_read) = if config.abd {
            (reads + writes, bytes_read + bytes_held)
        } else {
            (reads, bytes_read)
        };
        for (kind, count, out, back) in [
            (Kind::Write, writes, bytes_written + writes * VERSION, 0.0),
            (Kind::Read, reads, 0.0, bytes_read + reads * VERSION),
        ] {
            if count == 0.0 {
                continue;
            }
            let asked = store.asked(route, kind);
            for &node in &asked {
                traffic.send(from, topology.node_host(node), count, ENVELOPE, out);
                traffic.send(topology.node_host(node), from, count, ENVELOPE, back);
            }
            let wait = |demand: &Demand| {
                let among = demand.among.iter().copied().filter(|node| asked.contains(node));
                Wait { from, among: among.collect(), needed: demand.needed }
            };
            waits.extend(route.demands[kind as usize].iter().map(wait));
            waits.insert(Wait { from, among: asked, needed: 0 });
        }
    }
    demands
}

/// A region that coordinates a site's requests at LOCAL_QUORUM, and has no replica of some keys.
pub(crate) fn region_without_replicas<'a>(cell: &'a Cell, config: &Config) -> Option<&'a str> {
    if ![config.w, config.r].contains(&Consistency::LocalQuorum) {
        return None;
    }
    let medians = Medians::new(cell, &Observed::default(), &mut Quantiles::default());
    let routes = Store::new(&medians, config).routes(None)?;
    let unmet =
        routes.iter().find(|route| route.demands.iter().flatten().any(|d| d.among.is_empty()))?;
    Some(&cell.topology.place(unmet.coordinator).region)
}
