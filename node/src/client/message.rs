//! The messages between a [`LeaderClient`](super::LeaderClient) and a node.

use serde::{Deserialize, Serialize};

use crate::kv::{Proposal, RequestId};
use crate::{Index, NodeId, Outcome, Reason, Term};

/// A protocol's own message type converts to and from this.
#[derive(Clone, Debug)]
pub enum ClientMessage {
    Request(Box<ClientRequest>),
    Response(ClientResponse),
    FindLeader,
    FindLeaderResponse(ClusterInfo),
}

/// Counts the requests of one client, every retry included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AttemptId(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientRequest {
    pub attempt: AttemptId,
    /// Whether a follower should forward it to the leader instead of redirecting the client.
    pub forward: bool,
    pub proposal: Proposal,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientResponse {
    pub request_id: RequestId,
    pub attempt: AttemptId,
    pub answer: Answer,
    pub info: ClusterInfo,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Done(Outcome),
    /// This attempt had no effect, and never will.
    Refused(Reason),
    /// The node will not answer this attempt again, and it may still take effect.
    Abandoned(Reason),
}

/// What a node tells clients about the cluster.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ClusterInfo {
    pub term: Term,
    pub leader: Option<NodeId>,
    pub last_applied: Index,
    /// Whether it answers reads even without a leader.
    pub local_reads: bool,
}
