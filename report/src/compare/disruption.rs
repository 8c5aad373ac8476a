//! Compares outages and failures with those of the matching cell in an earlier run. Each is a
//! single observation, so a change is reported without a test of significance.

use crate::dataset::{Dataset, Facet};
use crate::entry::Entry;
use crate::text::{self, percent, time};

pub(super) struct Disruption {
    cell: String,
    /// Each pair is of the earlier run and the later.
    runs: [String; 2],
    outage_ms: Option<[f64; 2]>,
    failed_share: Option<[f64; 2]>,
}

/// Those with the greatest change in outage come first.
pub(super) fn all(data: &Dataset) -> Vec<Disruption> {
    let mut all = Vec::new();
    for group in data.groups(&Facet::Run) {
        let (baseline_run, first) = group.members[0];
        for &(run, entry) in &group.members[1..] {
            let changed = |figure: fn(&Entry) -> Option<f64>| {
                Some([figure(first)?, figure(entry)?]).filter(|[from, to]| from != to)
            };
            let outage_ms =
                changed(|it| it.worst_outage_ms()).filter(|_| first.eventful() || entry.eventful());
            let failed_share = changed(|it| it.measured()?.error_share());
            let (cell, runs) = (group.label.clone(), [baseline_run, run].map(str::to_owned));
            let has_changed = outage_ms.is_some() || failed_share.is_some();
            all.extend(has_changed.then_some(Disruption { cell, runs, outage_ms, failed_share }));
        }
    }
    let change = |it: &Disruption| it.outage_ms.map_or(0.0, |[from, to]| (to - from).abs());
    all.sort_by(|a, b| change(b).total_cmp(&change(a)));
    all
}

impl Disruption {
    pub(super) fn sentence(&self) -> String {
        let Self { cell, runs: [earlier, later], .. } = self;
        let went = |name, ends: Option<[f64; 2]>, show: fn(f64) -> String| {
            ends.map(|ends| ends.map(show))
                .map(|[from, to]| format!("{name} went from {from} to {to}"))
        };
        let changes = [
            went("the longest outage", self.outage_ms, time),
            went("the share of errors", self.failed_share, percent),
        ];
        let opening =
            if cell.is_empty() { "Between".to_owned() } else { format!("{cell}: between") };
        format!("{opening} {earlier} and {later}, {}.", text::list(changes.into_iter().flatten()))
    }
}
