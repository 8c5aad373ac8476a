//! Profiles in, cells or errors out.

mod cells;
mod errors;
mod faults;
mod lines;
mod matrices;
mod mutations;
mod resolved;
mod roles;
mod sources;

use std::time::Duration;

use quorumbox_model::cell::Cell;
use quorumbox_model::plan::{Plan, PlannedCell};
use quorumbox_model::system::Elections;

use super::{Overrides, ProfileError, load_text};

const PLACES: &str = "\
regions: {east: [a, b], west: [a, b], europe: [a, b]}
network:
  links:
    - {between: [east, west], rtt: 62ms, jitter: 0.5ms, loss: 0.1%}
    - {between: [east, europe], rtt: 68ms}
    - {from: west, to: europe, delay: 60ms}
    - {from: europe, to: west, delay: 65ms}
";

fn setting(set: &[&str]) -> Overrides {
    Overrides {
        set: set.iter().map(|&setting| setting.to_owned()).collect(),
        ..Overrides::default()
    }
}

/// Loads `PLACES` followed by `more`.
fn try_plan(more: &str, overrides: &Overrides) -> Result<Plan, ProfileError> {
    load_text("test.yaml", &format!("{PLACES}{more}"), overrides)
}

#[track_caller]
fn plan(yaml: &str) -> Plan {
    load_text("test.yaml", yaml, &Overrides::default()).unwrap()
}

#[track_caller]
fn cells(more: &str) -> Vec<Cell> {
    try_plan(more, &Overrides::default())
        .unwrap()
        .cells
        .into_iter()
        .map(|planned| planned.cell)
        .collect()
}

#[track_caller]
fn cell(more: &str) -> Cell {
    cells(more).remove(0)
}

#[track_caller]
fn planned(more: &str) -> PlannedCell {
    try_plan(more, &Overrides::default()).unwrap().cells.remove(0)
}

fn elections(planned: &PlannedCell) -> Elections {
    planned.system.timeouts().elections.unwrap()
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
