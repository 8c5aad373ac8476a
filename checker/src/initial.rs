//! Histories whose initial value is unknown. A test's set-up often creates a register before the
//! history begins, and reading that value is not a violation.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::budget::Budget;
use crate::check::{Checker, Report, Verdict};
use crate::history::{Entry, History, KeyLog, Kind, NEVER};

/// Represents a value that no operation observed. It is not UTF-8, so no history contains it.
const UNSEEN: &[u8] = b"\xfc";

/// An initial value from which a history is linearizable, although it is not from absent keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OtherStart {
    /// This specific value.
    Value(String),
    /// Any value: a cas that expected absence was refused, and nothing observed the actual value.
    Unseen,
}

/// Like [`check`](crate::check()), for a history recorded by another tool. If its [initial
/// value](History::set_initial) is not known, and it is linearizable only from one other than
/// absence, the verdict is [`Verdict::Unknown`] and comes with that value.
pub fn check_any_start(history: &History, budget: &Budget) -> (Report, Option<OtherStart>) {
    let checker = Checker::new(history, budget);
    let mut report = checker.check(history.initial());
    if report.verdict != Verdict::NotLinearizable || history.knows_initial {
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

/// The initial values to try.
fn candidates(history: &History) -> BTreeSet<&[u8]> {
    let observed: Vec<_> = history.keys.values().flat_map(first_observers).collect();
    // If a completed operation observed one, no other initial value is possible.
    match observed.iter().find(|(observer, value)| observer.complete != NEVER && *value != UNSEEN) {
        Some(&(_, value)) => BTreeSet::from([value]),
        None => observed.into_iter().map(|(_, value)| value).collect(),
    }
}

/// The operations that may have observed a key's initial value, with that value. A value is
/// excluded if another operation had tried to write it by then: a failed write that took effect is
/// a violation.
fn first_observers(log: &KeyLog) -> impl Iterator<Item = (&Entry, &[u8])> {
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
    // An operation that begins after one of these has ended cannot observe the initial value.
    let conclusive = log.entries.iter().filter(|entry| log.value_after(entry).is_some());
    let first_end = conclusive.map(|entry| entry.complete).min().unwrap_or(NEVER);
    log.entries.iter().filter(move |entry| entry.invoke <= first_end).filter_map(move |observer| {
        let value = needed_value(log, observer)?;
        let untried = first_attempts.get(value).is_none_or(|&first| first > observer.complete);
        untried.then_some((observer, value))
    })
}

/// The value that an operation requires the key to hold, unless absence would satisfy it.
fn needed_value<'a>(log: &'a KeyLog, entry: &Entry) -> Option<&'a [u8]> {
    let refused_absence = entry.kind == Kind::Mismatch && log.values(entry).nth(1) == Some(None);
    log.observed(entry).unwrap_or(refused_absence.then_some(UNSEEN))
}
