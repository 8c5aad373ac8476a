//! Decides the conclusions. Each threshold is beside the finding that it decides.

pub(crate) mod choices;
pub(crate) mod elections;
pub(crate) mod faults;
pub(crate) mod overload;
mod quorums;
pub(crate) mod ranking;
mod sizes;
pub(crate) mod soundness;

use super::conclusion::Conclusion;
use super::entry::Entry;
use super::study::Study;

/// Up to this many groups of cells are described one by one.
const MAX_GROUPS: usize = 3;
/// Up to this many cells are described one by one.
const MAX_CELLS: usize = 10;

/// What a reader most wants to know comes first.
pub(crate) fn all(study: &Study) -> Vec<Conclusion> {
    let elections = [elections::failover(study), elections::needless(study)].concat();
    let latency = [choices::throughput(study), sizes::all(study), choices::all(study)].concat();
    let (first, second) =
        if elections::about_timeouts(study) { (elections, latency) } else { (latency, elections) };
    let opening = [overload::all(study), faults::all(study), quorums::all(study)].concat();
    [opening, first, second, soundness::all(study)].concat()
}

fn numbers<'a>(cells: impl IntoIterator<Item = &'a Entry<'a>>) -> Vec<usize> {
    cells.into_iter().map(|entry| entry.number).collect()
}
