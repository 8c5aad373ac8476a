//! Scripted traces of small clusters, named after the claims that they check.

mod client;
mod elections;
mod membership;
#[cfg(feature = "planted-bugs")]
mod planted;
mod random;
mod reads;
mod replication;
mod setup;
mod snapshots;
