//! Operations as etcd's calls, and its replies and errors as answers.

use std::task::Context;

use anyhow::Result;
use bytes::Bytes;
use prost::{DecodeError, Message};
use quorumbox_engine::live::Environment;
use quorumbox_node::client::Answer;
use quorumbox_node::{Key, NodeId, Operation, Outcome, Reason, Term, Time};

use super::api::{self, Compare, PutRequest, RangeRequest, RequestOp};
use super::grpc::{Call, Channel, Failure, Reply};
use super::member_ids::MemberIds;
use crate::server::{AttemptTag, Ports, ServerEvent, ServerRequest, Transport};

pub(super) struct EtcdClient {
    members: Vec<Member>,
    ids: MemberIds,
    serializable: bool,
    /// The latest term whose leader it knows. A follower forwards silently, so a later term in
    /// a reply is the only sign that the leader may have moved.
    leader_term: Term,
    ended: Vec<(Purpose, Reply)>,
}

struct Member {
    channel: Channel<Purpose>,
    finding_leader: bool,
}

enum Purpose {
    Operation(AttemptTag, Kind),
    FindLeader,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Read,
    Write,
    Cas,
}

impl Member {
    fn find_leader(&mut self) {
        if !std::mem::replace(&mut self.finding_leader, true) {
            self.channel.call(Purpose::FindLeader, Call::new(api::STATUS, &()));
        }
    }
}

impl EtcdClient {
    pub(super) fn new(
        env: &Environment<'_>,
        ports: &Ports,
        number: usize,
        ids: MemberIds,
        serializable: bool,
    ) -> Self {
        let (cell, here) = (env.cell, env.cell.topology.client_host(number));
        let member = |node| Member {
            channel: Channel::new(ports, here, node, cell.client.deadline),
            finding_leader: false,
        };
        Self {
            members: cell.topology.node_ids().map(member).collect(),
            ids,
            serializable,
            leader_term: Term(0),
            ended: Vec::new(),
        }
    }
}

impl Transport for EtcdClient {
    fn send(&mut self, _: Time, node: NodeId, request: ServerRequest) {
        let member = &mut self.members[node.position()];
        match request {
            ServerRequest::FindLeader => member.find_leader(),
            ServerRequest::Operation(tag, key, operation) => {
                let (kind, call) = call(key, operation, self.serializable);
                let call = call.needing_leader(kind != Kind::Read || !self.serializable);
                member.channel.call(Purpose::Operation(tag, kind), call);
            }
        }
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Time,
        events: &mut Vec<(NodeId, ServerEvent)>,
    ) -> Result<()> {
        for (position, member) in self.members.iter_mut().enumerate() {
            let (node, mut disconnected) = (NodeId::at(position), false);
            member.channel.poll(cx, now, &mut self.ended)?;
            for (purpose, reply) in self.ended.drain(..) {
                disconnected |= matches!(reply, Err(Failure::NotSent | Failure::Lost));
                let event = match (purpose, reply) {
                    (Purpose::FindLeader, reply) => {
                        member.finding_leader = false;
                        let Ok(reply) = reply else { continue };
                        let status = api::StatusResponse::decode(reply)?;
                        let (leader, term) = (self.ids.node(status.leader), Term(status.raft_term));
                        self.leader_term = self.leader_term.max(leader.map_or(Term(0), |_| term));
                        ServerEvent::Leader(leader, term)
                    }
                    (Purpose::Operation(tag, kind), Ok(reply)) => {
                        if api::AnyResponse::decode(&*reply)?.header.raft_term > self.leader_term.0
                        {
                            member.find_leader();
                            cx.waker().wake_by_ref();
                        }
                        ServerEvent::Answer(tag, Answer::Done(outcome(kind, reply)?))
                    }
                    (Purpose::Operation(..), Err(Failure::Lost)) => continue,
                    (Purpose::Operation(tag, _), Err(Failure::NotSent)) => {
                        ServerEvent::Answer(tag, Answer::Refused(Reason::NoLeader))
                    }
                    (Purpose::Operation(tag, _), Err(Failure::Error(message))) => {
                        ServerEvent::Answer(tag, classify(&message))
                    }
                };
                events.push((node, event));
            }
            // Last, or calls that were never sent would count as unknown.
            events.extend(disconnected.then_some((node, ServerEvent::Disconnected)));
        }
        Ok(())
    }
}

fn call(key: Key, operation: Operation, serializable: bool) -> (Kind, Call) {
    match operation {
        Operation::Get => (Kind::Read, Call::new(api::RANGE, &RangeRequest { key, serializable })),
        Operation::Put(value) => (Kind::Write, Call::new(api::PUT, &PutRequest { key, value })),
        Operation::Delete => {
            (Kind::Write, Call::new(api::DELETE_RANGE, &api::DeleteRangeRequest { key }))
        }
        Operation::Cas { expect, value } => {
            // An absent key has version 0.
            let (target, version) = match expect {
                Some(_) => (api::TARGET_VALUE, None),
                None => (api::TARGET_VERSION, Some(0)),
            };
            let transaction = api::TxnRequest {
                compare: Compare { target, key: key.clone(), version, value: expect },
                success: RequestOp {
                    put: Some(PutRequest { key: key.clone(), value }),
                    range: None,
                },
                failure: RequestOp {
                    range: Some(RangeRequest { key, serializable: false }),
                    put: None,
                },
            };
            (Kind::Cas, Call::new(api::TXN, &transaction))
        }
    }
}

fn outcome(kind: Kind, reply: Bytes) -> Result<Outcome, DecodeError> {
    let value = |range: api::RangeResponse| range.found.map(|found| found.value);
    Ok(match kind {
        Kind::Read => Outcome::Read(value(Message::decode(reply)?)),
        Kind::Write => Outcome::Written,
        Kind::Cas => match Message::decode(reply)? {
            api::TxnResponse { succeeded: true, .. } => Outcome::Written,
            api::TxnResponse { response, .. } => Outcome::Mismatch(value(response.range)),
        },
    })
}

/// A refusal is an error that etcd gives only before a proposal can have left the member (see
/// `processInternalRaftRequestOnce` and the unary interceptor). Any other leaves the write in doubt.
fn classify(message: &str) -> Answer {
    match message.strip_prefix("etcdserver: ").unwrap_or(message) {
        "no leader" | "not capable" | "raft proposal dropped" => Answer::Refused(Reason::NoLeader),
        "too many requests" => Answer::Refused(Reason::Overloaded),
        "request is too large" | "key is not provided" => Answer::Refused(Reason::Server),
        "leader changed" | "request timed out, possibly due to previous leader failure" => {
            Answer::Abandoned(Reason::NoLeader)
        }
        other if other.contains("timed out") || other.contains("deadline exceeded") => {
            Answer::Abandoned(Reason::Deadline)
        }
        _ => Answer::Abandoned(Reason::Server),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_certain_only_if_nothing_was_proposed() {
        let is_certain = |message| matches!(classify(message), Answer::Refused(_));
        assert!(is_certain("etcdserver: no leader") && is_certain("raft proposal dropped"));
        for message in [
            "etcdserver: request timed out",
            "etcdserver: request timed out, possibly due to connection lost",
            "etcdserver: leader changed",
            "etcdserver: server stopped",
            // The put that crosses the quota is applied, and then answered with this.
            "etcdserver: mvcc: database space exceeded",
            "",
        ] {
            assert!(!is_certain(message), "{message}");
        }
    }
}
