//! A cluster in a box.
//!
//! Data flows one way: a profile resolves to cells, each cell is run as experiments by the live
//! driver or the simulator, the results go to a folder, and a report reads that folder.

#[warn(clippy::disallowed_methods, clippy::iter_over_hash_type)]
pub mod builtin;
pub mod cell;
pub mod cli;
pub mod etcd;
pub mod exit;
#[warn(clippy::disallowed_methods, clippy::iter_over_hash_type)]
pub mod experiment;
pub mod external;
pub mod foreign;
pub mod kept;
pub mod live;
pub mod placement;
pub mod predict;
pub mod profile;
pub mod report;
pub mod results;
pub mod run;
#[warn(clippy::disallowed_methods, clippy::iter_over_hash_type)]
pub mod sim;
#[warn(clippy::disallowed_methods, clippy::iter_over_hash_type)]
pub mod torture;
