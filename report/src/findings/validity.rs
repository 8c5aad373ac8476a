//! How far the figures can be relied on: comparisons with the ideal, with published figures and
//! between repeats, and the checker's verdicts.

use indexmap::IndexMap;
use quorumbox_checker::Verdict;
use quorumbox_model::results::Measure;

use super::{numbers, quorums};
use crate::conclusion::{Conclusion, Deviation};
use crate::dataset::Dataset;
use crate::entry::Entry;
use crate::expectations::{Outcome, judge};
use crate::text;

/// How near a published figure counts as agreeing with it.
const AGREEMENT: f64 = 0.15;

pub(super) fn all(data: &Dataset) -> Vec<Conclusion> {
    let rest = [agreement(data), spread(data), verdicts(data), expectations(data)];
    failures(data).into_iter().chain(overhead(data)).chain(rest.into_iter().flatten()).collect()
}

/// Errors that no fault accounts for, unless the cell's conclusion on W and R reports them.
fn failures(data: &Dataset) -> Option<Conclusion> {
    let described = numbers(quorums::described(data));
    let cells = data.trusted().filter(|e| e.faults().is_empty() && !described.contains(&e.number));
    let failing = cells.flat_map(|entry| {
        let share = move |of| Some((entry.number, of, entry.failed_share(of)?));
        Measure::OPERATIONS.into_iter().filter_map(share)
    });
    let mut shares: Vec<_> = failing.collect();
    shares.sort_by(|a, b| b.2.total_cmp(&a.2));
    (!shares.is_empty()).then_some(Conclusion::Failures { shares })
}

/// For each system with a leader, over the cells that kept theirs and have every site's median.
fn overhead(data: &Dataset) -> Vec<Conclusion> {
    let excess_ms = |entry: &Entry| -> Option<Vec<f64>> {
        let sites = entry.cell.clients.iter();
        let writing = sites.filter_map(|site| Some((site.latency(Measure::Write)?, site.ideal_ms)));
        writing.map(|(writes, ideal_ms)| Some(writes.p50_ms? - ideal_ms?)).collect()
    };
    let mut systems = IndexMap::<_, (Vec<_>, Vec<_>)>::new();
    for entry in data.trusted() {
        let is_steady = !entry.eventful() && !entry.closed_loop() && !entry.cell.overloaded;
        let excess = excess_ms(entry).filter(|_| is_steady && entry.cell.quorums.is_none());
        if let Some(excess) = excess.filter(|sites| !sites.is_empty()) {
            let (cells, all) = systems.entry(&entry.cell.system).or_default();
            cells.push(entry.number);
            all.extend(excess);
        }
    }
    let conclude =
        |(cells, all)| Some(Conclusion::Overhead { cells, excess_ms: text::extent(all)? });
    systems.into_values().filter_map(conclude).collect()
}

/// A published figure beside the measured one.
pub(crate) struct PublishedPair<'a> {
    pub field: &'a str,
    pub published: f64,
    pub measured: Option<f64>,
}

impl PublishedPair<'_> {
    /// The difference, as a share of the published figure.
    pub(crate) fn deviation(&self) -> Option<f64> {
        (self.published != 0.0).then_some(self.measured? / self.published - 1.0)
    }
}

pub(crate) fn published<'a>(entry: &Entry<'a>) -> Vec<PublishedPair<'a>> {
    let (Some(published), Some(measured)) = (&entry.cell.published, entry.measured()) else {
        return Vec::new();
    };
    let json = serde_json::to_value(measured).expect("a cell has only strings for keys");
    let beside = |(field, &published): (&'a String, &f64)| {
        let measured = json.pointer(&format!("/{}", field.replace('.', "/")));
        PublishedPair { field, published, measured: measured.and_then(serde_json::Value::as_f64) }
    };
    published.figures.iter().map(beside).collect()
}

/// A published figure that the run has no value for counts as not matched.
fn agreement(data: &Dataset) -> Option<Conclusion> {
    let pairs = data.trusted().flat_map(|e| published(e).into_iter().map(move |pair| (e, pair)));
    let pairs: Vec<_> = pairs.filter(|(_, pair)| pair.published != 0.0).collect();
    let deviations = pairs.iter().filter_map(|(entry, pair)| {
        let (cell, field) = (entry.number, pair.field.to_owned());
        Some(Deviation { cell, field, share: pair.deviation()? })
    });
    Some(Conclusion::Agreement {
        within: AGREEMENT,
        matched: deviations.clone().filter(|it| it.share.abs() <= AGREEMENT).count(),
        of: pairs.len(),
        furthest: deviations.max_by(|a, b| a.share.abs().total_cmp(&b.share.abs()))?,
    })
}

fn spread(data: &Dataset) -> Option<Conclusion> {
    let spreads = data
        .trusted()
        .filter_map(|e| e.repeats(Measure::Write).map(|[least, most]| (e, most - least)));
    let (entry, ms) = spreads.filter(|it| !it.1.is_nan()).max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(Conclusion::Spread { cell: entry.number, repeats: entry.measured()?.repeats.len(), ms })
}

/// A verdict does not depend on timekeeping, so untrusted cells count. Violations of a guarantee
/// are problems, and are listed with those.
fn verdicts(data: &Dataset) -> Option<Conclusion> {
    let has = |entry: &Entry, verdict| entry.measured().is_some_and(|it| it.verdict == verdict);
    if !data.entries.is_empty() && data.entries.iter().all(|it| has(it, Verdict::Linearizable)) {
        return Some(Conclusion::AllLinearizable);
    }
    let cells = numbers(data.entries.iter().filter(|entry| {
        has(entry, Verdict::NotLinearizable) && !entry.cell.setup.guarantees_linearizability
    }));
    (!cells.is_empty()).then_some(Conclusion::NotLinearizable { cells })
}

fn expectations(data: &Dataset) -> Option<Conclusion> {
    let each = data.entries.iter().flat_map(|entry| {
        entry.cell.expectations.iter().map(move |expectation| judge(entry, expectation))
    });
    let outcomes: Vec<_> = each.collect();
    let count = |kind: fn(&Outcome) -> bool| outcomes.iter().filter(|it| kind(it)).count();
    (!outcomes.is_empty()).then(|| Conclusion::Expectations {
        met: count(|it| matches!(it, Outcome::Met(_))),
        missed: count(|it| matches!(it, Outcome::Missed(_))),
        undecided: count(|it| matches!(it, Outcome::Undecided(_))),
        not_judged: count(|it| *it == Outcome::NotJudged),
    })
}
