//! The shape of `summary.json`. A prediction has the same shape without the measured parts.
//! Times are milliseconds; those that mark a moment count from the start of recording.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Capacity, Latency, Measure, Measured, MeasuredClient, Statistic};
use crate::cell::CellName;

/// The version of the result folder's layout and files.
pub(crate) const FORMAT: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    pub profile: String,
    pub description: Option<String>,
    /// Where the profile's round trips come from, if from a published table.
    pub sources: Vec<String>,
    /// The keys that the profile sweeps.
    pub swept: Vec<String>,
    #[serde(flatten)]
    pub run: Option<RunInfo>,
    pub cells: Vec<CellSummary>,
}

impl Summary {
    /// The text of `summary.json`, which is also what `--json` prints.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a summary has only strings for keys") + "\n"
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunInfo {
    pub engine: Engine,
    /// Why this engine ran, as a phrase.
    pub engine_reason: String,
    pub seed: u64,
    /// The version of quorumbox.
    pub version: String,
    /// The operating system, kernel and cores. `None` for a simulation, which they cannot affect.
    pub host: Option<String>,
    pub congestion_control: Option<String>,
    /// The folders of the cells that were planned but did not finish.
    pub unfinished: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Packet,
    Relay,
    Sim,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellSummary {
    #[serde(flatten)]
    pub name: CellName,
    pub system: String,
    pub about_system: AboutSystem,
    pub size: usize,
    /// The copies that a write waits for, the leader's included. This, `survives`, `availability`
    /// and `ideal_ms` are `None` where they are unknown.
    pub quorum: Option<usize>,
    /// Whether every node is alike, and a leader's write waits for one sync on each of a majority.
    #[serde(default = "yes")]
    pub plain_majority: bool,
    /// Each node's place, from `n1` on.
    pub nodes: Vec<String>,
    /// The leader at the start of recording.
    pub leader: Option<String>,
    pub survives: Option<Survives>,
    /// The share of time for which writes can succeed, given the profile's availabilities.
    pub availability: Option<f64>,
    pub ideal_ms: Option<f64>,
    /// When each voter's copy is durable and known to be, as seen from the leader or the first
    /// client's coordinator: the first `quorum` are those that a write waits for, soonest first.
    /// Empty if the ideal is unknown.
    pub copies: Vec<DurableCopy>,
    #[serde(flatten)]
    pub quorums: Option<Quorums>,
    /// Whether the rate is more than the cell can carry, in which case it has a `capacity`.
    pub overloaded: bool,
    /// `None` where no limit is known.
    pub capacity: Option<Capacity>,
    pub setup: Setup,
    pub clients: Vec<ClientSummary>,
    pub links: Vec<LinkSummary>,
    /// What the profile expects of this cell.
    pub expectations: Vec<Expectation>,
    /// Figures from elsewhere for the same set-up, to show beside the measured ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub published: Option<Published>,
    #[serde(flatten)]
    pub measured: Option<Measured>,
}

fn yes() -> bool {
    true
}

/// What a report needs to know of a cell's system.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AboutSystem {
    /// Its name in a sentence.
    pub title: String,
    /// The key of its settings in a profile.
    pub section: String,
    /// Whether other systems are compared with this one.
    pub baseline: bool,
}

/// The losses after which every kind of operation that the load has can still succeed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survives {
    pub nodes: usize,
    /// Whether a quorum survives the loss of any one zone.
    pub zone: bool,
    pub region: bool,
    /// The zones and regions whose loss leaves no quorum.
    pub fatal: Vec<String>,
}

/// The share of time for which a node, zone or region is up, not counting failures of the zone or
/// region that contains it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Availabilities {
    pub node: f64,
    pub zone: f64,
    pub region: f64,
}

/// Round figures to compare placements by, not any provider's record.
impl Default for Availabilities {
    fn default() -> Self {
        Self { node: 0.999, zone: 0.9999, region: 0.9999 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DurableCopy {
    pub node: String,
    pub place: String,
    pub rtt_ms: f64,
    /// All the syncs that it waits for, one after another.
    pub sync_ms: f64,
}

impl DurableCopy {
    pub fn arrival_ms(&self) -> f64 {
        self.rtt_ms + self.sync_ms
    }

    pub fn region(&self) -> &str {
        self.place.split_once('/').map_or(&self.place, |(region, _)| region)
    }
}

/// The arithmetic of a cell whose reads and writes each have a quorum of their own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quorums {
    pub w: usize,
    pub r: usize,
    pub replicas: usize,
    /// The fewest replicas that a read and a write have in common.
    pub overlap: usize,
    pub writes_survive_nodes: usize,
    pub reads_survive_nodes: usize,
    pub read_availability: f64,
    /// The order statistics of the configured delays.
    pub predicted_write: Latency,
    pub predicted_read: Latency,
}

/// The settings that a reader needs to make sense of the figures.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// The least and the greatest. `None` for a system with no elections, or if it is unknown.
    pub election_timeout_ms: Option<[f64; 2]>,
    #[serde(default)]
    pub election_timeout_unknown: bool,
    pub heartbeat_ms: Option<f64>,
    /// Operations a second, or `None` for a closed loop.
    pub rate: Option<f64>,
    /// Whether the profile gave no rate, and the usual one is more than some cell can carry.
    pub rate_lowered: bool,
    /// The operations that a closed loop keeps in flight.
    pub in_flight: Option<usize>,
    pub duration_ms: f64,
    /// No jitter, loss or variation in sync time is configured, so tails are only lower bounds.
    pub constant_delays: bool,
    /// Some link loses packets, if only during a fault, so tails are approximate except on the `packet` engine.
    pub lossy: bool,
    /// Whether anything but `linearizable` is a broken guarantee rather than a result.
    pub guarantees_linearizability: bool,
    /// What the history is held to. `None` if that is unknown, and it is then held to nothing.
    pub guarantee: Option<Promise>,
    /// The assumptions behind the cell's `availability`.
    pub availabilities: Option<Availabilities>,
}

/// The strongest guarantee that a cell gives. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Promise {
    Nothing,
    /// It loses no acknowledged write.
    DurableWrites,
    Linearizable,
}

impl Setup {
    pub fn guarantees_durable_writes(&self) -> bool {
        self.guarantee >= Some(Promise::DurableWrites)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientSummary {
    pub place: String,
    pub share: f64,
    /// Its share of the writes and of the reads, if the sites differ in how much they read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_share: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_share: Option<f64>,
    pub ideal_ms: Option<f64>,
    #[serde(flatten)]
    pub measured: Option<MeasuredClient>,
}

impl ClientSummary {
    pub fn latency(&self, of: Measure) -> Option<&Latency> {
        self.measured.as_ref()?.latency(of)
    }

    /// Its share of the writes or of the reads.
    pub fn share_of(&self, of: Measure) -> f64 {
        if of == Measure::Write { self.write_share } else { self.read_share }.unwrap_or(self.share)
    }
}

/// One pair of hosts. Pairs of clients are left out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkSummary {
    pub from: String,
    pub to: String,
    pub configured_rtt_ms: f64,
    /// The median of the probes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured_rtt_ms: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "expect")]
pub enum Expectation {
    /// A statistic of a distribution is at most this.
    Latency { of: Measure, statistic: Statistic, at_most_ms: f64 },
    /// No site's writes stall for longer.
    LongestOutage { at_most_ms: f64 },
    /// The share of operations that do not succeed.
    Errors { at_most: f64 },
    /// Reads that miss a write acknowledged before they began.
    StaleReads { at_most: u64 },
    /// Elections won during the recording.
    NewLeaders { at_most: u64 },
    /// Successful operations a second.
    Throughput { at_least_per_second: f64 },
    /// A quorum survives the loss of any this many nodes.
    SurvivesNodes { at_least: usize },
    /// A quorum survives the loss of any one zone.
    SurvivesZone,
    /// A quorum survives the loss of any one region.
    SurvivesRegion,
    /// The history is linearizable.
    Linearizable,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Published {
    pub source: String,
    /// By the dotted path of the measured field, such as `failover.downtime.p50_ms`.
    pub figures: IndexMap<String, f64>,
}
