//! The systems that quorumbox measures. Each has a folder here and a line in the registry, and no
//! other crate asks which system it has.

mod adapter;
mod declared;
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

pub use adapter::{read_declared, recipe_system};
pub use declared::Declared;
pub use definition::{Context, Definition, Draw, Drawn, ElectionDefaults};
pub use dice::Dice;
pub use kind::SystemKind;
pub use programs::Programs;
pub use registry::{all, default, kind_of, register, stored};

/// Whether a registered system has this name, which a recipe then cannot take.
fn is_system_name(name: &str) -> bool {
    all().iter().any(|kind| quorumbox_model::settings::same_word(kind.name(), name))
}
