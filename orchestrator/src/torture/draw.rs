//! Draws a scenario from a seed.
//!
//! Each seed leaves out some kinds of fault and goes to extremes in some settings (swarm testing,
//! Groce et al., ISSTA 2012). With everything on at once, the cluster would mostly be down.

use std::time::Duration;

use quorumbox_model::cell::{
    Arrivals, Cell, CellName, ClientSite, Disk, Fault, KeyChoice, Load, Node, Place, RetryPolicy,
    TalksTo, Topology, Workload,
};
use quorumbox_model::system::{About, Feature};
use quorumbox_netem::{Delay, LinkSpec, rng};
use quorumbox_node::NodeId;
use quorumbox_node::storage::JournalConfig;
use quorumbox_systems::{Dice, Drawn, SystemKind};
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::scenario::Scenario;
use crate::profile::random::{FaultKind, Mix, TargetOdds};

const UNDER_LOAD: Duration = Duration::from_secs(10);
const MS: Duration = Duration::from_millis(1);

/// The system must have a way to draw its own settings.
pub fn draw(kind: SystemKind, seed: u64) -> Scenario {
    let dice = &mut Dice(rng(seed, "scenario"));
    let size = dice.pick([1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5, 5, 5, 5, 5, 5, 6, 7]);
    let spares =
        if kind.about.supports(Feature::MembershipChanges) { dice.pick([0, 0, 1, 3]) } else { 0 };
    let (topology, exchange) = topology(dice, size, spares);
    let voters: Vec<_> = topology.node_ids().take(size).collect();
    let drawn = kind.draw.expect("the system can be tortured")(dice, &topology, &voters, exchange);
    let cell = Cell {
        name: CellName::default(),
        leader: None,
        client: retry_policy(dice, drawn.timeout),
        workload: workload(dice, kind.about),
        faults: faults(dice, &drawn, &voters, &topology),
        failover: None,
        voters,
        topology,
    };
    let journal = JournalConfig {
        checkpoint_bytes: dice.pick([256, 2 << 10, 2 << 10, 16 << 20, 16 << 20]),
        checkpoint_multiple: dice.pick([1, 2]),
        piece_bytes: dice.pick([128, 1 << 10, 256 << 10]),
    };
    Scenario { seed, only: None, journal, system: drawn.system, cell }
}

/// Also gives the longest that a round trip with its sync normally takes.
fn topology(dice: &mut Dice, size: usize, spares: usize) -> (Topology, Duration) {
    let regions = dice.pick([1, 2, 3, 3]);
    let (far, sync) = (MS.mul_f64(dice.scale(1.0..40.0)), MS.mul_f64(dice.scale(0.5..30.0)));
    let mut node = |at: usize| Node {
        place: place(at % regions, at / regions % 2),
        disk: Disk::Emulated(match dice.chance(0.5) {
            true => Delay::Uniform { min: Duration::ZERO, max: sync },
            false => Delay::Constant(sync.mul_f64(dice.scale(0.1..1.0))),
        }),
        service: None,
        role: Default::default(),
    };
    let nodes: Vec<_> = (0..size + spares).map(&mut node).collect();
    let sites = dice.pick([1, 2, 2, 3, 3]);
    let clients = (0..sites).map(|site| client(dice, site, sites, &nodes[..size])).collect();
    let mut topology = Topology { nodes, clients, links: Vec::new(), direct: false };

    let hosts: Vec<_> = (0..size + spares + sites).map(quorumbox_netem::HostId).collect();
    let (jittery, loss) = (dice.chance(0.1), if dice.chance(0.1) { 0.01 } else { 0.0 });
    let mut link = |from, to| {
        let near = regions > 1 && topology.place(from).region == topology.place(to).region;
        let delay = far.mul_f64(dice.0.random_range(0.3..1.0)) / if near { 10 } else { 1 };
        let jitter = if jittery { delay / 5 } else { Duration::ZERO };
        LinkSpec { jitter, loss, ..LinkSpec::constant(delay) }
    };
    topology.links =
        hosts.iter().map(|&from| hosts.iter().map(|&to| link(from, to)).collect()).collect();
    (topology, far * 2 + sync)
}

/// The first site is never tied to one node, since it reads the keys back at the end.
fn client(dice: &mut Dice, site: usize, sites: usize, nodes: &[Node]) -> ClientSite {
    let node = dice.0.random_range(0..nodes.len());
    let tied = if site == 0 { TalksTo::Leader } else { TalksTo::Member(NodeId::at(node)) };
    ClientSite {
        name: format!("c{site}"),
        place: nodes[node].place.clone(),
        share: 1.0 / sites as f64,
        talks_to: dice.pick([TalksTo::Leader, TalksTo::Leader, TalksTo::Nearest, tied]),
        reads: (site > 0 && dice.chance(0.3)).then_some(1.0),
    }
}

fn retry_policy(dice: &mut Dice, timeout: Duration) -> RetryPolicy {
    let deadline = timeout.mul_f64(dice.scale(2.0..12.0));
    RetryPolicy {
        deadline,
        attempt_timeout: deadline.min(timeout.mul_f64(dice.scale(1.0..8.0))),
        retry: dice.chance(0.7),
        backoff: timeout / dice.pick([2, 5]),
    }
}

fn workload(dice: &mut Dice, system: &About) -> Workload {
    let per_second = if dice.chance(0.02) { 200.0 } else { dice.scale(8.0..50.0) };
    let reads = dice.pick([0.2, 0.5, 0.5, 0.7]);
    let cas = if system.supports(Feature::Cas) { dice.pick([0.0, 0.2, 0.5]) } else { 0.0 };
    Workload {
        load: Load::Open { per_second, arrivals: Arrivals::Poisson },
        warmup: Duration::ZERO,
        duration: UNDER_LOAD,
        reads,
        cas: cas * (1.0 - reads),
        deletes: dice.pick([0.0, 0.0, 0.1]) * (1.0 - reads),
        keys: dice.pick([1, 2, 3, 5, 20]),
        key_choice: KeyChoice::Uniform,
        value_size: dice.pick([0, 0, 0, 0, 16, 16, 16, 200]),
        read_after_write: Vec::new(),
        rate_lowered: false,
        ends_if_overloaded: false,
    }
}

/// Only faults that the system claims to survive: no disk forgets what it has synced, and
/// clocks drift within the bound that leases assume.
fn faults(dice: &mut Dice, drawn: &Drawn, voters: &[NodeId], topology: &Topology) -> Vec<Fault> {
    let (kinds, mut odds) = fault_kinds(dice, drawn.system.about());
    if dice.chance(0.3) {
        let zones = topology.nodes.iter().map(|node| node.place.clone());
        odds.places = zones.flat_map(|zone| [Place { zone: None, ..zone.clone() }, zone]).collect();
    }
    let gap = drawn.timeout.mul_f64(dice.scale(0.5..5.0));
    let mix = Mix {
        kinds,
        window: Duration::ZERO..UNDER_LOAD,
        gap,
        longest: gap.mul_f64(dice.scale(1.0..8.0)),
        voters: voters.to_vec(),
        spares: topology.node_ids().skip(voters.len()).collect(),
        odds,
        max_drift: drawn.max_clock_drift,
        max_offset: UNDER_LOAD,
    };
    mix.draw(&mut dice.0)
}

fn fault_kinds(dice: &mut Dice, system: &About) -> (Vec<FaultKind>, TargetOdds) {
    use FaultKind::{Clock, Cut, Isolate, Kill, Membership, Messages, Pause, Transfer};
    let (mut all, mut odds) =
        ([&FaultKind::COMMON[..], &[Clock, Messages]].concat(), TargetOdds::default());
    all.extend(system.supports(Feature::MembershipChanges).then_some(Membership));
    if system.supports(Feature::Leader) {
        all.push(Transfer);
        (odds.leader, odds.next_candidate) = (dice.pick([0.2, 0.5]), dice.pick([0.0, 0.3]));
    }
    let mut kinds = vec![*all.choose(&mut dice.0).expect("there are kinds")];
    let mut share = dice.pick([0.2, 0.4, 0.8]);
    // Terms that end before anything commits make the logs diverge the most.
    if system.supports(Feature::Leader) && dice.chance(0.3) {
        let leader_fault = dice.pick([Isolate, Isolate, Pause, Kill]);
        kinds.extend([Isolate, Isolate, leader_fault, leader_fault, Cut, Cut]);
        (odds.leader, odds.next_candidate, share) = (0.9, 0.9, 0.05);
    }
    kinds.extend(all.into_iter().filter(|_| dice.chance(share)));
    (kinds, odds)
}

fn place(region: usize, zone: usize) -> Place {
    Place { region: ["east", "north", "west"][region].into(), zone: Some(["a", "b"][zone].into()) }
}
