//! What a scenario can fail, and how much it exercised.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What a seed can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    /// The protocol's own invariants, after every turn of every node.
    Safety,
    Linearizability,
    /// Overlapping quorums never miss a completed write.
    Freshness,
    /// An acknowledged write stays until another replaces it.
    Durability,
    /// A node restarts from whatever a crash left on its disk.
    Recovery,
    /// After the faults, the replicas agree.
    Convergence,
    /// After the faults, a write succeeds and every key can be read.
    Progress,
    /// No assertion fails.
    Panic,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{what}")]
pub struct Failure {
    pub check: Check,
    pub what: String,
}

impl Check {
    pub(super) fn failed(self, what: impl ToString) -> Failure {
        Failure { check: self, what: what.to_string() }
    }
}

/// How much was exercised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    pub seeds: u64,
    /// Seeds whose history the checker could not decide.
    pub inconclusive: u64,
    pub virtual_ms: u64,
    pub operations: u64,
    /// The operations that the store answered.
    pub answered: u64,
    pub faults: u64,
    pub crashes: u64,
    pub elections: u64,
    pub snapshots_installed: u64,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.seeds += other.seeds;
        self.inconclusive += other.inconclusive;
        self.virtual_ms += other.virtual_ms;
        self.operations += other.operations;
        self.answered += other.answered;
        self.faults += other.faults;
        self.crashes += other.crashes;
        self.elections += other.elections;
        self.snapshots_installed += other.snapshots_installed;
    }
}
