//! Sends a snapshot to one follower, which accepts its chunks only in order (§7).

use std::collections::VecDeque;
use std::sync::Arc;

use super::entry::Position;
use super::machine::StateMachine;
use super::message::{LeaderMessage, Seq, SnapshotProgress};
use super::snapshot::{Chunk, chunks};

/// How many chunks may be sent but not yet durable at the follower.
const MAX_CHUNKS_IN_FLIGHT: usize = 8;

pub(super) struct SnapshotSender {
    pub(super) last: Position,
    snapshot_id: Seq,
    rest: Box<dyn Iterator<Item = Chunk>>,
    /// The chunks from number `stored` on that have been built. The first `sent` have been sent.
    window: VecDeque<Arc<Chunk>>,
    stored: u64,
    sent: usize,
}

impl SnapshotSender {
    pub(super) fn new(machine: &StateMachine, chunk_bytes: usize, snapshot_id: Seq) -> Self {
        let rest = Box::new(chunks(machine, chunk_bytes));
        Self {
            last: machine.last_applied,
            snapshot_id,
            rest,
            window: VecDeque::new(),
            stored: 0,
            sent: 0,
        }
    }

    /// The next chunk, if the window has room for it.
    pub(super) fn next_chunk(&mut self) -> Option<LeaderMessage> {
        if self.sent == self.window.len() && self.sent < MAX_CHUNKS_IN_FLIGHT {
            self.window.extend(self.rest.next().map(Arc::new));
        }
        let chunk = self.window.get(self.sent)?.clone();
        self.sent += 1;
        Some(LeaderMessage::InstallSnapshot {
            snapshot_id: self.snapshot_id,
            last: self.last,
            chunk,
        })
    }

    /// Returns whether the follower has stored more chunks than was known.
    pub(super) fn stored(&mut self, received: SnapshotProgress) -> bool {
        let before = self.stored;
        while self.stored < self.count(Some(received)) && self.window.pop_front().is_some() {
            self.stored += 1;
            self.sent = self.sent.saturating_sub(1);
        }
        self.stored > before
    }

    /// Rewinds to the first chunk that the follower lacks. Returns false if that chunk is gone.
    pub(super) fn resume(&mut self, received: Option<SnapshotProgress>) -> bool {
        let Some(held) = self.count(received).checked_sub(self.stored) else { return false };
        self.sent = self.sent.min(held as usize);
        true
    }

    fn count(&self, received: Option<SnapshotProgress>) -> u64 {
        received
            .filter(|received| received.snapshot_id == self.snapshot_id)
            .map_or(0, |received| received.chunks)
    }
}
