//! Torture: many short simulated experiments, each with settings and faults drawn from one seed,
//! and each checked against all of its system's guarantees.

mod draw;
mod guarantees;
mod panics;
mod run;
mod scenario;
mod shrink;
mod validate;
mod verdict;

use std::ops::{ControlFlow, RangeInclusive};

pub use draw::draw;
use rayon::prelude::*;
pub use run::{ScenarioResult, TimedEvent};
pub use scenario::Scenario;
pub use shrink::shrink;
pub use verdict::{Check, Failure, Totals};

/// Enough that a core seldom waits for the slowest seed of a round.
const SEEDS_PER_THREAD: usize = 128;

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
        let results: Vec<_> =
            round.par_iter().with_max_len(1).map(|&seed| draw(seed).run()).collect();
        for (seed, result) in round.into_iter().zip(results) {
            totals += result.totals;
            if let Some(failure) = result.failure {
                return (totals, Some((draw(seed), failure)));
            }
        }
        if seeds.is_empty() || between_rounds(&totals).is_break() {
            return (totals, None);
        }
    }
}
