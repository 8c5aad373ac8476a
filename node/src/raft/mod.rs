//! Raft, with a key-value state machine and its client.

mod config;

pub use config::{Config, ReadMode};
