//! How far the figures can be relied on: against the ideal, published figures and repeats, and
//! what the checker made of the histories.

use quorumbox_checker::Verdict;

use super::{MAX_CELLS, about};
use crate::report::entry::Entry;
use crate::report::expectations::{Outcome, judge};
use crate::report::problems;
use crate::report::study::Study;
use crate::report::text::{self, percent, time};
use crate::results::Measure;

/// How near a published figure counts as agreeing with it.
const AGREEMENT: f64 = 0.15;
/// The least time that a sentence can tell from none.
const FINEST_MS: f64 = 0.01;

pub(crate) fn all(study: &Study) -> Vec<String> {
    let figures = [failures(study), overhead(study), agreement(study), spread(study)];
    figures.into_iter().flatten().chain(verdicts(study)).chain(expectations(study)).collect()
}

/// Errors that no fault accounts for. Leaderless cells have theirs beside W and R.
fn failures(study: &Study) -> Option<String> {
    let cells = study.trusted().filter(|e| e.faults().is_empty() && e.cell.leaderless.is_none());
    let failing = cells.flat_map(|entry| {
        [Measure::Write, Measure::Read].into_iter().filter_map(move |of| {
            let latency = entry.latency(of).filter(|latency| latency.errors > 0)?;
            Some(format!(
                "{} of {}s with {}",
                percent(latency.error_share()),
                of.name(),
                entry.label
            ))
        })
    });
    let failing = text::list(failing);
    (!failing.is_empty())
        .then(|| format!("Percentiles cover successes only, and these failed: {failing}."))
}

fn overhead(study: &Study) -> Option<String> {
    let one_system = study.entries.windows(2).all(|two| two[0].cell.system == two[1].cell.system);
    let comparable = study.trusted().filter(|entry| {
        (entry.cell.system == "raft" || one_system && entry.cell.leaderless.is_none())
            && entry.measured().is_some()
            && entry.faults().is_empty()
            && !entry.closed_loop()
    });
    let excess: Vec<_> = comparable
        .filter_map(|entry| Some((entry, entry.typical(Measure::Write)?.ms - entry.cell.ideal_ms)))
        .collect();
    let [least, greatest] = text::extent(excess.iter().map(|(_, ms)| *ms))?;
    // Where delays vary, the first few of many copies can beat the ideal's medians.
    let distance = if least >= FINEST_MS {
        format!("{} above", text::range([least, greatest], time))
    } else {
        format!("within {} of", time(greatest.max(-least).max(FINEST_MS)))
    };
    Some(format!(
        "On {}, median writes are {distance} the ideal that distance and disks allow.",
        excess[0].0.cell.system
    ))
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

fn agreement(study: &Study) -> Option<String> {
    let pairs = study.trusted().flat_map(|e| published(e).into_iter().map(move |pair| (e, pair)));
    let pairs: Vec<_> =
        pairs.filter_map(|(entry, pair)| Some((entry, pair.deviation()?, pair))).collect();
    let (entry, deviation, furthest) =
        pairs.iter().max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))?;
    Some(format!(
        "{} of {} published figures are matched within {}. The furthest is {} with {}, at {}.",
        pairs.iter().filter(|(_, deviation, _)| deviation.abs() <= AGREEMENT).count(),
        pairs.len(),
        percent(AGREEMENT),
        furthest.field,
        entry.label,
        text::signed(percent(*deviation))
    ))
}

fn spread(study: &Study) -> Option<String> {
    let spreads = study
        .trusted()
        .filter_map(|e| e.repeats(Measure::Write).map(|[least, most]| (e, most - least)));
    let (entry, widest) = spreads.max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(format!(
        "Between {} repeats, the median write moved by at most {} ({}).",
        entry.measured()?.repeats.len(),
        time(widest),
        entry.label
    ))
}

/// A verdict does not depend on timekeeping, so untrusted cells count. Violations of a guarantee
/// are problems, and are listed with those.
fn verdicts(study: &Study) -> Vec<String> {
    let with = |verdict| -> Vec<_> {
        let has_it = |entry: &&Entry| entry.measured().is_some_and(|m| m.verdict == verdict);
        study.entries.iter().filter(has_it).collect()
    };
    let (sound, mut unsound) = (with(Verdict::Linearizable), with(Verdict::NotLinearizable));
    if !sound.is_empty() && sound.len() == study.entries.len() {
        return vec!["Every history is linearizable.".to_owned()];
    }
    unsound.retain(|entry| !entry.cell.setup.guarantees_linearizability);
    if unsound.len() > MAX_CELLS / 2 {
        let names = study.name_of(&unsound);
        return vec![format!("Not linearizable, and not promised to be: {names}.")];
    }
    let explained =
        |entry: &&Entry| Some(about(study, entry, &problems::violation(entry.measured()?)));
    unsound.iter().filter_map(explained).collect()
}

fn expectations(study: &Study) -> Option<String> {
    let each = study.entries.iter().flat_map(|entry| {
        entry.cell.expectations.iter().map(move |expectation| judge(entry, expectation))
    });
    let outcomes: Vec<_> = each.collect();
    let count = |kind: fn(&Outcome) -> bool| outcomes.iter().filter(|it| kind(it)).count();
    let counts = [
        (count(|it| matches!(it, Outcome::Met(_))), "met"),
        (count(|it| matches!(it, Outcome::Missed(_))), "missed"),
        (count(|it| matches!(it, Outcome::Undecided(_))), "inconclusive"),
        (count(|it| *it == Outcome::NotJudged), "awaiting a trusted measurement"),
    ];
    let told = counts.iter().filter(|(count, _)| *count > 0);
    let told = text::list(told.map(|(count, how)| format!("{count} {how}")));
    (!told.is_empty()).then(|| format!("Expectations: {told}."))
}
