//! Draws a scenario from a seed.
//!
//! Each seed leaves out some kinds of fault and goes to extremes in some settings (swarm testing,
//! Groce et al., ISSTA 2012). With everything on at once, the cluster would mostly be down.

use std::ops::Range;
use std::time::Duration;

use quorumbox_netem::{Delay, LinkSpec, Rng, rng};
use quorumbox_node::host::HostConfig;
use quorumbox_node::leaderless::{self, Coordinator, ReadRepair, Site, Versions};
use quorumbox_node::raft::{self, ReadMode};
use quorumbox_node::{Consistency, NodeId};
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde::Serialize;

use super::Scenario;
use crate::cell::{
    Arrivals, Cell, CellName, ClientSite, Disk, Fault, KeyChoice, Load, Node, Patience, Place,
    System, TalksTo, Topology, Workload,
};
use crate::profile::random::{Aims, FaultKind, Mix};

const UNDER_LOAD: Duration = Duration::from_secs(10);
const MS: Duration = Duration::from_millis(1);

/// The system to be tortured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    Raft,
    Leaderless,
}

impl Subject {
    pub fn draw(self, seed: u64) -> Scenario {
        let mut dice = Dice(rng(seed, "scenario"));
        let size = dice.pick([1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5, 5, 5, 5, 5, 5, 6, 7]);
        let spares = if self == Self::Raft { dice.pick([0, 0, 1, 3]) } else { 0 };
        let (topology, exchange) = dice.topology(size, spares);
        let raft = dice.raft(size, exchange);
        let timeout = raft.election_timeout.start;
        let system = match self {
            Self::Raft => System::Raft,
            Self::Leaderless => System::Leaderless(dice.leaderless(&topology, timeout)),
        };
        let cell = Cell {
            name: CellName::default(),
            leader: None,
            patience: dice.patience(timeout),
            workload: dice.workload(self),
            faults: dice.faults(self, &raft, &topology),
            failover: None,
            system,
            raft,
            topology,
        };
        let host = HostConfig {
            checkpoint_bytes: dice.pick([256, 2 << 10, 2 << 10, 16 << 20, 16 << 20]),
            checkpoint_multiple: dice.pick([1, 2]),
            piece_bytes: dice.pick([128, 1 << 10, 256 << 10]),
        };
        Scenario { seed, only: None, host, cell }
    }
}

struct Dice(Rng);

impl Dice {
    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        *choices.choose(&mut self.0).expect("there is a choice")
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    /// Each factor of two is about as likely as any other. It takes no logarithm, whose last digit
    /// may depend on the platform.
    fn scale(&mut self, range: Range<f64>) -> f64 {
        loop {
            let value = self.0.random_range(range.clone());
            if self.chance(range.start / value) {
                return value;
            }
        }
    }

    /// Also gives the longest that a round trip with its sync normally takes.
    fn topology(&mut self, size: usize, spares: usize) -> (Topology, Duration) {
        let regions = self.pick([1, 2, 3, 3]);
        let (far, sync) = (MS.mul_f64(self.scale(1.0..40.0)), MS.mul_f64(self.scale(0.5..30.0)));
        let mut node = |at: usize| Node {
            place: place(at % regions, at / regions % 2),
            disk: Disk::Emulated(match self.chance(0.5) {
                true => Delay::Uniform { min: Duration::ZERO, max: sync },
                false => Delay::Constant(sync.mul_f64(self.scale(0.1..1.0))),
            }),
            service: None,
        };
        let nodes: Vec<_> = (0..size + spares).map(&mut node).collect();
        let sites = self.pick([1, 2, 2, 3, 3]);
        let clients = (0..sites).map(|site| self.client(site, sites, &nodes[..size])).collect();
        let mut topology = Topology { nodes, clients, links: Vec::new(), direct: false };

        let hosts: Vec<_> = (0..size + spares + sites).map(quorumbox_netem::HostId).collect();
        let (jittery, loss) = (self.chance(0.1), if self.chance(0.1) { 0.01 } else { 0.0 });
        let mut link = |from, to| {
            let near = regions > 1 && topology.place(from).region == topology.place(to).region;
            let delay = far.mul_f64(self.0.random_range(0.3..1.0)) / if near { 10 } else { 1 };
            let jitter = if jittery { delay / 5 } else { Duration::ZERO };
            LinkSpec { jitter, loss, ..LinkSpec::constant(delay) }
        };
        topology.links =
            hosts.iter().map(|&from| hosts.iter().map(|&to| link(from, to)).collect()).collect();
        (topology, far * 2 + sync)
    }

    /// The first site is free to move, since it reads the keys back.
    fn client(&mut self, site: usize, sites: usize, nodes: &[Node]) -> ClientSite {
        let home = self.0.random_range(0..nodes.len());
        let tied = if site == 0 { TalksTo::Leader } else { TalksTo::Member(NodeId::at(home)) };
        ClientSite {
            name: format!("c{site}"),
            place: nodes[home].place.clone(),
            share: 1.0 / sites as f64,
            talks_to: self.pick([TalksTo::Leader, TalksTo::Leader, TalksTo::Nearest, tied]),
            reads: (site > 0 && self.chance(0.3)).then_some(1.0),
        }
    }

    /// Timeouts may be tight, but always let a healthy cluster keep its leader.
    fn raft(&mut self, size: usize, exchange: Duration) -> raft::Config {
        let timeout = (exchange * 3).max(MS.mul_f64(self.scale(100.0..400.0)));
        let (log, index, lease) = (ReadMode::Log, ReadMode::ReadIndex, ReadMode::Lease);
        let reads =
            self.pick([log, log, index, index, index, index, lease, lease, ReadMode::Local]);
        let (batching, pipelining) = self.pick([
            (true, true),
            (true, true),
            (true, false),
            (false, true),
            (false, false),
            (false, false),
        ]);
        let usual = raft::Config::new((0..size).map(NodeId::at).collect());
        raft::Config {
            election_timeout: timeout..timeout.mul_f64(self.pick([1.5, 2.0, 2.0])),
            heartbeat: timeout / self.pick([2, 3, 3]),
            pre_vote: self.chance(0.5),
            check_quorum: reads == ReadMode::Lease || self.chance(0.5),
            reads,
            max_clock_drift: self.pick([0.01, 0.1, 0.5]),
            batching,
            pipelining,
            max_batch_entries: self.pick([2, 8, usual.max_batch_entries]),
            snapshot_entries: self.pick([1, 8, 50, usual.snapshot_entries, usual.snapshot_entries]),
            snapshot_chunk_bytes: self.pick([64, 512, usual.snapshot_chunk_bytes]),
            max_sessions: self.pick([1, 8, usual.max_sessions, usual.max_sessions]),
            max_backlog: self.pick([4, 32, usual.max_backlog, usual.max_backlog]),
            ..usual
        }
    }

    fn leaderless(&mut self, topology: &Topology, timeout: Duration) -> leaderless::Config {
        let mut regions: Vec<_> = topology.nodes.iter().map(|node| &node.place.region).collect();
        regions.sort_unstable();
        regions.dedup();
        let site = |id: NodeId| {
            let region = regions.partition_point(|&name| *name < topology.node(id).place.region);
            Site { id, region: region as u16, zone: (id.position() / regions.len() % 2) as u16 }
        };
        let usual = leaderless::Config::new(topology.node_ids().map(site).collect());
        let abd = self.chance(0.3);
        loop {
            let replicas = self.pick([2, 3, 3, 5, usual.replicas]).min(usual.replicas);
            let config = leaderless::Config {
                replicas,
                w: self.level(replicas, usual.replicas),
                r: self.level(replicas, usual.replicas),
                coordinator: self.pick([Coordinator::Node, Coordinator::Client]),
                versions: self.pick([Versions::LastWriteWins, Versions::Vectors]),
                read_repair: self.pick([
                    ReadRepair::Off,
                    ReadRepair::Background,
                    ReadRepair::Blocking,
                ]),
                abd,
                sloppy: self.chance(0.3),
                hints: self.pick([None, Some(timeout * 3), usual.hints]),
                anti_entropy: self.pick([None, Some(MS * 2000), usual.anti_entropy]),
                hedge: self.pick([None, None, Some(timeout / 10)]),
                replica_timeout: timeout,
                virtual_nodes: self.pick([1, 2, 8]),
                ..usual.clone()
            };
            if config.validate().is_ok() {
                return config;
            }
        }
    }

    fn level(&mut self, replicas: usize, nodes: usize) -> Consistency {
        use Consistency::{All, Count, EachQuorum, LocalQuorum, Quorum};
        let count = Count(self.0.random_range(1..=replicas as u16));
        // A key with no replica in its coordinator's region never has a local quorum.
        let local = if replicas == nodes { LocalQuorum } else { Quorum };
        self.pick([Quorum, Quorum, Quorum, Quorum, count, count, All, local, EachQuorum])
    }

    fn patience(&mut self, timeout: Duration) -> Patience {
        let deadline = timeout.mul_f64(self.scale(2.0..12.0));
        Patience {
            deadline,
            attempt_timeout: deadline.min(timeout.mul_f64(self.scale(1.0..8.0))),
            retry: self.chance(0.7),
            backoff: timeout / self.pick([2, 5]),
        }
    }

    fn workload(&mut self, subject: Subject) -> Workload {
        let per_second = if self.chance(0.02) { 200.0 } else { self.scale(8.0..50.0) };
        let reads = self.pick([0.2, 0.5, 0.5, 0.7]);
        let cas = if subject == Subject::Raft { self.pick([0.0, 0.2, 0.5]) } else { 0.0 };
        Workload {
            load: Load::Open { per_second, arrivals: Arrivals::Poisson },
            warmup: Duration::ZERO,
            duration: UNDER_LOAD,
            reads,
            cas: cas * (1.0 - reads),
            deletes: self.pick([0.0, 0.0, 0.1]) * (1.0 - reads),
            keys: self.pick([1, 2, 3, 5, 20]),
            key_choice: KeyChoice::Uniform,
            value_size: self.pick([0, 0, 0, 0, 16, 16, 16, 200]),
            read_after_write: Vec::new(),
            rate_lowered: false,
            ends_if_overloaded: false,
        }
    }

    /// Only faults that the system claims to survive: no disk forgets what it has synced, and
    /// clocks drift within the bound that leases assume.
    fn faults(&mut self, subject: Subject, raft: &raft::Config, topology: &Topology) -> Vec<Fault> {
        let (kinds, mut aims) = self.menu(subject);
        if self.chance(0.3) {
            let zones = topology.nodes.iter().map(|node| node.place.clone());
            aims.places =
                zones.flat_map(|zone| [Place { zone: None, ..zone.clone() }, zone]).collect();
        }
        let timeout = raft.election_timeout.start;
        let gap = timeout.mul_f64(self.scale(0.5..5.0));
        let mix = Mix {
            kinds,
            window: Duration::ZERO..UNDER_LOAD,
            gap,
            longest: gap.mul_f64(self.scale(1.0..8.0)),
            voters: raft.voters.clone(),
            spares: topology.node_ids().skip(raft.voters.len()).collect(),
            aims,
            max_drift: raft.max_clock_drift,
            max_offset: UNDER_LOAD,
        };
        mix.draw(&mut self.0)
    }

    fn menu(&mut self, subject: Subject) -> (Vec<FaultKind>, Aims) {
        use FaultKind::{Clock, Cut, Isolate, Kill, Membership, Messages, Pause, Transfer};
        let (mut all, mut aims) =
            ([&FaultKind::COMMON[..], &[Clock, Messages]].concat(), Aims::default());
        if subject == Subject::Raft {
            all.extend([Membership, Transfer]);
            (aims.leader, aims.next_candidate) = (self.pick([0.2, 0.5]), self.pick([0.0, 0.3]));
        }
        let mut kinds = vec![*all.choose(&mut self.0).expect("there are kinds")];
        let mut share = self.pick([0.2, 0.4, 0.8]);
        // Terms that end before anything commits leave the logs as unlike as they can be.
        if subject == Subject::Raft && self.chance(0.3) {
            let ousting = self.pick([Isolate, Isolate, Pause, Kill]);
            kinds.extend([Isolate, Isolate, ousting, ousting, Cut, Cut]);
            (aims.leader, aims.next_candidate, share) = (0.9, 0.9, 0.05);
        }
        kinds.extend(all.into_iter().filter(|_| self.chance(share)));
        (kinds, aims)
    }
}

fn place(region: usize, zone: usize) -> Place {
    Place { region: ["east", "north", "west"][region].into(), zone: Some(["a", "b"][zone].into()) }
}
