//! The client of a leader-based protocol: a pool of sessions with one operation in flight on each.
//! A retry carries the same [`RequestId`], so that the cluster applies it once.

use std::collections::VecDeque;
use std::marker::PhantomData;

use super::message::*;
use super::route::{Route, Target};
use super::{Client, ClientContext, ClientPolicy};
use crate::kv::{Proposal, RequestId, SessionId};
use crate::{ClientId, Index, NodeId, OpId, Operation, Outcome, Reason, Request, Rng, Term, Time};

/// With this many operations in flight, a new one fails immediately.
const MAX_IN_FLIGHT: usize = 65_536;
const WRITES: usize = 0;
const READS: usize = 1;

type Cx<M> = ClientContext<M>;

/// What the cluster does with a write that arrives twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicates {
    /// It keeps sessions, and applies the write once.
    Ignored,
    /// So the client sends a write again only if every earlier attempt was refused.
    Applied,
}

/// `M` is the protocol's message type.
pub struct LeaderClient<M = ClientMessage> {
    client: ClientId,
    policy: ClientPolicy,
    route: Route,
    duplicates: Duplicates,
    sessions: Vec<Session>,
    /// The sessions with no operation, as a stack, which keeps the pool small.
    idle: Vec<u32>,
    /// The highest index that any node has said it applied.
    last_applied: Index,
    last_attempt: AttemptId,
    /// When the oldest attempt in flight was last answered.
    queue_moved: Time,
    // Timeouts are constant, so these queues are sorted by time. Finished items are removed only
    // when they reach the front.
    deadlines: VecDeque<(Time, RequestId)>,
    attempts: VecDeque<(Time, RequestId, AttemptId)>,
    /// Operations that are waiting for a target node, indexed by `WRITES` and `READS`.
    waiting: [VecDeque<RequestId>; 2],
    message: PhantomData<M>,
}

#[derive(Default)]
struct Session {
    sequence: u64,
    pending: Option<Pending>,
}

struct Pending {
    op: OpId,
    proposal: Proposal,
    /// The attempt that is in flight.
    sent: Option<(Target, AttemptId)>,
    /// Whether an earlier attempt may yet take effect.
    in_doubt: bool,
}

impl Pending {
    fn is_read(&self) -> bool {
        self.proposal.operation == Operation::Get
    }
}

impl<M: From<ClientMessage>> LeaderClient<M> {
    fn may_repeat(&mut self, id: RequestId) -> bool {
        let idempotent = self.duplicates == Duplicates::Ignored
            || self.pending(id).is_some_and(|op| op.is_read());
        self.policy.retry && idempotent
    }

    fn pending(&mut self, id: RequestId) -> Option<&mut Pending> {
        let pending = self.sessions.get_mut(id.session.slot as usize)?.pending.as_mut();
        pending.filter(|pending| pending.proposal.request_id == id)
    }

    /// Where `attempt` was sent, if it is still in flight.
    fn in_flight_target(&mut self, id: RequestId, attempt: AttemptId) -> Option<Target> {
        let (target, current) = self.pending(id)?.sent?;
        (current == attempt).then_some(target)
    }

    fn finish(&mut self, id: RequestId, outcome: Outcome, cx: &mut Cx<M>) {
        let Some(pending) = self.pending(id) else { return };
        cx.outcomes.push((pending.op, outcome));
        self.sessions[id.session.slot as usize].pending = None;
        self.idle.push(id.session.slot);
    }

    fn give_up(&mut self, id: RequestId, reason: Reason, cx: &mut Cx<M>) {
        let Some(pending) = self.pending(id) else { return };
        let in_doubt = !pending.is_read() && (pending.in_doubt || pending.sent.is_some());
        let outcome = if in_doubt { Outcome::Unknown(reason) } else { Outcome::Failed(reason) };
        self.finish(id, outcome, cx);
    }

    fn wait(&mut self, id: RequestId) {
        let Some(pending) = self.pending(id) else { return };
        let queue = if pending.is_read() { READS } else { WRITES };
        self.waiting[queue].push_back(id);
    }

    /// Ends an attempt that may have arrived.
    fn abandon_attempt(&mut self, id: RequestId, reason: Reason, cx: &mut Cx<M>) {
        let Some(pending) = self.pending(id) else { return };
        (pending.sent, pending.in_doubt) = (None, true);
        if self.may_repeat(id) {
            self.wait(id);
        } else if !self.policy.retry || reason == Reason::Disconnected {
            self.give_up(id, reason, cx);
        }
        // Otherwise the answer to its only attempt may still come before the deadline.
    }

    fn abandon_attempts(&mut self, lost: impl Fn(Target) -> bool, reason: Reason, cx: &mut Cx<M>) {
        for (sent, id, attempt) in std::mem::take(&mut self.attempts) {
            match self.in_flight_target(id, attempt) {
                Some(target) if lost(target) => self.abandon_attempt(id, reason, cx),
                Some(_) => self.attempts.push_back((sent, id, attempt)),
                None => {}
            }
        }
    }

    fn send(&mut self, id: RequestId, target: Target, cx: &mut Cx<M>) {
        let (applied, attempt) = (self.last_applied, AttemptId(self.last_attempt.0 + 1));
        let Some(pending) = self.pending(id) else { return };
        if !pending.in_doubt {
            pending.proposal.sent_after = applied;
        }
        pending.sent = Some((target, attempt));
        let request =
            ClientRequest { attempt, forward: target.forward, proposal: pending.proposal.clone() };
        cx.sends.push((target.node, ClientMessage::Request(Box::new(request)).into()));
        self.last_attempt = attempt;
        self.attempts.push_back((cx.now, id, attempt));
    }

    fn learn(&mut self, from: NodeId, info: ClusterInfo, cx: &mut Cx<M>) {
        self.last_applied = self.last_applied.max(info.last_applied);
        let known = self.route.term;
        self.route.learn(&self.policy, from, info, self.last_attempt);
        if self.policy.retry && self.route.term > known {
            // Retry what was sent to an earlier leader, directly or through a follower, without
            // waiting for its timeout. `from` is up, so it will answer what it was sent.
            let stale = |to: Target| to.node != from || (to.forward && known > Term(0));
            self.abandon_attempts(stale, Reason::NoLeader, cx);
        }
    }

    fn on_response(&mut self, from: NodeId, response: ClientResponse, cx: &mut Cx<M>) {
        let ClientResponse { request_id: id, attempt, answer, info } = response;
        let (reason, certain) = match answer {
            Answer::Done(outcome) => {
                if self.attempts.front().is_some_and(|&(.., oldest)| attempt <= oldest) {
                    self.queue_moved = cx.now;
                }
                self.finish(id, outcome, cx);
                self.learn(from, info, cx);
                return self.route.served(from, cx.now);
            }
            Answer::Refused(reason) => (reason, true),
            Answer::Abandoned(reason) => (reason, false),
        };
        if self.in_flight_target(id, attempt).is_some() {
            self.on_refusal(id, reason, certain, cx);
            if reason == Reason::NoLeader {
                self.route.refused(from, attempt);
            }
        } else if self.pending(id).is_some_and(|op| op.in_doubt) && !self.may_repeat(id) {
            // Its only attempt had timed out, and no other answer can come.
            self.give_up(id, reason, cx);
        }
        // The node has just refused, so ignore the leader that it names, unless the term is new.
        let trusted = info.term > self.route.term || reason != Reason::NoLeader;
        self.learn(from, ClusterInfo { leader: info.leader.filter(|_| trusted), ..info }, cx);
    }

    fn on_refusal(&mut self, id: RequestId, reason: Reason, certain: bool, cx: &mut Cx<M>) {
        let retry = self.may_repeat(id);
        let Some(pending) = self.pending(id) else { return };
        pending.sent = None;
        pending.in_doubt |= !certain;
        let again = match reason {
            Reason::NoLeader => certain || retry,
            // A write that certainly never ran can reopen the session.
            Reason::SessionExpired => !pending.in_doubt,
            _ => false,
        };
        if again { self.wait(id) } else { self.give_up(id, reason, cx) }
    }

    fn expire(&mut self, cx: &mut Cx<M>) {
        while let Some(&(deadline, id)) = self.deadlines.front() {
            if let Some(pending) = self.pending(id) {
                if deadline > cx.now {
                    break;
                }
                let unserved = pending.sent.is_none() && !pending.in_doubt;
                let reason = if unserved { Reason::NoLeader } else { Reason::Deadline };
                self.give_up(id, reason, cx);
                self.route.missed_deadline();
            }
            self.deadlines.pop_front();
        }
    }

    fn time_out(&mut self, cx: &mut Cx<M>) {
        while let Some(&(sent, id, attempt)) = self.attempts.front() {
            if let Some(target) = self.in_flight_target(id, attempt) {
                if self.attempt_deadline(sent) > cx.now {
                    break;
                }
                self.route.timed_out(target.node, attempt, sent, cx.now);
                self.abandon_attempt(id, Reason::Deadline, cx);
            }
            self.attempts.pop_front();
        }
    }

    /// When an attempt times out. The operation's deadline caps the attempt timeout.
    ///
    /// While older attempts are still being answered, this one is queued rather than lost, and a
    /// retry would only lengthen the queue. So the timer restarts, as in TCP (RFC 6298, §5.3).
    fn attempt_deadline(&self, sent: Time) -> Time {
        let timeout = self.policy.attempt_timeout.min(self.policy.deadline);
        let is_queued = self.queue_moved > sent + timeout / 2;
        (if is_queued { self.queue_moved } else { sent }) + timeout
    }

    /// Sends the queued operations if there is a target, and otherwise drops the finished ones.
    #[inline(always)]
    fn flush(&mut self, queue: usize, target: Option<Target>, cx: &mut Cx<M>) {
        while let Some(&id) = self.waiting[queue].front() {
            match target {
                Some(target) => self.send(id, target, cx),
                None if self.pending(id).is_some() => break,
                None => {}
            }
            self.waiting[queue].pop_front();
        }
    }

    fn next_search_at(&self) -> Time {
        let busy = self.idle.len() < self.sessions.len();
        if busy { self.route.next_search_at(&self.policy) } else { Time::NEVER }
    }
}

impl<M: From<ClientMessage> + TryInto<ClientMessage> + 'static> Client for LeaderClient<M> {
    type Config = Duplicates;
    type Message = M;

    fn new(client: ClientId, duplicates: Duplicates, policy: ClientPolicy, _: Rng) -> Self {
        Self {
            client,
            route: Route::new(&policy),
            policy,
            duplicates,
            sessions: Vec::new(),
            idle: Vec::new(),
            last_applied: Index(0),
            last_attempt: AttemptId::default(),
            queue_moved: Time::ZERO,
            deadlines: VecDeque::new(),
            attempts: VecDeque::new(),
            waiting: Default::default(),
            message: PhantomData,
        }
    }

    fn submit(&mut self, op: OpId, Request { key, operation, .. }: Request, cx: &mut Cx<M>) {
        if self.idle.is_empty() && self.sessions.len() < MAX_IN_FLIGHT {
            self.idle.push(self.sessions.len() as u32);
            self.sessions.push(Session::default());
        }
        let Some(slot) = self.idle.pop() else {
            return cx.outcomes.push((op, Outcome::Failed(Reason::Overloaded)));
        };
        let session = &mut self.sessions[slot as usize];
        session.sequence += 1;
        let (client, sequence) = (self.client, session.sequence);
        let id = RequestId { session: SessionId { client, slot }, sequence };
        let proposal = Proposal { request_id: id, sent_after: self.last_applied, key, operation };
        session.pending = Some(Pending { op, proposal, sent: None, in_doubt: false });
        self.deadlines.push_back((cx.now + self.policy.deadline, id));
        self.wait(id);
    }

    fn receive(&mut self, from: NodeId, message: M, cx: &mut Cx<M>) {
        match message.try_into() {
            Ok(ClientMessage::Response(response)) => self.on_response(from, response, cx),
            Ok(ClientMessage::FindLeaderResponse(info)) => self.learn(from, info, cx),
            _ => {}
        }
    }

    fn disconnected(&mut self, node: NodeId, cx: &mut Cx<M>) {
        self.route.disconnected(node);
        self.abandon_attempts(|target| target.node == node, Reason::Disconnected, cx);
    }

    fn advance(&mut self, cx: &mut Cx<M>) {
        self.time_out(cx);
        self.expire(cx);
        self.flush(WRITES, self.route.target, cx);
        self.flush(READS, self.route.for_reads(), cx);
        if self.next_search_at() <= cx.now {
            self.route.asked(cx.now);
            let find = |&node| (node, ClientMessage::FindLeader.into());
            cx.sends.extend(self.policy.nodes.iter().map(find));
        }
    }

    fn deadline(&self) -> Time {
        let operation = self.deadlines.front().map_or(Time::NEVER, |&(deadline, _)| deadline);
        let attempt =
            self.attempts.front().map_or(Time::NEVER, |&(sent, ..)| self.attempt_deadline(sent));
        operation.min(attempt).min(self.next_search_at())
    }
}
