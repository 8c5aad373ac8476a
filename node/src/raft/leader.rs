//! Leading for one term: appending, committing (§5.3, §5.4.2), heartbeats, changes of membership
//! (§6) and transfer (dissertation §3.10). Nothing here outlives the term.

use std::ops::ControlFlow;

use super::Cx;
use super::entry::{Entry, Payload, Proposal};
use super::leader_reads::{LeaderReads, Reader};
use super::log::MAX_BATCH_BYTES;
use super::message::{Answer, Order, Report, Stamp};
use super::mistake::planted;
use super::progress::{Orders, Progress};
use super::replica::Replica;
use super::requests::Caller;
use crate::{Index, Members, NodeId, Quorum, Reason, Time};

/// The weight of uncommitted entries beyond which a leader refuses more.
const MAX_BACKLOG_BYTES: u64 = 128 << 20;

pub(super) struct Leader {
    /// Every other member, and those that are leaving until that is applied. Sorted by id.
    pub(super) followers: Vec<Progress>,
    /// The nodes whose votes it counted.
    pub(super) electors: Vec<NodeId>,
    pub(super) heartbeat_at: Time,
    /// The index of the no-op that opens the term.
    first: Index,
    /// Entries that will join the log, as one run, by the end of this turn.
    batch: Vec<Entry>,
    batch_bytes: usize,
    orders: Orders,
    reads: LeaderReads,
    transfer: Option<Transfer>,
    /// Whether a change of membership has steps left.
    reconfiguring: bool,
}

struct Transfer {
    to: NodeId,
    until: Time,
    ordered: bool,
}

impl Leader {
    pub(super) fn new(replica: &Replica, electors: Vec<NodeId>, now: Time) -> Self {
        let mut leader = Self {
            followers: Vec::new(),
            electors,
            heartbeat_at: now + replica.config.heartbeat,
            first: replica.log.last().index + 1,
            batch: vec![Entry { term: replica.term, payload: Payload::Noop }],
            batch_bytes: 0,
            orders: Orders { term: replica.term, last: Stamp::default() },
            reads: LeaderReads::new(replica.config.lease()),
            transfer: None,
            reconfiguring: replica.membership.since > replica.applied()
                || !replica.members().outgoing.is_empty()
                || !replica.members().votes(replica.id),
        };
        leader.enrol(replica, leader.first, now);
        leader
    }

    /// Starts on the nodes that it does not know yet, from entry `next`. One that is leaving is led
    /// like the rest, or it would time out and stand against the leader that must remove it.
    fn enrol(&mut self, replica: &Replica, next: Index, now: Time) {
        let nodes = replica.membership.concerned(replica.applied());
        for node in nodes.filter(|&node| node != replica.id) {
            if let Err(at) = self.find(node) {
                self.followers.insert(at, Progress::new(node, next, now));
            }
        }
    }

    pub(super) fn find(&self, node: NodeId) -> Result<usize, usize> {
        self.followers.binary_search_by_key(&node, |follower| follower.node)
    }

    /// The greatest value that a quorum has reached, given the leader's `own`.
    fn quorum<T: Ord + Copy + Default>(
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

    pub(super) fn is_handing_over(&self) -> bool {
        self.transfer.is_some()
    }

    /// Why it can take no proposal now, if it cannot.
    pub(super) fn objection(&self, replica: &Replica) -> Option<Reason> {
        let log = &replica.log;
        let backlog = (log.last().index.0 - replica.commit.0) as usize + self.batch.len();
        let heavy = log.weight() > MAX_BACKLOG_BYTES
            && log.weight_after(replica.commit) > MAX_BACKLOG_BYTES;
        if self.is_handing_over() {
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
            self.seal(replica, cx);
        }
    }

    fn seal(&mut self, replica: &mut Replica, cx: &mut Cx) {
        if !self.batch.is_empty() {
            self.batch_bytes = 0;
            replica.write(replica.log.last().index + 1, self.batch.drain(..).collect(), cx);
        }
    }

    pub(super) fn reads_waiting(&self) -> usize {
        self.reads.len()
    }

    pub(super) fn read(&mut self, replica: &Replica, reader: Reader, now: Time) {
        // Until its no-op commits, a leader does not know how much was committed before it (§8).
        let known = if planted!(replica.config, ReadBeforeCommit) { Index(0) } else { self.first };
        self.reads.push(replica, reader, replica.commit.max(known), self.next_stamp(), now);
    }

    fn next_stamp(&self) -> Stamp {
        Stamp(self.orders.last.0 + 1)
    }

    pub(super) fn reported(
        &mut self,
        replica: &Replica,
        from: NodeId,
        stamp: Stamp,
        report: Report,
        cx: &mut Cx,
    ) {
        let Ok(at) = self.find(from) else { return };
        let (follower, last_order) = (&mut self.followers[at], self.orders.last);
        let echoed = if planted!(replica.config, ConfirmWithOldReply) { last_order } else { stamp };
        follower.echoed = follower.echoed.max(echoed);
        follower.heard = cx.now;
        match report {
            Report::Accepted { held, durable } => {
                let held = held.min(replica.log.last().index);
                follower.accepted(held, durable.min(held), last_order);
            }
            Report::Rejected { missing, .. } if follower.knows_better(stamp, missing) => {}
            Report::Rejected { hint, staged, .. } => {
                follower.rejected(replica, stamp, hint, staged, &mut self.orders, cx);
            }
            Report::Staged(staged) => follower.staged(staged, last_order),
            Report::Reads(_) if self.reads.len() >= replica.config.max_backlog => {}
            Report::Reads(batch) => self.read(replica, Reader::Follower(from, batch), cx.now),
        }
    }

    pub(super) fn withhold(&mut self, nodes: &[NodeId]) {
        for follower in &mut self.followers {
            follower.withheld = nodes.contains(&follower.node);
        }
    }

    pub(super) fn transfer(&mut self, replica: &Replica, to: NodeId, now: Time) {
        if self.transfer.is_none() && to != replica.id && replica.members().voters.contains(&to) {
            let until = now + replica.config.longest_timeout();
            self.transfer = Some(Transfer { to, until, ordered: false });
        }
    }

    /// One change at a time, and none before the term's first commit.
    fn may_reconfigure(&self, replica: &Replica) -> bool {
        replica.applied() >= self.first.max(replica.membership.since) && !self.is_handing_over()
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
        self.seal(replica, cx);
        self.enrol(replica, replica.log.last().index, cx.now);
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
        // The last that a removed node hears is that its removal is committed.
        self.heartbeats(replica, cx);
        self.followers.retain(|follower| members.everyone().any(|node| node == follower.node));
        self.reconfiguring = false;
        if members.votes(replica.id) {
            return ControlFlow::Continue(());
        }
        let voters = self.followers.iter().filter(|follower| members.votes(follower.node));
        if let Some(heir) = voters.max_by_key(|follower| follower.durable) {
            self.orders.send(heir.node, Order::TakeOver, cx);
        }
        ControlFlow::Break(())
    }

    /// The index after which some follower that is answering still needs entries.
    pub(super) fn needed(&self, replica: &Replica, now: Time) -> Index {
        let answering = self.followers.iter().filter(|f| f.is_answering(replica, now));
        answering.map(Progress::needs_after).min().unwrap_or(replica.commit)
    }

    /// Ends a turn. Breaks if the node must step down.
    pub(super) fn advance(&mut self, replica: &mut Replica, cx: &mut Cx) -> ControlFlow<()> {
        self.seal(replica, cx);
        self.commit(replica);
        for follower in &mut self.followers {
            follower.replicate(replica, &mut self.orders, cx);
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
        self.hand_over(replica, cx);
        self.serve_reads(replica, cx);
        ControlFlow::Continue(())
    }

    fn commit(&self, replica: &mut Replica) {
        // Most turns bring too few new copies to be worth sorting.
        let ahead = self.followers.iter().filter(|follower| follower.durable > replica.commit);
        let copies = ahead.count() + usize::from(replica.durable() > replica.commit);
        if copies < Quorum::majority_size(replica.members().voters.len()) {
            return;
        }
        let stored = self.quorum(replica, replica.durable(), |follower| follower.durable);
        // An entry of an earlier term can be overwritten even when a quorum holds it (Figure 8).
        if stored >= self.first || planted!(replica.config, CommitOldTerm) {
            replica.commit = replica.commit.max(stored);
        }
    }

    fn tick(&mut self, replica: &Replica, cx: &mut Cx) -> ControlFlow<()> {
        let now = cx.now;
        let in_touch =
            || self.quorum(replica, true, |follower| follower.is_answering(replica, now));
        if replica.config.check_quorum && !in_touch() {
            return ControlFlow::Break(());
        }
        let period = replica.config.heartbeat;
        let on_time = self.heartbeat_at + period;
        self.heartbeat_at = if on_time > now { on_time } else { now + period };
        self.heartbeats(replica, cx);
        self.transfer.take_if(|transfer| transfer.until <= now);
        if let Some(transfer) = &mut self.transfer {
            transfer.ordered = false;
        }
        ControlFlow::Continue(())
    }

    fn heartbeats(&mut self, replica: &Replica, cx: &mut Cx) {
        self.reads.round_starts(self.next_stamp(), cx.now);
        for follower in &self.followers {
            follower.heartbeat(replica, &mut self.orders, cx);
        }
    }

    /// Orders the heir to take over once it holds the whole log, and again with each heartbeat.
    fn hand_over(&mut self, replica: &Replica, cx: &mut Cx) {
        let last = replica.log.last().index;
        if let Some(transfer) = self.transfer.as_mut().filter(|transfer| !transfer.ordered)
            && self.followers.iter().any(|f| f.node == transfer.to && f.durable == last)
        {
            transfer.ordered = true;
            self.reads.forfeit_lease();
            self.orders.send(transfer.to, Order::TakeOver, cx);
        }
    }

    fn serve_reads(&mut self, replica: &Replica, cx: &mut Cx) {
        let own = Stamp(u64::MAX);
        if self.reads.awaits_promises() {
            // A node with nothing on disk would not hold off after a restart.
            let promise = |f: &Progress| if f.durable > Index(0) { f.echoed } else { Stamp(0) };
            self.reads.renew_lease(self.quorum(replica, own, promise));
        }
        if self.reads.len() > 0 {
            let confirmed = self.quorum(replica, own, |follower| follower.echoed);
            self.reads.serve(replica, confirmed, &mut self.orders, cx);
        }
    }

    /// Tells all who wait that no answer will come, so that they ask the next leader at once.
    pub(super) fn abandon(self, replica: &mut Replica, cx: &mut Cx) {
        self.reads.abandon(replica, cx);
        let view = replica.view();
        let failed = planted!(replica.config, FailAppended);
        let answer = if failed { Answer::Refused } else { Answer::Abandoned };
        for (_, caller) in replica.callers.drain(..) {
            caller.answer(answer(Reason::NoLeader), view, cx);
        }
    }
}
