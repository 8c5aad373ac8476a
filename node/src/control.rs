//! An operator's view of a node: commands in, events and status out. None of it crosses the
//! cluster's network, so it works during any fault.

use serde::{Deserialize, Serialize};

use crate::{Index, NodeId, Term};

/// A request to a node. One that does not apply to its protocol or present role is ignored, so an
/// operator repeats a command until [`Status`] shows its effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Start an election now.
    Campaign,
    /// Transfer leadership to this voter.
    Transfer(NodeId),
    /// Move to this membership, by joint consensus if the voters change.
    Reconfigure { voters: Vec<NodeId>, learners: Vec<NodeId> },
    /// For the rest of the term, send heartbeats but no entries to exactly these followers.
    Withhold(Vec<NodeId>),
    /// Run anti-entropy with every peer now.
    Repair,
    /// Transfer leadership to whichever voter can take it soonest.
    Resign,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    Follower,
    PreCandidate,
    Candidate,
    Leader,
    Learner,
    /// A member of a store that has no leader.
    Replica,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    /// The node started, or its role or term changed.
    Role { role: Role, term: Term },
    /// The node heard from this term's leader for the first time.
    Follows { leader: NodeId, term: Term },
    /// The node replaced its state with a snapshot from the leader.
    SnapshotInstalled { index: Index },
    /// The node applied a change of membership.
    Members(Members),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Members {
    pub voters: Vec<NodeId>,
    /// The previous voters while consensus is joint, and otherwise empty.
    pub outgoing: Vec<NodeId>,
    pub learners: Vec<NodeId>,
}

/// A protocol leaves the fields that it does not use at their defaults. One with no leader
/// does not use the indexes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub role: Role,
    pub term: Term,
    pub leader: Option<NodeId>,
    pub last_index: Index,
    pub commit_index: Index,
    pub last_applied: Index,
    /// The membership as of `last_applied`.
    pub members: Members,
    /// Writes that this node stores for another node and has not yet delivered.
    pub pending_hints: u64,
    pub digests: Vec<Digest>,
}

/// A hash of one part of a node's data. Replicas have converged when all that hold a part report
/// the same hash for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub part: u64,
    pub hash: u64,
}
