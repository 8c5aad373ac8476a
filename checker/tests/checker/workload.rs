//! Seeded histories from simulated registers, which are linearizable until a violation is added.
//! The benchmark uses them too.

use quorumbox_checker::{Op, Outcome, Record};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const MEAN_LATENCY: u64 = 1000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) operations: usize,
    pub(crate) clients: usize,
    pub(crate) keys: usize,
    /// How many values the writes choose from. With `None`, each has its own.
    pub(crate) values: Option<usize>,
    /// Shares of the operations. The rest are reads and writes in equal parts.
    pub(crate) cas: f64,
    pub(crate) deletes: f64,
    pub(crate) unknown: f64,
    /// The share of mismatches that do not say what they saw.
    pub(crate) bare: f64,
    /// Times are rounded down to this, which makes ties.
    pub(crate) tick: u64,
}

impl Shape {
    /// Reads and writes of unique values on one key.
    pub(crate) const fn new(operations: usize, clients: usize) -> Self {
        let (cas, deletes, unknown, bare) = (0.0, 0.0, 0.0, 0.0);
        Self { operations, clients, keys: 1, values: None, cas, deletes, unknown, bare, tick: 1 }
    }

    /// The strings for keys and values, which are numbers.
    pub(crate) fn names(&self) -> Vec<String> {
        (0..self.operations.max(self.keys).max(5)).map(|number| number.to_string()).collect()
    }

    pub(crate) fn generate<'a>(&self, names: &'a [String], seed: u64) -> Vec<Record<'a>> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut free_at = vec![0; self.clients];
        let mut records = Vec::new();
        let mut effects = Vec::new();
        for index in 0..self.operations {
            let client = (0..self.clients).min_by_key(|&client| free_at[client]).unwrap();
            let invoke = free_at[client] + rng.random_range(1..MEAN_LATENCY / 4);
            let complete =
                invoke + (-rng.random_range(1e-9..1.0_f64).ln() * MEAN_LATENCY as f64) as u64;
            free_at[client] = complete;
            let value =
                Some(&*names[self.values.map_or(index, |count| rng.random_range(0..count))]);
            let op = match rng.random::<f64>() {
                draw if draw < self.cas => Op::Cas { expect: None, value },
                draw if draw < self.cas + self.deletes => Op::Write(None),
                _ if rng.random() => Op::Write(value),
                _ => Op::Read(None),
            };
            let key = rng.random_range(0..self.keys);
            let (from, to) = (invoke / self.tick, complete / self.tick);
            let mut record = Record::ok(client as u32, &names[key], op, from, to);
            if rng.random_bool(self.unknown) {
                (record.outcome, record.complete) = (Outcome::Unknown, None);
                let late = rng.random_range(invoke..=complete + 5 * MEAN_LATENCY);
                effects.push((late, index, key, rng.random()));
            } else {
                effects.push((rng.random_range(invoke..=complete), index, key, true));
            }
            records.push(record);
        }

        effects.sort_unstable();
        let mut registers = vec![(None, None); self.keys];
        for (_, index, key, happens) in effects {
            let (held, previous) = registers[key];
            let record = &mut records[index];
            let put = match &mut record.op {
                Op::Write(value) => Some(*value),
                Op::Cas { expect, value } => {
                    *expect = if rng.random() { held } else { previous };
                    if *expect != held && record.outcome == Outcome::Ok {
                        let saw = (!rng.random_bool(self.bare)).then_some(held);
                        record.outcome = Outcome::Mismatch { saw };
                    }
                    (*expect == held).then_some(*value)
                }
                read => {
                    *read = Op::Read(held);
                    None
                }
            };
            if let Some(value) = put.filter(|_| happens) {
                registers[key] = (value, held);
            }
        }
        records
    }
}

/// Appends to a one-key history a violation that depends on its whole length: the first value
/// written is read again more often than writes of unknown outcome can explain.
pub(crate) fn add_violation<'a>(records: &mut Vec<Record<'a>>) {
    let written = |record: &Record<'a>| match (record.op, record.outcome) {
        (Op::Write(value), Outcome::Ok) => value,
        _ => None,
    };
    let (key, old) = (records[0].key, records.iter().find_map(written));
    let new = records.iter().rev().filter_map(written).find(|&value| Some(value) != old);
    let unknown_writes = records.iter().filter(|record| {
        matches!(record.op, Op::Write(value) | Op::Cas { value, .. } if value == old)
            && record.outcome == Outcome::Unknown
    });
    let mut now = records.iter().map(|it| it.complete.unwrap_or(it.invoke)).max().unwrap();
    for _ in 0..=unknown_writes.count() {
        for op in [Op::Write(new), Op::Read(old)] {
            records.push(Record::ok(0, key, op, now + 1, now + 2));
            now += 2;
        }
    }
}
