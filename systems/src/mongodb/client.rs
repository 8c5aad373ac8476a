//! One host's client of one member.

use std::rc::Rc;

use bson::{Document, doc};
use quorumbox_netem::HostId;
use quorumbox_node::client::Answer;
use quorumbox_node::{Key, NodeId, Operation};

use super::pool::Pool;
use super::replica_set::ReplicaSet;
use super::{commands, control};
use crate::server::{Failure, NodeClient, Report};

/// Enough for the first operations after a failover.
const CONNECTIONS_TO_SECONDARY: usize = 4;

pub(super) struct Client {
    pub(super) set: Rc<ReplicaSet>,
    pub(super) node: NodeId,
    pool: Pool,
}

impl Client {
    pub(super) fn new(set: Rc<ReplicaSet>, from: HostId, node: NodeId) -> Self {
        Self { pool: Pool::new(set.ports.clone(), from, node, set.pool_size), set, node }
    }

    /// The reply, if the command succeeded.
    pub(super) async fn run(&self, database: &str, mut command: Document) -> Option<Document> {
        command.insert("$db", database);
        self.pool.call(&command).await.ok().filter(commands::is_ok)
    }

    pub(super) async fn hello(&self) -> Option<Document> {
        self.run("admin", doc! {"hello": 1}).await
    }

    /// Calls an election without waiting out the timeout, and says whether the member won it.
    pub(super) async fn step_up(&self) -> bool {
        self.run("admin", doc! {"replSetStepUp": 1}).await.is_some()
    }
}

impl NodeClient for Client {
    async fn execute(&self, key: Key, operation: Operation) -> Result<Answer, Failure> {
        let command = commands::command(&self.set.settings, self.set.deadline, &key, &operation);
        Ok(commands::answer(&operation, &self.pool.call_in_turn(&command).await?))
    }

    async fn find_leader(&self) -> Option<Report> {
        let report = control::report(self, &self.hello().await?);
        let leads = report.leader == Some(self.node);
        self.pool.warm(if leads { self.set.pool_size } else { CONNECTIONS_TO_SECONDARY });
        Some(report)
    }

    async fn status(&self, with_digest: bool) -> Option<Report> {
        control::status(self, with_digest).await
    }

    async fn transfer(&self, to: NodeId) {
        control::transfer(self, to).await;
    }
}
