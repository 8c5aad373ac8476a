//! Stale reads and lost writes.

use quorumbox_checker::{Op, Outcome, ReadFreshness, Record, freshness};

use crate::workload::Shape;
use crate::{cas, delete, history_of, read, unknown, write};

/// Stale reads and lost writes.
fn counts(records: &[Record]) -> (u64, u64) {
    let freshness = freshness(&history_of(records.iter().copied()));
    (freshness.stale_reads(), freshness.lost_writes)
}

#[test]
fn each_read_is_judged_and_timed_from_the_latest_acknowledgement() {
    let (old, new) = (Some("old"), Some("new"));
    let reads = [read(old, 45, 50), read(None, 5, 6), read(old, 30, 31), read(new, 60, 61)];
    let history = history_of([write("old", 0, 10), write("new", 20, 30)].into_iter().chain(reads));
    let expected =
        [(5, false, None), (30, false, Some(20)), (45, true, Some(15)), (60, false, Some(30))].map(
            |(invoke, stale, since_write)| ReadFreshness { invoke, client: 2, stale, since_write },
        );
    assert_eq!(freshness(&history).reads, expected);
}

#[test]
fn only_a_later_acknowledged_write_supersedes() {
    let (first, last) = (write("a", 0, 10), read(Some("a"), 40, 50));
    assert_eq!(
        counts(&[first, write("b", 11, 20), cas("b", "c", 21, 22), delete(23, 24), last]),
        (1, 3)
    );
    assert_eq!(counts(&[first, write("b", 10, 20), last]), (0, 0));
    assert_eq!(counts(&[first, unknown(write("b", 11, 20)), last]), (0, 0));
    assert_eq!(
        counts(&[first, Record { outcome: Outcome::Fail, ..write("b", 11, 20) }, last]),
        (0, 0)
    );
    assert_eq!(counts(&[unknown(first), write("b", 11, 20), last]), (0, 0));
    assert_eq!(counts(&[write("b", 11, 20), last]), (0, 0));
}

#[test]
fn absence_is_stale_unless_a_delete_explains_it() {
    let (put, miss) = (write("a", 10, 20), read(None, 40, 50));
    assert_eq!(counts(&[write("a", 0, 0), miss]), (1, 1));
    assert_eq!(counts(&[delete(0, 5), put, miss]), (1, 1));
    assert_eq!(counts(&[put, miss, delete(51, 60)]), (1, 0));
    assert_eq!(counts(&[put, miss, delete(50, 60)]), (0, 0));
    assert_eq!(counts(&[unknown(delete(0, 5)), put, miss]), (0, 0));
}

#[test]
fn siblings_are_stale_only_if_all_are() {
    let with = |siblings| {
        let read = Record::ok(2, "x", Op::Siblings(siblings), 40, 50);
        counts(&[write("a", 0, 10), write("b", 0, 10), write("c", 20, 30), read])
    };
    assert_eq!(with(&[Some("a"), Some("b")]), (1, 1));
    assert_eq!(with(&[Some("a"), Some("c")]), (0, 0));
}

#[test]
fn a_write_is_lost_only_if_a_final_read_misses_it() {
    let stale = [write("a", 0, 10), write("b", 20, 30), read(Some("a"), 40, 50)];
    assert_eq!(counts(&[&stale[..], &[read(Some("b"), 60, 70)]].concat()), (1, 0));
    assert_eq!(counts(&[&stale[..], &[write("c", 35, 45)]].concat()), (1, 0));
    assert_eq!(counts(&[&stale[..], &[unknown(write("c", 35, 45))]].concat()), (1, 1));
}

#[test]
fn a_linearizable_history_has_neither() {
    for (seed, values) in (0..40).zip([None, Some(4)].into_iter().cycle()) {
        let shape = Shape {
            values,
            cas: 0.2,
            deletes: 0.1,
            unknown: 0.05,
            keys: 3,
            tick: 100,
            ..Shape::new(300, 6)
        };
        assert_eq!(counts(&shape.generate(&shape.names(), seed)), (0, 0), "seed {seed}");
    }
}
