//! The replication protocols, the process that runs them, and their clients.
//!
//! A [`Protocol`] and its [`Client`] are pure state machines: they take the time and incoming
//! messages, and return effects. Only a driver touches clocks, sockets and files, so real processes
//! and the simulator run the same code.

#![warn(clippy::disallowed_methods, clippy::iter_over_hash_type)]

pub mod client;
pub mod host;
pub mod kv;
pub mod leaderless;
#[allow(clippy::disallowed_methods, reason = "it is the driver")]
pub mod live;
pub mod raft;
pub mod storage;
pub mod wire;

mod control;
mod ids;
mod operation;
mod protocol;
mod quorum;
mod time;

pub use client::{Client, ClientContext, ClientPolicy};
pub use control::{Command, Digest, Event, Members, Role, Status};
pub use ids::{Address, ClientId, Index, NodeId, OpId, Term};
pub use operation::{Consistency, Key, Operation, Outcome, ReadMode, Reason, Request, Value};
pub use protocol::{Checkpoint, Context, Effect, Lsn, Protocol, ReplayError, Traffic};
pub use quorum::Quorum;
pub use time::Time;

/// The only random generator used. Its output for a seed is the same on every platform and version.
pub type Rng = rand::rngs::Xoshiro256PlusPlus;
