//! The wanted membership, and the queue of changes to it.

use std::collections::{BTreeSet, VecDeque};

use quorumbox_model::cell::{Cell, NodeRole, Topology};
use quorumbox_node::{NodeId, Time};

use super::view::CatchUp;

#[derive(Clone, Copy)]
pub(super) enum Change {
    Add(NodeId),
    Promote(NodeId),
    Remove(NodeId),
    Replace { old: NodeId, new: NodeId },
}

impl Change {
    pub(super) fn describe(self, topology: &Topology) -> String {
        let placed = |node| format!("{node} in {}", topology.node(node).place);
        match self {
            Self::Add(node) => format!("add {} as a learner", placed(node)),
            Self::Promote(node) => format!("promote {node}"),
            Self::Remove(node) => format!("remove {node}"),
            Self::Replace { old, new } => format!("replace {old} with {}", placed(new)),
        }
    }
}

pub(super) struct Membership {
    /// The membership that the cluster has, or is being moved to.
    pub(super) voters: BTreeSet<NodeId>,
    pub(super) learners: BTreeSet<NodeId>,
    pub(super) pending: Option<PendingChange>,
    pub(super) waiting: VecDeque<Change>,
}

#[derive(Default)]
pub(super) struct PendingChange {
    /// A node being removed, which keeps running until the cluster no longer needs its vote.
    leaving: Option<NodeId>,
    pub(super) catch_up: CatchUp,
    pub(super) retry_add_at: Time,
    pub(super) retry_finish_at: Time,
}

impl Membership {
    pub(super) fn new(cell: &Cell) -> Self {
        let voters = cell.members(&[NodeRole::Full, NodeRole::Witness]).into_iter().collect();
        let learners = cell.members(&[NodeRole::Learner]).into_iter().collect();
        Self { voters, learners, pending: None, waiting: VecDeque::new() }
    }

    pub(super) fn voters(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.voters.iter().copied()
    }

    pub(super) fn all(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.voters().chain(self.learners.iter().copied())
    }

    /// The nodes that would be running without faults.
    pub(super) fn hosted(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.all().chain(self.pending.as_ref().and_then(|change| change.leaving))
    }

    pub(super) fn is_steady(&self) -> bool {
        self.pending.is_none() && self.waiting.is_empty()
    }

    pub(super) fn request(&mut self, change: Change) {
        self.waiting.push_back(change);
    }

    /// `None` if the change does not apply to the current members, or would lose quorum
    /// permanently.
    pub(super) fn begin(&mut self, change: Change) -> Option<PendingChange> {
        let mut pending = PendingChange::default();
        match change {
            Change::Add(new) | Change::Replace { new, .. }
                if self.all().any(|node| node == new) =>
            {
                return None;
            }
            Change::Add(node) => _ = self.learners.insert(node),
            Change::Promote(node) => _ = self.voters.insert(self.learners.take(&node)?),
            Change::Remove(node) if self.voters().eq([node]) => return None,
            Change::Remove(node) => {
                pending.leaving = Some(self.voters.take(&node).or(self.learners.take(&node))?)
            }
            Change::Replace { old, .. } if self.voters.len() < 3 && self.voters.contains(&old) => {
                return None;
            }
            Change::Replace { old, new } => {
                self.voters.take(&old).or(self.learners.take(&old))?;
                self.voters.insert(new);
            }
        }
        Some(pending)
    }
}
