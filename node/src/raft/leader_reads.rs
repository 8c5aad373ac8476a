//! Reads that bypass the log at a leader: by ReadIndex (dissertation §6.4) and by lease (§6.4.1).

use std::collections::VecDeque;
use std::time::Duration;

use super::Cx;
use super::caller::Read;
use super::message::{LeaderMessage, ReadBatch, Seq};
use super::planted::planted;
use super::progress::Sender;
use super::replica::Replica;
use crate::{Index, NodeId, Reason, Time};

pub(super) enum Reader {
    Client(Read),
    Follower(NodeId, ReadBatch),
}

struct Waiting {
    reader: Reader,
    /// The read may be served once a quorum has acknowledged `seq`, and `index` is applied.
    seq: Seq,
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

    /// Queues a read that must see `index`. `next` is the number of the leader's next message.
    pub(super) fn push(
        &mut self,
        replica: &Replica,
        reader: Reader,
        index: Index,
        next: Seq,
        now: Time,
    ) {
        let leased = self.lease.as_ref().is_some_and(|lease| {
            now < lease.until || (planted!(replica.config, KeepLease) && lease.until > Time::ZERO)
        });
        self.wants_round |= !leased;
        let seq = if leased { Seq::default() } else { next };
        self.waiting.push_back(Waiting { reader, seq, index });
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
    pub(super) fn renew_lease(&mut self, promised: Seq) {
        let Some(lease) = &mut self.lease else { return };
        while let Some((_, sent)) = lease.rounds.pop_front_if(|(first, _)| *first <= promised) {
            lease.until = sent + lease.length;
        }
    }

    /// `TimeoutNow` makes nodes vote during a lease, and may arrive at any later time, so the rest
    /// of the term has no lease.
    pub(super) fn give_up_lease(&mut self) {
        self.lease = None;
    }

    pub(super) fn serve(
        &mut self,
        replica: &Replica,
        confirmed: Seq,
        sender: &mut Sender,
        cx: &mut Cx,
    ) {
        let safe =
            |read: &mut Waiting| read.seq <= confirmed && read.index <= replica.last_applied();
        while let Some(Waiting { reader, index, .. }) = self.waiting.pop_front_if(safe) {
            match reader {
                Reader::Client(read) => replica.serve(&read, cx),
                Reader::Follower(node, batch) => {
                    sender.send(node, LeaderMessage::ReadIndexResponse { batch, index }, cx)
                }
            }
        }
    }

    pub(super) fn abandon(self, replica: &Replica, cx: &mut Cx) {
        for waiting in self.waiting {
            if let Reader::Client(read) = waiting.reader {
                replica.refuse(&read, Reason::NoLeader, cx);
            }
        }
    }
}
