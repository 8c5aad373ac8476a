//! Torture: many short simulated experiments, each with settings and faults drawn from one seed,
//! and each held to all that its system promises.

mod draw;
mod ordeal;
mod panics;
mod promises;
mod proofread;
mod scenario;
mod shrink;

use std::ops::{AddAssign, ControlFlow, RangeInclusive};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use draw::Subject;
pub use ordeal::{Moment, Ordeal};
pub use scenario::Scenario;
pub use shrink::shrink;

/// Enough that a core seldom waits for the slowest seed of a round.
const SEEDS_PER_THREAD: usize = 128;

/// What a seed can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    /// Raft's safety properties, after every turn of every node.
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
    fn failed(self, what: impl ToString) -> Failure {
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

/// Runs seeds on every core until one fails, or `between_rounds` breaks. It returns the lowest seed
/// that failed and the totals up to that one, so neither depends on the number of threads.
pub fn search(
    mut seeds: RangeInclusive<u64>,
    draw: impl Fn(u64) -> Scenario + Sync,
    mut between_rounds: impl FnMut(&Totals) -> ControlFlow<()>,
) -> (Totals, Option<(Scenario, Failure)>) {
    let mut totals = Totals::default();
    loop {
        let round: Vec<_> =
            seeds.by_ref().take(SEEDS_PER_THREAD * rayon::current_num_threads()).collect();
        let ordeals: Vec<_> =
            round.par_iter().with_max_len(1).map(|&seed| draw(seed).run()).collect();
        for (seed, ordeal) in round.into_iter().zip(ordeals) {
            totals += ordeal.totals;
            if let Some(failure) = ordeal.failure {
                return (totals, Some((draw(seed), failure)));
            }
        }
        if seeds.is_empty() || between_rounds(&totals).is_break() {
            return (totals, None);
        }
    }
}
