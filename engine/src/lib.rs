//! The experiment that a cluster is put through, and its two drivers: real processes, and a
//! simulation in virtual time.

#[warn(clippy::disallowed_methods, clippy::iter_over_hash_type)]
pub mod builtin;
#[warn(clippy::disallowed_methods, clippy::iter_over_hash_type)]
pub mod experiment;
pub mod live;
#[warn(clippy::disallowed_methods, clippy::iter_over_hash_type)]
pub mod sim;
