//! Lost writes and stale reads that break no guarantee, and so are results.

use quorumbox_model::results::Promise;

use super::{MAX_CELLS, faults, numbers, quorums};
use crate::conclusion::Conclusion;
use crate::dataset::Dataset;
use crate::entry::Entry;

/// For the cells whose other conclusions leave them out. Counts do not depend on timekeeping, so
/// untrusted cells are among them.
pub(super) fn all(data: &Dataset) -> Vec<Conclusion> {
    let described = numbers(quorums::described(data));
    let counts = |entry: &Entry| {
        let measured = entry.measured()?;
        let breaks = |promise| entry.guarantee() >= Some(promise);
        let lost = if breaks(Promise::DurableWrites) { 0 } else { measured.lost_writes };
        let stale = if breaks(Promise::Linearizable) { 0 } else { measured.stale_reads };
        // Stale reads are the ordinary subject of a cell with W and R, and have their own section.
        let is_news = lost > 0 || stale > 0 && entry.cell.quorums.is_none();
        let is_told = described.contains(&entry.number) || faults::has_incident(data, entry);
        (is_news && !is_told).then_some((lost, stale, entry.number))
    };
    let mut cells: Vec<_> = data.entries.iter().filter_map(counts).collect();
    cells.sort_by_key(|&(lost, stale, _)| std::cmp::Reverse((lost, stale)));
    let conclude =
        |(lost_writes, stale_reads, cell)| Conclusion::Anomalies { cell, lost_writes, stale_reads };
    cells.into_iter().take(MAX_CELLS).map(conclude).collect()
}
