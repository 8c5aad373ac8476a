//! The state machine as a series of chunks, for a follower that is far behind (§7) and for a
//! checkpoint on disk.

use serde::{Deserialize, Serialize};

use super::entry::Position;
use super::machine::StateMachine;
use crate::kv::SnapshotPart;
use crate::{Index, Members};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// Counted from 0.
    pub(super) number: u64,
    data: SnapshotPart,
    /// Only the last chunk has one.
    pub(super) summary: Option<Summary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Summary {
    last_applied: Position,
    log_hash: u64,
    members: Members,
    sessions_expired: Index,
}

impl Chunk {
    /// Whether it can be part of the snapshot that ends at entry `last`.
    pub(super) fn belongs_to(&self, last: Position) -> bool {
        self.summary.as_ref().is_none_or(|summary| summary.last_applied == last)
    }
}

/// The current state in chunks of about `bytes`. Later writes do not affect them.
pub(super) fn chunks(machine: &StateMachine, bytes: usize) -> impl Iterator<Item = Chunk> + use<> {
    let StateMachine { last_applied, log_hash, members, kv } = machine.clone();
    (0..).zip(kv.snapshot(bytes)).map(move |(number, (data, expired))| {
        let summary = expired.map(|sessions_expired| Summary {
            last_applied,
            log_hash,
            members: members.clone(),
            sessions_expired,
        });
        Chunk { number, data, summary }
    })
}

/// A snapshot that is being received. It has no effect until it is complete.
#[derive(Default)]
pub(super) struct Incoming {
    pub(super) partial: StateMachine,
    pub(super) chunks: u64,
}

impl Incoming {
    /// Returns the state if this chunk was the last.
    pub(super) fn add(&mut self, chunk: &Chunk) -> Option<StateMachine> {
        self.chunks += 1;
        self.partial.kv.restore(&chunk.data, chunk.summary.as_ref().map(|s| s.sessions_expired));
        let Summary { last_applied, log_hash, members, .. } = chunk.summary.clone()?;
        let kv = std::mem::take(&mut self.partial.kv);
        Some(StateMachine { last_applied, log_hash, members, kv })
    }
}
