//! The vocabulary of quorumbox: cells, the questions asked of a system, ideals, and results with
//! their folder. It starts nothing and names no system.

pub mod cell;
pub mod exit;
pub mod ideal;
pub mod plan;
pub mod predict;
pub mod results;
pub mod settings;
pub mod system;
