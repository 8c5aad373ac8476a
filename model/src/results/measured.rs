//! The parts of `summary.json` that only a run can fill in.

use indexmap::IndexMap;
use quorumbox_checker::{Explanation, Verdict};
use serde::{Deserialize, Serialize};

use super::{FaultSummary, Latency};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Measured {
    /// How long the recording lasted, which is less than planned if overload cut it short.
    pub recorded_ms: f64,
    /// Puts, deletes and compare-and-sets during the recording, or `None` if there were none.
    pub write: Option<Latency>,
    pub read: Option<Latency>,
    /// How many operations ended in each kind of error.
    pub error_reasons: IndexMap<String, u64>,
    pub stale_reads: u64,
    /// Acknowledged writes that the final read-back found undone.
    pub lost_writes: u64,
    /// Whether that read-back got an answer for every key.
    pub read_back: bool,
    /// The chance of a fresh read against the time since the write.
    pub freshness: Vec<Freshness>,
    pub new_leaders: u64,
    /// Whether any node said that it leads. If none did, nothing is known of leaders.
    pub leaders_seen: bool,
    /// Who led when the last recorded operation ended.
    pub final_leader: Option<String>,
    /// `None` for a system with no leader.
    pub needless_elections: Option<NeedlessElections>,
    /// The worst site's.
    pub longest_outage_ms: f64,
    /// From the healing of the last fault until the replicas agreed. `None` without faults.
    pub converged_after_ms: Option<f64>,
    pub faults: Vec<FaultSummary>,
    pub failover: Option<FailoverSummary>,
    /// Why the trials that the profile asked for did not run.
    pub failover_skipped: Option<String>,
    /// Each repeat's own figures, if there were several. The figures above pool them.
    pub repeats: Vec<Repeat>,
    pub verdict: Verdict,
    /// Why the history is not linearizable.
    pub violation: Option<Explanation>,
    /// Each guarantee that was broken, as a sentence.
    pub broken: Vec<String>,
    /// Each check that could not be made, as a sentence.
    pub unchecked: Vec<String>,
    /// What else a reader should know about this cell, as sentences.
    pub remarks: Vec<String>,
    pub trusted: bool,
    pub self_check: SelfCheck,
    /// `None` for a built-in system.
    pub server: Option<Server>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub old_meanings: Vec<OldMeaning>,
}

impl Measured {
    /// The writes and the reads, where there were any.
    pub fn operations(&self) -> impl Iterator<Item = &Latency> {
        self.write.iter().chain(&self.read)
    }

    /// The share of all operations that failed. `None` if none was due.
    pub fn error_share(&self) -> Option<f64> {
        let total: u64 = self.operations().map(Latency::total).sum();
        let errors: u64 = self.operations().map(|it| it.errors).sum();
        (total > 0).then(|| errors as f64 / total as f64)
    }
}

/// A figure that keeps its format 1 definition, because the folder has too little data to recompute
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OldMeaning {
    /// It is a gap between acknowledgements, even if no write was waiting.
    LongestOutage,
    /// It ends with the first site's recovery.
    FailoverOutage,
    /// It covers writes only.
    Survives,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Freshness {
    /// The median, over these reads, of the time since the key's last acknowledged write.
    pub after_ms: f64,
    pub reads: u64,
    pub fresh: u64,
}

/// Elections won in recording time while no fault was active or had just ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NeedlessElections {
    pub count: u64,
    pub observed_ms: f64,
    pub per_hour: f64,
    /// The rate's one-sided 95% Poisson bound.
    pub per_hour_at_most: f64,
}

/// In these distributions `errors` counts the trials that did not recover.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailoverSummary {
    /// Such as `kill the leader`.
    pub fault: String,
    /// How many ran.
    pub trials: u64,
    /// Set if `failover.budget` left some trials out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget_spent: Option<BudgetSpent>,
    /// How many clusters shared the trials.
    pub clusters: usize,
    /// From the fault until a node wins an election.
    pub leaderless: Latency,
    /// From the fault until every site in `clients` has had a write acknowledged that it sent after
    /// the fault.
    pub outage: Latency,
    /// The sites that write, each over the trials that did not cut it off.
    pub clients: Vec<SiteFailover>,
    /// The sites that write and that some trial left no way to a surviving node.
    pub cut_off: Vec<String>,
    /// From the fault until every survivor has heard from the new leader.
    pub downtime: Latency,
    /// The share of trials in which some term ended with no leader. `None` if terms were not seen.
    pub split_votes: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BudgetSpent {
    pub budget_ms: f64,
    pub trials_asked: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SiteFailover {
    pub place: String,
    pub outage: Latency,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repeat {
    pub write: Option<Latency>,
    pub read: Option<Latency>,
}

/// How accurately the host kept time during a cell. A simulation has no checks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SelfCheck {
    /// More than 1 if the cell was disturbed and run again.
    pub attempts: u32,
    pub checks: Vec<Check>,
    /// Each check that could not be made, with the reason.
    pub not_made: Vec<NotMade>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NotMade {
    /// Such as `link round trips`.
    pub what: String,
    /// Such as `fewer than 5 probes were answered`.
    pub why: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    /// Such as `switch lateness, p99`.
    pub what: String,
    pub value: f64,
    pub limit: f64,
    /// `ms`, `%` or `packets`.
    pub unit: String,
}

impl Check {
    pub fn passed(&self) -> bool {
        self.value <= self.limit
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Server {
    pub version: Option<String>,
    /// The run's settings, ready to paste: a flag or a line of a file each.
    pub flags: Vec<String>,
}
