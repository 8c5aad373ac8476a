//! The leader's state for one follower, and flow control of the entries and snapshots sent to it.

use std::collections::VecDeque;

use super::Cx;
use super::entry::Position;
use super::log::MAX_BATCH_BYTES;
use super::message::{LeaderMessage, Message, Seq, SnapshotProgress};
use super::replica::Replica;
use super::snapshot_sender::SnapshotSender;
use crate::{Index, NodeId, Term, Time};

/// How many bytes of entries may be sent to a follower but not yet durable there. A limit on the
/// number of appends would throttle a long link with many small ones.
pub const MAX_BYTES_IN_FLIGHT: usize = 16 << 20;
/// The size of an append to a follower that is behind. Heartbeats queue behind an append, and a
/// partly received one is useless. A large one could take an election timeout to cross a lossy
/// link, and so arrive too late in every term while the follower fell further behind.
const REPAIR_BATCH_BYTES: usize = 2 << 10;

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

enum Flow {
    /// New entries are sent immediately, on the assumption that earlier ones arrive.
    Replicate,
    /// Only heartbeats are sent, until one finds where the logs agree.
    Probe,
    Snapshot(Box<SnapshotSender>),
}

impl Progress {
    pub(super) fn new(node: NodeId, next_index: Index, now: Time) -> Self {
        Self {
            node,
            durable_index: Index(0),
            last_heard: now,
            acked_seq: Seq::default(),
            withheld: false,
            match_index: Index(0),
            match_seq: Seq::default(),
            next_index,
            flow: Flow::Replicate,
            behind: false,
            handled_seq: Seq::default(),
            in_flight: VecDeque::new(),
            bytes_in_flight: 0,
        }
    }

    pub(super) fn is_active(&self, replica: &Replica, now: Time) -> bool {
        now < self.last_heard + replica.config.longest_timeout()
    }

    /// The index after which it may still need entries.
    pub(super) fn needs_after(&self) -> Index {
        if let Flow::Snapshot(snapshot) = &self.flow {
            snapshot.last.index
        } else {
            self.match_index
        }
    }

    pub(super) fn heartbeat(&self, replica: &Replica, sender: &mut Sender, cx: &mut Cx) {
        let prev_log = match &self.flow {
            Flow::Snapshot(snapshot) => snapshot.last,
            _ => replica.log.position(self.next_index - 1).unwrap_or(replica.log.base()),
        };
        sender.send(
            self.node,
            LeaderMessage::Heartbeat { prev_log, leader_commit: replica.commit_index },
            cx,
        );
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
            sender.send(
                self.node,
                LeaderMessage::AppendEntries {
                    prev_log,
                    entries,
                    leader_commit: replica.commit_index,
                },
                cx,
            );
        }
        self.behind &= self.next_index <= log.last().index;
    }

    pub(super) fn on_append_response(
        &mut self,
        match_index: Index,
        durable_index: Index,
        last_seq: Seq,
    ) {
        if match_index > self.match_index {
            (self.match_index, self.match_seq) = (match_index, last_seq);
        }
        self.durable_index = self.durable_index.max(durable_index);
        while let Some((_, weight)) =
            self.in_flight.pop_front_if(|(last, _)| *last <= durable_index)
        {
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
            // The follower lost unsynced entries or, if its disk was tampered with, synced ones
            // too.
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
