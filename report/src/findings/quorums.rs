//! The trade-off of each choice of W and R.

use quorumbox_model::results::{Measure, Statistic};

use super::MAX_CELLS;
use crate::conclusion::Conclusion;
use crate::dataset::Dataset;
use crate::entry::Entry;

/// The cells that get a conclusion here. One with faults has its incident instead.
pub(super) fn described<'a>(data: &'a Dataset) -> Vec<&'a Entry<'a>> {
    let cells = data.trusted().filter(|entry| entry.cell.quorums.is_some());
    let cells: Vec<_> = cells.filter(|entry| entry.faults().is_empty()).collect();
    if cells.len() > MAX_CELLS { Vec::new() } else { cells }
}

pub(super) fn all(data: &Dataset) -> Vec<Conclusion> {
    let conclude = |entry: &Entry| {
        let cell = entry.number;
        if entry.measured().is_none() {
            return Conclusion::QuorumArithmetic { cell };
        }
        let write = entry.latency(Measure::Write).filter(|_| !entry.cell.overloaded);
        let tail = [Statistic::P999, Statistic::P99, Statistic::P50]
            .into_iter()
            .find(|statistic| write.is_some_and(|write| statistic.of(write).is_some()));
        Conclusion::QuorumTrade { cell, tail, stale_share: entry.stale_share() }
    };
    described(data).into_iter().map(conclude).collect()
}
