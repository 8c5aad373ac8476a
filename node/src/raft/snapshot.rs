//! The state machine as a series of chunks, for a follower that is far behind (§7) and for a
//! checkpoint on disk.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::{Position, SessionId};
use super::machine::{Machine, pair_weight};
use super::message::{Order, Staged, Stamp};
use super::sessions::Session;
use crate::{Index, Key, Members, Value};

/// How many chunks may be on their way to a follower's disk.
const MAX_CHUNKS_IN_FLIGHT: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Chunk {
    /// Counted from 0.
    pub(super) number: u64,
    pairs: Vec<(Key, Value)>,
    sessions: Vec<(SessionId, Session)>,
    /// Only the last chunk has one.
    pub(super) summary: Option<Summary>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Summary {
    applied: Position,
    chain: u64,
    members: Members,
    sessions_expired: Index,
}

impl Chunk {
    /// Whether it can be part of the state as of `last`.
    pub(super) fn belongs_to(&self, last: Position) -> bool {
        self.summary.as_ref().is_none_or(|summary| summary.applied == last)
    }
}

/// Cuts up the state as it was when this was made.
pub(super) struct Chunks {
    pairs: Box<dyn Iterator<Item = (Key, (Value, u64))>>,
    sessions: Box<dyn Iterator<Item = (SessionId, Session)>>,
    summary: Option<Summary>,
    number: u64,
    chunk_bytes: usize,
}

impl Chunks {
    pub(super) fn new(machine: &Machine, chunk_bytes: usize) -> Self {
        let Machine { applied, chain, members, sessions, store } = machine.clone();
        Self {
            pairs: Box::new(store.pairs.entries()),
            sessions: Box::new(sessions.open.entries()),
            summary: Some(Summary { applied, chain, members, sessions_expired: sessions.expired }),
            number: 0,
            chunk_bytes: chunk_bytes.max(1),
        }
    }
}

impl Iterator for Chunks {
    type Item = Chunk;

    fn next(&mut self) -> Option<Chunk> {
        self.summary.as_ref()?;
        let mut chunk = Chunk { number: self.number, ..Chunk::default() };
        self.number += 1;
        let mut weight = 0;
        while weight < self.chunk_bytes {
            if let Some((key, (value, _))) = self.pairs.next() {
                weight += pair_weight(&key, &value);
                chunk.pairs.push((key, value));
            } else if let Some((id, session)) = self.sessions.next() {
                weight += session.weight();
                chunk.sessions.push((id, session));
            } else {
                chunk.summary = self.summary.take();
                break;
            }
        }
        Some(chunk)
    }
}

/// A snapshot that is being put together. It has no effect until it is whole.
#[derive(Default)]
pub(super) struct Incoming {
    pub(super) partial: Machine,
    pub(super) chunks: u64,
}

impl Incoming {
    /// Returns the state if this chunk was the last.
    pub(super) fn add(&mut self, chunk: &Chunk) -> Option<Machine> {
        self.chunks += 1;
        for (key, value) in &chunk.pairs {
            self.partial.store.insert(key, value);
        }
        for (id, session) in &chunk.sessions {
            self.partial.sessions.insert(*id, session.clone());
        }
        let Summary { applied, chain, members, sessions_expired } = chunk.summary.clone()?;
        self.partial.sessions.expired = sessions_expired;
        Some(Machine { applied, chain, members, ..std::mem::take(&mut self.partial) })
    }
}

/// A snapshot on its way to one follower, which takes chunks only in order.
pub(super) struct Outgoing {
    pub(super) last: Position,
    transfer: Stamp,
    rest: Chunks,
    /// The chunks from number `stored` on that were cut. The first `sent` of them have been sent.
    window: VecDeque<Arc<Chunk>>,
    stored: u64,
    sent: usize,
}

impl Outgoing {
    pub(super) fn new(machine: &Machine, chunk_bytes: usize, transfer: Stamp) -> Self {
        let rest = Chunks::new(machine, chunk_bytes);
        Self { last: machine.applied, transfer, rest, window: VecDeque::new(), stored: 0, sent: 0 }
    }

    /// The next chunk, if the window has room for it.
    pub(super) fn next_order(&mut self) -> Option<Order> {
        if self.sent == self.window.len() && self.sent < MAX_CHUNKS_IN_FLIGHT {
            self.window.extend(self.rest.next().map(Arc::new));
        }
        let chunk = self.window.get(self.sent)?.clone();
        self.sent += 1;
        Some(Order::Snapshot { transfer: self.transfer, last: self.last, chunk })
    }

    /// Returns whether the receipt was news.
    pub(super) fn stored(&mut self, staged: Staged) -> bool {
        let before = self.stored;
        while self.stored < self.count(Some(staged)) && self.window.pop_front().is_some() {
            self.stored += 1;
            self.sent = self.sent.saturating_sub(1);
        }
        self.stored > before
    }

    /// Goes back to the first chunk that the follower lacks. Fails if that chunk is gone.
    pub(super) fn resume(&mut self, staged: Option<Staged>) -> bool {
        let Some(held) = self.count(staged).checked_sub(self.stored) else { return false };
        self.sent = self.sent.min(held as usize);
        true
    }

    fn count(&self, staged: Option<Staged>) -> u64 {
        staged.filter(|staged| staged.transfer == self.transfer).map_or(0, |staged| staged.chunks)
    }
}
