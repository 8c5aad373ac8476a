//! Status, hash and leader-transfer calls to one member. They come from its own host, so no cut
//! stops them.

use std::task::Context;
use std::time::Duration;

use anyhow::Result;
use prost::Message;
use quorumbox_engine::experiment::Input;
use quorumbox_engine::live::Environment;
use quorumbox_node::{Digest, Index, Members, NodeId, Role, Status, Term, Time};

use super::api;
use super::grpc::{Call, Channel, Reply};
use super::member_ids::MemberIds;
use crate::server::Ports;

/// Enough to hash a full database.
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Control {
    node: NodeId,
    ids: MemberIds,
    voters: Vec<NodeId>,
    channel: Channel<Purpose>,
    /// A slow member is asked one question at a time.
    asking: bool,
    ended: Vec<(Purpose, Reply)>,
}

enum Purpose {
    Status,
    Hash(Box<Status>),
    MoveLeader,
}

impl Control {
    pub(super) fn new(env: &Environment<'_>, ports: &Ports, node: NodeId, ids: MemberIds) -> Self {
        let channel = Channel::new(ports, env.cell.topology.node_host(node), node, TIMEOUT);
        let voters = env.cell.voters.clone();
        Self { node, ids, voters, channel, asking: false, ended: Vec::new() }
    }

    pub(super) fn ask_status(&mut self) {
        if !std::mem::replace(&mut self.asking, true) {
            self.channel.call(Purpose::Status, Call::new(api::STATUS, &()));
        }
    }

    pub(super) fn move_leader(&mut self, successor: NodeId) {
        if let Some(target_id) = self.ids.member(successor) {
            let request = api::MoveLeaderRequest { target_id };
            self.channel.call(Purpose::MoveLeader, Call::new(api::MOVE_LEADER, &request));
        }
    }

    /// A hash reads the whole database, so a status has one only when `comparing`.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Time,
        comparing: bool,
        inputs: &mut Vec<(Time, Input)>,
    ) -> Result<()> {
        self.channel.poll(cx, now, &mut self.ended)?;
        for ended in std::mem::take(&mut self.ended) {
            let status = match ended {
                (Purpose::MoveLeader, _) => continue,
                (_, Err(_)) => None,
                (Purpose::Status, Ok(reply)) => Some(self.status(&Message::decode(reply)?)),
                (Purpose::Hash(mut status), Ok(reply)) => {
                    let hash = api::HashKvResponse::decode(reply)?.hash.into();
                    status.digests.push(Digest { part: 0, hash });
                    Some(status)
                }
            };
            match status {
                Some(status) if comparing && status.digests.is_empty() => {
                    self.channel.call(Purpose::Hash(status), Call::new(api::HASH_KV, &()));
                    cx.waker().wake_by_ref();
                }
                _ => {
                    self.asking = false;
                    inputs.extend(status.map(|status| (now, Input::Status(self.node, status))));
                }
            }
        }
        Ok(())
    }

    fn status(&self, status: &api::StatusResponse) -> Box<Status> {
        let leader = self.ids.node(status.leader);
        Box::new(Status {
            role: if leader == Some(self.node) { Role::Leader } else { Role::Follower },
            term: Term(status.raft_term),
            leader,
            // etcd does not say where its log ends.
            last_index: Index(status.raft_index),
            commit_index: Index(status.raft_index),
            last_applied: Index(status.raft_applied_index),
            members: Members { voters: self.voters.clone(), ..Members::default() },
            ..Status::default()
        })
    }
}
