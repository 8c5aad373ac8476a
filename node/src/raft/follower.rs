//! The follower: handles `AppendEntries` (§5.3) and `InstallSnapshot` (§7), and replies to them.

use std::sync::Arc;

use super::Cx;
use super::entry::{Entries, Position};
use super::follower_reads::FollowerReads;
use super::message::FollowerMessage::*;
use super::message::{FollowerMessage, LeaderMessage, Message, Seq, SnapshotProgress};
use super::planted::planted;
use super::replica::Replica;
use super::snapshot::{Chunk, Incoming};
use crate::Index;

/// A follower's state for one leader.
#[derive(Default)]
pub(super) struct Follower {
    /// The log is known to match the leader's up to here.
    match_index: Index,
    /// The highest commit index that the leader has sent.
    leader_commit: Index,
    /// The number of the latest message received.
    seq: Seq,
    /// The durable index last reported.
    reported: Index,
    /// Whether the leader expects a reply even if nothing more is durable.
    must_reply: bool,
    pub(super) reads: FollowerReads,
}

impl Follower {
    pub(super) fn handle(
        &mut self,
        replica: &mut Replica,
        seq: Seq,
        body: LeaderMessage,
        cx: &mut Cx,
    ) {
        self.seq = self.seq.max(seq);
        match body {
            LeaderMessage::AppendEntries { prev_log, entries, leader_commit } => {
                if self.check_log(replica, prev_log, seq, cx) {
                    self.append(replica, prev_log, entries, cx);
                }
                self.leader_commit = self.leader_commit.max(leader_commit);
            }
            LeaderMessage::Heartbeat { prev_log, leader_commit } => {
                self.must_reply |= self.check_log(replica, prev_log, seq, cx);
                self.leader_commit = self.leader_commit.max(leader_commit);
            }
            LeaderMessage::InstallSnapshot { snapshot_id, last, chunk } => {
                // Installing any other snapshot would drop entries that it has acknowledged.
                if !replica.matches(last) && last.index > self.match_index && chunk.belongs_to(last)
                {
                    self.take_chunk(replica, snapshot_id, chunk, cx);
                }
                if replica.matches(last) {
                    self.match_index = self.match_index.max(last.index);
                    self.leader_commit = self.leader_commit.max(last.index);
                    self.must_reply = true;
                }
            }
            LeaderMessage::ReadIndexResponse { batch, index } => {
                self.reads.confirmed(batch, index);
                self.leader_commit = self.leader_commit.max(index);
            }
            LeaderMessage::TimeoutNow => {}
        }
        replica.commit_index = replica.commit_index.max(self.leader_commit.min(self.match_index));
    }

    /// The consistency check. A failure is reported at once.
    fn check_log(&mut self, replica: &Replica, prev_log: Position, seq: Seq, cx: &mut Cx) -> bool {
        if replica.matches(prev_log) {
            self.match_index = self.match_index.max(prev_log.index);
            return true;
        }
        let hint = replica.log.last_within(prev_log).unwrap_or(replica.log.base());
        let (rejected_index, received) = (prev_log.index, snapshot_progress(replica));
        send(replica, seq, AppendRejected { rejected_index, hint, received }, cx);
        // The last `InstallSnapshotResponse` may have been lost.
        self.report_snapshot(replica, cx);
        false
    }

    fn append(&mut self, replica: &mut Replica, prev_log: Position, entries: Entries, cx: &mut Cx) {
        let (prev_log_index, count) = (prev_log.index, entries.len());
        // Keep matching entries and those after them, since this append may be a delayed one.
        let known = (prev_log_index.0 + 1..)
            .zip(entries.iter())
            .map(|(index, entry)| Position { term: entry.term, index: Index(index) })
            .take_while(|at| {
                !planted!(replica.config, TruncateMatching) || at.index <= replica.commit_index
            })
            .take_while(|&at| replica.matches(at))
            .count();
        let end = prev_log_index + count as u64;
        if known < count {
            replica.write(prev_log_index + (known as u64 + 1), entries.slice(known..count), cx);
            self.match_index = end;
        } else {
            self.match_index = self.match_index.max(end);
            self.must_reply = true;
        }
    }

    fn take_chunk(&self, replica: &mut Replica, snapshot_id: Seq, chunk: Arc<Chunk>, cx: &mut Cx) {
        let mut current = snapshot_progress(replica);
        if chunk.number == 0 && current.is_none_or(|received| received.snapshot_id < snapshot_id) {
            replica.incoming = Some((replica.term, snapshot_id, Incoming::default()));
            current = snapshot_progress(replica);
        }
        if current == Some(SnapshotProgress { snapshot_id, chunks: chunk.number }) {
            replica.write_chunk(chunk, cx);
        }
        self.report_snapshot(replica, cx);
    }

    /// Waits for the sync, so that the leader sends chunks no faster than the disk writes them.
    fn report_snapshot(&self, replica: &Replica, cx: &mut Cx) {
        if let Some((leader, received)) = replica.leader.zip(snapshot_progress(replica)) {
            let (term, body) = (replica.term, InstallSnapshotResponse(received));
            cx.send_when_durable(leader, Message::FromFollower { term, seq: self.seq, body });
        }
    }

    pub(super) fn advance(&mut self, replica: &mut Replica, cx: &mut Cx) {
        let synced = if replica.vote_is_durable() { replica.durable_index() } else { Index(0) };
        let durable_index = synced.min(self.match_index);
        if std::mem::take(&mut self.must_reply) || durable_index > self.reported {
            self.reported = durable_index;
            let match_index = self.match_index;
            send(replica, self.seq, AppendResponse { match_index, durable_index }, cx);
        }
        replica.apply(cx);
        if let Some(batch) = self.reads.advance(replica, cx) {
            send(replica, self.seq, ReadIndex(batch), cx);
        }
    }
}

/// How much has arrived of a snapshot from this term's leader.
fn snapshot_progress(replica: &Replica) -> Option<SnapshotProgress> {
    let &(term, snapshot_id, Incoming { chunks, .. }) = replica.incoming.as_ref()?;
    (term == replica.term).then_some(SnapshotProgress { snapshot_id, chunks })
}

fn send(replica: &Replica, seq: Seq, body: FollowerMessage, cx: &mut Cx) {
    if let Some(leader) = replica.leader {
        cx.send(leader, Message::FromFollower { term: replica.term, seq, body });
    }
}
