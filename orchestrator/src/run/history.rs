//! An experiment's operations as lines of a history.

use std::fmt::Write;

use quorumbox_checker::{Op, Outcome, Record, Value};
use quorumbox_engine::experiment::{CompletedOp, Kind, OpResult, START, Tag};
use quorumbox_node::Time;

/// Holds the text that a [`Record`] borrows.
#[derive(Default)]
pub struct HistoryWriter {
    /// Keeps apart the keys of the clusters that share a cell's history.
    key_prefix: String,
    key: String,
    error: String,
    values: [itoa::Buffer; 3],
}

/// A time as the files of a result give it: nanoseconds since the cluster was started.
pub(super) fn stamp(time: Time) -> u64 {
    time.0 - START.0
}

impl HistoryWriter {
    pub fn for_cluster(cluster: usize) -> Self {
        Self {
            key_prefix: if cluster == 0 { String::new() } else { format!("c{cluster}/") },
            ..Self::default()
        }
    }

    pub fn with_record<T>(
        &mut self,
        operation: &CompletedOp,
        use_record: impl FnOnce(&Record<'_>) -> T,
    ) -> T {
        self.key.clone_from(&self.key_prefix);
        self.error.clear();
        write!(self.key, "{}", operation.key).expect("a string takes any write");
        if let Some(reason) = operation.result.error() {
            write!(self.error, "{reason}").expect("a string takes any write");
        }
        let [first, second, third] = &mut self.values;
        let siblings: Vec<_> = match &operation.result {
            OpResult::Siblings(tags) => {
                tags.iter().map(|tag| tag.map(|tag| tag.0.to_string())).collect()
            }
            _ => Vec::new(),
        };
        let siblings: Vec<_> = siblings.iter().map(Option::as_deref).collect();
        let op = match (operation.kind, &operation.result) {
            (Kind::Read, OpResult::Read(tag)) => Op::Read(text(first, *tag)),
            (Kind::Read, OpResult::Siblings(_)) => Op::Siblings(&siblings),
            (Kind::Read, _) => Op::Read(None),
            (Kind::Write(tag), _) => Op::Write(text(first, tag)),
            (Kind::Cas { expect, value }, _) => {
                Op::Cas { expect: text(first, expect), value: text(second, Some(value)) }
            }
        };
        let outcome = match operation.result {
            OpResult::Written | OpResult::Read(_) | OpResult::Siblings(_) => Outcome::Ok,
            OpResult::Mismatch(saw) => Outcome::Mismatch { saw: Some(text(third, saw)) },
            OpResult::Failed(_) => Outcome::Fail,
            OpResult::Unknown(_) => Outcome::Unknown,
        };
        use_record(&Record {
            client: operation.site as u32,
            key: &self.key,
            op,
            outcome,
            invoke: stamp(operation.invoke),
            complete: (outcome != Outcome::Unknown).then(|| stamp(operation.complete)),
            intended: Some(stamp(operation.intended)),
            error: Some(self.error.as_str()).filter(|error| !error.is_empty()),
        })
    }
}

fn text(buffer: &mut itoa::Buffer, tag: Option<Tag>) -> Value<'_> {
    tag.map(|tag| buffer.format(tag.0))
}
