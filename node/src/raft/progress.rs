//! A leader's knowledge of one follower, and the flow of entries and snapshots to it.

use std::collections::VecDeque;

use super::Cx;
use super::entry::Position;
use super::log::MAX_BATCH_BYTES;
use super::message::{Message, Order, Staged, Stamp};
use super::replica::Replica;
use super::snapshot::Outgoing;
use crate::{Index, NodeId, Term, Time};

/// The weight of entries that may be on their way to one follower's disk. It is counted in bytes,
/// not appends, so that a far link with many small appends is not throttled.
pub const MAX_BYTES_IN_FLIGHT: usize = 16 << 20;
/// The weight at which an append to a follower that is behind is cut. Heartbeats wait behind an
/// append, and it counts only once it is whole. One that took an election timeout to cross a lossy
/// link would come too late in every term, while the follower fell further behind.
const REPAIR_BATCH_BYTES: usize = 2 << 10;

/// Stamps and sends a leader's orders.
pub(super) struct Orders {
    pub(super) term: Term,
    pub(super) last: Stamp,
}

impl Orders {
    #[inline]
    pub(super) fn send(&mut self, to: NodeId, order: Order, cx: &mut Cx) {
        self.last.0 += 1;
        cx.send(to, Message::Lead { term: self.term, stamp: self.last, order });
    }
}

pub(super) struct Progress {
    pub(super) node: NodeId,
    /// The follower's log matches the leader's, on disk, up to here.
    pub(super) durable: Index,
    pub(super) heard: Time,
    /// The latest order that it is known to have received.
    pub(super) echoed: Stamp,
    pub(super) withheld: bool,
    /// Its log matches, perhaps only in memory, up to here.
    held: Index,
    /// The last order sent before `held` was learnt. A reply to a later one knows better.
    held_as_of: Stamp,
    /// The next entry to send.
    next: Index,
    flow: Flow,
    /// Whether it has rejected an order, and has not been sent the whole log since.
    behind: bool,
    /// Rejections of orders up to this one have been dealt with.
    fence: Stamp,
    /// The last index and the weight of each append that is not yet on its disk.
    in_flight: VecDeque<(Index, usize)>,
    bytes_in_flight: usize,
}

enum Flow {
    /// Entries leave as they come, on the assumption that those before them arrive.
    Stream,
    /// Only heartbeats leave, until one finds where the logs agree.
    Probe,
    Snapshot(Box<Outgoing>),
}

impl Progress {
    pub(super) fn new(node: NodeId, next: Index, now: Time) -> Self {
        Self {
            node,
            durable: Index(0),
            heard: now,
            echoed: Stamp::default(),
            withheld: false,
            held: Index(0),
            held_as_of: Stamp::default(),
            next,
            flow: Flow::Stream,
            behind: false,
            fence: Stamp::default(),
            in_flight: VecDeque::new(),
            bytes_in_flight: 0,
        }
    }

    pub(super) fn is_answering(&self, replica: &Replica, now: Time) -> bool {
        now < self.heard + replica.config.longest_timeout()
    }

    /// The index after which it may yet need entries.
    pub(super) fn needs_after(&self) -> Index {
        if let Flow::Snapshot(snapshot) = &self.flow { snapshot.last.index } else { self.held }
    }

    pub(super) fn heartbeat(&self, replica: &Replica, orders: &mut Orders, cx: &mut Cx) {
        let previous = match &self.flow {
            Flow::Snapshot(snapshot) => snapshot.last,
            _ => replica.log.position(self.next - 1).unwrap_or(replica.log.base()),
        };
        orders.send(self.node, Order::Heartbeat { previous, commit: replica.commit }, cx);
    }

    /// Sends all that flow control allows.
    #[inline]
    pub(super) fn replicate(&mut self, replica: &Replica, orders: &mut Orders, cx: &mut Cx) {
        match self.flow {
            _ if self.withheld => {}
            Flow::Stream if self.next <= replica.log.last().index => {
                self.stream(replica, orders, cx)
            }
            Flow::Stream | Flow::Probe => {}
            Flow::Snapshot(_) => self.send_chunks(replica, orders, cx),
        }
    }

    fn send_chunks(&mut self, replica: &Replica, orders: &mut Orders, cx: &mut Cx) {
        if !self.is_answering(replica, cx.now) && self.needs_after() < replica.log.base().index {
            self.flow = Flow::Probe;
        }
        while let Flow::Snapshot(snapshot) = &mut self.flow
            && let Some(order) = snapshot.next_order()
        {
            orders.send(self.node, order, cx);
            self.fence = orders.last;
        }
    }

    fn stream(&mut self, replica: &Replica, orders: &mut Orders, cx: &mut Cx) {
        let (log, config) = (&replica.log, &replica.config);
        let window = if config.pipelining { MAX_BYTES_IN_FLIGHT } else { 1 };
        // Without pipelining, each further append would cost a round trip.
        let bytes =
            if self.behind && config.pipelining { REPAIR_BATCH_BYTES } else { MAX_BATCH_BYTES };
        while self.next <= log.last().index && self.bytes_in_flight < window {
            let Some(previous) = log.position(self.next - 1) else {
                // A snapshot starts only on a rejection, so a dead follower is never sent one.
                self.flow = Flow::Probe;
                return;
            };
            let (entries, weight) = log.batch(self.next, config.entries_per_append(), bytes);
            self.next = self.next + entries.len() as u64;
            self.in_flight.push_back((self.next - 1, weight));
            self.bytes_in_flight += weight;
            orders.send(self.node, Order::Append { previous, entries, commit: replica.commit }, cx);
        }
        self.behind &= self.next <= log.last().index;
    }

    pub(super) fn accepted(&mut self, held: Index, durable: Index, last_order: Stamp) {
        if held > self.held {
            (self.held, self.held_as_of) = (held, last_order);
        }
        self.durable = self.durable.max(durable);
        while let Some((_, weight)) = self.in_flight.pop_front_if(|(last, _)| *last <= durable) {
            self.bytes_in_flight -= weight;
        }
        let awaited = match &self.flow {
            Flow::Snapshot(snapshot) => snapshot.last.index,
            _ => self.next - 1,
        };
        if held >= awaited {
            (self.flow, self.next) = (Flow::Stream, held + 1);
        }
    }

    pub(super) fn staged(&mut self, staged: Staged, last_order: Stamp) {
        if let Flow::Snapshot(snapshot) = &mut self.flow
            && snapshot.stored(staged)
        {
            self.fence = last_order;
        }
    }

    /// Whether the rejection of the order `stamp`, for lack of entry `missing`, is old news.
    pub(super) fn knows_better(&self, stamp: Stamp, missing: Index) -> bool {
        stamp <= self.fence || (stamp <= self.held_as_of && missing <= self.held)
    }

    pub(super) fn rejected(
        &mut self,
        replica: &Replica,
        stamp: Stamp,
        hint: Position,
        staged: Option<Staged>,
        orders: &mut Orders,
        cx: &mut Cx,
    ) {
        self.fence = orders.last;
        if let Flow::Snapshot(snapshot) = &mut self.flow
            && snapshot.resume(staged)
        {
            return;
        }
        if stamp > self.held_as_of && hint.index < self.held {
            // It lost what it had not synced or, if its disk was tampered with, more.
            self.durable = self.durable.min(hint.index);
            self.held = self.durable;
        }
        self.behind = true;
        self.in_flight.clear();
        self.bytes_in_flight = 0;
        let (agreed, guess) = match replica.log.last_within(hint) {
            _ if hint.index < self.held => (true, replica.log.position(self.held)),
            // Two logs with entries of one term agree up to the earlier of them (§5.3).
            guess => (guess.is_some_and(|guess| guess.term == hint.term), guess),
        };
        let Some(guess) = guess else {
            let chunk_bytes = replica.config.snapshot_chunk_bytes;
            let snapshot = Outgoing::new(&replica.machine, chunk_bytes, orders.last);
            self.flow = Flow::Snapshot(Box::new(snapshot));
            return;
        };
        self.next = guess.index + 1;
        self.flow = if agreed { Flow::Stream } else { Flow::Probe };
        if !agreed {
            self.heartbeat(replica, orders, cx);
        }
    }
}
