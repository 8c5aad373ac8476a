//! One host's client of one member.

use std::rc::Rc;

use quorumbox_netem::HostId;
use quorumbox_node::client::Answer;
use quorumbox_node::{Key, NodeId, Operation};

use super::member::Member;
use super::replica_set::ReplicaSet;
use super::{commands, control};
use crate::server::{Failure, NodeClient, Report};

/// Enough for the first operations after a failover.
const CONNECTIONS_TO_SECONDARY: usize = 4;

pub(super) struct Client {
    set: Rc<ReplicaSet>,
    member: Member,
}

impl Client {
    pub(super) fn new(set: Rc<ReplicaSet>, from: HostId, node: NodeId) -> Self {
        Self { member: set.reach(from, node), set }
    }
}

impl NodeClient for Client {
    async fn execute(&self, key: Key, operation: Operation) -> Result<Answer, Failure> {
        let command = commands::command(&self.set.settings, self.set.deadline, &key, &operation);
        Ok(commands::answer(&operation, &self.member.pool.call_in_turn(&command).await?))
    }

    async fn find_leader(&self) -> Option<Report> {
        let report = control::report(&self.set, self.member.node, &self.member.hello().await?);
        let leads = report.leader == Some(self.member.node);
        self.member.pool.warm(if leads { self.set.pool_size } else { CONNECTIONS_TO_SECONDARY });
        Some(report)
    }

    async fn status(&self, with_digest: bool) -> Option<Report> {
        control::status(&self.set, &self.member, with_digest).await
    }

    async fn transfer(&self, to: NodeId) {
        control::transfer(&self.set, &self.member, to).await;
    }
}
