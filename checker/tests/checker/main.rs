//! The checker, through its public interface.

mod agreement;
mod brute_force;
mod explanations;
mod formats;
mod freshness;
mod initial;
mod published;
mod scale;
mod tuples;
mod workload;

use quorumbox_checker::{Budget, History, Op, Outcome, Record, Report, check};

fn history_of<'a>(records: impl IntoIterator<Item = Record<'a>>) -> History {
    let mut history = History::new();
    records.into_iter().for_each(|record| history.push(&record).unwrap());
    history
}

/// Checks without a time limit, so that a loaded machine changes nothing.
fn report(history: &History) -> Report {
    check(history, &Budget { time: None, ..Budget::default() })
}

fn write(value: &str, invoke: u64, complete: u64) -> Record<'_> {
    Record::ok(1, "x", Op::Write(Some(value)), invoke, complete)
}

fn delete(invoke: u64, complete: u64) -> Record<'static> {
    Record::ok(1, "x", Op::Write(None), invoke, complete)
}

fn read(value: Option<&str>, invoke: u64, complete: u64) -> Record<'_> {
    Record::ok(2, "x", Op::Read(value), invoke, complete)
}

fn cas<'a>(expect: &'a str, value: &'a str, invoke: u64, complete: u64) -> Record<'a> {
    Record::ok(3, "x", Op::Cas { expect: Some(expect), value: Some(value) }, invoke, complete)
}

fn unknown(record: Record<'_>) -> Record<'_> {
    Record { outcome: Outcome::Unknown, complete: None, ..record }
}
