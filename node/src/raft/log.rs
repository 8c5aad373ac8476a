//! The part of the log that is in memory.

use std::collections::VecDeque;

use super::entry::{Entries, Entry, Position};
use crate::Index;

/// An append or a record gets no further entry once it has reached this size in memory.
pub const MAX_BATCH_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Log {
    /// The last entry that was compacted away. The state machine covers everything up to it.
    base: Position,
    last: Position,
    runs: VecDeque<Run>,
    /// The first entry in memory of each term, in log order.
    terms: VecDeque<Position>,
}

/// Entries that were appended together. Never empty.
struct Run {
    first: Index,
    entries: Entries,
    /// The weight of all earlier runs, counted from an arbitrary origin.
    offset: u64,
    weight: u64,
}

impl Run {
    fn last(&self) -> Index {
        self.first + (self.entries.len() as u64 - 1)
    }

    /// How many of its entries come before `index`.
    fn before(&self, index: Index) -> usize {
        index.0.saturating_sub(self.first.0) as usize
    }
}

impl Log {
    pub(super) fn after(base: Position) -> Self {
        Self { base, last: base, ..Self::default() }
    }

    pub(super) fn base(&self) -> Position {
        self.base
    }

    pub(super) fn last(&self) -> Position {
        self.last
    }

    /// `None` before the base and after the last entry.
    pub(super) fn position(&self, index: Index) -> Option<Position> {
        (self.base.index..=self.last.index).contains(&index).then(|| {
            let start = self.terms.iter().rev().find(|start| start.index <= index);
            Position { term: start.unwrap_or(&self.base).term, index }
        })
    }

    pub(super) fn contains(&self, position: Position) -> bool {
        self.position(position.index) == Some(position)
    }

    /// The last entry whose index and term are both at most `limit`'s: the last at which this log
    /// can match one that contains `limit`. `None` if that entry was compacted away.
    pub(super) fn last_within(&self, limit: Position) -> Option<Position> {
        let later_term = self.terms.iter().find(|start| start.term > limit.term);
        let end = later_term.map_or(self.last.index, |start| start.index - 1);
        self.position(end.min(limit.index)).filter(|found| found.term <= limit.term)
    }

    pub(super) fn append(&mut self, entries: Entries) {
        if entries.is_empty() {
            return;
        }
        let first = self.last.index + 1;
        for entry in entries.iter() {
            let next = Position { term: entry.term, index: self.last.index + 1 };
            if next.term != self.last.term {
                self.terms.push_back(next);
            }
            self.last = next;
        }
        let offset = self.runs.back().map_or(0, |run| run.offset + run.weight);
        self.runs.push_back(Run { first, offset, weight: entries.weight() as u64, entries });
    }

    /// Drops the entries after `index`, which must be in memory or be the base.
    pub(super) fn truncate_after(&mut self, index: Index) {
        self.last = self.position(index).expect("only entries in memory are truncated");
        while self.terms.pop_back_if(|start| start.index > index).is_some() {}
        while self.runs.pop_back_if(|run| run.first > index).is_some() {}
        if let Some(run) = self.runs.back_mut() {
            run.entries = run.entries.clone().slice(0..run.before(index + 1));
            run.weight = run.entries.weight() as u64;
        }
    }

    /// The last index of the oldest run, which is what [`compact`](Self::compact) would drop.
    pub(super) fn oldest_run_end(&self) -> Option<Index> {
        self.runs.front().map(Run::last)
    }

    pub(super) fn compact(&mut self) {
        let Some(run) = self.runs.pop_front() else { return };
        self.base = self.position(run.last()).expect("the run was in the log");
        while self.terms.pop_front_if(|start| start.index <= self.base.index).is_some() {}
    }

    pub(super) fn weight(&self) -> u64 {
        let ends = self.runs.front().zip(self.runs.back());
        ends.map_or(0, |(front, back)| back.offset + back.weight - front.offset)
    }

    /// The weight of the runs that reach beyond `index`.
    pub(super) fn weight_after(&self, index: Index) -> u64 {
        let ends = self.runs.get(self.run_at(index + 1)).zip(self.runs.back());
        ends.map_or(0, |(from, back)| back.offset + back.weight - from.offset)
    }

    /// The entries from `first` on, which must be after the base.
    #[inline]
    pub(super) fn iter_from(&self, first: Index) -> impl Iterator<Item = (Index, &Entry)> {
        debug_assert!(first > self.base.index);
        let runs = self.runs.range(self.run_at(first)..);
        (first.0..).map(Index).zip(runs.flat_map(move |run| &run.entries[run.before(first)..]))
    }

    /// The same, as runs that share their memory with the log.
    pub(super) fn runs_from(&self, first: Index) -> impl Iterator<Item = (Index, Entries)> {
        self.runs.range(self.run_at(first)..).map(move |run| {
            let entries = run.entries.clone().slice(run.before(first)..run.entries.len());
            (first.max(run.first), entries)
        })
    }

    /// The entries for one append, and their weight. `first` must be in memory. They are copied
    /// only if they span several runs, which happens for a follower that is behind.
    pub(super) fn batch(
        &self,
        first: Index,
        max_entries: usize,
        max_bytes: usize,
    ) -> (Entries, usize) {
        let at = self.run_at(first);
        let run = &self.runs[at];
        let fits = run.entries.len() <= max_entries && run.weight as usize <= max_bytes;
        if at + 1 == self.runs.len() && run.first == first && fits {
            return (run.entries.clone(), run.weight as usize);
        }
        let (mut count, mut weight) = (0, 0);
        for (_, entry) in self.iter_from(first) {
            count += 1;
            weight += entry.weight();
            if count >= max_entries || weight >= max_bytes {
                break;
            }
        }
        let start = run.before(first);
        let entries = if start + count <= run.entries.len() {
            run.entries.clone().slice(start..start + count)
        } else {
            self.iter_from(first).take(count).map(|(_, entry)| entry.clone()).collect()
        };
        (entries, weight)
    }

    /// The first run that reaches `index`. Most lookups are near the end, so it is tried first.
    fn run_at(&self, index: Index) -> usize {
        const RECENT_RUNS: usize = 8;
        let count = self.runs.len();
        if index > self.last.index {
            return count;
        }
        let mut recent = count.saturating_sub(RECENT_RUNS)..count;
        let found = recent.rfind(|&at| self.runs[at].first <= index);
        found.unwrap_or_else(|| self.runs.partition_point(|run| run.last() < index))
    }
}
