//! The leaderless store's messages, and the records that it stores.

use serde::{Deserialize, Serialize};

use super::anti_entropy::Comparison;
use super::object::Object;
use super::version_vector::VersionVector;
use crate::{Key, NodeId, Outcome, Request, Time};

/// Matches replicas' replies to one round of one coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RoundId(pub(super) u64);

/// A period in which a node remembers the writes that it has coordinated. A restart ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch(pub(super) u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    /// A client asks whether a node is up.
    Ping,
    /// The node's current epoch.
    Pong(Epoch),
    /// A client asks a node to coordinate.
    Request { serial: u64, epoch: Epoch, request: Request, context: VersionVector },
    /// `context` is what a write must carry to replace the values read.
    Response { serial: u64, outcome: Outcome, context: VersionVector },

    /// A coordinator asks a replica.
    Read { round_id: RoundId, key: Key },
    /// A background read repair has no `round_id`, and gets no reply.
    Write { round_id: Option<RoundId>, key: Key, object: Object, stand_in_for: Option<NodeId> },
    /// A replica answers a coordinator.
    Reply(RoundId, Reply),

    /// A coordinator asks a node to keep a write for a replica that missed it.
    Hint { target: NodeId, key: Key, object: Object },
    /// Hints, on their way to their target.
    Handoff(Vec<(Key, Object)>),
    /// The fingerprints of hints that are now durable at their target.
    HandedOff(Vec<(Key, u64)>),

    /// One step of anti-entropy.
    Compare(Box<Comparison>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Found(Object),
    Stored,
    /// The key has too many siblings, or a stand-in too many hints.
    Refused,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Record {
    /// An object was merged into the key.
    Merge(Key, Object),
    /// The key's tombstones passed their grace time.
    Purge(Key),
    /// An object was merged into the hint for `target`.
    Hint { target: NodeId, key: Key, object: Object, expires: Time },
    /// The hint was delivered, or expired.
    DropHint { target: NodeId, key: Key },
}
