//! The questions that profiles, predictions and experiments ask of a system. None of them asks
//! which system it is.

use std::any::Any;
use std::fmt::Debug;
use std::ops::Range;
use std::time::Duration;

use quorumbox_node::{NodeId, Quorum};
use serde_json::Value;

use crate::cell::{Cell, NodeRole};
use crate::ideal::{Demands, Ideal, Medians, floor, leader};
use crate::results::Availabilities;
use crate::settings::Checked;

/// A system with its own settings resolved. The provided methods suit one with a leader that
/// commits on a majority.
pub trait System: Any + Debug + Send + Sync {
    fn about(&self) -> &'static About;

    /// What its user calls it. Results show this in place of its name and title.
    fn alias(&self) -> Option<&str> {
        None
    }

    fn known(&self) -> Known {
        Known::ALL
    }

    fn timeouts(&self) -> Timeouts;

    /// Whether it promises this under the cell's load and clocks, as long as no disk is wiped.
    fn guarantees(&self, what: Guarantee, cell: &Cell) -> bool;

    /// Refuses a cell that it cannot run as written.
    fn check(&self, _cell: &Cell) -> Checked<()> {
        Ok(())
    }

    /// Its settings as a profile writes them, so that a result folder repeats its run even after
    /// a default has changed.
    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// The nodes whose durable copies commit a write. It is never empty. If a write does not wait
    /// for their disks, override `ideal` and `floor` too.
    fn quorum(&self, cell: &Cell) -> Quorum {
        Quorum::majority(cell.members(&[NodeRole::Full, NodeRole::Witness]))
    }

    fn ideal(&self, medians: &Medians<'_>, leader: Option<NodeId>, up: Availabilities) -> Ideal {
        assert!(
            self.about().supports(Feature::Leader),
            "a system with no leader needs its own ideal"
        );
        leader::ideal(medians, &self.quorum(medians.cell), leader, up)
    }

    /// What the load puts on the links, under each leader that may win. Empty if that is unknown.
    fn demands<'a>(&self, _: &'a Medians<'a>, _leader: Option<NodeId>) -> Vec<Demands<'a>> {
        Vec::new()
    }

    /// The least time that a write from this site can take, or the reason why that is unknown.
    fn floor(
        &self,
        cell: &Cell,
        site: usize,
        leader: Option<NodeId>,
    ) -> Result<Duration, &'static str> {
        floor::under_leader(cell, site, leader, &self.quorum(cell))
    }

    /// `None` if replicas catch up from a log.
    fn repair(&self) -> Option<Repair> {
        None
    }
}

impl dyn System {
    pub fn name(&self) -> &'static str {
        self.about().name
    }

    pub fn supports(&self, feature: Feature) -> bool {
        self.about().supports(feature)
    }

    pub fn has_leader(&self) -> bool {
        self.supports(Feature::Leader)
    }

    /// For a system's own code, which is given back only the values that it made.
    pub fn downcast<S: System>(&self) -> &S {
        (self as &dyn Any).downcast_ref().expect("a system is given only its own settings")
    }
}

/// What holds for a system whatever its settings.
#[derive(Debug)]
pub struct About {
    /// As `system:` and `--system` take it.
    pub name: &'static str,
    /// Its name in a sentence.
    pub title: &'static str,
    /// The key of its settings in a profile. Systems that share a key share those settings.
    pub section: &'static str,
    /// Whether reports compare other systems with this one.
    pub baseline: bool,
    pub features: &'static [Feature],
}

impl About {
    pub const fn new(name: &'static str, features: &'static [Feature]) -> Self {
        Self { name, title: name, section: name, baseline: false, features }
    }

    pub fn supports(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }
}

/// Which of a system's answers are facts. The others only pace an experiment, and results show them
/// as unknown.
#[derive(Clone, Copy, Debug)]
pub struct Known {
    pub quorum: bool,
    /// What it survives, and its availability.
    pub survival: bool,
    pub ideal: bool,
    pub election_timeout: bool,
    pub heartbeat: bool,
    pub guarantee: bool,
}

impl Known {
    pub const ALL: Self = Self {
        quorum: true,
        survival: true,
        ideal: true,
        election_timeout: true,
        heartbeat: true,
        guarantee: true,
    };
}

/// What only some systems can do. All take reads, puts, deletes, kills, pauses and network faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// It elects a leader, and so has [`Timeouts::elections`].
    Leader,
    /// Its leader can hand over to a chosen node.
    LeaderTransfer,
    /// A node that does not lead passes requests on, so a client may talk to any node.
    Forwarding,
    Witnesses,
    Learners,
    Cas,
    /// A write that is sent again takes effect only once.
    Sessions,
    /// Every node reports digests of its data, so that replicas can be compared.
    Digests,
    /// A profile's `service` delays its replicas' requests.
    ServiceTimes,
    /// Its leader can hold entries back, for `failover.lagging`.
    LaggingFollowers,
    MembershipChanges,
    /// A node can restart with an empty disk under its old id.
    Wipe,
    ClockAndMessageFaults,
    /// A `disk` fault works on a real disk as well as on an emulated one.
    SlowRealDisk,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    Linearizable,
    /// The history is linearizable once its reads are left out.
    LinearizableWrites,
    /// A read never misses a write that completed before it began.
    FreshReads,
    /// Once replicas agree, no older value stands in place of an acknowledged write.
    DurableWrites,
    /// A write replaces only the values that its client had read.
    KeepsSiblings,
}

/// The time scales of a system, from which clients, faults and experiments take theirs.
#[derive(Clone, Debug)]
pub struct Timeouts {
    /// `None` for a system with no leader.
    pub elections: Option<Elections>,
    /// The longest that it takes to notice a dead node.
    pub detection: Duration,
    /// About how long a node's death holds an operation up.
    pub stall: Duration,
    /// How long a server works on a request before it fails it.
    pub request: Duration,
    /// The longest that a healthy cluster could plausibly take to recover.
    pub recovery: Duration,
    /// The fraction by which random faults may make one clock run faster than another.
    pub max_clock_drift: f64,
}

#[derive(Clone, Debug)]
pub struct Elections {
    pub timeout: Range<Duration>,
    pub heartbeat: Duration,
}

impl Timeouts {
    pub const USUAL_CLOCK_DRIFT: f64 = 0.1;

    pub fn with_elections(timeout: Range<Duration>, heartbeat: Duration) -> Self {
        Self {
            detection: timeout.end,
            stall: timeout.start,
            request: Duration::MAX,
            // Long timeouts seldom run out together, so they need room for fewer elections.
            recovery: (timeout.end * 10).min(timeout.end * 4 + Duration::from_secs(60)),
            max_clock_drift: Self::USUAL_CLOCK_DRIFT,
            elections: Some(Elections { timeout, heartbeat }),
        }
    }
}

/// How replicas with no log come to agree.
#[derive(Clone, Copy, Debug)]
pub enum Repair {
    /// They repair each other, and need about this long for it.
    Automatic(Duration),
    /// Only [`Command::Repair`](quorumbox_node::Command::Repair) makes them.
    OnCommand,
}

/// Values by dotted key.
#[derive(Default)]
pub struct Settings {
    /// Those whose defaults depend on the links and disks, and so can differ between cells.
    pub derived: Vec<(&'static str, Value)>,
    pub others: Vec<(&'static str, Value)>,
}
