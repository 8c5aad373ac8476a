//! Sets of writes to one key, as version vectors that may have gaps.
//!
//! A plain version vector covers all of a writer's writes up to some counter. Here a coordinator
//! need not be a replica, so a read can see its fifth write and miss its fourth. With a plain
//! vector, the next write would then replace a value that nobody had read.

use serde::{Deserialize, Serialize};

/// Identifies a coordinator. It changes on each restart, so no counter is ever used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Writer(pub(super) u64);

/// Identifies a write: its coordinator's `counter`-th to that key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Dot {
    pub(super) writer: Writer,
    pub(super) counter: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Run {
    first: Dot,
    last: u64,
}

impl Run {
    /// Whether `next`, which starts no earlier, overlaps this run or continues it.
    fn touches(&self, next: &Self) -> bool {
        next.first.writer == self.first.writer && next.first.counter <= self.last.saturating_add(1)
    }
}

/// Runs are sorted and never touch, so equal sets are equal values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<Run>")]
pub struct VersionVector(Vec<Run>);

impl TryFrom<Vec<Run>> for VersionVector {
    type Error = &'static str;

    fn try_from(runs: Vec<Run>) -> Result<Self, Self::Error> {
        let valid = runs.iter().all(|run| run.first.counter <= run.last)
            && runs.is_sorted_by(|run, next| run < next && !run.touches(next));
        if valid { Ok(Self(runs)) } else { Err("a version vector's runs are out of order") }
    }
}

impl VersionVector {
    pub(super) fn of(dot: Dot) -> Self {
        Self(vec![Run { first: dot, last: dot.counter }])
    }

    pub(super) fn contains(&self, dot: Dot) -> bool {
        let before = &self.0[..self.0.partition_point(|run| run.first <= dot)];
        before.last().is_some_and(|run| run.first.writer == dot.writer && dot.counter <= run.last)
    }

    pub(super) fn union(&self, other: &Self) -> Self {
        let mut runs = [&self.0[..], &other.0[..]].concat();
        runs.sort();
        runs.dedup_by(|next, run| {
            let touch = run.touches(next);
            if touch {
                run.last = run.last.max(next.last);
            }
            touch
        });
        Self(runs)
    }
}
