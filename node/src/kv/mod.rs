//! The key-value state machine that a consensus protocol replicates, with the client sessions that
//! make a retried write apply once. It knows nothing of logs or leaders.

mod machine;
mod map;
mod sessions;

use serde::{Deserialize, Serialize};

pub(crate) use machine::{Applied, Machine, SnapshotPart};
pub(crate) use map::mix;

use crate::{ClientId, Index, Key, Operation};

/// A client's operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    pub request_id: RequestId,
    /// An index that was applied before any copy of this proposal could enter a log.
    pub sent_after: Index,
    pub key: Key,
    pub operation: Operation,
}

/// Identifies one operation across its retries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId {
    pub session: SessionId,
    pub sequence: u64,
}

/// A client has one session for each operation that it has in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SessionId {
    pub client: ClientId,
    pub slot: u32,
}
