//! Reads that bypass the log at a leader: by ReadIndex (dissertation §6.4) and by lease (§6.4.1).

use std::collections::VecDeque;
use std::time::Duration;

use super::Cx;
use super::caller::Read;
use super::message::{ReadBatch, Seq};
use super::planted::planted;
use super::replica::Replica;
use crate::{Index, NodeId, Reason, Time};

pub(super) enum Reader {
    Client(Read),
    Follower(NodeId, ReadBatch),
}

pub(super) struct Waiting {
    pub(super) reader: Reader,
    /// The read may be served once a quorum has acknowledged `seq`, and `index` is applied.
    pub(super) seq: Seq,
    pub(super) index: Index,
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
    /// The first `Seq` and the send time of each round of heartbeats that no quorum has answered.
    /// Check-quorum ends the term before this grows long.
    rounds: VecDeque<(Seq, Time)>,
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

    /// Queues a read. Under a lease it need not wait for its `seq`.
    pub(super) fn push(&mut self, replica: &Replica, read: Waiting, now: Time) {
        let leased = self.lease.as_ref().is_some_and(|lease| {
            now < lease.until || (planted!(replica.config, KeepLease) && lease.until > Time::ZERO)
        });
        self.wants_round |= !leased;
        self.waiting.push_back(if leased { Waiting { seq: Seq::default(), ..read } } else { read });
    }

    pub(super) fn round_starts(&mut self, first: Seq, now: Time) {
        self.wants_round = false;
        if let Some(lease) = &mut self.lease {
            lease.rounds.push_back((first, now));
        }
    }

    pub(super) fn has_unconfirmed_rounds(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| !lease.rounds.is_empty())
    }

    /// Extends the lease from the start of the latest round that a quorum has acknowledged.
    pub(super) fn renew_lease(&mut self, acked: Seq) {
        let Some(lease) = &mut self.lease else { return };
        while let Some((_, sent)) = lease.rounds.pop_front_if(|(first, _)| *first <= acked) {
            lease.until = sent + lease.length;
        }
    }

    /// `TimeoutNow` makes nodes vote during a lease, and may arrive at any later time, so the rest
    /// of the term has no lease.
    pub(super) fn give_up_lease(&mut self) {
        self.lease = None;
    }

    /// The next read that is safe to answer, and its read index.
    pub(super) fn pop_ready(&mut self, confirmed: Seq, applied: Index) -> Option<(Reader, Index)> {
        let read =
            self.waiting.pop_front_if(|read| read.seq <= confirmed && read.index <= applied)?;
        Some((read.reader, read.index))
    }

    pub(super) fn abandon(self, replica: &Replica, cx: &mut Cx) {
        for waiting in self.waiting {
            if let Reader::Client(read) = waiting.reader {
                replica.refuse(&read, Reason::NoLeader, cx);
            }
        }
    }
}
