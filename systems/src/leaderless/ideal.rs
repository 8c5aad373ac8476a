//! The ideal, the capacity and the floor of a leaderless store.

use std::time::Duration;

use quorumbox_model::cell::{Cell, Place};
use quorumbox_model::ideal::floor::{durable_copy, members, rtt};
use quorumbox_model::ideal::{Demands, Ideal, Medians, Mix, Quantiles, Wait, survives};
use quorumbox_model::results::{Availabilities, DurableCopy, Quorums, millis};
use quorumbox_node::leaderless::{Config, CoordinatorKind};
use quorumbox_node::{Consistency, NodeId, Quorum};

use super::routes::{Kind, Route, Store};
use super::tails;

pub(super) fn ideal(medians: &Medians<'_>, config: &Config, up: Availabilities) -> Ideal {
    let store = Store::new(medians, config);
    let routes = store.routes(None).expect("with every node up, every site has a coordinator");
    let write_ms = |site| {
        let own = routes.iter().filter(|route| route.site == site);
        own.map(|route| route.share * millis(write_latency(&store, route))).sum()
    };
    let tolerates = |kind| {
        routes.iter().map(|route| store.needs(route, kind).failures_tolerated()).min().unwrap_or(0)
    };
    let availability = |kind| {
        let of_route = |route| up.of_quorum(&store.needs(route, kind), |node| store.place(node));
        let weighted = routes.iter().zip(store.weights(&routes, kind));
        weighted.map(|(route, weight)| weight * of_route(route)).sum::<f64>().min(1.0)
    };
    let kinds = kinds_in_load(medians.cell);
    let outlives = |lost: &Place| {
        let is_up = |node| !lost.contains(store.place(node));
        let is_served = |route| kinds.iter().all(|&kind| store.needs(route, kind).is_met(is_up));
        store.routes(Some(lost)).as_ref().is_some_and(|routes| routes.iter().all(is_served))
    };
    let places: Vec<_> = config.nodes.iter().map(|site| store.place(site.id)).collect();
    let [w, r] = routes[0].quorums.each_ref().map(Quorum::size);
    Ideal {
        quorum: w,
        survives: survives(
            &places,
            kinds.iter().copied().map(tolerates).min().unwrap_or(0),
            outlives,
        ),
        availability: availability(Kind::Write),
        write_ms: (0..medians.cell.topology.clients.len()).map(write_ms).collect(),
        copies: copies(&store, &routes[0]),
        quorums: Some(Quorums {
            w,
            r,
            replicas: config.replicas,
            overlap: overlap(&store, &routes),
            writes_survive_nodes: tolerates(Kind::Write),
            reads_survive_nodes: tolerates(Kind::Read),
            read_availability: availability(Kind::Read),
            predicted_write: tails::latency(&store, &routes, Kind::Write),
            predicted_read: tails::latency(&store, &routes, Kind::Read),
        }),
    }
}

fn write_latency(store: &Store<'_>, route: &Route) -> Duration {
    let medians = store.medians;
    let round = |kind: Kind| {
        let answer = |node: NodeId| {
            let sync =
                if kind == Kind::Write { medians.sync[node.position()] } else { Duration::ZERO };
            medians.rtt_to(route.coordinator, node) + store.service(node, kind) + sync
        };
        route.quorums[kind as usize].earliest(answer).unwrap_or_default()
    };
    let query = if store.config.abd { round(Kind::Read) } else { Duration::ZERO };
    medians.rtt(medians.cell.topology.client_host(route.site), route.coordinator)
        + query
        + round(Kind::Write)
}

fn kinds_in_load(Cell { topology, workload, .. }: &Cell) -> Vec<Kind> {
    let sites = topology.clients.iter().filter(|site| site.share > 0.0);
    let reads = || sites.clone().map(|site| workload.reads_of(site));
    let has_writes = reads().any(|share| share < 1.0);
    let has_reads = reads().any(|share| share > 0.0) || !workload.read_after_write.is_empty();
    [has_writes.then_some(Kind::Write), has_reads.then_some(Kind::Read)]
        .into_iter()
        .flatten()
        .collect()
}

/// A write's copies: those that it waits for and then the others, each soonest first. Where every
/// region must answer, a copy can come early and yet be of no use.
fn copies(store: &Store<'_>, route: &Route) -> Vec<DurableCopy> {
    let service = |node| store.service(node, Kind::Write);
    let mut copies = Vec::new();
    for (needed, among) in store.thresholds(route, Kind::Write) {
        let among = store.medians.copies(route.coordinator, &among, service);
        copies.extend(among.into_iter().zip(0..).map(|(copy, at)| (at >= needed, copy)));
    }
    copies.sort_by(|(a_spare, a), (b_spare, b)| {
        a_spare.cmp(b_spare).then(a.arrival_ms().total_cmp(&b.arrival_ms()))
    });
    copies.into_iter().map(|(_, copy)| copy).collect()
}

/// The fewest replicas that any site's read shares with any site's write.
fn overlap(store: &Store<'_>, routes: &[Route]) -> usize {
    let (config, sets) = (store.config, store.ring.replica_sets().len());
    if config.sloppy && config.replicas < config.nodes.len() {
        return 0;
    }
    let counts_all = |quorum: &Quorum| quorum.thresholds().any(|it| it.1.len() == config.replicas);
    let shared = |write: &Quorum, read: &Quorum| {
        if counts_all(write) || counts_all(read) {
            return (write.size() + read.size()).saturating_sub(config.replicas);
        }
        let in_region = |(needed, among): (usize, &[NodeId])| {
            Some(needed + read.thresholds().find(|it| it.1 == among)?.0 - among.len())
        };
        write.thresholds().filter_map(in_region).sum()
    };
    let pairs = routes.iter().enumerate().flat_map(|(at, writer)| {
        routes.iter().skip(at % sets).step_by(sets).map(move |reader| (writer, reader))
    });
    pairs.map(|(writer, reader)| shared(&writer.quorums[0], &reader.quorums[1])).min().unwrap_or(0)
}

/// The least time of a write, for a key whose replicas are the nearest nodes.
pub(super) fn floor(cell: &Cell, site: usize, config: &Config) -> Duration {
    let needed = match config.w {
        // A region may hold a single replica of a key.
        Consistency::LocalQuorum | Consistency::EachQuorum => 1,
        level => level.quorum(0, (0..config.replicas).map(|at| (NodeId::at(at), 0))).size(),
    };
    let quorum = Quorum::at_least(needed, cell.voters.iter().copied());
    let client = cell.topology.client_host(site);
    let through = |coordinator| {
        let commit = quorum.earliest(|node| durable_copy(cell, coordinator, node));
        rtt(cell, client, coordinator) + commit.unwrap_or_default()
    };
    match config.coordinator {
        CoordinatorKind::Client => through(client),
        CoordinatorKind::Node => members(cell, site).map(through).min().unwrap_or_default(),
    }
}

pub(super) fn demands<'a>(medians: &'a Medians<'a>, config: &Config) -> Demands<'a> {
    /// The bytes of a message beside its value, and of the stamp and writer that a version adds.
    const ENVELOPE: f64 = 17.0;
    const VERSION: f64 = 24.0;
    let (topology, store) = (&medians.cell.topology, Store::new(medians, config));
    let mut demands =
        Demands::new(medians, medians.cell.client.deadline.min(config.replica_timeout));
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
            for (needed, mut among) in store.thresholds(route, kind) {
                among.retain(|node| asked.contains(node));
                waits.insert(Wait { from, among, needed });
            }
            waits.insert(Wait { from, among: asked, needed: 0 });
        }
    }
    demands
}

/// A region that coordinates a site's requests at LOCAL_QUORUM, and has no replica of some keys.
pub(super) fn region_without_replicas<'a>(cell: &'a Cell, config: &Config) -> Option<&'a str> {
    if ![config.w, config.r].contains(&Consistency::LocalQuorum) {
        return None;
    }
    let medians = Medians::new(cell, &[], &mut Quantiles::default());
    let routes = Store::new(&medians, config).routes(None)?;
    let unmet = routes.iter().find(|route| !route.quorums.iter().all(|it| it.is_met(|_| true)))?;
    Some(&cell.topology.place(unmet.coordinator).region)
}
