//! Requests to a store and their outcomes. An experiment sees every system through these types.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub type Key = Bytes;
pub type Value = Bytes;

/// An operation on one key. `None` stands for an absent value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Get,
    Put(Value),
    Delete,
    Cas { expect: Option<Value>, value: Value },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub key: Key,
    pub operation: Operation,
    /// Overrides a leaderless client's W or R for this request. Other systems ignore it.
    pub consistency: Option<Consistency>,
}

impl Request {
    pub fn new(key: impl Into<Key>, operation: Operation) -> Self {
        Self { key: key.into(), operation, consistency: None }
    }
}

/// How many replicas of a leaderless store must answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Consistency {
    Count(u16),
    /// A majority of the replicas.
    Quorum,
    All,
    /// A majority of the replicas in the coordinator's region.
    LocalQuorum,
    /// A majority of the replicas in every region.
    EachQuorum,
}

/// How a node of a leader-based protocol answers a read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReadMode {
    /// As an entry in the log.
    Log,
    /// After a quorum confirms the leader (Ongaro's dissertation, §6.4).
    #[default]
    ReadIndex,
    /// Immediately while the leader holds a lease (§6.4.1), and otherwise as `ReadIndex`.
    Lease,
    /// Immediately, from the state of whichever node is asked. Not linearizable.
    Local,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// A put, delete or cas took effect.
    Written,
    Read(Option<Value>),
    /// A read found two or more concurrent versions.
    Siblings(Vec<Option<Value>>),
    /// A cas found this value instead of the expected one.
    Mismatch(Option<Value>),
    /// The operation certainly had no effect, and never will.
    Failed(Reason),
    /// The operation may take effect at any later time, or never.
    Unknown(Reason),
}

/// Why an operation did not succeed.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error,
)]
pub enum Reason {
    #[error("deadline passed")]
    Deadline,
    #[error("connection lost")]
    Disconnected,
    #[error("no leader")]
    NoLeader,
    #[error("too few replicas answered")]
    Unavailable,
    #[error("overloaded")]
    Overloaded,
    #[error("session expired")]
    SessionExpired,
    #[error("cas needs consensus")]
    NeedsConsensus,
    #[error("server error")]
    Server,
}
