//! Routes a client's request to the log, to a read path or to the leader, or refuses it.

use std::collections::BTreeMap;

use super::caller::{Caller, Read};
use super::leader_reads::Reader;
use super::message::Message;
use super::{Cx, Raft, State};
use crate::client::{AttemptId, ClientRequest, ClusterInfo};
use crate::{ClientId, NodeId, Operation, ReadMode, Reason};

/// With this many clients in the table, a new one evicts the one with the lowest id.
const MAX_CLIENTS: usize = 65_536;

/// Makes refusals safe when the network duplicates a request. Only the first copy to arrive gets a
/// definite refusal, and no later copy is then accepted.
#[derive(Default)]
pub(super) struct AttemptTable(BTreeMap<ClientId, LatestAttempts>);

#[derive(Default)]
struct LatestAttempts {
    seen: AttemptId,
    refused: AttemptId,
}

impl AttemptTable {
    fn of(&mut self, client: ClientId) -> &mut LatestAttempts {
        if self.0.len() >= MAX_CLIENTS && !self.0.contains_key(&client) {
            self.0.pop_first();
        }
        self.0.entry(client).or_default()
    }
}

impl Raft {
    /// What clients are told. During a leadership transfer it names no leader.
    pub(super) fn info(&self) -> ClusterInfo {
        let leaving = matches!(&self.state, State::Leader(leader) if leader.is_transferring());
        ClusterInfo { leader: self.replica.leader.filter(|_| !leaving), ..self.replica.info() }
    }

    /// Handles a request from a client, or one forwarded `via` a follower.
    pub(super) fn on_request(
        &mut self,
        request: Box<ClientRequest>,
        via: Option<NodeId>,
        cx: &mut Cx,
    ) {
        let (request_id, attempt) = (request.proposal.request_id, request.attempt);
        let caller = Caller { request_id, attempt, via, first_copy: false };

        let is_read = request.proposal.operation == Operation::Get;
        if is_read && self.replica.config.reads != ReadMode::Log {
            let forward = request.forward && via.is_none();
            self.read(Read { caller, key: request.proposal.key }, forward, cx);
        } else {
            self.propose(request, caller, cx);
        }
    }

    fn propose(&mut self, request: Box<ClientRequest>, mut caller: Caller, cx: &mut Cx) {
        let forward = request.forward && caller.via.is_none();
        let latest = self.attempts.of(caller.request_id.session.client);
        // A follower may have forwarded another copy to another leader.
        caller.first_copy = caller.via.is_none() && request.attempt > latest.seen;
        latest.seen = latest.seen.max(request.attempt);
        let reason = match (&mut self.state, self.replica.leader) {
            _ if request.attempt <= latest.refused => Reason::NoLeader,
            (State::Leader(leader), _) => match leader.refusal_reason(&self.replica) {
                Some(reason) => reason,
                None => return leader.propose(&mut self.replica, request.proposal, caller, cx),
            },
            (_, Some(leader)) if forward => return cx.send(leader, Message::Forward(request)),
            _ => Reason::NoLeader,
        };
        latest.refused = latest.refused.max(request.attempt);
        caller.answer(caller.refusal(reason), self.info(), cx);
    }

    fn read(&mut self, read: Read, forward: bool, cx: &mut Cx) {
        let replica = &self.replica;
        let room = |waiting| waiting < replica.config.max_backlog;
        match &mut self.state {
            _ if replica.config.reads == ReadMode::Local => replica.serve(&read, cx),
            State::Leader(leader) if room(leader.reads.len()) => {
                leader.read(replica, Reader::Client(read), cx.now);
            }
            State::Follower(follower) if forward && replica.leader.is_some() => {
                if room(follower.reads.len()) {
                    follower.reads.push(read);
                } else {
                    replica.refuse(&read, Reason::Overloaded, cx);
                }
            }
            State::Leader(_) => replica.refuse(&read, Reason::Overloaded, cx),
            _ => replica.refuse(&read, Reason::NoLeader, cx),
        }
    }
}
