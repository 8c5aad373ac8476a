//! Raft's messages, and the records that it stores.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::{Entries, Position};
use super::snapshot::Chunk;
use crate::client::{ClientMessage, ClientRequest, ClientResponse, ClusterInfo};
use crate::{Index, NodeId, Term};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    /// Asks for a vote in `term`, from a candidate whose durable log ends at `last_log`.
    RequestVote { term: Term, last_log: Position, kind: VoteKind },
    /// Whether the sender would vote in `term`. A refusal carries the sender's own term instead.
    PreVoteResponse { term: Term, granted: bool },
    /// A granted vote is sent only once it is durable.
    RequestVoteResponse { term: Term, granted: bool },
    /// From a leader to a follower.
    FromLeader { term: Term, seq: Seq, body: LeaderMessage },
    /// From a follower to its leader. `seq` is that of a message that it has received.
    FromFollower { term: Term, seq: Seq, body: FollowerMessage },
    /// Tells a leader that its term is over.
    StaleTerm { term: Term },

    /// From a client. Boxed, since messages are moved often and this is twice the others' size.
    Request(Box<ClientRequest>),
    /// The answer to a client's request.
    Response(ClientResponse),
    /// A request that a follower passes to its leader.
    Forward(Box<ClientRequest>),
    /// The leader's answer to a forwarded request, for the follower to pass on.
    Relay(ClientResponse),
    /// A client asks who the leader is.
    FindLeader,
    /// What the node knows of the leader.
    FindLeaderResponse(ClusterInfo),
}

impl From<ClientMessage> for Message {
    #[inline]
    fn from(message: ClientMessage) -> Self {
        match message {
            ClientMessage::Request(request) => Self::Request(request),
            ClientMessage::Response(response) => Self::Response(response),
            ClientMessage::FindLeader => Self::FindLeader,
            ClientMessage::FindLeaderResponse(info) => Self::FindLeaderResponse(info),
        }
    }
}

/// Succeeds for the messages that a client receives.
impl TryFrom<Message> for ClientMessage {
    type Error = ();

    #[inline]
    fn try_from(message: Message) -> Result<Self, ()> {
        match message {
            Message::Response(response) => Ok(Self::Response(response)),
            Message::FindLeaderResponse(info) => Ok(Self::FindLeaderResponse(info)),
            _ => Err(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum VoteKind {
    /// Changes no state on any node.
    PreVote,
    Regular,
    /// Answered even by a node that has just heard from a leader.
    Transfer,
}

/// Numbers a leader's messages within its term. A reply that echoes a number was sent after that
/// message, which lets the leader recognize delayed and duplicated replies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seq(pub u64);

/// Identifies a batch of reads that are waiting at a follower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadBatch(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LeaderMessage {
    /// `prev_log` holds the paper's `prev_log_index` and `prev_log_term` (§5.3).
    AppendEntries { prev_log: Position, entries: Entries, leader_commit: Index },
    /// Answered immediately. `prev_log` is the last entry sent, so that a lost tail is noticed.
    Heartbeat { prev_log: Position, leader_commit: Index },
    /// One chunk of the snapshot that ends at entry `last`.
    InstallSnapshot { snapshot_id: Seq, last: Position, chunk: Arc<Chunk> },
    /// These reads may be answered once `index`, which is committed, has been applied.
    ReadIndexResponse { batch: ReadBatch, index: Index },
    /// Start an election now (dissertation §3.10).
    TimeoutNow,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FollowerMessage {
    /// The follower's log matches up to `match_index`, and is on disk up to `durable_index`.
    AppendResponse { match_index: Index, durable_index: Index },
    /// The follower lacks the entry at `rejected_index`, and can match only up to `hint`.
    AppendRejected { rejected_index: Index, hint: Position, received: Option<SnapshotProgress> },
    /// These chunks are on disk.
    InstallSnapshotResponse(SnapshotProgress),
    /// Asks for a [`LeaderMessage::ReadIndexResponse`].
    ReadIndex(ReadBatch),
}

/// How much of a snapshot a follower has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SnapshotProgress {
    pub snapshot_id: Seq,
    pub chunks: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    /// The current term and vote.
    Vote { term: Term, voted_for: Option<NodeId> },
    /// Replaces the log from `first` on. `commit_index` lets recovery apply entries as it reads
    /// them, instead of holding them all in memory.
    Entries { first: Index, entries: Entries, commit_index: Index },
    /// Part of a snapshot, which replaces the state and the log once its last chunk is read.
    Chunk(Arc<Chunk>),
}
