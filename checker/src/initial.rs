//! Histories that do not say what their keys first held. A test's set-up often creates a register
//! before the history begins, and finding that value is no violation.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::budget::Budget;
use crate::check::{Checker, Report, Verdict};
use crate::history::{Entry, History, KeyLog, Kind, NEVER};

/// Stands for a value that no operation saw. It is not UTF-8, so no history holds it.
const UNSEEN: &[u8] = b"\xfc";

/// A first value from which a history is linearizable, though it is not from an empty start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OtherStart {
    /// This one.
    Value(String),
    /// Any at all: a cas was refused that expected absence, and nothing saw what it met.
    Unseen,
}

/// As [`check`](crate::check), for a history from elsewhere. If its [first
/// value](History::set_initial) is not known, and it is linearizable only from one other than
/// absence, the verdict is [`Verdict::Unknown`] and comes with that value.
pub fn check_any_start(history: &History, budget: &Budget) -> (Report, Option<OtherStart>) {
    let checker = Checker::new(history, budget);
    let mut report = checker.check(history.initial());
    if report.verdict != Verdict::NotLinearizable || history.knows_initial() {
        return (report, None);
    }
    for value in candidates(history) {
        let other = checker.check(Some(value));
        match other.verdict {
            Verdict::Linearizable => {
                let start = str::from_utf8(value).map(|text| OtherStart::Value(text.to_owned()));
                let unknown = Report { verdict: Verdict::Unknown, ..other };
                return (unknown, Some(start.unwrap_or(OtherStart::Unseen)));
            }
            Verdict::Unknown => report = other,
            Verdict::NotLinearizable => {}
        }
    }
    (report, None)
}

/// The first values that are worth a check.
fn candidates(history: &History) -> BTreeSet<&[u8]> {
    let findings: Vec<_> = history.keys.values().flat_map(first_findings).collect();
    // An operation that certainly found such a value leaves room for no other.
    match findings.iter().find(|(finder, value)| finder.complete != NEVER && *value != UNSEEN) {
        Some(&(_, value)) => BTreeSet::from([value]),
        None => findings.into_iter().map(|(_, value)| value).collect(),
    }
}

/// The operations that may have found a key's first value, with that value. It does not count if
/// another operation had tried to write it by then: a failed write that took effect is a violation.
fn first_findings(log: &KeyLog) -> impl Iterator<Item = (&Entry, &[u8])> {
    let mut first_attempts = FxHashMap::<&[u8], u64>::default();
    for entry in &log.entries {
        let Some(Some(attempted)) = log.attempted(entry) else { continue };
        for value in [attempted, UNSEEN] {
            if needed_value(log, entry) != Some(value) {
                let first = first_attempts.entry(value).or_insert(entry.invoke);
                *first = entry.invoke.min(*first);
            }
        }
    }
    // Whatever begins after one of these has ended is not the first to touch the key.
    let telling = log.entries.iter().filter(|entry| log.left(entry).is_some());
    let horizon = telling.map(|entry| entry.complete).min().unwrap_or(NEVER);
    log.entries.iter().filter(move |entry| entry.invoke <= horizon).filter_map(move |finder| {
        let value = needed_value(log, finder)?;
        let untried = first_attempts.get(value).is_none_or(|&first| first > finder.complete);
        untried.then_some((finder, value))
    })
}

/// What an operation says that the key held, unless it could have been absent.
fn needed_value<'a>(log: &'a KeyLog, entry: &Entry) -> Option<&'a [u8]> {
    let refused_absence = entry.kind == Kind::Mismatch && log.values(entry).nth(1) == Some(None);
    log.found(entry).unwrap_or(refused_absence.then_some(UNSEEN))
}
