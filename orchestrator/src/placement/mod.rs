//! Finds where to put the replicas, by an exact search over placements and leader positions.
//!
//! A region is an index into a table of round trips, and a placement is a multiset of regions.
//! Nodes that share a region are spread round-robin over its three zones.

mod advice;
mod assess;
mod export;
mod search;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use quorumbox_model::results::{Availabilities, millis};
use quorumbox_model::settings::limits;
use quorumbox_node::Quorum;

pub use self::advice::Advice;
pub use self::assess::Placement;
use crate::profile::{Cloud, DEFAULT_ZONES, Matrix, SAME_REGION_RTT};

/// A set of candidate regions must fit in a `u64` mask.
pub const MAX_CANDIDATES: usize = 64;
/// Enough for 25 regions at sizes up to 9.
pub const MAX_PLACEMENTS: f64 = 6e7;

/// The inputs of a search, and the constraints that a placement must meet.
#[derive(Clone, Debug)]
pub struct Criteria {
    pub matrix: Matrix,
    /// The cloud that the matrix comes from, if any.
    pub cloud: Option<Cloud>,
    /// Each client's region, with its share of the load. The shares add up to 1.
    pub clients: Vec<(usize, f64)>,
    /// The regions that may have nodes, each once.
    pub candidates: Vec<usize>,
    /// The candidates that must have a node.
    pub required: Vec<usize>,
    /// In rising order.
    pub sizes: Vec<usize>,
    pub survive: FailureDomain,
    pub objective: Objective,
    /// The share of operations that are reads.
    pub reads: f64,
    pub read_mode: ReadMode,
    pub fsync: Duration,
    /// A limit for every client, after every tolerated failure, whichever survivor leads.
    pub max_write: Option<Duration>,
    pub availabilities: Availabilities,
}

/// The largest single failure to survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum FailureDomain {
    Node,
    Zone,
    Region,
}

/// Whose latency counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Objective {
    /// The mean over clients, by share
    Mean,
    /// The worst client's
    Worst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ReadMode {
    /// A quorum confirms the leader, with no sync
    ReadIndex,
    /// The leader answers at once
    Lease,
}

impl FailureDomain {
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Zone => "zone",
            Self::Region => "region",
        }
    }

    /// How many of one region's `nodes` such a failure can take down.
    fn nodes_lost(self, nodes: usize) -> usize {
        match self {
            Self::Node => nodes.min(1),
            Self::Zone => nodes.div_ceil(DEFAULT_ZONES.len()),
            Self::Region => nodes,
        }
    }
}

impl Criteria {
    /// The best `top` placements, or the nearest miss if none keeps to `max_write`.
    pub fn advise(&self, top: usize) -> Result<Advice<'_>> {
        self.check()?;
        let found = search::search(self);
        let nearest = found.nearest.with_context(|| self.explain_no_placement())?;
        let assess = |nodes: &Vec<usize>| assess::assess(self, nodes);
        let mut placements: Vec<_> = found.contenders.iter().map(assess).collect();
        placements.sort_by(Placement::rank);
        placements.truncate(top);
        let nearest = placements.is_empty().then(|| assess(&nearest));
        Ok(Advice { criteria: self, placements, nearest })
    }

    fn name(&self, region: usize) -> &str {
        &self.matrix.places[region]
    }

    /// The round trip between two different hosts.
    fn rtt(&self, a: usize, b: usize) -> Duration {
        if a == b { SAME_REGION_RTT } else { self.matrix.rtt(a, b).expect("pairs were checked") }
    }

    /// The mean or the worst of the clients' round trips to a leader, in milliseconds.
    fn client_rtt_ms(&self, leader: usize, objective: Objective) -> f64 {
        let rtts = self.clients.iter();
        let rtts = rtts.map(|&(client, share)| (millis(self.rtt(client, leader)), share));
        match objective {
            Objective::Mean => rtts.map(|(ms, share)| ms * share).sum(),
            Objective::Worst => rtts.map(|(ms, _)| ms).fold(0.0, f64::max),
        }
    }

    fn check(&self) -> Result<()> {
        let regions = self.candidates.len();
        if let Some(size) = self.sizes.iter().find(|size| !(1..=limits::NODES).contains(size)) {
            bail!("a cluster of {size} cannot run; use from 1 to {} nodes", limits::NODES);
        }
        // Multisets of `size` out of `regions`.
        let count = |&size: &usize| {
            (1..=size).map(|k| (regions + k - 1) as f64 / k as f64).product::<f64>()
        };
        ensure!(
            regions <= MAX_CANDIDATES
                && self.sizes.iter().map(count).sum::<f64>() <= MAX_PLACEMENTS,
            "{regions} regions at these sizes are past the limit of {MAX_CANDIDATES} regions and \
                 {MAX_PLACEMENTS} placements; name fewer with --regions, or smaller --sizes"
        );
        let ends = self.candidates.iter().chain(self.clients.iter().map(|(region, _)| region));
        let mut pairs = ends.flat_map(|&a| self.candidates.iter().map(move |&b| (a, b)));
        match pairs.find(|&(a, b)| a != b && self.matrix.rtt(a, b).is_none()) {
            Some((a, b)) => bail!(
                "the table has no round trip between {} and {}; add it, or leave one out with --regions",
                self.name(a),
                self.name(b)
            ),
            None => Ok(()),
        }
    }

    fn explain_no_placement(&self) -> String {
        let (largest, failure) = (self.sizes.last().copied().unwrap_or(0), self.survive.name());
        let (regions, required) = (self.candidates.len(), self.required.len());
        if required > largest {
            format!(
                "{required} regions are required, and {largest} nodes cannot be in all; raise --sizes"
            )
        } else if largest < 3 {
            format!(
                "fewer than 3 nodes need every node for a majority, so they survive the loss of no {failure}; raise --sizes"
            )
        } else if self.survive == FailureDomain::Region && regions < 3 {
            format!(
                "surviving the loss of a region takes three regions, not {regions}: with fewer, one has at \
                 least half of the nodes, and the rest are no majority; add a third to --regions, or use --survive zone"
            )
        } else {
            format!(
                "at {largest} nodes a majority is {}, and some {failure} would always hold too many of \
                 them; use an odd size, or add to --regions",
                Quorum::majority_size(largest)
            )
        }
    }
}
