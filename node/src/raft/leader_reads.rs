//! Reads that bypass the log at a leader: by ReadIndex (dissertation §6.4) and by lease (§6.4.1).

use std::collections::VecDeque;
use std::time::Duration;

use super::Cx;
use super::message::{Order, ReadBatch, Stamp};
use super::mistake::planted;
use super::progress::Orders;
use super::replica::Replica;
use super::requests::Read;
use crate::{Index, NodeId, Reason, Time};

pub(super) enum Reader {
    Client(Read),
    Follower(NodeId, ReadBatch),
}

struct Waiting {
    reader: Reader,
    /// It is safe once a quorum has echoed this stamp, and `index` is applied.
    stamp: Stamp,
    index: Index,
}

pub(super) struct LeaderReads {
    waiting: VecDeque<Waiting>,
    /// Whether a read of this turn needs a round of heartbeats.
    pub(super) wants_round: bool,
    lease: Option<Lease>,
}

struct Lease {
    length: Duration,
    until: Time,
    /// The first stamp and the time of each round of heartbeats that no quorum has answered.
    /// Check-quorum ends the term before this grows long.
    rounds: VecDeque<(Stamp, Time)>,
}

impl LeaderReads {
    pub(super) fn new(lease: Option<Duration>) -> Self {
        let lease =
            lease.map(|length| Lease { length, until: Time::ZERO, rounds: VecDeque::new() });
        Self { waiting: VecDeque::new(), wants_round: false, lease }
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Takes a read that must see `index`. `next` is the stamp of the next order to leave.
    pub(super) fn push(
        &mut self,
        replica: &Replica,
        reader: Reader,
        index: Index,
        next: Stamp,
        now: Time,
    ) {
        let leased = self.lease.as_ref().is_some_and(|lease| {
            now < lease.until || (planted!(replica.config, KeepLease) && lease.until > Time::ZERO)
        });
        self.wants_round |= !leased;
        let stamp = if leased { Stamp::default() } else { next };
        self.waiting.push_back(Waiting { reader, stamp, index });
    }

    pub(super) fn round_starts(&mut self, first: Stamp, now: Time) {
        self.wants_round = false;
        if let Some(lease) = &mut self.lease {
            lease.rounds.push_back((first, now));
        }
    }

    pub(super) fn awaits_promises(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| !lease.rounds.is_empty())
    }

    /// Extends the lease from the start of the latest round that a quorum has `promised` on.
    pub(super) fn renew_lease(&mut self, promised: Stamp) {
        let Some(lease) = &mut self.lease else { return };
        while let Some((_, sent)) = lease.rounds.pop_front_if(|(first, _)| *first <= promised) {
            lease.until = sent + lease.length;
        }
    }

    /// An order to take over frees voters from their promise, and may arrive at any later time, so
    /// the rest of the term has no lease.
    pub(super) fn forfeit_lease(&mut self) {
        self.lease = None;
    }

    pub(super) fn serve(
        &mut self,
        replica: &Replica,
        confirmed: Stamp,
        orders: &mut Orders,
        cx: &mut Cx,
    ) {
        let safe = |read: &mut Waiting| read.stamp <= confirmed && read.index <= replica.applied();
        while let Some(Waiting { reader, index, .. }) = self.waiting.pop_front_if(safe) {
            match reader {
                Reader::Client(read) => read.serve(replica, cx),
                Reader::Follower(node, batch) => {
                    orders.send(node, Order::ReadAt { batch, index }, cx)
                }
            }
        }
    }

    pub(super) fn abandon(self, replica: &Replica, cx: &mut Cx) {
        for waiting in self.waiting {
            if let Reader::Client(read) = waiting.reader {
                read.refuse(Reason::NoLeader, replica, cx);
            }
        }
    }
}
