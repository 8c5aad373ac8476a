//! Checks the five safety properties of the paper's Figure 3 while a cluster runs.
//!
//! Most bugs break one of the five only after several more faults, so this also checks the
//! invariants that their proofs use. Each check holds in every execution of a correct Raft whose
//! disks keep what they have synced.

use std::collections::BTreeMap;

use super::entry::{Entry, Payload, Position};
use super::replica::Replica;
use super::{Raft, State};
use crate::{Index, Members, NodeId, Role, Term};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("election safety: {first} and {second} both led term {term}")]
    ElectionSafety { term: Term, first: NodeId, second: NodeId },
    #[error("leader append-only: {node} removed entries while it led term {term}")]
    LeaderAppendOnly { node: NodeId, term: Term },
    #[error("log matching: {node} has entry {index} of term {term}, in a log unlike another's")]
    LogMatching { node: NodeId, index: Index, term: Term },
    #[error("leader completeness: {node} leads term {term} without committed entry {index}")]
    LeaderCompleteness { node: NodeId, term: Term, index: Index },
    #[error("state machine safety: {node} differs from another node at entry {index}")]
    StateMachineSafety { node: NodeId, index: Index },
    #[error("{node} could be elected without committed entry {index}")]
    Electable { node: NodeId, index: Index },
    #[error("{node} forgot the vote that {candidate} counted in term {term}")]
    ForgottenVote { node: NodeId, candidate: NodeId, term: Term },
    #[error("{node} lost entry {index}, which it had acknowledged in term {term}")]
    ForgottenEntry { node: NodeId, index: Index, term: Term },
    #[error("{node} uses a membership that is not the latest in its log")]
    StaleMembership { node: NodeId },
}

/// Watches every node of one cluster. Its memory grows with the log.
#[derive(Default)]
pub struct Safety {
    /// By [`NodeId::position`].
    nodes: Vec<Node>,
    leaders: BTreeMap<Term, NodeId>,
    /// By index from 1: every entry seen there, with the term of the entry before it.
    entries: Vec<Slot>,
    /// The last entry known to be committed, and the term in which that became known.
    committed: (Position, Term),
}

#[derive(Default)]
struct Slot {
    seen: smallvec::SmallVec<[(Term, Entry); 1]>,
    committed: Option<Term>,
    /// The digest of a state machine that had applied exactly this far.
    digest: Option<u64>,
}

#[derive(Default)]
struct Node {
    /// `None` until it is first observed. A node that is down keeps its last observation.
    seen: Option<Observation>,
    restarted: bool,
    members: Members,
    /// Its latest vote that a candidate counted.
    voted: Option<(Term, NodeId)>,
    /// Its latest acknowledgement that a leader counted.
    acknowledged: (Term, Index),
}

/// Small enough to compare on every turn.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Observation {
    role: Role,
    term: Term,
    voted_for: Option<NodeId>,
    last: Position,
    commit_index: Index,
    last_applied: Index,
}

impl Safety {
    /// Call this when a node starts again from its disk, before it is next observed.
    pub fn restarted(&mut self, node: NodeId) {
        self.node(node).restarted = true;
    }

    /// Call this after each turn of each node.
    pub fn observe(&mut self, raft: &Raft) -> Result<(), Violation> {
        let replica = &raft.replica;
        let now = Observation {
            role: raft.announced.unwrap_or_default().0,
            term: replica.term,
            voted_for: replica.voted_for,
            last: replica.log.last(),
            commit_index: replica.commit_index,
            last_applied: replica.last_applied(),
        };
        let node = self.node(replica.id);
        if node.seen == Some(now) && !node.restarted {
            return Ok(());
        }
        let continuous = !std::mem::take(&mut node.restarted);
        let before = node.seen.replace(now).filter(|_| continuous);
        let grew = before.filter(|before| replica.log.contains(before.last));
        self.check_log(replica, grew.map_or(Index(0), |before| before.last.index))?;
        let advanced = self.check_commits(replica, before.unwrap_or_default())?;
        if let State::Leader(leader) = &raft.state {
            let was_leader = before.is_some_and(|b| (b.role, b.term) == (Role::Leader, now.term));
            if !was_leader {
                self.check_new_leader(replica, &leader.voters)?;
            } else if grew.is_none()
                && before.is_some_and(|b| b.last.index >= replica.log.base().index)
            {
                return Err(Violation::LeaderAppendOnly { node: replica.id, term: now.term });
            }
            for follower in leader.followers.iter().filter(|f| f.durable_index > Index(0)) {
                let node = self.node(follower.node);
                node.acknowledged = node.acknowledged.max((now.term, follower.durable_index));
                node.check_promises(follower.node)?;
            }
        }
        let node = self.node(replica.id);
        node.check_promises(replica.id)?;
        if grew.is_none() || node.members != *replica.members() {
            node.members = replica.members().clone();
            check_membership(replica)?;
        }
        if advanced || grew.is_none() { self.check_electable() } else { Ok(()) }
    }

    fn node(&mut self, id: NodeId) -> &mut Node {
        grow_to(&mut self.nodes, id.position())
    }

    fn slot(&mut self, index: Index) -> &mut Slot {
        grow_to(&mut self.entries, index.0 as usize - 1)
    }

    /// If entries that share an index and a term are equal and follow entries of the same term,
    /// then by induction their logs are equal up to them.
    fn check_log(&mut self, replica: &Replica, checked: Index) -> Result<(), Violation> {
        let mut previous = replica.log.position(checked).unwrap_or(replica.log.base());
        for (index, entry) in replica.log.iter_from(previous.index + 1) {
            let (seen, term) = (&mut self.slot(index).seen, entry.term);
            match seen.iter().find(|(_, known)| known.term == term) {
                None => seen.push((previous.term, entry.clone())),
                Some((after, known)) if *after == previous.term && known == entry => {}
                Some(_) => return Err(Violation::LogMatching { node: replica.id, index, term }),
            }
            previous = Position { term, index };
        }
        Ok(())
    }

    /// Returns whether more is known to be committed than before.
    fn check_commits(&mut self, replica: &Replica, before: Observation) -> Result<bool, Violation> {
        let differs = |index| Violation::StateMachineSafety { node: replica.id, index };
        let known = self.committed;
        let first = (before.commit_index + 1).max(replica.log.base().index);
        for at in (first.0..=replica.commit_index.0).filter_map(|i| replica.log.position(Index(i)))
        {
            if *self.slot(at.index).committed.get_or_insert(at.term) != at.term {
                return Err(differs(at.index));
            }
            if at.index > self.committed.0.index {
                self.committed = (at, replica.term);
            }
        }
        let applied = replica.last_applied();
        if applied > before.last_applied {
            let digest = replica.machine.digest();
            if *self.slot(applied).digest.get_or_insert(digest) != digest {
                return Err(differs(applied));
            }
        }
        Ok(self.committed != known)
    }

    fn check_new_leader(&mut self, replica: &Replica, voters: &[NodeId]) -> Result<(), Violation> {
        let (node, term) = (replica.id, replica.term);
        if let Some(first) = self.leaders.insert(term, node) {
            return Err(Violation::ElectionSafety { term, first, second: node });
        }
        let (entry, committed_in) = self.committed;
        let holds = entry.index < replica.log.base().index || replica.log.contains(entry);
        if term > committed_in && !holds {
            return Err(Violation::LeaderCompleteness { node, term, index: entry.index });
        }
        for &id in voters {
            let voter = self.node(id);
            voter.voted = voter.voted.max(Some((term, node)));
            voter.check_promises(id)?;
        }
        Ok(())
    }

    /// Whether the log that ends at `last` contains `entry`, going by the recorded entries.
    fn holds(&self, mut last: Position, entry: Position) -> bool {
        while last.index > entry.index && last.term > entry.term {
            let slot = self.entries.get(last.index.0 as usize - 1);
            let link = slot.and_then(|s| s.seen.iter().find(|(_, seen)| seen.term == last.term));
            let Some(&(term, _)) = link else { return true };
            last = Position { term, index: last.index - 1 };
        }
        last.index >= entry.index && last.term == entry.term
    }

    /// Checks that no node that lacks a committed entry could get the votes of a quorum.
    fn check_electable(&self) -> Result<(), Violation> {
        let entry = self.committed.0;
        let last_of = |id: NodeId| Some(self.nodes.get(id.position())?.seen?.last);
        for (position, node) in self.nodes.iter().enumerate() {
            let Some(Observation { last, .. }) = node.seen else { continue };
            if !self.holds(last, entry)
                && node
                    .members
                    .quorum()
                    .is_met(|voter| last_of(voter).is_some_and(|other| other <= last))
            {
                let node = NodeId::at(position);
                return Err(Violation::Electable { node, index: entry.index });
            }
        }
        Ok(())
    }
}

impl Node {
    /// A node must keep a counted vote or acknowledgement until it reaches a later term.
    fn check_promises(&self, node: NodeId) -> Result<(), Violation> {
        let Some(seen) = self.seen else { return Ok(()) };
        if let Some((term, candidate)) = self.voted
            && (seen.term < term || (seen.term == term && seen.voted_for != Some(candidate)))
        {
            return Err(Violation::ForgottenVote { node, candidate, term });
        }
        if (seen.term, seen.last.index) < self.acknowledged {
            let (term, index) = self.acknowledged;
            return Err(Violation::ForgottenEntry { node, index, term });
        }
        Ok(())
    }
}

fn grow_to<T: Default>(items: &mut Vec<T>, at: usize) -> &mut T {
    items.resize_with(items.len().max(at + 1), T::default);
    &mut items[at]
}

fn check_membership(replica: &Replica) -> Result<(), Violation> {
    let unapplied = replica.log.iter_from(replica.last_applied() + 1);
    let latest = unapplied.fold(&replica.machine.members, |latest, (_, entry)| {
        if let Payload::Members(members) = &entry.payload { members } else { latest }
    });
    let current = latest == replica.members();
    if current { Ok(()) } else { Err(Violation::StaleMembership { node: replica.id }) }
}
