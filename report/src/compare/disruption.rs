//! Compares outages and failures with those of the matching cell in an earlier run. Each is a
//! single observation, so a change is reported without a test of significance.

use crate::dataset::{Dataset, Facet};
use crate::entry::Entry;
use crate::text::{self, percent, time};

/// A sentence for each pair of cells that differs, with the greatest change in outage first.
pub(super) fn sentences(data: &Dataset) -> Vec<String> {
    let mut all = Vec::new();
    for group in data.groups(&Facet::Run) {
        let (cell, (baseline_run, first)) = (&group.label, group.members[0]);
        for &(run, entry) in &group.members[1..] {
            let changed = |figure: fn(&Entry) -> Option<f64>| {
                Some([figure(first)?, figure(entry)?]).filter(|[from, to]| from != to)
            };
            let outage_ms =
                changed(|it| it.worst_outage_ms()).filter(|_| first.eventful() || entry.eventful());
            let failed_share = changed(|it| it.measured()?.error_share());
            let changes = [
                change("the longest outage", outage_ms, time),
                change("the share of errors", failed_share, percent),
            ];
            let changes = text::list(changes.into_iter().flatten());
            if !changes.is_empty() {
                let opening = if cell.is_empty() { "Between" } else { &format!("{cell}: between") };
                let size = outage_ms.map_or(0.0, |[from, to]| (to - from).abs());
                all.push((size, format!("{opening} {baseline_run} and {run}, {changes}.")));
            }
        }
    }
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    all.into_iter().map(|(_, sentence)| sentence).collect()
}

fn change(name: &str, ends: Option<[f64; 2]>, show: fn(f64) -> String) -> Option<String> {
    let [from, to] = ends?.map(show);
    Some(format!("{name} went from {from} to {to}"))
}
