//! Each method agrees with brute force on small histories: valid, mutated, and with tied times.
//! `QUORUMBOX_SEEDS` sets how many are tried.

use quorumbox_checker::{Budget, Op, Outcome, Record, Verdict, check};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::brute_force::is_linearizable;
use crate::history_of;
use crate::workload::Shape;

const SMALL: Shape = Shape::new(18, 6);
/// Any search exceeds this, so a verdict proves that a fast path gave it.
const NO_SEARCH: Budget = Budget { time: None, memory_bytes: 0 };
const SEARCH: Budget = Budget { time: None, memory_bytes: 1 << 30 };

#[test]
fn unique_reads_and_writes_need_no_search() {
    agree(SMALL, NO_SEARCH);
}

#[test]
fn unique_cas_needs_no_search() {
    agree(Shape { cas: 0.5, ..SMALL }, NO_SEARCH);
}

#[test]
fn deletes_among_unique_values_need_no_search() {
    agree(Shape { deletes: 0.25, ..SMALL }, NO_SEARCH);
    agree(Shape { deletes: 0.3, cas: 0.4, ..SMALL }, NO_SEARCH);
}

#[test]
fn bare_mismatches_are_searched() {
    agree(Shape { cas: 0.5, deletes: 0.1, bare: 0.7, ..SMALL }, SEARCH);
}

#[test]
fn repeated_values_are_searched() {
    agree(Shape { values: Some(3), ..SMALL }, SEARCH);
    agree(Shape { values: Some(3), cas: 0.6, deletes: 0.05, bare: 0.5, ..SMALL }, SEARCH);
    agree(Shape { values: Some(5), cas: 0.7, clients: 12, ..SMALL }, SEARCH);
}

#[test]
fn partly_unique_values_are_contracted_and_searched() {
    agree(Shape { values: Some(12), cas: 0.4, deletes: 0.1, ..SMALL }, SEARCH);
}

fn agree(limits: Shape, budget: Budget) {
    let seeds = std::env::var("QUORUMBOX_SEEDS").map_or(2500, |seeds| seeds.parse().unwrap());
    let names = limits.names();
    let mut violations = 0;
    for seed in 0..seeds {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(!seed);
        let shape = Shape {
            operations: rng.random_range(2..=limits.operations),
            clients: rng.random_range(1..=limits.clients),
            unknown: [0.0, 0.15, 0.4][rng.random_range(0..3)],
            tick: [1, 400, 1500][rng.random_range(0..3)],
            ..limits
        };
        let mut records = shape.generate(&names, seed);
        let mutations = rng.random_range(0..8);
        (0..mutations).for_each(|_| mutate(&mut records, &mut rng));
        records.shuffle(&mut rng);

        let valid = is_linearizable(&records, None);
        assert!(valid || mutations > 0, "seed {seed}: the workload is wrong");
        let expected = if valid { Verdict::Linearizable } else { Verdict::NotLinearizable };
        let report = check(&history_of(records.iter().copied()), &budget);
        assert_eq!(report.verdict, expected, "seed {seed}: {report:?} {records:#?}");
        if let Some(explanation) = report.explanation {
            assert_eq!(explanation.operations.iter().filter(|it| it.culprit).count(), 1);
            violations += 1;
        }
    }
    assert!(violations > seeds / 10, "only {violations} histories were invalid");
}

/// Changes what one operation found, when it ran, or how it ended; never what it writes.
pub(crate) fn mutate(records: &mut [Record], rng: &mut Xoshiro256PlusPlus) {
    let other = records[rng.random_range(0..records.len())];
    let (Op::Read(value) | Op::Write(value) | Op::Cas { value, .. }) = other.op else { return };
    let record = &mut records[rng.random_range(0..records.len())];
    match (rng.random_range(0..8), &mut record.op, &mut record.outcome) {
        (0, _, outcome) => *outcome = Outcome::Fail,
        (1, _, outcome @ Outcome::Mismatch { .. }) if record.complete.is_some() => {
            *outcome = Outcome::Ok;
        }
        (2, ..) => record.complete = record.complete.map(|_| record.invoke),
        (3.., _, Outcome::Mismatch { saw: Some(found) })
        | (3.., Op::Read(found) | Op::Cas { expect: found, .. }, _) => *found = value,
        _ => {
            record.invoke = other.invoke;
            record.complete = record.complete.map(|_| other.complete.unwrap_or(other.invoke));
        }
    }
}
