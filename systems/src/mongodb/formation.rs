//! Turns new members into a replica set that is ready for the load. Each status of a member takes
//! one step. A step that fails, as some do until every member is up, is simply taken again.

use std::cell::RefCell;
use std::collections::BTreeMap;

use bson::{Document, doc};
use quorumbox_model::cell::{Cell, NodeRole};
use quorumbox_node::NodeId;

use super::commands::{COLLECTION, DATABASE};
use super::member::{Member, is};

pub(super) struct Formation {
    /// What `replSetInitiate` takes.
    config: Document,
    first_primary: NodeId,
    /// The data nodes that are not ready, each with its position when it became a secondary.
    waiting: RefCell<BTreeMap<NodeId, Option<u64>>>,
    has_collection: std::cell::Cell<bool>,
}

impl Formation {
    pub(super) fn new(cell: &Cell, config: Document) -> Self {
        let data_nodes = cell.members(&[NodeRole::Full]);
        Self {
            config,
            first_primary: cell.leader.unwrap_or(data_nodes[0]),
            waiting: RefCell::new(data_nodes.into_iter().map(|node| (node, None)).collect()),
            has_collection: false.into(),
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.has_collection.get() && self.waiting.borrow().is_empty()
    }

    /// `applied` is the position of the member's last entry.
    pub(super) async fn step(&self, member: &Member, hello: &Document, applied: u64) {
        let is_first = member.node == self.first_primary;
        if is(hello, "isWritablePrimary") {
            self.prepare_primary(member).await;
        } else if is(hello, "secondary") {
            self.watch_secondary(member.node, applied);
            // A primary makes many collections, which an initial sync would copy one by one.
            let all_synced = self.waiting.borrow().values().all(Option::is_some);
            if is_first && all_synced && !hello.contains_key("primary") {
                member.step_up().await;
            }
        } else if is_first && !hello.contains_key("setName") {
            member.run("admin", doc! {"replSetInitiate": &self.config}).await;
        }
    }

    async fn prepare_primary(&self, member: &Member) {
        self.waiting.borrow_mut().remove(&member.node);
        if member.run(DATABASE, doc! {"listIndexes": COLLECTION}).await.is_some() {
            self.has_collection.set(true);
            let note = doc! {"appendOplogNote": 1, "data": {}, "writeConcern": {"w": 1}};
            member.run("admin", note).await;
        } else {
            // Otherwise the first write would wait for its files to be made and synced.
            member.run(DATABASE, doc! {"create": COLLECTION, "writeConcern": {"w": 1}}).await;
        }
    }

    /// A secondary chooses a sync source only once some member is ahead of it, and that takes up to
    /// seconds. So it is ready when it has fetched one of the primary's entries.
    fn watch_secondary(&self, node: NodeId, position: u64) {
        let mut waiting = self.waiting.borrow_mut();
        if waiting.get_mut(&node).is_some_and(|first| position > *first.get_or_insert(position)) {
            waiting.remove(&node);
        }
    }
}
