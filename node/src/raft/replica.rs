//! The state that a node has in every role: its term, vote and log, how much of those is durable,
//! and the state machine.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Cx;
use super::caller::{Caller, Read};
use super::config::Config;
use super::entry::{Entries, Payload, Position};
use super::log::Log;
use super::machine::StateMachine;
use super::membership::Membership;
use super::message::{Record, Seq};
use super::planted::planted;
use super::snapshot::{Chunk, Incoming};
use crate::client::{Answer, ClusterInfo};
use crate::{Event, Index, Lsn, Members, NodeId, ReadMode, Reason, Term, Time};

/// Applied entries are kept in memory up to this size, for followers that come back.
const RETAINED_BYTES: u64 = 8 << 20;
/// For an active follower, they are kept up to this much more than the size of a snapshot.
const PINNED_BYTES: u64 = 24 << 20;
/// A long backlog is applied over several turns, so that heartbeats get through.
const MAX_APPLIED_PER_TURN: u64 = 8192;

pub(super) struct Replica {
    pub(super) id: NodeId,
    pub(super) config: Config,
    pub(super) term: Term,
    pub(super) voted_for: Option<NodeId>,
    /// The leader of `term`, if known. An election timeout clears it.
    pub(super) leader: Option<NodeId>,
    pub(super) log: Log,
    /// At least `last_applied`, and at most the last index of the log.
    pub(super) commit_index: Index,
    pub(super) machine: StateMachine,
    pub(super) membership: Membership,
    /// The snapshot that is being received, with its term and id.
    pub(super) incoming: Option<(Term, Seq, Incoming)>,
    /// The clients to answer as entries are applied, in log order. Only a leader has any.
    pub(super) callers: VecDeque<(Index, Caller)>,
    /// The record of `term` and `voted_for`, until it is on disk.
    unsynced_vote: Option<Lsn>,
    vote_unsynced_since: Time,
    /// How far the log will be durable once each of these records is.
    unsynced_log: VecDeque<(Lsn, Index)>,
    synced: Index,
    /// The value of `last_applied` when compaction last found nothing more to drop.
    compacted: Index,
}

impl Replica {
    pub(super) fn new(id: NodeId, config: Config) -> Self {
        let members = Members::new(config.voters.clone(), Vec::new());
        Self {
            id,
            config,
            term: Term(0),
            voted_for: None,
            leader: None,
            log: Log::default(),
            commit_index: Index(0),
            membership: Membership::applied(&members, Index(0)),
            machine: StateMachine { members, ..StateMachine::default() },
            incoming: None,
            callers: VecDeque::new(),
            unsynced_vote: None,
            vote_unsynced_since: Time::ZERO,
            unsynced_log: VecDeque::new(),
            synced: Index(0),
            compacted: Index(0),
        }
    }

    pub(super) fn members(&self) -> &Members {
        &self.membership.members
    }

    pub(super) fn last_applied(&self) -> Index {
        self.machine.last_applied.index
    }

    pub(super) fn info(&self) -> ClusterInfo {
        let local_reads = self.config.reads == ReadMode::Local;
        let last_applied = self.last_applied();
        ClusterInfo { term: self.term, leader: self.leader, last_applied, local_reads }
    }

    pub(super) fn serve(&self, read: &Read, cx: &mut Cx) {
        read.caller.answer(Answer::Done(self.machine.kv.read(&read.key)), self.info(), cx);
    }

    pub(super) fn refuse(&self, read: &Read, reason: Reason, cx: &mut Cx) {
        read.caller.answer(Answer::Refused(reason), self.info(), cx);
    }

    /// The consistency check (§5.3). Committed entries always match, since every leader has them.
    pub(super) fn matches(&self, position: Position) -> bool {
        position.index <= self.commit_index || self.log.contains(position)
    }

    pub(super) fn set_vote(&mut self, term: Term, voted_for: Option<NodeId>, cx: &mut Cx) {
        (self.term, self.voted_for) = (term, voted_for);
        if self.vote_is_durable() {
            self.vote_unsynced_since = cx.now;
        }
        self.unsynced_vote = Some(cx.persist(Record::Vote { term, voted_for }));
    }

    pub(super) fn vote_is_durable(&self) -> bool {
        self.unsynced_vote.is_none()
    }

    /// Whether its term and vote have been waiting for the disk for a whole election timeout.
    pub(super) fn vote_is_stalled(&self, now: Time) -> bool {
        !self.vote_is_durable()
            && now - self.vote_unsynced_since >= self.config.election_timeout.start
    }

    /// How much of the log would survive a crash.
    pub(super) fn durable_index(&self) -> Index {
        if planted!(self.config, AckBeforeSync) { self.log.last().index } else { self.synced }
    }

    pub(super) fn recovered(&mut self) {
        self.incoming = None;
        self.synced = self.log.last().index;
    }

    pub(super) fn synced(&mut self, lsn: Lsn) {
        self.unsynced_vote.take_if(|vote| *vote <= lsn);
        while let Some((_, index)) = self.unsynced_log.pop_front_if(|(at, _)| *at <= lsn) {
            self.synced = index;
        }
    }

    /// Replaces the log from `first` on with `entries`, in memory and on disk.
    pub(super) fn write(&mut self, first: Index, entries: Entries, cx: &mut Cx) {
        let record =
            Record::Entries { first, entries: entries.clone(), commit_index: self.commit_index };
        self.splice(first, entries);
        // A node that accepts entries no longer needs a partly received snapshot.
        self.incoming = None;
        self.unsynced_log.push_back((cx.persist(record), self.log.last().index));
    }

    pub(super) fn splice(&mut self, first: Index, entries: Entries) {
        if first <= self.log.last().index {
            assert!(first > self.commit_index, "a committed entry is never overwritten");
            self.log.truncate_after(first - 1);
            self.discarded_after(first - 1);
        }
        self.membership.appended((first.0..).map(Index).zip(entries.iter()));
        self.log.append(entries);
    }

    /// Adds the next chunk to the incoming snapshot. The last one replaces the state and the log.
    pub(super) fn write_chunk(&mut self, chunk: Arc<Chunk>, cx: &mut Cx) {
        let members = self.machine.members.clone();
        let installed = self.add_chunk(&chunk);
        let lsn = cx.persist(Record::Chunk(chunk));
        if installed {
            self.unsynced_log.push_back((lsn, self.last_applied()));
            cx.emit(Event::SnapshotInstalled { index: self.last_applied() });
            if members != self.machine.members {
                cx.emit(Event::Members(self.machine.members.clone()));
            }
        }
    }

    /// Returns whether the chunk completed a snapshot.
    pub(super) fn add_chunk(&mut self, chunk: &Chunk) -> bool {
        let (.., incoming) = self.incoming.as_mut().expect("a snapshot has begun");
        let Some(machine) = incoming.add(chunk) else { return false };
        // The log either ends before the snapshot or conflicts with it, so none of it may stay.
        self.log = Log::after(machine.last_applied);
        self.machine = machine;
        self.incoming = None;
        self.discarded_after(self.commit_index);
        self.commit_index = self.last_applied();
        true
    }

    /// Rolls back the durable index and the membership after entries beyond `index` are dropped.
    fn discarded_after(&mut self, index: Index) {
        self.synced = self.synced.min(index);
        for (_, unsynced) in &mut self.unsynced_log {
            *unsynced = index.min(*unsynced);
        }
        if !(planted!(self.config, KeepMembership) && self.membership.since > index) {
            self.membership = Membership::applied(&self.machine.members, self.last_applied());
            self.membership.appended(self.log.iter_from(self.machine.last_applied.index + 1));
        }
    }

    /// Applies committed entries, and answers the clients that are waiting for them.
    #[inline]
    pub(super) fn apply(&mut self, cx: &mut Cx) {
        if self.commit_index > self.last_applied() {
            self.apply_next(cx);
        }
    }

    fn apply_next(&mut self, cx: &mut Cx) {
        let info = self.info();
        let count = (self.commit_index.0 - info.last_applied.0).min(MAX_APPLIED_PER_TURN);
        for (index, entry) in self.log.iter_from(info.last_applied + 1).take(count as usize) {
            let applied = self.machine.apply(entry, &self.config);
            if let Payload::Members(members) = &entry.payload {
                cx.emit(Event::Members(members.clone()));
            }
            if let (Payload::Proposal(proposal), Some(applied)) = (&entry.payload, applied)
                && let Some((_, caller)) = self.callers.pop_front_if(|(at, _)| *at == index)
            {
                let expired = || caller.refusal(Reason::SessionExpired);
                let outcome = self.machine.kv.outcome(&proposal.key, applied);
                let answer = outcome.map_or_else(expired, Answer::Done);
                caller.answer(answer, ClusterInfo { last_applied: index, ..info }, cx);
            }
        }
    }

    /// Drops old applied entries from memory. `needed` gives the index after which some active
    /// follower still lacks entries.
    #[inline]
    pub(super) fn compact(&mut self, needed: impl Fn(&Self) -> Index) {
        let applied = self.last_applied();
        if applied == self.compacted {
            return;
        }
        let unapplied = self.log.weight_after(applied);
        while let Some(end) = self.log.oldest_run_end().filter(|&end| end <= applied) {
            let weight = self.log.weight() - unapplied;
            if applied.0 - end.0 < self.config.snapshot_entries && weight <= RETAINED_BYTES {
                break;
            }
            if end > needed(self) && weight <= PINNED_BYTES + self.machine.kv.weight() {
                return;
            }
            self.log.compact();
        }
        self.compacted = applied;
    }
}
