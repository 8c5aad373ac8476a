//! What the experiment believes about each node, from its events and its latest status.

use quorumbox_node::{Index, NodeId, Role, Status, Term, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeState {
    #[default]
    Down,
    /// Started, and not yet heard from.
    Starting,
    Up,
}

#[derive(Default)]
pub(super) struct NodeView {
    pub(super) state: NodeState,
    pub(super) paused: bool,
    pub(super) role: Role,
    pub(super) term: Term,
    /// The latest term whose leader it has heard from or been, and since when.
    pub(super) led: (Term, Time),
    pub(super) status: Option<Box<Status>>,
}

impl NodeView {
    pub(super) fn is_running(&self) -> bool {
        self.state == NodeState::Up && !self.paused
    }
}

pub(super) struct View(Vec<NodeView>);

impl View {
    pub(super) fn new(nodes: usize) -> Self {
        Self((0..nodes).map(|_| NodeView::default()).collect())
    }

    pub(super) fn node(&self, id: NodeId) -> &NodeView {
        &self.0[id.position()]
    }

    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut NodeView {
        &mut self.0[id.position()]
    }

    pub(super) fn running(&self) -> impl Iterator<Item = NodeId> + '_ {
        (0..self.0.len()).map(NodeId::at).filter(|&id| self.node(id).is_running())
    }

    /// Of the running nodes that think they lead, the one with the highest term.
    pub(super) fn leader(&self) -> Option<NodeId> {
        self.running()
            .filter(|&id| self.node(id).role == Role::Leader)
            .max_by_key(|&id| self.node(id).term)
    }

    pub(super) fn highest_term(&self) -> Term {
        self.0.iter().map(|node| node.term).max().unwrap_or_default()
    }

    pub(super) fn status(&self, id: NodeId) -> Option<&Status> {
        self.node(id).status.as_deref()
    }

    /// The leader, once it has given a status as leader.
    pub(super) fn leader_status(&self) -> Option<(NodeId, &Status)> {
        let leader = self.leader()?;
        let status = self.status(leader)?;
        (status.role == Role::Leader && status.term == self.node(leader).term)
            .then_some((leader, status))
    }

    pub(super) fn forget_statuses(&mut self) {
        self.0.iter_mut().for_each(|node| node.status = None);
    }
}

/// Tells when nodes have caught up with a leader that keeps moving: they need only reach where it
/// stood when the wait began.
#[derive(Default)]
pub(super) struct CatchUp {
    goal: Option<(Term, Index)>,
}

impl CatchUp {
    pub(super) fn reached(&mut self, view: &View, mut nodes: impl Iterator<Item = NodeId>) -> bool {
        let Some((leader, led)) = view.leader_status() else { return false };
        self.goal.take_if(|(term, _)| *term != led.term);
        let (term, index) = *self.goal.get_or_insert((led.term, led.last_index));
        let follows = |status: &Status| {
            status.term == term && status.leader == Some(leader) && status.last_index >= index
        };
        led.commit_index >= index && nodes.all(|node| view.status(node).is_some_and(follows))
    }
}
