//! Linearizability by its definition: try every order. For one key and a few operations.

use std::collections::HashSet;

use quorumbox_checker::{Op, Outcome, Record, Value};

pub(crate) fn is_linearizable<'a>(records: &[Record<'a>], initial: Value<'a>) -> bool {
    let mut tried = HashSet::new();
    let mut stack = vec![(0_u64, initial)];
    while let Some((done, held)) = stack.pop() {
        let left = records.iter().enumerate().filter(|(index, _)| done >> index & 1 == 0);
        let required =
            left.clone().filter(|(_, it)| !matches!(it.outcome, Outcome::Fail | Outcome::Unknown));
        let Some(deadline) = required.filter_map(|(_, record)| record.complete).min() else {
            return true;
        };
        for (index, record) in left.filter(|(_, record)| record.invoke <= deadline) {
            let next = apply(record, held).map(|held| (done | 1 << index, held));
            stack.extend(next.filter(|&next| tried.insert(next)));
        }
    }
    false
}

/// What the key holds after the operation, if it can take effect now.
fn apply<'a>(record: &Record<'a>, held: Value<'a>) -> Option<Value<'a>> {
    match (record.op, record.outcome) {
        (_, Outcome::Fail) => None,
        (Op::Read(value), Outcome::Ok) => (value == held).then_some(held),
        (Op::Read(_) | Op::Siblings(_), _) => None,
        (Op::Write(value), _) => Some(value),
        (Op::Cas { expect, .. }, Outcome::Mismatch { saw }) => {
            (expect != held && saw.is_none_or(|saw| saw == held)).then_some(held)
        }
        (Op::Cas { expect, value }, _) => (expect == held).then_some(value),
    }
}
