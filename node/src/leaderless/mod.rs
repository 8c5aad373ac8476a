//! A Dynamo-style store: any node or client coordinates a request over a key's replicas.
//!
//! All that is known of a key is an [`Object`], and objects merge in any order to the same result.
//! So a write, a read repair, a hint and anti-entropy are each only a way to move one.

mod anti_entropy;
mod client;
mod config;
mod coordinator;
mod dedup;
mod hints;
mod message;
mod node;
mod object;
mod ring;
mod round;
mod router;
mod table;
mod validate;
mod version_vector;

pub use client::LeaderlessClient;
pub use config::{ClientConfig, Config, CoordinatorKind, Member, ReadRepair, Versions};
pub use message::{Message, Record};
pub use node::Leaderless;
pub use object::Object;
pub use ring::{ReplicaSet, Ring, quorums_overlap};
pub use validate::ConfigError;

/// How much of its data a node puts in one message of hints or of anti-entropy.
const MAX_BULK_BYTES: usize = 1 << 20;
