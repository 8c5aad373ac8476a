//! Linearizable reads at a follower (dissertation §6.4): it asks the leader for one read index for
//! all the reads of a turn, and answers them when it has applied that far.

use std::collections::VecDeque;

use super::Cx;
use super::caller::Read;
use super::message::ReadBatch;
use super::replica::Replica;
use crate::kv::mix;
use crate::{Index, Reason, Time};

#[derive(Default)]
pub(super) struct FollowerReads {
    /// The reads of this turn.
    fresh: Vec<Read>,
    batches: VecDeque<Batch>,
    count: usize,
}

struct Batch {
    id: ReadBatch,
    reads: Vec<Read>,
    index: Option<Index>,
    expires: Time,
}

impl FollowerReads {
    pub(super) fn len(&self) -> usize {
        self.count
    }

    pub(super) fn push(&mut self, read: Read) {
        self.fresh.push(read);
        self.count += 1;
    }

    /// A read index that is valid for one batch is also valid for all earlier ones.
    pub(super) fn confirmed(&mut self, id: ReadBatch, index: Index) {
        if let Some(at) = self.batches.iter().position(|batch| batch.id == id) {
            for batch in self.batches.range_mut(..=at) {
                batch.index.get_or_insert(index);
            }
        }
    }

    /// Answers the reads that are ready. Returns a new batch that needs a read index, if any.
    #[inline]
    pub(super) fn advance(&mut self, replica: &Replica, cx: &mut Cx) -> Option<ReadBatch> {
        if self.count == 0 {
            return None;
        }
        self.answer(replica, cx);
        (!self.fresh.is_empty()).then(|| self.seal(replica, cx.now))
    }

    fn answer(&mut self, replica: &Replica, cx: &mut Cx) {
        let now = cx.now;
        let ready =
            |batch: &Batch| batch.index.is_some_and(|index| index <= replica.last_applied());
        while let Some(batch) = self.batches.pop_front_if(|b| ready(b) || b.expires <= now) {
            self.count -= batch.reads.len();
            for read in &batch.reads {
                if ready(&batch) {
                    replica.serve(read, cx);
                } else {
                    replica.refuse(read, Reason::NoLeader, cx);
                }
            }
        }
    }

    fn seal(&mut self, replica: &Replica, now: Time) -> ReadBatch {
        // The id is a hash of every waiting read. A counter would start again after a restart, and
        // a late answer to the old process could then confirm a newer read.
        let earlier = self.batches.back().map_or(0, |batch| batch.id.0);
        let id = ReadBatch(self.fresh.iter().fold(earlier, |hash, read| {
            mix([hash, read.caller.request_id.session.client.0.into(), read.caller.attempt.0])
        }));
        let expires = now + 2 * replica.config.longest_timeout();
        let reads = std::mem::take(&mut self.fresh);
        self.batches.push_back(Batch { id, reads, index: None, expires });
        id
    }

    pub(super) fn abandon(self, replica: &Replica, cx: &mut Cx) {
        for read in self.batches.into_iter().flat_map(|batch| batch.reads).chain(self.fresh) {
            replica.refuse(&read, Reason::NoLeader, cx);
        }
    }
}
