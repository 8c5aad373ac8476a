//! Everything that crosses the network, between nodes and to and from clients.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::entry::{Entries, Position, Proposal, Ticket};
use super::snapshot::Chunk;
use crate::{Index, NodeId, Outcome, Reason, Term};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    /// Asks for a vote in `term`, from a candidate whose durable log ends at `last`.
    Canvass {
        term: Term,
        last: Position,
        kind: Ballot,
    },
    /// Whether the sender would vote in `term`. A refusal carries the sender's own term instead.
    PreVote {
        term: Term,
        granted: bool,
    },
    Vote {
        term: Term,
        granted: bool,
    },
    /// From a leader to a follower.
    Lead {
        term: Term,
        stamp: Stamp,
        order: Order,
    },
    /// From a follower to its leader, with the stamp of an order that it has received.
    Follow {
        term: Term,
        stamp: Stamp,
        report: Report,
    },
    /// Tells a leader that its term is over.
    Stale {
        term: Term,
    },

    /// Boxed, since it is twice the size of any other and every message is moved many times.
    Request(Box<Call>),
    Response(Response),
    /// A request that a follower passes to its leader.
    Forward(Box<Call>),
    /// The leader's answer to that, for the follower to pass on.
    Relay(Response),
    /// A client asks who leads.
    Locate,
    Located(View),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ballot {
    /// Changes nothing on any node.
    Trial,
    Regular,
    /// Is answered even by a node that has just heard from a leader.
    Transfer,
}

/// Counts a leader's orders within its term. A report that echoes a stamp was written after that
/// order was sent, which is how a leader tells news from a late or repeated message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp(pub u64);

/// Names a batch of reads that wait at a follower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadBatch(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    Append {
        previous: Position,
        entries: Entries,
        commit: Index,
    },
    /// Is answered at once. `previous` is the last entry sent, so a lost tail is noticed.
    Heartbeat {
        previous: Position,
        commit: Index,
    },
    /// Part of the state as of `last`. `transfer` tells one snapshot from another.
    Snapshot {
        transfer: Stamp,
        last: Position,
        chunk: Arc<Chunk>,
    },
    /// These reads may be answered once `index`, which is committed, has been applied.
    ReadAt {
        batch: ReadBatch,
        index: Index,
    },
    /// Stand for election now (dissertation §3.10).
    TakeOver,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    /// The follower's log matches the leader's up to `held`, and up to `durable` it is on disk.
    Accepted { held: Index, durable: Index },
    /// The follower lacks the entry at `missing`, and can match the leader no later than `hint`.
    Rejected { missing: Index, hint: Position, staged: Option<Staged> },
    /// These chunks are on disk.
    Staged(Staged),
    /// Asks for an [`Order::ReadAt`].
    Reads(ReadBatch),
}

/// How much of a snapshot a follower has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    pub transfer: Stamp,
    pub chunks: u64,
}

/// Counts the requests of one client, every retry included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attempt(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub attempt: Attempt,
    /// Whether a follower should serve it through the leader, instead of naming the leader.
    pub forward: bool,
    pub proposal: Proposal,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Response {
    pub ticket: Ticket,
    pub attempt: Attempt,
    pub answer: Answer,
    pub view: View,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Done(Outcome),
    /// This attempt had no effect, and never will.
    Refused(Reason),
    /// The node will say no more about this attempt, which may yet take effect.
    Abandoned(Reason),
}

/// What a node tells clients about the cluster.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct View {
    pub term: Term,
    pub leader: Option<NodeId>,
    pub applied: Index,
    /// Whether it answers reads even without a leader.
    pub local_reads: bool,
}
