//! The conclusions: a few plain sentences, computed from the trusted cells.

pub(crate) mod choices;
mod effects;
pub(crate) mod elections;
pub(crate) mod faults;
pub(crate) mod quorums;
pub(crate) mod sizes;
pub(crate) mod soundness;

use super::entry::Entry;
use super::study::Study;

/// Up to this many groups of cells are described one by one.
const MAX_GROUPS: usize = 3;
/// Up to this many cells are described one by one.
const MAX_CELLS: usize = 10;

/// What a reader most wants to know comes first.
pub(crate) fn all(study: &Study) -> Vec<String> {
    let elections = [elections::failover(study), elections::needless(study)].concat();
    let latency = [choices::throughput(study), sizes::all(study), choices::all(study)].concat();
    let (first, second) =
        if elections::about_timeouts(study) { (elections, latency) } else { (latency, elections) };
    [faults::all(study), quorums::all(study), first, second, soundness::all(study)].concat()
}

/// A sentence about one cell, which needs no name if it is the only one.
fn about(study: &Study, entry: &Entry, sentence: &str) -> String {
    if study.entries.len() == 1 {
        sentence.to_owned()
    } else {
        format!("{}: {sentence}", entry.label)
    }
}
