//! etcd's own ids for the nodes.

use std::cell::Cell;
use std::rc::Rc;

use quorumbox_node::NodeId;

/// The id that etcd gave each node, once its log has said it.
#[derive(Clone)]
pub(super) struct MemberIds(Rc<[Cell<Option<u64>>]>);

impl MemberIds {
    pub(super) fn new(nodes: usize) -> Self {
        Self(vec![Cell::new(None); nodes].into())
    }

    pub(super) fn insert(&self, node: NodeId, member: u64) {
        self.0[node.position()].set(Some(member));
    }

    pub(super) fn member(&self, node: NodeId) -> Option<u64> {
        self.0[node.position()].get()
    }

    pub(super) fn node(&self, member: u64) -> Option<NodeId> {
        self.0.iter().position(|id| id.get() == Some(member)).map(NodeId::at)
    }
}
