//! Checks a whole history. It is linearizable exactly when each key is (Herlihy and Wing's
//! locality), so keys are decided separately and in parallel.

use std::fmt;
use std::time::Instant;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::budget::{Budget, Exhausted, Meter, Stop};
use crate::decide::decide;
use crate::explain::{Explanation, explain};
use crate::history::{History, KeyLog, Text};

/// A history with fewer operations stays on the caller's thread for its first round.
const PARALLEL_FROM_OPERATIONS: u64 = 20_000;
/// Keys are searched in rounds with a growing quantum, so that a hard key cannot hide an easy
/// violation in another. A quantum is work per operation, so timing changes no result.
const FIRST_QUANTUM: u64 = 20_000;
const QUANTUM_GROWTH: u64 = 8;

/// Whether a history could have come from registers that act atomically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The history is linearizable.
    Linearizable,
    /// The history has a violation.
    NotLinearizable,
    /// The budget ran out, or the answer [depends on the initial value](crate::check_any_start).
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
    /// Whether the history is linearizable.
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

/// Checks one history, possibly from several initial values, within one budget.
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
        let mut undecided: Vec<_> = history.keys.iter().collect();
        let mut exhausted = None;
        let mut quantum = FIRST_QUANTUM;
        while !undecided.is_empty() {
            let alone = undecided.len() == 1;
            let small = operations < PARALLEL_FROM_OPERATIONS && quantum == FIRST_QUANTUM;
            let threads = if alone || small { 1 } else { rayon::current_num_threads() };
            let memory_bytes = self.memory_bytes / threads.min(undecided.len());
            let decide_key = |&(_, log): &(_, &KeyLog)| {
                let work =
                    if alone { u64::MAX } else { quantum.saturating_mul(log.entries.len() as u64) };
                decide(log, initial, &mut Meter::new(deadline, memory_bytes, work))
            };
            let results: Vec<_> = match threads {
                1 => undecided.iter().map(decide_key).collect(),
                _ => undecided.par_iter().map(decide_key).collect(),
            };

            let mut violations = Vec::new();
            for (result, (key, log)) in results.into_iter().zip(std::mem::take(&mut undecided)) {
                match result {
                    Ok(None) => {}
                    Ok(Some(violation)) => violations.push((key, log, violation)),
                    Err(Stop::QuantumUsed) => undecided.push((key, log)),
                    Err(Stop::Exhausted(reason)) => exhausted = exhausted.or(Some(reason)),
                }
            }
            let earliest = violations.iter().min_by_key(|(key, log, violation)| {
                (violation.culprit.entry(log).map(|entry| entry.complete), *key)
            });
            if let Some((key, log, violation)) = earliest {
                let explanation = Some(explain(key, log, initial, history.clock, violation));
                let verdict = Verdict::NotLinearizable;
                return Report { verdict, operations, keys, reason: None, explanation };
            }
            quantum = quantum.saturating_mul(QUANTUM_GROWTH);
        }
        let verdict = exhausted.map_or(Verdict::Linearizable, |_| Verdict::Unknown);
        Report { verdict, operations, keys, reason: exhausted, explanation: None }
    }
}
