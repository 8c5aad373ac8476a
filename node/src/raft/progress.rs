//! The leader's state for one follower, and flow control of the entries and snapshots sent to it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Cx;
use super::entry::Position;
use super::log::MAX_BATCH_BYTES;
use super::machine::StateMachine;
use super::message::LeaderMessage::{AppendEntries, Heartbeat, InstallSnapshot};
use super::message::{LeaderMessage, Message, Seq, SnapshotProgress};
use super::replica::Replica;
use super::snapshot::{Chunk, chunks};
use crate::{Index, NodeId, Term, Time};

/// How many bytes of entries may be sent to a follower but not yet durable there. A limit on the
/// number of appends would throttle a long link with many small ones.
pub const MAX_BYTES_IN_FLIGHT: usize = 16 << 20;
/// The size of an append to a follower that is behind. Heartbeats queue behind an append, and a
/// partly received one is useless. A large one could take an election timeout to cross a lossy
/// link, and so arrive too late in every term while the follower fell further behind.
const REPAIR_BATCH_BYTES: usize = 2 << 10;
/// How many chunks may be sent but not yet durable at the follower.
const MAX_CHUNKS_IN_FLIGHT: usize = 8;

/// Numbers and sends a leader's messages.
pub(super) struct Sender {
    pub(super) term: Term,
    pub(super) last: Seq,
}

impl Sender {
    #[inline]
    pub(super) fn send(&mut self, to: NodeId, body: LeaderMessage, cx: &mut Cx) {
        self.last.0 += 1;
        cx.send(to, Message::FromLeader { term: self.term, seq: self.last, body });
    }
}

#[derive(Default)]
pub(super) struct Progress {
    pub(super) node: NodeId,
    /// The follower's log matches the leader's, on disk, up to here.
    pub(super) durable_index: Index,
    pub(super) last_heard: Time,
    /// The latest message that the follower is known to have received.
    pub(super) acked_seq: Seq,
    pub(super) withheld: bool,
    /// The follower's log matches up to here, but perhaps only in memory.
    match_index: Index,
    /// The last message sent before `match_index` rose. Only a reply to a later one can lower it.
    match_seq: Seq,
    /// The next entry to send.
    next_index: Index,
    flow: Flow,
    /// Whether it has rejected a message, and has not been sent the whole log since.
    behind: bool,
    /// Rejections of messages up to this one have been handled.
    handled_seq: Seq,
    /// The last index and the weight of each append that is not yet on its disk.
    in_flight: VecDeque<(Index, usize)>,
    bytes_in_flight: usize,
}

#[derive(Default)]
enum Flow {
    /// New entries are sent immediately, on the assumption that earlier ones arrive.
    #[default]
    Replicate,
    /// Only heartbeats are sent, until one finds where the logs agree.
    Probe,
    Snapshot(Box<SnapshotSender>),
}

impl Progress {
    pub(super) fn new(node: NodeId, next_index: Index, now: Time) -> Self {
        Self { node, next_index, last_heard: now, ..Self::default() }
    }

    pub(super) fn is_active(&self, replica: &Replica, now: Time) -> bool {
        now < self.last_heard + replica.config.longest_timeout()
    }

    /// The index after which it may still need entries.
    pub(super) fn needs_after(&self) -> Index {
        let Flow::Snapshot(snapshot) = &self.flow else { return self.match_index };
        snapshot.last.index
    }

    pub(super) fn heartbeat(&self, replica: &Replica, sender: &mut Sender, cx: &mut Cx) {
        let prev_log = match &self.flow {
            Flow::Snapshot(snapshot) => snapshot.last,
            _ => replica.log.position(self.next_index - 1).unwrap_or(replica.log.base()),
        };
        sender.send(self.node, Heartbeat { prev_log, leader_commit: replica.commit_index }, cx);
    }

    /// Sends all that flow control allows.
    #[inline]
    pub(super) fn replicate(&mut self, replica: &Replica, sender: &mut Sender, cx: &mut Cx) {
        match self.flow {
            _ if self.withheld => {}
            Flow::Replicate if self.next_index <= replica.log.last().index => {
                self.send_entries(replica, sender, cx)
            }
            Flow::Replicate | Flow::Probe => {}
            Flow::Snapshot(_) => self.send_chunks(replica, sender, cx),
        }
    }

    fn send_chunks(&mut self, replica: &Replica, sender: &mut Sender, cx: &mut Cx) {
        if !self.is_active(replica, cx.now) && self.needs_after() < replica.log.base().index {
            self.flow = Flow::Probe;
        }
        while let Flow::Snapshot(snapshot) = &mut self.flow
            && let Some(body) = snapshot.next_chunk()
        {
            sender.send(self.node, body, cx);
            self.handled_seq = sender.last;
        }
    }

    fn send_entries(&mut self, replica: &Replica, sender: &mut Sender, cx: &mut Cx) {
        let (log, config) = (&replica.log, &replica.config);
        let window = if config.pipelining { MAX_BYTES_IN_FLIGHT } else { 1 };
        // Without pipelining, each further append would cost a round trip.
        let bytes =
            if self.behind && config.pipelining { REPAIR_BATCH_BYTES } else { MAX_BATCH_BYTES };
        while self.next_index <= log.last().index && self.bytes_in_flight < window {
            let Some(prev_log) = log.position(self.next_index - 1) else {
                // A snapshot starts only on a rejection, so a dead follower is never sent one.
                self.flow = Flow::Probe;
                return;
            };
            let (entries, weight) = log.batch(self.next_index, config.entries_per_append(), bytes);
            self.next_index = self.next_index + entries.len() as u64;
            self.in_flight.push_back((self.next_index - 1, weight));
            self.bytes_in_flight += weight;
            let leader_commit = replica.commit_index;
            sender.send(self.node, AppendEntries { prev_log, entries, leader_commit }, cx);
        }
        self.behind &= self.next_index <= log.last().index;
    }

    pub(super) fn on_append_response(&mut self, match_index: Index, durable: Index, last_seq: Seq) {
        if match_index > self.match_index {
            (self.match_index, self.match_seq) = (match_index, last_seq);
        }
        self.durable_index = self.durable_index.max(durable);
        while let Some((_, weight)) = self.in_flight.pop_front_if(|(last, _)| *last <= durable) {
            self.bytes_in_flight -= weight;
        }
        let awaited = match &self.flow {
            Flow::Snapshot(snapshot) => snapshot.last.index,
            _ => self.next_index - 1,
        };
        if match_index >= awaited {
            (self.flow, self.next_index) = (Flow::Replicate, match_index + 1);
        }
    }

    pub(super) fn on_snapshot_progress(&mut self, received: SnapshotProgress, last_seq: Seq) {
        if let Flow::Snapshot(snapshot) = &mut self.flow
            && snapshot.stored(received)
        {
            self.handled_seq = last_seq;
        }
    }

    /// Whether the rejection of message `seq`, for lack of entry `rejected_index`, is out of date.
    pub(super) fn is_stale_rejection(&self, seq: Seq, rejected_index: Index) -> bool {
        seq <= self.handled_seq || (seq <= self.match_seq && rejected_index <= self.match_index)
    }

    pub(super) fn on_append_rejected(
        &mut self,
        replica: &Replica,
        seq: Seq,
        hint: Position,
        received: Option<SnapshotProgress>,
        sender: &mut Sender,
        cx: &mut Cx,
    ) {
        self.handled_seq = sender.last;
        if let Flow::Snapshot(snapshot) = &mut self.flow
            && snapshot.resume(received)
        {
            return;
        }
        if seq > self.match_seq && hint.index < self.match_index {
            // The follower lost unsynced entries or, if its disk was tampered with, synced ones.
            self.durable_index = self.durable_index.min(hint.index);
            self.match_index = self.durable_index;
        }
        self.behind = true;
        self.in_flight.clear();
        self.bytes_in_flight = 0;
        let (agreed, guess) = match replica.log.last_within(hint) {
            _ if hint.index < self.match_index => (true, replica.log.position(self.match_index)),
            // Two logs with entries of one term agree up to the earlier of them (§5.3).
            guess => (guess.is_some_and(|guess| guess.term == hint.term), guess),
        };
        let Some(guess) = guess else {
            let chunk_bytes = replica.config.snapshot_chunk_bytes;
            let snapshot = SnapshotSender::new(&replica.machine, chunk_bytes, sender.last);
            self.flow = Flow::Snapshot(Box::new(snapshot));
            return;
        };
        self.next_index = guess.index + 1;
        self.flow = if agreed { Flow::Replicate } else { Flow::Probe };
        if !agreed {
            self.heartbeat(replica, sender, cx);
        }
    }
}

/// Sends a snapshot to one follower, which accepts its chunks only in order (§7).
struct SnapshotSender {
    last: Position,
    snapshot_id: Seq,
    rest: Box<dyn Iterator<Item = Chunk>>,
    /// The chunks from number `stored` on that have been built. The first `sent` have been sent.
    window: VecDeque<Arc<Chunk>>,
    stored: u64,
    sent: usize,
}

impl SnapshotSender {
    fn new(machine: &StateMachine, chunk_bytes: usize, snapshot_id: Seq) -> Self {
        let (last, rest) = (machine.last_applied, Box::new(chunks(machine, chunk_bytes)));
        Self { last, snapshot_id, rest, window: VecDeque::new(), stored: 0, sent: 0 }
    }

    /// The next chunk, if the window has room for it.
    fn next_chunk(&mut self) -> Option<LeaderMessage> {
        if self.sent == self.window.len() && self.sent < MAX_CHUNKS_IN_FLIGHT {
            self.window.extend(self.rest.next().map(Arc::new));
        }
        let chunk = self.window.get(self.sent)?.clone();
        self.sent += 1;
        let (snapshot_id, last) = (self.snapshot_id, self.last);
        Some(InstallSnapshot { snapshot_id, last, chunk })
    }

    /// Returns whether the follower has stored more chunks than was known.
    fn stored(&mut self, received: SnapshotProgress) -> bool {
        let before = self.stored;
        while self.stored < self.count(Some(received)) && self.window.pop_front().is_some() {
            self.stored += 1;
            self.sent = self.sent.saturating_sub(1);
        }
        self.stored > before
    }

    /// Rewinds to the first chunk that the follower lacks. Returns false if that chunk is gone.
    fn resume(&mut self, received: Option<SnapshotProgress>) -> bool {
        let Some(held) = self.count(received).checked_sub(self.stored) else { return false };
        self.sent = self.sent.min(held as usize);
        true
    }

    fn count(&self, received: Option<SnapshotProgress>) -> u64 {
        received.filter(|r| r.snapshot_id == self.snapshot_id).map_or(0, |r| r.chunks)
    }
}
