//! Stale reads and lost writes, defined once for every store.
//!
//! A write *supersedes* a value if it was acknowledged, and invoked after every write that could
//! have supplied the value had completed. The start of the history supplies the initial value. A
//! write of unknown outcome never completes, so nothing supersedes its value.

use crate::history::{Entry, History, KeyLog, Kind, NEVER, Text};
use crate::register::{ValueId, Values};

/// The result of [`freshness`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Freshness {
    /// Every successful read, in order of invocation.
    pub reads: Vec<ReadFreshness>,
    /// Acknowledged writes that superseded all that their key's final read returned. A read is
    /// final if it began after every write to the key was invoked, and every acknowledged one
    /// completed; of several, the last counts.
    pub lost_writes: u64,
}

/// How up to date one read was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReadFreshness {
    /// When it was sent.
    pub invoke: u64,
    /// Who sent it.
    pub client: u32,
    /// Whether all that it returned was superseded by a write that completed before it began.
    pub stale: bool,
    /// The time from the key's latest acknowledgement of a write until `invoke`, if there was one.
    pub since_write: Option<u64>,
}

impl Freshness {
    /// How many reads were stale.
    pub fn stale_reads(&self) -> u64 {
        self.reads.iter().filter(|read| read.stale).count() as u64
    }
}

/// Finds the stale reads and lost writes of a history, in O(n log n). Deletes and successful cas
/// operations count as writes.
pub fn freshness(history: &History) -> Freshness {
    freshness_with_read_back(history, 0)
}

/// As [`freshness`], but only a read that began at `read_back` or later is final. An earlier one may
/// have been merely stale.
pub fn freshness_with_read_back(history: &History, read_back: u64) -> Freshness {
    let mut freshness = Freshness::default();
    for log in history.keys.values() {
        add_key(log, history.initial(), read_back, &mut freshness);
    }
    freshness.reads.sort_unstable();
    freshness
}

fn add_key(log: &KeyLog, initial: Text, read_back: u64, freshness: &mut Freshness) {
    let of = |kinds: [Kind; 2]| log.entries.iter().filter(move |it| kinds.contains(&it.kind));
    let (reads, writes) = (of([Kind::Read, Kind::Siblings]), of([Kind::Write, Kind::Cas]));
    let Some(last_read) = reads.clone().max_by_key(|read| read.invoke) else { return };
    let mut by_value = WritesByValue::new(log, initial, writes.clone());

    // Sorted by completion, each with the running maximum of the invocation times.
    let acknowledged = writes.clone().filter(|write| write.complete != NEVER);
    let mut acks: Vec<_> = acknowledged.clone().map(|it| (it.complete, it.invoke)).collect();
    acks.sort_unstable();
    for index in 1..acks.len() {
        acks[index].1 = acks[index].1.max(acks[index - 1].1);
    }

    for read in reads {
        let latest = acks[..acks.partition_point(|ack| ack.0 < read.invoke)].last();
        freshness.reads.push(ReadFreshness {
            invoke: read.invoke,
            client: read.client,
            stale: latest.is_some_and(|ack| Some(ack.1) > by_value.completed(read)),
            since_write: latest.map(|ack| read.invoke - ack.0),
        });
    }

    let settled = |write: &Entry| match write.complete {
        NEVER => write.invoke < last_read.invoke,
        complete => complete < last_read.invoke,
    };
    if last_read.invoke >= read_back && writes.clone().all(settled) {
        let completed = by_value.completed(last_read);
        let lost = acknowledged.filter(|write| Some(write.invoke) > completed);
        freshness.lost_writes += lost.count() as u64;
    }
}

/// The writes of one key, by value.
struct WritesByValue<'a> {
    log: &'a KeyLog,
    values: Values<'a>,
    initial: ValueId,
    /// Sorted by value and invocation, each with the running maximum of that value's completions.
    writes: Vec<(ValueId, u64, u64)>,
}

impl<'a> WritesByValue<'a> {
    fn new(log: &'a KeyLog, initial: Text<'a>, writes: impl Iterator<Item = &'a Entry>) -> Self {
        let mut values = Values::default();
        let writes =
            writes.map(|it| (values.id(log.written(it).flatten()), it.invoke, it.complete));
        let mut writes: Vec<_> = writes.collect();
        writes.sort_unstable();
        for index in 1..writes.len() {
            if writes[index].0 == writes[index - 1].0 {
                writes[index].2 = writes[index].2.max(writes[index - 1].2);
            }
        }
        Self { log, initial: values.id(initial), values, writes }
    }

    /// When the last write that could have supplied any of a read's values completed. `None` is the
    /// start of the history. A value that nothing supplied is wrong, but it is not stale.
    fn completed(&mut self, read: &'a Entry) -> Option<u64> {
        let completions = self.log.values(read).map(|value| {
            let value = self.values.id(value);
            let end = self.writes.partition_point(|it| (it.0, it.1) <= (value, read.complete));
            let supply = self.writes[..end].last().filter(|write| write.0 == value);
            supply.map(|write| write.2).or((value != self.initial).then_some(NEVER))
        });
        completions.max().flatten()
    }
}
