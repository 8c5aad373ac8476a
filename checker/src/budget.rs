//! Limits on the search, and the meter that enforces them.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// What a check may spend on searching. Keys that need no search are always decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// With `None`, the check never reads a clock.
    pub time: Option<Duration>,
    /// Shared by all threads. The history and the arrays that index it come on top.
    pub memory_bytes: usize,
}

impl Default for Budget {
    /// A minute and 1 GiB.
    fn default() -> Self {
        Self { time: Some(Duration::from_secs(60)), memory_bytes: 1 << 30 }
    }
}

/// The part of a [`Budget`] that ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs, reason = "the error messages document the variants")]
pub enum Exhausted {
    #[error("the time budget ran out")]
    Time,
    #[error("the memory budget ran out")]
    Memory,
}

/// Why a search stopped without a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Exhausted(Exhausted),
    /// The key has used its quantum of work, and other keys are waiting.
    QuantumUsed,
}

/// One key's share of a budget. A unit of work is about one comparison of two configurations.
#[derive(Clone, Copy)]
pub(crate) struct Meter {
    deadline: Option<Instant>,
    memory_bytes: usize,
    quantum: u64,
    work: u64,
    next_clock_read: u64,
}

impl Meter {
    const WORK_PER_CLOCK_READ: u64 = 1 << 14;

    pub(crate) fn new(deadline: Option<Instant>, memory_bytes: usize, quantum: u64) -> Self {
        Self { deadline, memory_bytes, quantum, work: 0, next_clock_read: 0 }
    }

    /// Adds `work` to the total, and checks it, the time and the `bytes` in use against their
    /// limits.
    pub(crate) fn charge(&mut self, work: usize, bytes: usize) -> Result<(), Stop> {
        self.work += work as u64;
        if bytes > self.memory_bytes {
            return Err(Stop::Exhausted(Exhausted::Memory));
        }
        if self.work >= self.next_clock_read {
            self.next_clock_read = self.work + Self::WORK_PER_CLOCK_READ;
            if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Err(Stop::Exhausted(Exhausted::Time));
            }
        }
        if self.work > self.quantum { Err(Stop::QuantumUsed) } else { Ok(()) }
    }
}
