//! A node's dealings with clients: where each request goes, and how it is answered.

use std::collections::BTreeMap;

use super::config::ReadMode;
use super::entry::Ticket;
use super::leader_reads::Reader;
use super::message::{Answer, Attempt, Call, Message, Response, View};
use super::replica::Replica;
use super::{Cx, Raft, State};
use crate::{ClientId, Key, NodeId, Operation, Reason};

/// Beyond this many clients, the gate forgets the one with the lowest id.
const MAX_CLIENTS: usize = 65_536;

/// Whom to answer.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub(super) ticket: Ticket,
    pub(super) attempt: Attempt,
    /// The follower that forwarded the request.
    via: Option<NodeId>,
    /// Whether no other copy of this attempt can have got further.
    first_copy: bool,
}

impl Caller {
    #[inline]
    pub(super) fn answer(self, answer: Answer, view: View, cx: &mut Cx) {
        let response = Response { ticket: self.ticket, attempt: self.attempt, answer, view };
        match self.via {
            Some(follower) => cx.send(follower, Message::Relay(response)),
            None => cx.send(self.ticket.session.client, Message::Response(response)),
        }
    }

    pub(super) fn refusal(self, reason: Reason) -> Answer {
        if self.first_copy { Answer::Refused(reason) } else { Answer::Abandoned(reason) }
    }
}

/// A read that does not go through the log.
pub(super) struct Read {
    pub(super) caller: Caller,
    key: Key,
}

impl Read {
    pub(super) fn serve(&self, replica: &Replica, cx: &mut Cx) {
        self.caller.answer(Answer::Done(replica.machine.read(&self.key)), replica.view(), cx);
    }

    pub(super) fn refuse(&self, reason: Reason, replica: &Replica, cx: &mut Cx) {
        self.caller.answer(Answer::Refused(reason), replica.view(), cx);
    }
}

/// Keeps a refusal true when the network repeats a request: a refusal is certain only for the
/// first copy to arrive, and no later copy is then let in.
#[derive(Default)]
pub(super) struct Gate(BTreeMap<ClientId, Latest>);

#[derive(Default)]
struct Latest {
    seen: Attempt,
    refused: Attempt,
}

impl Gate {
    fn of(&mut self, client: ClientId) -> &mut Latest {
        if self.0.len() >= MAX_CLIENTS && !self.0.contains_key(&client) {
            self.0.pop_first();
        }
        self.0.entry(client).or_default()
    }
}

impl Raft {
    /// What clients are told. A leader that is handing over does not invite them.
    pub(super) fn view(&self) -> View {
        let leaving = matches!(&self.state, State::Leader(leader) if leader.is_handing_over());
        View { leader: self.replica.leader.filter(|_| !leaving), ..self.replica.view() }
    }

    /// Takes a request from a client, or `via` a follower.
    pub(super) fn called(&mut self, call: Box<Call>, via: Option<NodeId>, cx: &mut Cx) {
        let (ticket, attempt) = (call.proposal.ticket, call.attempt);
        let caller = Caller { ticket, attempt, via, first_copy: false };
        let forward = call.forward && via.is_none();
        if call.proposal.operation == Operation::Get && self.replica.config.reads != ReadMode::Log {
            self.read(Read { caller, key: call.proposal.key }, forward, cx);
        } else {
            self.propose(call, caller, forward, cx);
        }
    }

    fn propose(&mut self, call: Box<Call>, mut caller: Caller, forward: bool, cx: &mut Cx) {
        let latest = self.gate.of(caller.ticket.session.client);
        // A follower may have forwarded another copy to another leader.
        caller.first_copy = caller.via.is_none() && call.attempt > latest.seen;
        latest.seen = latest.seen.max(call.attempt);
        let reason = match (&mut self.state, self.replica.leader) {
            _ if call.attempt <= latest.refused => Reason::NoLeader,
            (State::Leader(leader), _) => match leader.objection(&self.replica) {
                Some(reason) => reason,
                None => return leader.propose(&mut self.replica, call.proposal, caller, cx),
            },
            (_, Some(leader)) if forward => return cx.send(leader, Message::Forward(call)),
            _ => Reason::NoLeader,
        };
        latest.refused = latest.refused.max(call.attempt);
        caller.answer(caller.refusal(reason), self.view(), cx);
    }

    fn read(&mut self, read: Read, forward: bool, cx: &mut Cx) {
        let replica = &self.replica;
        let room = |waiting| waiting < replica.config.max_backlog;
        match &mut self.state {
            _ if replica.config.reads == ReadMode::Local => read.serve(replica, cx),
            State::Leader(leader) if room(leader.reads_waiting()) => {
                leader.read(replica, Reader::Client(read), cx.now);
            }
            State::Follower(follower) if forward && replica.leader.is_some() => {
                if room(follower.reads.len()) {
                    follower.reads.push(read);
                } else {
                    read.refuse(Reason::Overloaded, replica, cx);
                }
            }
            State::Leader(_) => read.refuse(Reason::Overloaded, replica, cx),
            _ => read.refuse(Reason::NoLeader, replica, cx),
        }
    }
}
