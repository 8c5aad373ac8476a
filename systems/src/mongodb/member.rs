//! One member as one host reaches it, and the commands that ask or steer it.

use bson::{Document, doc};
use quorumbox_node::NodeId;

use super::commands;
use super::pool::Pool;

pub(super) struct Member {
    pub(super) node: NodeId,
    pub(super) pool: Pool,
}

impl Member {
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

pub(super) fn is(hello: &Document, flag: &str) -> bool {
    hello.get_bool(flag).unwrap_or(false)
}
