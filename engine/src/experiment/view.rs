//! What the experiment believes about each node, from its events and its latest status.

use quorumbox_model::cell::{NodeRole, Topology};
use quorumbox_node::{Index, NodeId, Role, Status, Term, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NodeState {
    #[default]
    Down,
    /// Started, and not yet heard from.
    Starting,
    Up,
    /// Told to stop, and not yet gone.
    Stopping,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeStatus {
    pub state: NodeState,
    pub paused: bool,
    pub role: Role,
    pub term: Term,
    pub status: Option<Box<Status>>,
    /// The latest term in which the node led or heard from a leader, and when that began.
    #[serde(skip)]
    pub(super) leader_seen: (Term, Time),
}

impl NodeStatus {
    pub(super) fn is_running(&self) -> bool {
        self.state == NodeState::Up && !self.paused
    }
}

pub(super) struct View {
    nodes: Vec<NodeStatus>,
    witnesses: Vec<NodeId>,
}

impl View {
    pub(super) fn new(topology: &Topology) -> Self {
        let witnesses =
            topology.node_ids().filter(|&id| topology.node(id).role == NodeRole::Witness);
        Self {
            nodes: vec![NodeStatus::default(); topology.nodes.len()],
            witnesses: witnesses.collect(),
        }
    }

    /// False for a witness, whose term, position and digests mean nothing. It only names a leader.
    pub(super) fn holds_data(&self, id: NodeId) -> bool {
        !self.witnesses.contains(&id)
    }

    fn ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId::at)
    }

    pub(super) fn node(&self, id: NodeId) -> &NodeStatus {
        &self.nodes[id.position()]
    }

    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut NodeStatus {
        &mut self.nodes[id.position()]
    }

    pub(super) fn running(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.ids().filter(|&id| self.node(id).is_running())
    }

    /// Of the running nodes that think they lead, the one with the highest term.
    pub(super) fn leader(&self) -> Option<NodeId> {
        self.running()
            .filter(|&id| self.node(id).role == Role::Leader)
            .max_by_key(|&id| self.node(id).term)
    }

    pub(super) fn highest_term(&self) -> Term {
        self.ids()
            .filter(|&id| self.holds_data(id))
            .map(|id| self.node(id).term)
            .max()
            .unwrap_or_default()
    }

    pub(super) fn status(&self, id: NodeId) -> Option<&Status> {
        self.node(id).status.as_deref()
    }

    /// The leader and its status, once that status shows it as leader of its current term.
    pub(super) fn leader_status(&self) -> Option<(NodeId, &Status)> {
        let leader = self.leader()?;
        let status = self.status(leader)?;
        (status.role == Role::Leader && status.term == self.node(leader).term)
            .then_some((leader, status))
    }

    pub(super) fn clear_statuses(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.status = None);
    }
}

/// Detects when nodes have caught up with a leader whose log keeps growing. They need only reach
/// the index that it had when the wait began.
#[derive(Default)]
pub(super) struct CatchUp {
    goal: Option<(Term, Index)>,
}

impl CatchUp {
    pub(super) fn reached(&mut self, view: &View, mut nodes: impl Iterator<Item = NodeId>) -> bool {
        let Some((leader, ahead)) = view.leader_status() else { return false };
        self.goal.take_if(|(term, _)| *term != ahead.term);
        let (term, index) = *self.goal.get_or_insert((ahead.term, ahead.last_index));
        let follows = |node, status: &Status| {
            let has_log = status.term == term && status.last_index >= index;
            status.leader == Some(leader) && (has_log || !view.holds_data(node))
        };
        ahead.commit_index >= index
            && nodes.all(|node| view.status(node).is_some_and(|status| follows(node, status)))
    }
}
