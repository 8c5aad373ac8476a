//! The systems that quorumbox measures. Each has a folder here and a line in the registry, and no
//! other crate asks which system it has.

mod adapter;
mod definition;
mod dice;
mod etcd;
mod kind;
pub mod leaderless;
mod mongodb;
mod postgres;
mod programs;
mod valkey;
mod zookeeper;

pub mod raft;
mod registry;
pub mod server;

pub use adapter::Declared;
pub use definition::{Context, Definition, Draw, Drawn, ElectionDefaults};
pub use dice::Dice;
pub use kind::SystemKind;
pub use programs::Programs;
pub use registry::{all, default, kind_of, register, stored};
