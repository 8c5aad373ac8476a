//! Long and highly concurrent histories are decided within little memory.

use quorumbox_checker::{Budget, Exhausted, Record, Verdict, check};

use crate::workload::{Shape, add_violation};
use crate::{history_of, read, report, write};

fn decides(shape: Shape, memory_bytes: usize) {
    let names = shape.names();
    let mut records = shape.generate(&names, 1);
    let verdict = |records: &[Record]| {
        check(&history_of(records.iter().copied()), &Budget { time: None, memory_bytes }).verdict
    };
    assert_eq!(verdict(&records), Verdict::Linearizable);
    add_violation(&mut records);
    assert_eq!(verdict(&records), Verdict::NotLinearizable);
}

#[test]
fn a_hot_key_with_cas_deletes_and_unknown_outcomes_needs_no_search() {
    decides(Shape { cas: 0.2, deletes: 0.1, unknown: 0.05, ..Shape::new(30_000, 500) }, 0);
}

#[test]
fn the_search_needs_no_more_memory_for_a_long_history() {
    decides(Shape { values: Some(5), cas: 0.2, ..Shape::new(10_000, 8) }, 1 << 20);
}

#[test]
fn a_valid_history_that_overflows_the_search_is_not_refuted() {
    let shape = Shape { values: Some(3), cas: 0.6, ..Shape::new(400, 10) };
    let names = shape.names();
    for seed in 0..60 {
        let verdict = report(&history_of(shape.generate(&names, seed))).verdict;
        assert_eq!(verdict, Verdict::Linearizable, "seed {seed}");
    }
}

#[test]
fn the_search_counts_unknown_outcomes() {
    decides(Shape { values: Some(5), cas: 0.2, unknown: 0.02, ..Shape::new(4_000, 8) }, 1 << 20);
}

#[test]
fn the_search_handles_more_open_operations_than_a_word_has_bits() {
    decides(Shape { values: Some(3), ..Shape::new(1_000, 150) }, 1 << 20);
}

#[test]
fn bare_mismatches_among_unique_values_are_decided() {
    decides(Shape { cas: 0.2, bare: 1.0, unknown: 0.01, ..Shape::new(4_000, 32) }, 1 << 20);
}

#[test]
fn many_keys_give_the_earliest_violation() {
    let shape = Shape { keys: 100, ..Shape::new(30_000, 8) };
    let names = shape.names();
    let mut records = shape.generate(&names, 1);
    assert_eq!(report(&history_of(records.clone())).verdict, Verdict::Linearizable);
    records.push(Record { key: "3", ..read(Some("late"), 900, 901) });
    records.push(Record { key: "70", ..read(Some("early"), 800, 801) });
    assert_eq!(report(&history_of(records)).explanation.unwrap().key, "70");
}

#[test]
fn an_undecided_key_makes_the_verdict_unknown_but_hides_no_violation() {
    let budget = Budget { time: None, memory_bytes: 0 };
    let mut records = vec![write("a", 0, 1), write("a", 2, 3), read(Some("a"), 4, 5)];
    let undecided = check(&history_of(records.clone()), &budget);
    assert_eq!((undecided.verdict, undecided.reason), (Verdict::Unknown, Some(Exhausted::Memory)));
    records.push(Record { key: "y", ..read(Some("a"), 0, 1) });
    assert_eq!(check(&history_of(records), &budget).verdict, Verdict::NotLinearizable);
}
