//! Following a leader: taking its entries (§5.3) and snapshots (§7), and reporting on them.

use std::sync::Arc;

use super::Cx;
use super::entry::{Entries, Position};
use super::follower_reads::FollowerReads;
use super::message::{Message, Order, Report, Staged, Stamp};
use super::mistake::planted;
use super::replica::Replica;
use super::snapshot::{Chunk, Incoming};
use crate::Index;

/// What a node knows of one leader.
#[derive(Default)]
pub(super) struct Follower {
    /// The log is known to match the leader's up to here.
    held: Index,
    /// The highest commit index that the leader has told of.
    commit: Index,
    /// The latest order received.
    stamp: Stamp,
    /// The durable index last reported.
    reported: Index,
    /// Whether the leader waits for a report even if nothing more is durable.
    asked: bool,
    pub(super) reads: FollowerReads,
}

impl Follower {
    pub(super) fn obey(&mut self, replica: &mut Replica, stamp: Stamp, order: Order, cx: &mut Cx) {
        self.stamp = self.stamp.max(stamp);
        match order {
            Order::Append { previous, entries, commit } => {
                if self.check(replica, previous, stamp, cx) {
                    self.append(replica, previous.index, entries, cx);
                }
                self.commit = self.commit.max(commit);
            }
            Order::Heartbeat { previous, commit } => {
                self.asked |= self.check(replica, previous, stamp, cx);
                self.commit = self.commit.max(commit);
            }
            Order::Snapshot { transfer, last, chunk } => {
                // Any other snapshot would take back entries that it has vouched for.
                if !replica.matches(last) && last.index > self.held && chunk.belongs_to(last) {
                    self.take_chunk(replica, transfer, chunk, cx);
                }
                if replica.matches(last) {
                    self.held = self.held.max(last.index);
                    self.commit = self.commit.max(last.index);
                    self.asked = true;
                }
            }
            Order::ReadAt { batch, index } => {
                self.reads.confirmed(batch, index);
                self.commit = self.commit.max(index);
            }
            Order::TakeOver => {}
        }
        replica.commit = replica.commit.max(self.commit.min(self.held));
    }

    /// The consistency check. A failure is reported at once.
    fn check(&mut self, replica: &Replica, previous: Position, stamp: Stamp, cx: &mut Cx) -> bool {
        if replica.matches(previous) {
            self.held = self.held.max(previous.index);
            return true;
        }
        let hint = replica.log.last_within(previous).unwrap_or(replica.log.base());
        let report = Report::Rejected { missing: previous.index, hint, staged: staged(replica) };
        send(replica, stamp, report, cx);
        // The last receipt may have been lost.
        self.report_staged(replica, cx);
        false
    }

    fn append(&mut self, replica: &mut Replica, previous: Index, entries: Entries, cx: &mut Cx) {
        let count = entries.len();
        // Entries that match stay, and so does what follows them: this append may be a late one.
        let known = (previous.0 + 1..)
            .zip(entries.iter())
            .map(|(index, entry)| Position { term: entry.term, index: Index(index) })
            .take_while(|at| {
                !planted!(replica.config, TruncateMatching) || at.index <= replica.commit
            })
            .take_while(|&at| replica.matches(at))
            .count();
        let end = previous + count as u64;
        if known < count {
            replica.write(previous + (known as u64 + 1), entries.slice(known..count), cx);
            self.held = end;
        } else {
            self.held = self.held.max(end);
            self.asked = true;
        }
    }

    fn take_chunk(&self, replica: &mut Replica, transfer: Stamp, chunk: Arc<Chunk>, cx: &mut Cx) {
        let mut current = staged(replica);
        if chunk.number == 0 && current.is_none_or(|staged| staged.transfer < transfer) {
            replica.incoming = Some((replica.term, transfer, Incoming::default()));
            current = staged(replica);
        }
        if current == Some(Staged { transfer, chunks: chunk.number }) {
            replica.write_chunk(chunk, cx);
        }
        self.report_staged(replica, cx);
    }

    /// Waits for the disk, so that the leader sends chunks no faster than it takes them.
    fn report_staged(&self, replica: &Replica, cx: &mut Cx) {
        if let Some((leader, staged)) = replica.leader.zip(staged(replica)) {
            let (term, report) = (replica.term, Report::Staged(staged));
            cx.send_when_durable(leader, Message::Follow { term, stamp: self.stamp, report });
        }
    }

    pub(super) fn advance(&mut self, replica: &mut Replica, cx: &mut Cx) {
        let synced = if replica.vote_is_durable() { replica.durable() } else { Index(0) };
        let durable = synced.min(self.held);
        if std::mem::take(&mut self.asked) || durable > self.reported {
            self.reported = durable;
            send(replica, self.stamp, Report::Accepted { held: self.held, durable }, cx);
        }
        replica.apply(cx);
        if let Some(batch) = self.reads.advance(replica, cx) {
            send(replica, self.stamp, Report::Reads(batch), cx);
        }
    }
}

/// How much has arrived of a snapshot from this term's leader.
fn staged(replica: &Replica) -> Option<Staged> {
    let (term, transfer, incoming) = replica.incoming.as_ref()?;
    (*term == replica.term).then_some(Staged { transfer: *transfer, chunks: incoming.chunks })
}

fn send(replica: &Replica, stamp: Stamp, report: Report, cx: &mut Cx) {
    if let Some(leader) = replica.leader {
        cx.send(leader, Message::Follow { term: replica.term, stamp, report });
    }
}
