//! Where should the replicas go? An exact search over placements and leader positions.
//!
//! Regions are positions in a table of round trips. A placement is a multiset of them, and the
//! nodes that share a region go round its three zones.

mod advice;
mod assess;
mod export;
mod search;
#[cfg(test)]
mod tests;

use std::time::Duration;

use quorumbox_model::results::{Availabilities, millis};
use quorumbox_model::settings::limits;
use quorumbox_node::Quorum;

pub use self::advice::Advice;
pub use self::assess::Placement;
use crate::profile::{Cloud, DEFAULT_ZONES, Matrix, SAME_REGION_RTT};

/// A set of candidates is one machine word.
pub const MAX_CANDIDATES: usize = 64;
/// Enough for 25 regions at sizes up to 9.
pub const MAX_PLACEMENTS: f64 = 6e7;

/// What is to be placed, and what is asked of it.
#[derive(Clone, Debug)]
pub struct Demand {
    pub matrix: Matrix,
    /// The cloud that the matrix is of.
    pub cloud: Option<Cloud>,
    /// Each client's region, with its share of the load. The shares add up to 1.
    pub clients: Vec<(usize, f64)>,
    /// The regions that may have nodes, each once.
    pub candidates: Vec<usize>,
    /// Those of them that must.
    pub required: Vec<usize>,
    /// In rising order.
    pub sizes: Vec<usize>,
    pub survive: Failure,
    pub objective: Objective,
    /// The share of operations that are reads.
    pub reads: f64,
    pub read_mode: Reads,
    pub fsync: Duration,
    /// For every client, after every tolerated failure, whichever survivor leads.
    pub max_write: Option<Duration>,
    pub availabilities: Availabilities,
}

/// The largest single failure to outlive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Failure {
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
pub enum Reads {
    /// A quorum confirms the leader, with no sync
    ReadIndex,
    /// The leader answers at once
    Lease,
}

/// Why no placement can be sought.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Impossible(String);

impl Failure {
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Zone => "zone",
            Self::Region => "region",
        }
    }

    /// The most that it takes of the nodes in one region.
    fn takes(self, nodes: usize) -> usize {
        match self {
            Self::Node => nodes.min(1),
            Self::Zone => nodes.div_ceil(DEFAULT_ZONES.len()),
            Self::Region => nodes,
        }
    }
}

impl Demand {
    /// The best `top` placements, or the nearest miss if none keeps to `max_write`.
    pub fn advise(&self, top: usize) -> Result<Advice<'_>, Impossible> {
        self.check()?;
        let found = search::search(self);
        let nearest = found.nearest.ok_or_else(|| self.why_none())?;
        let assess = |nodes: &Vec<usize>| assess::assess(self, nodes);
        let mut placements: Vec<_> = found.contenders.iter().map(assess).collect();
        placements.sort_by(Placement::rank);
        placements.truncate(top);
        let nearest = placements.is_empty().then(|| assess(&nearest));
        Ok(Advice { demand: self, placements, nearest })
    }

    fn name(&self, region: usize) -> &str {
        &self.matrix.places[region]
    }

    /// Between two different hosts.
    fn rtt(&self, a: usize, b: usize) -> Duration {
        if a == b { SAME_REGION_RTT } else { self.matrix.rtt(a, b).expect("pairs were checked") }
    }

    /// The objective's view of the clients' round trips to a leader, in milliseconds.
    fn reach_ms(&self, leader: usize, objective: Objective) -> f64 {
        let rtts = self.clients.iter();
        let rtts = rtts.map(|&(client, share)| (millis(self.rtt(client, leader)), share));
        match objective {
            Objective::Mean => rtts.map(|(ms, share)| ms * share).sum(),
            Objective::Worst => rtts.map(|(ms, _)| ms).fold(0.0, f64::max),
        }
    }

    fn check(&self) -> Result<(), Impossible> {
        let regions = self.candidates.len();
        if let Some(size) = self.sizes.iter().find(|size| !(1..=limits::NODES).contains(size)) {
            return Err(Impossible(format!(
                "a cluster of {size} cannot run; use from 1 to {} nodes",
                limits::NODES
            )));
        }
        // Multisets of `size` out of `regions`.
        let count = |&size: &usize| {
            (1..=size).map(|k| (regions + k - 1) as f64 / k as f64).product::<f64>()
        };
        if regions > MAX_CANDIDATES || self.sizes.iter().map(count).sum::<f64>() > MAX_PLACEMENTS {
            return Err(Impossible(format!(
                "{regions} regions at these sizes are past the limit of {MAX_CANDIDATES} regions and \
                 {MAX_PLACEMENTS} placements; name fewer with --regions, or smaller --sizes"
            )));
        }
        let ends = self.candidates.iter().chain(self.clients.iter().map(|(region, _)| region));
        let mut pairs = ends.flat_map(|&a| self.candidates.iter().map(move |&b| (a, b)));
        match pairs.find(|&(a, b)| a != b && self.matrix.rtt(a, b).is_none()) {
            Some((a, b)) => Err(Impossible(format!(
                "the table has no round trip between {} and {}; add it, or leave one out with --regions",
                self.name(a),
                self.name(b)
            ))),
            None => Ok(()),
        }
    }

    fn why_none(&self) -> Impossible {
        let (largest, failure) = (self.sizes.last().copied().unwrap_or(0), self.survive.name());
        let (regions, required) = (self.candidates.len(), self.required.len());
        Impossible(if required > largest {
            format!(
                "{required} regions are required, and {largest} nodes cannot be in all; raise --sizes"
            )
        } else if largest < 3 {
            format!(
                "fewer than 3 nodes need every node for a majority, so they survive the loss of no {failure}; raise --sizes"
            )
        } else if self.survive == Failure::Region && regions < 3 {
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
        })
    }
}
