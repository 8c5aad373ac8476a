//! Decides the conclusions. Each threshold is beside the finding that it decides.

mod anomalies;
pub(crate) mod choices;
mod elections;
pub(crate) mod faults;
pub(crate) mod overload;
mod quorums;
mod ranking;
mod sizes;
pub(crate) mod validity;

use super::conclusion::Conclusion;
use super::dataset::Dataset;
use super::entry::Entry;

/// Up to this many groups of cells are described one by one.
const MAX_GROUPS: usize = 3;
/// Up to this many cells are described one by one.
const MAX_CELLS: usize = 10;

/// What a reader most wants to know comes first.
pub(crate) fn all(data: &Dataset) -> Vec<Conclusion> {
    let elections = [elections::failover(data), elections::needless(data)].concat();
    let latency = [choices::throughput(data), sizes::all(data), choices::all(data)].concat();
    let (first, second) =
        if data.about_timeouts() { (elections, latency) } else { (latency, elections) };
    let opening =
        [overload::all(data), faults::all(data), anomalies::all(data), quorums::all(data)].concat();
    [opening, first, second, validity::all(data)].concat()
}

fn numbers<'a>(cells: impl IntoIterator<Item = &'a Entry<'a>>) -> Vec<usize> {
    cells.into_iter().map(|entry| entry.number).collect()
}
