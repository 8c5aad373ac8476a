//! Cuts a failing scenario down to the faults that matter.

use rayon::prelude::*;

use super::scenario::Scenario;
use super::verdict::Check;

/// A scenario that fails the same check, and from which no single fault can be removed. Its load is
/// cut as short as the failure allows.
pub fn shrink(mut scenario: Scenario, check: Check) -> Scenario {
    let fails = |candidate: &Scenario| candidate.run().failure.is_some_and(|it| it.check == check);
    let mut span = scenario.cell.faults.len();
    // Delta debugging (Zeller and Hildebrandt): drop long stretches while that works, then shorter.
    while span > 0 {
        let starts = (0..scenario.cell.faults.len()).into_par_iter().step_by(span).rev();
        match starts.map(|start| without(&scenario, start, span)).find_first(fails) {
            Some(smaller) => scenario = smaller,
            None => span /= 2,
        }
    }
    let eighths = (1..8).into_par_iter().map(|eighths| ending_early(&scenario, eighths));
    eighths.find_first(fails).unwrap_or(scenario)
}

fn without(scenario: &Scenario, start: usize, span: usize) -> Scenario {
    let mut smaller = scenario.clone();
    let faults = &mut smaller.cell.faults;
    faults.drain(start..faults.len().min(start + span));
    smaller
}

/// Keeps this many eighths of the time after the last fault starts.
fn ending_early(scenario: &Scenario, eighths: u32) -> Scenario {
    let mut shorter = scenario.clone();
    let last = scenario.cell.faults.last().map(|fault| fault.at).unwrap_or_default();
    let duration = &mut shorter.cell.workload.duration;
    *duration = last + duration.saturating_sub(last) * eighths / 8;
    shorter
}
