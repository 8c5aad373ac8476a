//! The Raft client: a pool of sessions with one operation in flight on each, and their deadlines
//! and retries. A retry carries the same ticket, so that the cluster applies it once.

mod route;

use std::collections::VecDeque;

use super::entry::{Proposal, SessionId, Ticket};
use super::message::{Answer, Attempt, Call, Message, Response, View};
use crate::{
    Client, ClientContext, ClientId, ClientPolicy, Index, NodeId, OpId, Operation, Outcome, Reason,
    Request, Rng, Term, Time,
};
use route::{Route, Target};

/// Beyond this many operations in flight, a further one fails at once.
const MAX_IN_FLIGHT: usize = 65_536;

type Cx = ClientContext<Message>;

pub struct RaftClient {
    id: ClientId,
    policy: ClientPolicy,
    route: Route,
    /// Whether the cluster applies a write once however often it is sent.
    deduplicated: bool,
    sessions: Vec<Session>,
    /// The sessions with no operation. The latest used goes first, which keeps the pool small.
    idle: Vec<u32>,
    /// The highest index that any node has said it applied.
    applied: Index,
    last_attempt: Attempt,
    /// When an attempt was last answered in its turn, with no older one under way.
    queue_moved: Time,
    // Timeouts are constant, so these queues are in order of time. What has ended stays in a queue
    // until it reaches the front.
    deadlines: VecDeque<(Time, Ticket)>,
    attempts: VecDeque<(Time, Ticket, Attempt)>,
    /// Operations that wait for a node to send them to.
    waiting_writes: VecDeque<Ticket>,
    waiting_reads: VecDeque<Ticket>,
}

#[derive(Default)]
struct Session {
    sequence: u64,
    pending: Option<Pending>,
}

struct Pending {
    id: OpId,
    proposal: Proposal,
    /// The attempt that is under way.
    sent: Option<(Target, Attempt)>,
    /// Whether an earlier attempt may yet take effect.
    in_doubt: bool,
}

impl Pending {
    fn is_read(&self) -> bool {
        self.proposal.operation == Operation::Get
    }
}

impl RaftClient {
    /// A client for a server that keeps no sessions, such as etcd. It never sends a write again
    /// unless every earlier attempt was refused.
    pub fn without_sessions(self) -> Self {
        Self { deduplicated: false, ..self }
    }

    fn may_repeat(&mut self, ticket: Ticket) -> bool {
        let harmless = self.deduplicated || self.pending(ticket).is_some_and(|op| op.is_read());
        self.policy.retry && harmless
    }

    fn pending(&mut self, ticket: Ticket) -> Option<&mut Pending> {
        let pending = self.sessions.get_mut(ticket.session.slot as usize)?.pending.as_mut();
        pending.filter(|pending| pending.proposal.ticket == ticket)
    }

    /// Where `attempt` went, if it is still under way.
    fn under_way(&mut self, ticket: Ticket, attempt: Attempt) -> Option<Target> {
        let (target, current) = self.pending(ticket)?.sent?;
        (current == attempt).then_some(target)
    }

    fn finish(&mut self, ticket: Ticket, outcome: Outcome, cx: &mut Cx) {
        let Some(pending) = self.pending(ticket) else { return };
        cx.outcomes.push((pending.id, outcome));
        self.sessions[ticket.session.slot as usize].pending = None;
        self.idle.push(ticket.session.slot);
    }

    fn give_up(&mut self, ticket: Ticket, reason: Reason, cx: &mut Cx) {
        let Some(pending) = self.pending(ticket) else { return };
        let possible = !pending.is_read() && (pending.in_doubt || pending.sent.is_some());
        let outcome = if possible { Outcome::Unknown(reason) } else { Outcome::Failed(reason) };
        self.finish(ticket, outcome, cx);
    }

    fn wait(&mut self, ticket: Ticket) {
        let Some(pending) = self.pending(ticket) else { return };
        let queue =
            if pending.is_read() { &mut self.waiting_reads } else { &mut self.waiting_writes };
        queue.push_back(ticket);
    }

    /// Ends an attempt that may have arrived.
    fn lose(&mut self, ticket: Ticket, reason: Reason, cx: &mut Cx) {
        let Some(pending) = self.pending(ticket) else { return };
        (pending.sent, pending.in_doubt) = (None, true);
        if self.may_repeat(ticket) {
            self.wait(ticket);
        } else if !self.policy.retry || reason == Reason::Disconnected {
            self.give_up(ticket, reason, cx);
        }
        // Otherwise the answer to its only attempt may still come before the deadline.
    }

    fn lose_all(&mut self, lost: impl Fn(Target) -> bool, reason: Reason, cx: &mut Cx) {
        for (sent, ticket, attempt) in std::mem::take(&mut self.attempts) {
            match self.under_way(ticket, attempt) {
                Some(target) if lost(target) => self.lose(ticket, reason, cx),
                Some(_) => self.attempts.push_back((sent, ticket, attempt)),
                None => {}
            }
        }
    }

    fn send(&mut self, ticket: Ticket, target: Target, cx: &mut Cx) {
        let (applied, attempt) = (self.applied, Attempt(self.last_attempt.0 + 1));
        let Some(pending) = self.pending(ticket) else { return };
        if !pending.in_doubt {
            pending.proposal.after = applied;
        }
        pending.sent = Some((target, attempt));
        let call = Call { attempt, forward: target.forward, proposal: pending.proposal.clone() };
        cx.sends.push((target.node, Message::Request(Box::new(call))));
        self.last_attempt = attempt;
        self.attempts.push_back((cx.now, ticket, attempt));
    }

    fn learn(&mut self, from: NodeId, view: View, cx: &mut Cx) {
        self.applied = self.applied.max(view.applied);
        let known = self.route.term();
        self.route.learn(&self.policy, from, view, self.last_attempt);
        if self.policy.retry && self.route.term() > known {
            // What went to an earlier leader, directly or not, need not wait for its timeout.
            // `from` itself is evidently there to answer for what it was sent.
            let stranded = |to: Target| to.node != from || (to.forward && known > Term(0));
            self.lose_all(stranded, Reason::NoLeader, cx);
        }
    }

    fn answered(&mut self, from: NodeId, response: Response, cx: &mut Cx) {
        let Response { ticket, attempt, answer, view } = response;
        let (reason, certain) = match answer {
            Answer::Done(outcome) => {
                if self.attempts.front().is_some_and(|&(.., oldest)| attempt <= oldest) {
                    self.queue_moved = cx.now;
                }
                self.finish(ticket, outcome, cx);
                self.learn(from, view, cx);
                return self.route.served(from, cx.now);
            }
            Answer::Refused(reason) => (reason, true),
            Answer::Abandoned(reason) => (reason, false),
        };
        if self.under_way(ticket, attempt).is_some() {
            self.turned_away(ticket, reason, certain, cx);
            if reason == Reason::NoLeader {
                self.route.refused(from, attempt);
            }
        }
        // A node that has just refused may name a leader, but does not get to recommend itself.
        if view.term > self.route.term() || reason != Reason::NoLeader {
            self.learn(from, view, cx);
        } else {
            self.learn(from, View { leader: None, ..view }, cx);
        }
    }

    fn turned_away(&mut self, ticket: Ticket, reason: Reason, certain: bool, cx: &mut Cx) {
        let retry = self.may_repeat(ticket);
        let Some(pending) = self.pending(ticket) else { return };
        pending.sent = None;
        pending.in_doubt |= !certain;
        let again = match reason {
            Reason::NoLeader => certain || retry,
            // A write that certainly never ran can open the session anew.
            Reason::SessionExpired => !pending.in_doubt,
            _ => false,
        };
        if again { self.wait(ticket) } else { self.give_up(ticket, reason, cx) }
    }

    fn expire(&mut self, cx: &mut Cx) {
        while let Some(&(deadline, ticket)) = self.deadlines.front() {
            if let Some(pending) = self.pending(ticket) {
                if deadline > cx.now {
                    break;
                }
                let unserved = pending.sent.is_none() && !pending.in_doubt;
                self.give_up(
                    ticket,
                    if unserved { Reason::NoLeader } else { Reason::Deadline },
                    cx,
                );
                self.route.missed_deadline();
            }
            self.deadlines.pop_front();
        }
    }

    fn time_out(&mut self, cx: &mut Cx) {
        while let Some(&(sent, ticket, attempt)) = self.attempts.front() {
            if let Some(target) = self.under_way(ticket, attempt) {
                if self.gives_up_at(sent) > cx.now {
                    break;
                }
                self.route.timed_out(target.node, attempt, sent, cx.now);
                self.lose(ticket, Reason::Deadline, cx);
            }
            self.attempts.pop_front();
        }
    }

    /// An attempt is given up by then even under a longer attempt timeout, since its operation is.
    ///
    /// While older attempts are still being answered it is not lost but queued, and a retry would
    /// only lengthen the queue. The timer then restarts, as TCP's does (RFC 6298, section 5.3).
    fn gives_up_at(&self, sent: Time) -> Time {
        let timeout = self.policy.attempt_timeout.min(self.policy.deadline);
        let is_queued = self.queue_moved > sent + timeout / 2;
        (if is_queued { self.queue_moved } else { sent }) + timeout
    }

    /// Sends what is in a queue if there is a target, and otherwise drops what has ended.
    fn flush(
        &mut self,
        queue: impl Fn(&mut Self) -> &mut VecDeque<Ticket>,
        target: Option<Target>,
        cx: &mut Cx,
    ) {
        while let Some(&ticket) = queue(self).front() {
            match target {
                Some(target) => self.send(ticket, target, cx),
                None if self.pending(ticket).is_some() => break,
                None => {}
            }
            queue(self).pop_front();
        }
    }

    fn ask_at(&self) -> Time {
        if self.idle.len() == self.sessions.len() {
            Time::NEVER
        } else {
            self.route.ask_at(&self.policy)
        }
    }
}

impl Client for RaftClient {
    type Config = ();
    type Message = Message;

    fn new(id: ClientId, (): (), policy: ClientPolicy, _: Rng) -> Self {
        Self {
            id,
            route: Route::new(&policy),
            policy,
            deduplicated: true,
            sessions: Vec::new(),
            idle: Vec::new(),
            applied: Index(0),
            last_attempt: Attempt::default(),
            queue_moved: Time::ZERO,
            deadlines: VecDeque::new(),
            attempts: VecDeque::new(),
            waiting_writes: VecDeque::new(),
            waiting_reads: VecDeque::new(),
        }
    }

    fn submit(&mut self, id: OpId, Request { key, operation, .. }: Request, cx: &mut Cx) {
        if self.idle.is_empty() && self.sessions.len() < MAX_IN_FLIGHT {
            self.idle.push(self.sessions.len() as u32);
            self.sessions.push(Session::default());
        }
        let Some(slot) = self.idle.pop() else {
            return cx.outcomes.push((id, Outcome::Failed(Reason::Overloaded)));
        };
        let session = &mut self.sessions[slot as usize];
        session.sequence += 1;
        let ticket =
            Ticket { session: SessionId { client: self.id, slot }, sequence: session.sequence };
        let proposal = Proposal { ticket, after: self.applied, key, operation };
        session.pending = Some(Pending { id, proposal, sent: None, in_doubt: false });
        self.deadlines.push_back((cx.now + self.policy.deadline, ticket));
        self.wait(ticket);
    }

    fn receive(&mut self, from: NodeId, message: Message, cx: &mut Cx) {
        match message {
            Message::Response(response) => self.answered(from, response, cx),
            Message::Located(view) => self.learn(from, view, cx),
            _ => {}
        }
    }

    fn disconnected(&mut self, node: NodeId, cx: &mut Cx) {
        self.route.disconnected(node);
        self.lose_all(|target| target.node == node, Reason::Disconnected, cx);
    }

    fn advance(&mut self, cx: &mut Cx) {
        self.time_out(cx);
        self.expire(cx);
        self.flush(|client| &mut client.waiting_writes, self.route.for_writes(), cx);
        self.flush(|client| &mut client.waiting_reads, self.route.for_reads(), cx);
        if self.ask_at() <= cx.now {
            self.route.ask(&self.policy, cx);
        }
    }

    fn deadline(&self) -> Time {
        let operation = self.deadlines.front().map_or(Time::NEVER, |&(deadline, _)| deadline);
        let attempt =
            self.attempts.front().map_or(Time::NEVER, |&(sent, ..)| self.gives_up_at(sent));
        operation.min(attempt).min(self.ask_at())
    }
}
