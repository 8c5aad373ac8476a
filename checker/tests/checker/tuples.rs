//! Collections in Jepsen's histories: which are values, and which are `[key value]`.

use quorumbox_checker::Verdict::{Linearizable, NotLinearizable};
use quorumbox_checker::{History, Op, Outcome, ReadOptions, Record, Value, Verdict};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::agreement::mutate;
use crate::brute_force::is_linearizable;
use crate::report;
use crate::workload::Shape;

/// Operations such as `:read nil > [1 2]`, one after another: a function, its value and its answer.
fn log(operations: &[&str]) -> String {
    let lines = operations.iter().map(|operation| {
        let (function, values) = operation.split_once(' ').unwrap();
        let (asked, answer) = values.split_once(" > ").unwrap_or((values, values));
        format!("0 :invoke {function} {asked}\n0 :ok {function} {answer}\n")
    });
    lines.collect()
}

/// The verdict and the number of keys.
fn read(text: &str, keyed: Option<bool>) -> Result<(Verdict, usize), String> {
    let history = History::read_with(text.as_bytes(), &ReadOptions { keyed, initial: None });
    let report = report(&history.map_err(|error| error.to_string())?);
    Ok((report.verdict, report.keys))
}

#[test]
fn the_operations_show_whether_pairs_are_keys() {
    for (last, expected) in [
        (":read [1 nil] > [1 5]", (Linearizable, 2)),
        (":cas [1 [5 7]]", (Linearizable, 2)),
        (":write [3 [7 8]]", (Linearizable, 3)),
        (":read nil > [1 5]", (NotLinearizable, 1)),
        (":read nil > [2 6]", (Linearizable, 1)),
        (":read nil > nil", (NotLinearizable, 1)),
        (":cas [[2 6] 7]", (Linearizable, 1)),
    ] {
        let text = log(&[":write [1 5]", ":write [2 6]", last]);
        assert_eq!(read(&text, None), Ok(expected), "{last}");
    }
}

#[test]
fn a_history_that_does_not_show_it_has_to_be_told() {
    for (operations, keyed, unkeyed) in [
        (&[":write [1 5]", ":write [2 6]", ":read [1 5]"][..], Linearizable, NotLinearizable),
        (&[":write [1 5]", ":cas [[1 5] [2 6]]"], NotLinearizable, Linearizable),
        (&[":write [1 5]", ":cas [1 [5 6]]", ":read nil > [1 6]"], Linearizable, NotLinearizable),
    ] {
        let text = log(operations);
        assert!(read(&text, None).unwrap_err().contains("ambiguous; add --keyed"), "{text}");
        assert_eq!([true, false].map(|it| read(&text, Some(it)).unwrap().0), [keyed, unkeyed]);
    }
    let mixed = log(&[":write 5", ":write [1 nil]", ":read [1 nil]"]);
    assert!(read(&mixed, None).unwrap_err().contains("add --unkeyed"));
    assert!(read(&mixed, Some(true)).unwrap_err().contains("line 1: --keyed was given"));
    assert_eq!(read(&mixed, Some(false)), Ok((Linearizable, 1)));
}

#[test]
fn beside_a_key_a_pair_is_a_value() {
    let event =
        |stage, f, value| format!("{{:process 0 :type :{stage} :f :{f} :key :k :value {value}}}");
    let write = |value| event("invoke", "write", value) + &event("ok", "write", value);
    let stale = event("invoke", "read", "nil") + &event("ok", "read", "[1 5]");
    assert_eq!(
        read(&[write("[1 5]"), write("[2 6]"), stale].concat(), None),
        Ok((NotLinearizable, 1))
    );
}

#[test]
fn collections_are_equal_as_in_clojure() {
    for (written, found, expected) in [
        ("[1 2 3]", "(1, 2N,3 )", Linearizable),
        ("#{1 [2] 3 4}", "#{4 3 (2) 1}", Linearizable),
        ("{:a 1 :b {}}", "{:b {}, :a 1}", Linearizable),
        ("[1 2 3]", "[3 2 1]", NotLinearizable),
        ("{1 2}", "{2 1}", NotLinearizable),
        ("#{1 2}", "{1 2}", NotLinearizable),
        ("[\"a  b\"]", "[\"a b\"]", NotLinearizable),
    ] {
        let plain = log(&[&format!(":write {written}"), &format!(":read nil > {found}")]);
        let keyed =
            log(&[&format!(":write [:k {written}]"), &format!(":read [:k nil] > [:k {found}]")]);
        assert_eq!(
            [read(&plain, None), read(&keyed, None)],
            [Ok((expected, 1)), Ok((expected, 1))]
        );
    }
}

/// Records as log lines, with the value `v` spelled `[v 0]`.
fn with_pairs(records: &[Record]) -> String {
    let pair = |value: Value| value.map_or("nil".to_owned(), |value| format!("[{value} 0]"));
    let mut events = Vec::new();
    for (process, record) in records.iter().enumerate() {
        let (function, asked, answer) = match record.op {
            Op::Read(found) => (":read", pair(None), pair(found)),
            Op::Write(value) => (":write", pair(value), pair(value)),
            Op::Cas { expect, value } => {
                (":cas", format!("[{} {}]", pair(expect), pair(value)), pair(None))
            }
            Op::Siblings(_) => unreachable!("workloads have none"),
        };
        events.push((record.invoke, 0, format!("{process} :invoke {function} {asked}\n")));
        let stage = if record.outcome == Outcome::Ok { ":ok" } else { ":fail" };
        let line = format!("{process} {stage} {function} {answer}\n");
        events.extend(record.complete.map(|time| (time, 1, line)));
    }
    events.sort();
    events.into_iter().map(|(.., line)| line).collect()
}

#[test]
fn a_register_of_pairs_agrees_with_brute_force() {
    let shape = Shape { values: Some(4), cas: 0.3, ..Shape::new(10, 3) };
    let names = shape.names();
    let mut violations = 0;
    for seed in 0..2000 {
        let mut records = shape.generate(&names, seed);
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        (0..3).for_each(|_| mutate(&mut records, &mut rng));
        // Jepsen has no mismatches, and with no read a history of pairs may be ambiguous.
        records.retain(|record| !matches!(record.outcome, Outcome::Mismatch { .. }));
        let has_read =
            records.iter().any(|it| matches!((it.op, it.outcome), (Op::Read(_), Outcome::Ok)));
        let valid = is_linearizable(&records, None);
        violations += usize::from(!valid);
        let text = with_pairs(&records);
        let verdict = read(&text, (!has_read).then_some(false)).map(|(verdict, _)| verdict);
        assert_eq!(verdict, Ok(if valid { Linearizable } else { NotLinearizable }), "{text}");
    }
    assert!(violations > 200, "only {violations} histories were invalid");
}
