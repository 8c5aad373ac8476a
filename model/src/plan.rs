//! The cells of a run, each with its system.

use std::sync::Arc;

use crate::cell::Cell;
use crate::results::{Availabilities, Expectation, Published};
use crate::system::System;

/// All that a run will do.
#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    pub description: Option<String>,
    /// Where the round trips come from.
    pub sources: Vec<String>,
    /// The keys that the profile sweeps.
    pub swept: Vec<String>,
    pub seed: u64,
    /// A profile with every value spelled out, which gives the same cells.
    pub resolved_yaml: String,
    /// By case, then swept value, system, size or placement, and leader. Never empty.
    pub cells: Vec<PlannedCell>,
}

#[derive(Clone, Debug)]
pub struct PlannedCell {
    pub cell: Cell,
    pub system: Arc<dyn System>,
    pub expectations: Vec<Expectation>,
    pub published: Option<Published>,
    pub availabilities: Availabilities,
}
