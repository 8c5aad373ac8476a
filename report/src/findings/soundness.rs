//! How far the figures can be relied on: against the ideal, published figures and repeats, and
//! what the checker made of the histories.

use indexmap::IndexMap;
use quorumbox_checker::Verdict;
use quorumbox_model::results::{ClientSummary, Measure};

use super::{numbers, quorums};
use crate::conclusion::{Conclusion, Deviation};
use crate::entry::Entry;
use crate::expectations::{Outcome, judge};
use crate::study::Study;
use crate::text;

/// How near a published figure counts as agreeing with it.
const AGREEMENT: f64 = 0.15;

pub(super) fn all(study: &Study) -> Vec<Conclusion> {
    let rest = [agreement(study), spread(study), verdicts(study), expectations(study)];
    failures(study).into_iter().chain(overhead(study)).chain(rest.into_iter().flatten()).collect()
}

/// Errors that no fault accounts for, unless they are told beside W and R.
fn failures(study: &Study) -> Option<Conclusion> {
    let told = numbers(quorums::told(study));
    let cells = study.trusted().filter(|e| e.faults().is_empty() && !told.contains(&e.number));
    let failing = cells.flat_map(|entry| {
        [Measure::Write, Measure::Read].into_iter().filter_map(move |of| {
            Some((entry.number, of, entry.latency(of).filter(|it| it.errors > 0)?.error_share()))
        })
    });
    let mut shares: Vec<_> = failing.collect();
    shares.sort_by(|a, b| b.2.total_cmp(&a.2));
    (!shares.is_empty()).then_some(Conclusion::Failures { shares })
}

/// For each system with a leader, over the cells that kept theirs and have every site's median.
fn overhead(study: &Study) -> Vec<Conclusion> {
    let excess_ms = |entry: &Entry| -> Option<Vec<f64>> {
        let sites = entry.cell.clients.iter();
        let writes = |site: &ClientSummary| site.measured.as_ref()?.write.clone();
        let writing = sites.filter_map(|site| Some((writes(site)?, site.ideal_ms)));
        writing.map(|(writes, ideal_ms)| Some(writes.p50_ms? - ideal_ms)).collect()
    };
    let mut systems = IndexMap::<_, (Vec<_>, Vec<_>)>::new();
    for entry in study.trusted() {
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
pub(crate) struct Beside<'a> {
    pub field: &'a str,
    pub published: f64,
    pub measured: Option<f64>,
}

impl Beside<'_> {
    /// The difference, as a share of the published figure.
    pub(crate) fn deviation(&self) -> Option<f64> {
        (self.published != 0.0).then_some(self.measured? / self.published - 1.0)
    }
}

pub(crate) fn published<'a>(entry: &Entry<'a>) -> Vec<Beside<'a>> {
    let (Some(published), Some(measured)) = (&entry.cell.published, entry.measured()) else {
        return Vec::new();
    };
    let json = serde_json::to_value(measured).expect("a cell has only strings for keys");
    let beside = |(field, &published): (&'a String, &f64)| {
        let measured = json.pointer(&format!("/{}", field.replace('.', "/")));
        Beside { field, published, measured: measured.and_then(serde_json::Value::as_f64) }
    };
    published.figures.iter().map(beside).collect()
}

/// A published figure that the run has no value for counts as not matched.
fn agreement(study: &Study) -> Option<Conclusion> {
    let pairs = study.trusted().flat_map(|e| published(e).into_iter().map(move |pair| (e, pair)));
    let pairs: Vec<_> = pairs.filter(|(_, pair)| pair.published != 0.0).collect();
    let deviations = pairs.iter().filter_map(|(entry, pair)| {
        Some(Deviation {
            cell: entry.number,
            field: pair.field.to_owned(),
            share: pair.deviation()?,
        })
    });
    Some(Conclusion::Agreement {
        within: AGREEMENT,
        matched: deviations.clone().filter(|it| it.share.abs() <= AGREEMENT).count(),
        of: pairs.len(),
        furthest: deviations.max_by(|a, b| a.share.abs().total_cmp(&b.share.abs()))?,
    })
}

fn spread(study: &Study) -> Option<Conclusion> {
    let spreads = study
        .trusted()
        .filter_map(|e| e.repeats(Measure::Write).map(|[least, most]| (e, most - least)));
    let (entry, ms) = spreads.filter(|it| !it.1.is_nan()).max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(Conclusion::Spread { cell: entry.number, repeats: entry.measured()?.repeats.len(), ms })
}

/// A verdict does not depend on timekeeping, so untrusted cells count. Violations of a guarantee
/// are problems, and are listed with those.
fn verdicts(study: &Study) -> Option<Conclusion> {
    let has = |entry: &Entry, verdict| entry.measured().is_some_and(|it| it.verdict == verdict);
    if !study.entries.is_empty() && study.entries.iter().all(|it| has(it, Verdict::Linearizable)) {
        return Some(Conclusion::AllLinearizable);
    }
    let cells = numbers(study.entries.iter().filter(|entry| {
        has(entry, Verdict::NotLinearizable) && !entry.cell.setup.guarantees_linearizability
    }));
    (!cells.is_empty()).then_some(Conclusion::NotLinearizable { cells })
}

fn expectations(study: &Study) -> Option<Conclusion> {
    let each = study.entries.iter().flat_map(|entry| {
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
