//! A Dynamo-style store: any node or client coordinates a request over a key's replicas.
//!
//! A key's state is an [`Object`], and objects merge to the same result in any order. Writes, read
//! repair, hints and anti-entropy therefore all just send objects to be merged.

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

/// The most data in one message of hints or of anti-entropy.
const MAX_BULK_BYTES: usize = 1 << 20;
