//! What a report concludes, as data. [`findings`](super::findings) decides each conclusion, and
//! [`wording`](super::wording) only puts it into words.
//!
//! Cells and client sites are given by their positions.

use quorumbox_model::results::{Capacity, Change, Measure, NeedlessElections, Shift, Statistic};

use super::estimate::{Estimate, Relation};

#[derive(Clone, Debug)]
pub enum Conclusion {
    /// The cells' rate is more than they can carry.
    Overloaded { cells: Vec<usize>, rate: f64, capacity: Capacity },
    /// The clients are served, but some replicas fall ever further behind.
    Lagging { cells: Vec<usize>, capacity: Capacity },
    /// Which placements or sizes could write during every fault, and which could not at all.
    Survivors { writing: Vec<CellGroup>, halted: Vec<CellGroup> },
    /// What the faults did in one cell.
    Incident(Incident),
    /// A summary, when there are too many incidents to describe.
    Incidents { cells: Vec<usize>, outage_ms: [f64; 2], halted: Vec<usize> },
    /// The overlap and fault tolerance that follow from a cell's W and R.
    QuorumArithmetic { cell: usize },
    /// What W and R gave without faults. `tail` is the highest write percentile that has a value.
    QuorumTrade { cell: usize, tail: Option<Statistic>, stale_share: Option<f64> },
    /// The throughput of closed loops, highest first.
    Throughput { per_second: Vec<(usize, f64)> },
    /// The only cell without faults. `waits` is whether it kept its first leader, so that its
    /// `copies` still describe what a write waits for.
    Single { basis: Basis, of: Measure, score: Score, waits: bool },
    /// Each site's median or ideal, in a cell whose sites differ.
    Sites { cell: usize, of: Measure, basis: Basis, sites: Vec<(usize, Option<f64>)> },
    /// Writes at each size, smallest first.
    Sizes { group: String, basis: Basis, writes: Vec<Score> },
    /// An even size tolerates no more failures than the odd one below it.
    EvenSize(EvenSize),
    /// A cluster of two, which survives no failure.
    NoTolerance { group: String, cell: usize },
    /// Sizes whose writes wait for the same region or for no replica, and take as long. One of them
    /// may tolerate more failures than the smallest, and is given with their number.
    Tie { group: String, cells: Vec<usize>, most_tolerant: Option<(usize, usize)> },
    /// The cells in order of one figure.
    Ranking(Ranking),
    /// The fastest cell that survives a region, where the fastest of all does not.
    RegionTolerant { cell: usize, fastest: usize, relation: Relation },
    /// One system's writes against another's.
    System { group: String, basis: Basis, own: Score, base: Score, relation: Option<Relation> },
    /// The only cell with trials. `slowest_site` is given if the sites differ.
    Failover { outage: Score, slowest_site: Option<String> },
    /// Sites that the trials' fault cut off, and that no outage covers.
    CutOff { cells: Vec<usize>, sites: Vec<String> },
    /// The cell with the highest share of trials in which votes split.
    SplitVotes { cell: usize, share: f64 },
    /// Each cell with its trials that did not recover, and all that were timed.
    Unrecovered { trials: Vec<(usize, u64, u64)> },
    /// A cell that elected leaders while no fault was active.
    Needless { cell: usize, seen: NeedlessElections },
    /// Cells that had no such election, with the 95% upper bound on their rate.
    NoNeedless { cells: Vec<usize>, per_hour_at_most: f64 },
    /// Failures that no fault accounts for.
    Failures { shares: Vec<(usize, Measure, f64)> },
    /// How far every site's median write is above its ideal.
    Overhead { cells: Vec<usize>, excess_ms: [f64; 2] },
    /// How many published figures the run matches to `within` a share.
    Agreement { within: f64, matched: usize, of: usize, furthest: Deviation },
    /// The widest range of the median write between repeats.
    Spread { cell: usize, repeats: usize, ms: f64 },
    /// Lost writes and stale reads that the cell's guarantee allows.
    Anomalies { cell: usize, lost_writes: u64, stale_reads: u64 },
    /// Every cell's history is linearizable.
    AllLinearizable,
    /// Histories that are not linearizable, and were not promised to be.
    NotLinearizable { cells: Vec<usize> },
    /// How many expectations had each outcome.
    Expectations { met: usize, missed: usize, undecided: usize, not_judged: usize },
}

/// The cells that share a placement or a size.
#[derive(Clone, Debug)]
pub struct CellGroup {
    pub name: String,
    pub cells: Vec<usize>,
}

/// The figure by which cells are compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// Where nothing was measured. With several sites it is their mean.
    Ideal,
    Median,
    /// Where client sites differ, since the median of a mixture jumps from one site to another.
    Mean,
}

/// A cell's time, and the failures that rank it behind others whatever its time.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub cell: usize,
    /// `None` with too few samples, and infinite if the cell is overloaded or its median failed.
    pub time: Option<Estimate>,
    /// Of the operations that failed, or the trials that did not recover.
    pub failed_share: f64,
    /// If the cell is overloaded, the share of its load that it carries.
    pub carried_share: Option<f64>,
    /// Whether some site's writes stopped and never resumed.
    pub still_out: bool,
}

#[derive(Clone, Debug)]
pub struct Ranking {
    pub of: Measure,
    pub basis: Basis,
    /// The cells that are not failing, fastest first.
    pub healthy: Vec<Score>,
    pub order: Order,
    /// The rest, worst last.
    pub failing: Vec<Score>,
    pub left_out: Vec<(usize, LeftOut)>,
}

/// How the healthy cells of a ranking compare.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// No two differ, and all are near each other.
    Alike,
    /// Some are far apart, but the run cannot tell the fastest from the rest.
    Unclear,
    /// The fastest and the slowest, each with those that are alike, and any others that the run
    /// cannot tell from the fastest.
    Apart { fastest: Vec<usize>, slowest: Vec<usize>, contenders: Vec<usize> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LeftOut {
    Untrusted,
    /// A figure for the whole recording would mix periods that have their own.
    Faults,
    ClosedLoop,
    TooFewSamples,
    UnknownIdeal,
}

/// An even size against the odd one below it, which tolerates as many failures.
#[derive(Clone, Debug)]
pub struct EvenSize {
    pub group: String,
    pub even: usize,
    pub odd: usize,
    /// The failures that both tolerate.
    pub tolerated: usize,
    /// As the nodes are placed in this run.
    pub relation: Option<Relation>,
    pub any_order: Option<AnyOrder>,
}

/// The ideal commit at both sizes, averaged over every choice of the leader and the other nodes
/// among the `places` of the largest cell.
#[derive(Clone, Copy, Debug)]
pub struct AnyOrder {
    pub places: usize,
    pub even_ms: f64,
    pub odd_ms: f64,
}

#[derive(Clone, Debug)]
pub struct Deviation {
    pub cell: usize,
    pub field: String,
    pub share: f64,
}

/// What happened in a cell with faults.
#[derive(Clone, Debug)]
pub struct Incident {
    pub cell: usize,
    /// One for each fault, or empty if there are too many to describe.
    pub faults: Vec<FaultOutcome>,
    /// How many faults stopped some operations, how many of the others slowed some, and how many of
    /// the rest have an unknown effect on some.
    pub stopping: usize,
    pub slowing: usize,
    pub unknown: usize,
    pub leader: Leader,
    /// `None` if none was found, but the read-back was incomplete.
    pub lost_writes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leader {
    /// The system has none, or does not say.
    Unknown,
    Unchanged,
    Elected(String),
    Nobody,
}

#[derive(Clone, Debug)]
pub struct FaultOutcome {
    /// Every site's writes and reads are in one of these, the most severe first.
    pub effects: Vec<SiteGroup<EffectKind, Change>>,
    /// The other faults that could equally be the cause.
    pub together_with: Vec<usize>,
    /// The medians that stayed changed afterwards, and the others that the fault had affected.
    pub afterwards: Vec<SiteGroup<Trend, Option<Shift>>>,
}

/// Sites and kinds of operation with the same outcome. `figures` has one item for each pair of kind
/// and site.
#[derive(Clone, Debug)]
pub struct SiteGroup<K, T> {
    pub kind: K,
    pub of: Vec<Measure>,
    pub sites: Vec<usize>,
    pub figures: Vec<T>,
}

/// In falling order of severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EffectKind {
    StoppedForGood,
    StoppedThroughout,
    Stopped,
    StoppedAfterHealing,
    Failing,
    SlowerMedian,
    SlowerTail,
    Unknown,
    Faster,
    /// As before, where other faults do not hide it.
    PartlyAsBefore,
    AsBefore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trend {
    Slower,
    Faster,
    AsBefore,
    Unknown,
}
