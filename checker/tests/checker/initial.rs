//! Keys that had a value before the history began.

use quorumbox_checker::Verdict::{Linearizable, NotLinearizable, Unknown};
use quorumbox_checker::{
    Budget, History, Op, OtherStart, Outcome, ReadOptions, Record, Verdict, check_any_start,
    freshness,
};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::agreement::mutate;
use crate::brute_force::is_linearizable;
use crate::workload::Shape;
use crate::{cas, history_of, read, report, write};

const SHAPE: Shape =
    Shape { values: Some(5), cas: 0.4, deletes: 0.1, unknown: 0.1, bare: 0.4, ..Shape::new(9, 3) };

fn answer(history: &History) -> (Verdict, Option<OtherStart>) {
    let (report, start) = check_any_start(history, &Budget { time: None, ..Budget::default() });
    (report.verdict, start)
}

fn starts_at(value: &str) -> (Verdict, Option<OtherStart>) {
    (Unknown, Some(OtherStart::Value(value.to_owned())))
}

fn failed(record: Record<'_>) -> Record<'_> {
    Record { outcome: Outcome::Fail, ..record }
}

/// Histories with their beginning removed, so that many start at a value. Some have a violation.
fn beheaded(names: &[String]) -> impl Iterator<Item = Vec<Record<'_>>> {
    let seeds = std::env::var("QUORUMBOX_SEEDS").map_or(4000, |seeds| seeds.parse().unwrap());
    (0..seeds).map(|seed| {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let values = SHAPE.values.filter(|_| rng.random());
        let shape = Shape { values, clients: rng.random_range(1..=3), ..SHAPE };
        let mut records = shape.generate(names, seed).split_off(3);
        (0..rng.random_range(0..3)).for_each(|_| mutate(&mut records, &mut rng));
        records
    })
}

#[test]
fn a_given_first_value_agrees_with_brute_force() {
    let names = SHAPE.names();
    for records in beheaded(&names) {
        let mut history = history_of(records.iter().copied());
        for initial in [None, Some("1"), Some("2")] {
            history.set_initial(initial);
            let valid = is_linearizable(&records, initial);
            let expected = if valid { Linearizable } else { NotLinearizable };
            assert_eq!(answer(&history), (expected, None), "{initial:?} {records:#?}");
            assert!(!valid || freshness(&history).stale_reads() == 0);
        }
    }
}

#[test]
fn another_first_value_is_named_when_brute_force_needs_one() {
    let names = SHAPE.names();
    let mut named = 0;
    for records in beheaded(&names) {
        let fits = |initial: Option<&str>| is_linearizable(&records, initial);
        let is_written = |name| {
            records.iter().any(|it| matches!(it.op, Op::Write(value) | Op::Cas { value, .. } if value == Some(name)))
        };
        let is_found = |name| {
            records.iter().any(|it| match (it.op, it.outcome) {
                (Op::Read(found), Outcome::Ok) | (_, Outcome::Mismatch { saw: Some(found) }) => {
                    found == Some(name)
                }
                (Op::Cas { expect, .. }, Outcome::Ok | Outcome::Unknown) => expect == Some(name),
                _ => false,
            })
        };
        let agrees = match answer(&history_of(records.iter().copied())) {
            (Linearizable, None) => fits(None),
            (Unknown, Some(OtherStart::Value(value))) => {
                named += 1;
                !fits(None) && fits(Some(&value))
            }
            (Unknown, Some(OtherStart::Unseen)) => !fits(None) && fits(Some("any")),
            (NotLinearizable, None) => {
                let explains = |name| is_found(name) && !is_written(name) && fits(Some(name));
                !fits(None)
                    && (fits(Some("any")) || !names.iter().map(String::as_str).any(explains))
            }
            _ => false,
        };
        assert!(agrees, "{records:#?}");
    }
    assert!(named > 100, "only {named} histories had another start");
}

#[test]
fn a_value_that_was_attempted_by_then_is_no_first_value() {
    let found = read(Some("0"), 10, 20);
    let refused = Record { outcome: Outcome::Mismatch { saw: None }, ..cas("9", "0", 0, 5) };
    for attempt in [failed(write("0", 0, 5)), failed(write("0", 20, 30)), refused] {
        assert_eq!(answer(&history_of([attempt, found])), (NotLinearizable, None));
    }
    for later in [write("0", 21, 30), failed(write("0", 21, 30))] {
        assert_eq!(answer(&history_of([found, later, read(Some("0"), 40, 50)])), starts_at("0"));
    }
}

#[test]
fn one_first_value_has_to_suit_every_key() {
    let on_y = |record| history_of([read(Some("0"), 0, 1), Record { key: "y", ..record }]);
    assert_eq!(answer(&on_y(cas("0", "1", 0, 1))), starts_at("0"));
    assert_eq!(answer(&on_y(read(None, 0, 1))), (NotLinearizable, None));
    assert_eq!(answer(&on_y(read(Some("1"), 0, 1))), (NotLinearizable, None));
}

#[test]
fn a_refused_cas_from_absence_may_be_the_only_sign() {
    let op = Op::Cas { expect: None, value: Some("1") };
    let refused = Record { op, outcome: Outcome::Mismatch { saw: None }, ..write("1", 0, 1) };
    assert_eq!(answer(&history_of([refused])), (Unknown, Some(OtherStart::Unseen)));
}

#[test]
fn a_runs_own_history_starts_empty() {
    for (intended, expected) in [(None, starts_at("7")), (Some(0), (NotLinearizable, None))] {
        let mut line = Vec::new();
        Record { intended, ..read(Some("7"), 0, 1) }.write_line(&mut line).unwrap();
        assert_eq!(answer(&History::read(&line[..]).unwrap()), expected);
    }
}

#[test]
fn a_first_value_is_understood_however_it_is_typed() {
    let edn = |value| format!("0 :invoke :read nil\n0 :ok :read {value}");
    let json =
        r#"{"client":1,"op":"read","key":"x","value":"a","invoke":0,"complete":1,"outcome":"ok"}"#;
    for (text, typed) in [
        (&*edn("0"), "0"),
        (&edn("\"\""), ""),
        (&edn("\"a\""), "a"),
        (&edn("{:a 1, :b [2]}"), "{:b (2) :a 1}"),
        (&edn("nil"), "null"),
        (json, "a"),
        (json, "\"a\""),
    ] {
        let options = ReadOptions { initial: Some(typed.to_owned()), keyed: None };
        let history = History::read_with(text.as_bytes(), &options).unwrap();
        assert_eq!(answer(&history), (Linearizable, None), "{typed}");
    }
}

#[test]
fn a_stale_first_value_is_explained_and_counted() {
    let mut history = history_of([write("1", 0, 1), read(Some("0"), 2, 3)]);
    history.set_initial(Some("0"));
    let sentence = report(&history).explanation.unwrap().sentence;
    assert!(sentence.ends_with("came between the start at 0 and it."), "{sentence}");
    assert_eq!(freshness(&history).stale_reads(), 1);
}
