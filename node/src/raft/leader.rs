//! The leader of one term: appending, committing (§5.3, §5.4.2), heartbeats, changes of membership
//! (§6) and leadership transfer (dissertation §3.10).

use std::ops::ControlFlow;

use super::Cx;
use super::caller::Caller;
use super::entry::{Entry, Payload};
use super::leader_reads::{LeaderReads, Reader, Waiting};
use super::log::MAX_BATCH_BYTES;
use super::message::FollowerMessage::*;
use super::message::{FollowerMessage, LeaderMessage, Seq};
use super::planted::planted;
use super::progress::{Progress, Sender};
use super::replica::Replica;
use crate::client::Answer;
use crate::kv::Proposal;
use crate::{Index, Members, NodeId, Quorum, Reason, Time};

/// A leader refuses writes while its uncommitted entries take more memory than this.
const MAX_BACKLOG_BYTES: u64 = 128 << 20;

pub(super) struct Leader {
    /// The other members, and removed nodes until their removal is applied. Sorted by id.
    pub(super) followers: Vec<Progress>,
    /// The nodes whose votes it counted.
    pub(super) voters: Vec<NodeId>,
    pub(super) heartbeat_at: Time,
    /// The index of the no-op that opens the term.
    noop_index: Index,
    /// Entries that will be appended to the log together, by the end of this turn.
    batch: Vec<Entry>,
    batch_bytes: usize,
    sender: Sender,
    pub(super) reads: LeaderReads,
    transfer: Option<Transfer>,
    /// Whether a change of membership has steps left.
    reconfiguring: bool,
}

struct Transfer {
    to: NodeId,
    until: Time,
    timeout_now_sent: bool,
}

impl Leader {
    pub(super) fn new(replica: &Replica, voters: Vec<NodeId>, now: Time) -> Self {
        let mut leader = Self {
            followers: Vec::new(),
            voters,
            heartbeat_at: now + replica.config.heartbeat,
            noop_index: replica.log.last().index + 1,
            batch: vec![Entry { term: replica.term, payload: Payload::Noop }],
            batch_bytes: 0,
            sender: Sender { term: replica.term, last: Seq::default() },
            reads: LeaderReads::new(replica.config.lease()),
            transfer: None,
            reconfiguring: replica.membership.since > replica.last_applied()
                || !replica.members().outgoing.is_empty()
                || !replica.members().votes(replica.id),
        };
        leader.track_members(replica, leader.noop_index, now);
        leader
    }

    /// Starts replicating to new members from `next_index`. That includes a node that is being
    /// removed, which would otherwise time out and start an election against this leader.
    fn track_members(&mut self, replica: &Replica, next_index: Index, now: Time) {
        let nodes = replica.membership.nodes_to_replicate(replica.last_applied());
        for node in nodes.filter(|&node| node != replica.id) {
            if let Err(at) = self.find(node) {
                self.followers.insert(at, Progress::new(node, next_index, now));
            }
        }
    }

    pub(super) fn find(&self, node: NodeId) -> Result<usize, usize> {
        self.followers.binary_search_by_key(&node, |follower| follower.node)
    }

    /// The greatest value that a quorum has reached, given the leader's `own`.
    fn highest_in_quorum<T: Ord + Copy + Default>(
        &self,
        replica: &Replica,
        own: T,
        of: impl Fn(&Progress) -> T,
    ) -> T {
        let reached = replica.membership.quorum.highest(|voter| match self.find(voter) {
            Ok(at) => of(&self.followers[at]),
            Err(_) if voter == replica.id => own,
            Err(_) => T::default(),
        });
        reached.unwrap_or_default()
    }

    pub(super) fn is_transferring(&self) -> bool {
        self.transfer.is_some()
    }

    /// Why it cannot accept a proposal now, if it cannot.
    pub(super) fn refusal_reason(&self, replica: &Replica) -> Option<Reason> {
        let log = &replica.log;
        let backlog = (log.last().index.0 - replica.commit_index.0) as usize + self.batch.len();
        let heavy = log.weight() > MAX_BACKLOG_BYTES
            && log.weight_after(replica.commit_index) > MAX_BACKLOG_BYTES;
        if self.is_transferring() {
            Some(Reason::NoLeader)
        } else {
            (backlog >= replica.config.max_backlog || heavy).then_some(Reason::Overloaded)
        }
    }

    pub(super) fn propose(
        &mut self,
        replica: &mut Replica,
        proposal: Proposal,
        caller: Caller,
        cx: &mut Cx,
    ) {
        let entry = Entry { term: replica.term, payload: Payload::Proposal(proposal) };
        self.batch_bytes += entry.weight();
        self.batch.push(entry);
        replica.callers.push_back((replica.log.last().index + self.batch.len() as u64, caller));
        if self.batch_bytes >= MAX_BATCH_BYTES {
            self.flush_batch(replica, cx);
        }
    }

    fn flush_batch(&mut self, replica: &mut Replica, cx: &mut Cx) {
        if !self.batch.is_empty() {
            self.batch_bytes = 0;
            replica.write(replica.log.last().index + 1, self.batch.drain(..).collect(), cx);
        }
    }

    pub(super) fn read(&mut self, replica: &Replica, reader: Reader, now: Time) {
        // Until its no-op commits, a leader does not know how much was committed before it (§8).
        let known =
            if planted!(replica.config, ReadBeforeCommit) { Index(0) } else { self.noop_index };
        let (seq, index) = (self.next_seq(), replica.commit_index.max(known));
        self.reads.push(replica, Waiting { reader, seq, index }, now);
    }

    fn next_seq(&self) -> Seq {
        Seq(self.sender.last.0 + 1)
    }

    pub(super) fn on_follower(
        &mut self,
        replica: &Replica,
        from: NodeId,
        seq: Seq,
        body: FollowerMessage,
        cx: &mut Cx,
    ) {
        let Ok(at) = self.find(from) else { return };
        let (follower, last_seq) = (&mut self.followers[at], self.sender.last);
        let acked_seq = if planted!(replica.config, ConfirmWithOldReply) { last_seq } else { seq };
        follower.acked_seq = follower.acked_seq.max(acked_seq);
        follower.last_heard = cx.now;
        match body {
            AppendResponse { match_index, durable_index } => {
                let match_index = match_index.min(replica.log.last().index);
                follower.on_append_response(match_index, durable_index.min(match_index), last_seq);
            }
            AppendRejected { rejected_index, .. }
                if follower.is_stale_rejection(seq, rejected_index) => {}
            AppendRejected { hint, received, .. } => {
                follower.on_append_rejected(replica, seq, hint, received, &mut self.sender, cx);
            }
            InstallSnapshotResponse(received) => follower.on_snapshot_progress(received, last_seq),
            ReadIndex(_) if self.reads.len() >= replica.config.max_backlog => {}
            ReadIndex(batch) => self.read(replica, Reader::Follower(from, batch), cx.now),
        }
    }

    pub(super) fn withhold(&mut self, nodes: &[NodeId]) {
        for follower in &mut self.followers {
            follower.withheld = nodes.contains(&follower.node);
        }
    }

    /// Transfers to the voter with the longest log, and of those to the one last heard from. A
    /// voter that has gone quiet is the last choice.
    pub(super) fn resign(&mut self, replica: &Replica, now: Time) {
        let voters = self.followers.iter().filter(|f| replica.members().voters.contains(&f.node));
        let best =
            voters.max_by_key(|f| (f.is_active(replica, now), f.durable_index, f.last_heard));
        if let Some(successor) = best.map(|follower| follower.node) {
            self.transfer(replica, successor, now);
        }
    }

    pub(super) fn transfer(&mut self, replica: &Replica, to: NodeId, now: Time) {
        if self.transfer.is_none() && to != replica.id && replica.members().voters.contains(&to) {
            let until = now + replica.config.longest_timeout();
            self.transfer = Some(Transfer { to, until, timeout_now_sent: false });
        }
    }

    /// One change at a time, and none before the term's first commit.
    fn may_reconfigure(&self, replica: &Replica) -> bool {
        replica.last_applied() >= self.noop_index.max(replica.membership.since)
            && !self.is_transferring()
    }

    pub(super) fn reconfigure(&mut self, replica: &mut Replica, mut target: Members, cx: &mut Cx) {
        let current = replica.members();
        let settled = self.may_reconfigure(replica) && current.outgoing.is_empty();
        if settled && !target.voters.is_empty() && target != *current {
            if target.voters != current.voters {
                target.outgoing = current.voters.clone();
            }
            self.append_members(replica, target, cx);
        }
    }

    fn append_members(&mut self, replica: &mut Replica, members: Members, cx: &mut Cx) {
        self.batch.push(Entry { term: replica.term, payload: Payload::Members(members) });
        self.flush_batch(replica, cx);
        self.track_members(replica, replica.log.last().index, cx.now);
        self.reconfiguring = true;
    }

    /// Takes the next step of a change of membership. Breaks if the change removed this leader.
    fn continue_reconfiguring(&mut self, replica: &mut Replica, cx: &mut Cx) -> ControlFlow<()> {
        if !self.reconfiguring || !self.may_reconfigure(replica) {
            return ControlFlow::Continue(());
        }
        let members = replica.members();
        if !members.outgoing.is_empty() {
            self.append_members(replica, Members { outgoing: Vec::new(), ..members.clone() }, cx);
            return ControlFlow::Continue(());
        }
        // One last heartbeat tells removed nodes that their removal is committed.
        self.heartbeats(replica, cx);
        self.followers.retain(|follower| members.all_nodes().any(|node| node == follower.node));
        self.reconfiguring = false;
        if members.votes(replica.id) {
            return ControlFlow::Continue(());
        }
        let voters = self.followers.iter().filter(|follower| members.votes(follower.node));
        if let Some(successor) = voters.max_by_key(|follower| follower.durable_index) {
            self.sender.send(successor.node, LeaderMessage::TimeoutNow, cx);
        }
        ControlFlow::Break(())
    }

    /// The index after which some active follower still needs entries.
    pub(super) fn needed(&self, replica: &Replica, now: Time) -> Index {
        let active = self.followers.iter().filter(|f| f.is_active(replica, now));
        active.map(Progress::needs_after).min().unwrap_or(replica.commit_index)
    }

    /// Ends a turn. Breaks if the node must step down.
    pub(super) fn advance(&mut self, replica: &mut Replica, cx: &mut Cx) -> ControlFlow<()> {
        self.flush_batch(replica, cx);
        self.advance_commit_index(replica);
        for follower in &mut self.followers {
            follower.replicate(replica, &mut self.sender, cx);
        }
        replica.apply(cx);
        let last = replica.log.last();
        self.continue_reconfiguring(replica, cx)?;
        if replica.log.last() != last {
            return self.advance(replica, cx);
        }
        if cx.now >= self.heartbeat_at {
            self.tick(replica, cx)?;
        } else if self.reads.wants_round {
            self.heartbeats(replica, cx);
        }
        self.send_timeout_now(replica, cx);
        self.serve_reads(replica, cx);
        ControlFlow::Continue(())
    }

    fn advance_commit_index(&self, replica: &mut Replica) {
        // In most turns too few nodes are past the commit index for it to move, so skip the sort.
        let ahead = self.followers.iter().filter(|f| f.durable_index > replica.commit_index);
        let copies = ahead.count() + usize::from(replica.durable_index() > replica.commit_index);
        if copies < Quorum::majority_size(replica.members().voters.len()) {
            return;
        }
        let stored = self.highest_in_quorum(replica, replica.durable_index(), |f| f.durable_index);
        // An entry of an earlier term can be overwritten even when a quorum holds it (Figure 8).
        if stored >= self.noop_index || planted!(replica.config, CommitOldTerm) {
            replica.commit_index = replica.commit_index.max(stored);
        }
    }

    fn tick(&mut self, replica: &Replica, cx: &mut Cx) -> ControlFlow<()> {
        let now = cx.now;
        let is_active = |follower: &Progress| follower.is_active(replica, now);
        if replica.config.check_quorum && !self.highest_in_quorum(replica, true, is_active) {
            return ControlFlow::Break(());
        }
        let period = replica.config.heartbeat;
        let on_time = self.heartbeat_at + period;
        self.heartbeat_at = if on_time > now { on_time } else { now + period };
        self.heartbeats(replica, cx);
        self.transfer.take_if(|transfer| transfer.until <= now);
        if let Some(transfer) = &mut self.transfer {
            transfer.timeout_now_sent = false;
        }
        ControlFlow::Continue(())
    }

    fn heartbeats(&mut self, replica: &Replica, cx: &mut Cx) {
        self.reads.round_starts(self.next_seq(), cx.now);
        for follower in &self.followers {
            follower.heartbeat(replica, &mut self.sender, cx);
        }
    }

    /// Sends `TimeoutNow` once the successor has the whole log, and again with each heartbeat.
    fn send_timeout_now(&mut self, replica: &Replica, cx: &mut Cx) {
        let last = replica.log.last().index;
        if let Some(transfer) = self.transfer.as_mut().filter(|transfer| !transfer.timeout_now_sent)
            && self.followers.iter().any(|f| f.node == transfer.to && f.durable_index == last)
        {
            transfer.timeout_now_sent = true;
            self.reads.give_up_lease();
            self.sender.send(transfer.to, LeaderMessage::TimeoutNow, cx);
        }
    }

    fn serve_reads(&mut self, replica: &Replica, cx: &mut Cx) {
        let own = Seq(u64::MAX);
        if self.reads.has_unconfirmed_rounds() {
            // A node with nothing on disk would not suspend voting after a restart.
            let acked =
                |f: &Progress| if f.durable_index > Index(0) { f.acked_seq } else { Seq(0) };
            self.reads.renew_lease(self.highest_in_quorum(replica, own, acked));
        }
        if self.reads.len() > 0 {
            let confirmed = self.highest_in_quorum(replica, own, |follower| follower.acked_seq);
            let applied = replica.last_applied();
            while let Some((reader, index)) = self.reads.pop_ready(confirmed, applied) {
                match reader {
                    Reader::Client(read) => replica.serve(&read, cx),
                    Reader::Follower(node, batch) => self.sender.send(
                        node,
                        LeaderMessage::ReadIndexResponse { batch, index },
                        cx,
                    ),
                }
            }
        }
    }

    /// Answers all waiting clients on stepping down, so that they retry at the next leader at once.
    pub(super) fn abandon(self, replica: &mut Replica, cx: &mut Cx) {
        self.reads.abandon(replica, cx);
        let info = replica.info();
        let failed = planted!(replica.config, FailAppended);
        let answer = if failed { Answer::Refused } else { Answer::Abandoned };
        for (_, caller) in replica.callers.drain(..) {
            caller.answer(answer(Reason::NoLeader), info, cx);
        }
    }
}
