//! Checks a whole history. It is linearizable exactly when each key is (Herlihy and Wing's
//! locality), so keys are decided apart and in parallel.

use std::fmt;
use std::time::Instant;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::budget::{Budget, Exhausted, Meter, Stop};
use crate::decide::decide;
use crate::explain::{Explanation, explain};
use crate::history::{History, KeyLog, Text};

/// A history with fewer operations stays on the caller's thread, unless it proves hard.
const PARALLEL_FROM_OPERATIONS: u64 = 20_000;
/// Keys take turns that grow, so that a hard key cannot hide a plain violation in another. Turns
/// are counted in work, so the violation that is reported does not depend on timing.
const FIRST_TURN_PER_OPERATION: u64 = 20_000;
const TURN_GROWTH: u64 = 8;

/// Whether a history could have come from registers that act atomically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// It could.
    Linearizable,
    /// It could not.
    NotLinearizable,
    /// The budget ran out first, or the answer [depends on the first value](crate::check_any_start).
    Unknown,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The result of [`check`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The answer.
    pub verdict: Verdict,
    /// Operations in the history, failed ones included.
    pub operations: u64,
    /// Keys that were written or successfully read.
    pub keys: usize,
    /// What ran out, if that made the verdict [`Verdict::Unknown`].
    pub reason: Option<Exhausted>,
    /// The earliest violation found, if the verdict is [`Verdict::NotLinearizable`].
    pub explanation: Option<Explanation>,
}

/// Decides whether `history` is linearizable. Large histories use rayon's current thread pool.
pub fn check(history: &History, budget: &Budget) -> Report {
    Checker::new(history, budget).check(history.initial())
}

/// Checks one history, perhaps from several first values, within one budget.
pub(crate) struct Checker<'a> {
    history: &'a History,
    deadline: Option<Instant>,
    memory_bytes: usize,
}

impl<'a> Checker<'a> {
    pub(crate) fn new(history: &'a History, budget: &Budget) -> Self {
        let deadline = budget.time.and_then(|time| Instant::now().checked_add(time));
        Self { history, deadline, memory_bytes: budget.memory_bytes }
    }

    pub(crate) fn check(&self, initial: Text) -> Report {
        let Self { history, deadline, .. } = *self;
        let (operations, keys) = (history.len(), history.keys.len());
        let report = |verdict, reason, explanation| Report {
            verdict,
            operations,
            keys,
            reason,
            explanation,
        };

        let mut undecided: Vec<_> = history.keys.iter().collect();
        let mut exhausted = None;
        let mut turn = FIRST_TURN_PER_OPERATION;
        while !undecided.is_empty() {
            let alone = undecided.len() == 1;
            let small = operations < PARALLEL_FROM_OPERATIONS && turn == FIRST_TURN_PER_OPERATION;
            let threads = if alone || small { 1 } else { rayon::current_num_threads() };
            let memory_bytes = self.memory_bytes / threads.min(undecided.len());
            let take_turn = |&(_, log): &(_, &KeyLog)| {
                let work =
                    if alone { u64::MAX } else { turn.saturating_mul(log.entries.len() as u64) };
                decide(log, initial, &mut Meter::new(deadline, memory_bytes, work))
            };
            let results: Vec<_> = match threads {
                1 => undecided.iter().map(take_turn).collect(),
                _ => undecided.par_iter().map(take_turn).collect(),
            };

            let mut violations = Vec::new();
            for (result, (key, log)) in results.into_iter().zip(std::mem::take(&mut undecided)) {
                match result {
                    Ok(None) => {}
                    Ok(Some(violation)) => violations.push((key, log, violation)),
                    Err(Stop::TurnOver) => undecided.push((key, log)),
                    Err(Stop::Exhausted(reason)) => exhausted = exhausted.or(Some(reason)),
                }
            }
            let earliest = violations.iter().min_by_key(|(key, log, violation)| {
                (violation.culprit.entry(log).map(|entry| entry.complete), *key)
            });
            if let Some((key, log, violation)) = earliest {
                let explanation = explain(key, log, initial, history.clock, violation);
                return report(Verdict::NotLinearizable, None, Some(explanation));
            }
            turn = turn.saturating_mul(TURN_GROWTH);
        }
        report(exhausted.map_or(Verdict::Linearizable, |_| Verdict::Unknown), exhausted, None)
    }
}
