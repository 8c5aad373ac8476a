//! Voters, learners and their quorum, including during joint consensus (§6).

use super::entry::{Entry, Payload};
use crate::{Index, Members, NodeId, Quorum};

/// The latest membership in a node's log, which is in force whether or not it is committed.
pub(super) struct Membership {
    pub(super) members: Members,
    pub(super) quorum: Quorum,
    /// The index of its entry. If that entry is applied, this may be any applied index.
    pub(super) since: Index,
    pub(super) previous: Members,
}

impl Membership {
    pub(super) fn applied(members: &Members, since: Index) -> Self {
        let quorum = members.quorum();
        Self { members: members.clone(), quorum, since, previous: Members::default() }
    }

    pub(super) fn appended<'a>(&mut self, entries: impl Iterator<Item = (Index, &'a Entry)>) {
        for (index, entry) in entries {
            if let Payload::Members(members) = &entry.payload {
                self.previous = std::mem::replace(&mut self.members, members.clone());
                (self.quorum, self.since) = (members.quorum(), index);
            }
        }
    }

    /// The members and, until the change is applied, the nodes that it removes. May repeat nodes.
    pub(super) fn nodes_to_replicate(&self, applied: Index) -> impl Iterator<Item = NodeId> {
        let leaving = (self.since > applied).then(|| self.previous.all_nodes());
        self.members.all_nodes().chain(leaving.into_iter().flatten())
    }

    /// A voter that is being removed may have the only log that can win, so it starts elections
    /// until it knows that its removal is committed (dissertation §4.2.2).
    pub(super) fn may_campaign(&self, node: NodeId, commit_index: Index) -> bool {
        self.members.votes(node) || (self.since > commit_index && self.previous.votes(node))
    }
}

impl Members {
    /// A membership that is not joint, with sorted lists and no duplicates.
    pub(super) fn new(mut voters: Vec<NodeId>, mut learners: Vec<NodeId>) -> Self {
        learners.retain(|node| !voters.contains(node));
        for list in [&mut voters, &mut learners] {
            list.sort_unstable();
            list.dedup();
        }
        Self { voters, outgoing: Vec::new(), learners }
    }

    pub(super) fn votes(&self, node: NodeId) -> bool {
        self.voters.contains(&node) || self.outgoing.contains(&node)
    }

    pub(super) fn all_voters(&self) -> impl Iterator<Item = NodeId> {
        let leaving = self.outgoing.iter().filter(|node| !self.voters.contains(node));
        self.voters.iter().chain(leaving).copied()
    }

    pub(super) fn all_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.all_voters().chain(self.learners.iter().copied().filter(|&node| !self.votes(node)))
    }

    /// A majority of the voters and, while consensus is joint, of the outgoing voters too.
    pub(super) fn quorum(&self) -> Quorum {
        let majority = |voters: &[NodeId]| Quorum::majority(voters.iter().copied());
        let voters = majority(&self.voters);
        if self.outgoing.is_empty() { voters } else { voters.and(majority(&self.outgoing)) }
    }
}
