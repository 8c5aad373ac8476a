//! Derives the rates and warm-ups that a profile omits from what its cells can sustain.

use std::time::Duration;

use quorumbox_model::cell::{Arrivals, Cell, Failover, Load, Workload};
use quorumbox_model::ideal::{Quantiles, round_rate};
use quorumbox_model::plan::PlannedCell;
use quorumbox_model::predict;
use quorumbox_model::settings::{Checked, Either, ensure, limits};
use quorumbox_model::system::System;
use quorumbox_systems::kind_of;

use super::syntax::Profile;

pub(super) const DEFAULT_RATE: f64 = 500.0;
/// With a real server in the run, the default recording is long enough for this many operations,
/// which give a p99.
const SERVER_OPERATIONS: f64 = 1100.0;
/// A TCP window that takes longer to settle sees so few losses that they hardly affect the results.
const LONGEST_WARMUP: Duration = Duration::from_secs(30);

/// Which of a cell's values the profile omits, so that they must be derived.
#[derive(Clone, Copy)]
pub(super) struct Omitted {
    /// Whether the profile itself gives no rate, though an earlier run may have derived one.
    default_rate: bool,
    rate: bool,
    duration: bool,
    warmup: bool,
    failover_rate: bool,
}

impl Omitted {
    /// `pinned` is the `written` profile with the values that an earlier run derived, if any.
    pub(super) fn in_profile(written: &Profile, pinned: Option<&Profile>) -> Self {
        let lacks_rate = |it: &Profile| it.workload.as_ref().is_none_or(|w| w.rate.is_none());
        let profile = pinned.unwrap_or(written);
        Self {
            default_rate: lacks_rate(written),
            rate: lacks_rate(profile),
            duration: profile.workload.as_ref().is_none_or(|workload| workload.duration.is_none()),
            warmup: profile.workload.as_ref().is_none_or(|workload| workload.warmup.is_none()),
            failover_rate: matches!(&profile.failover, Some(Either::Full(it)) if it.rate.is_none()),
        }
    }
}

/// Cells that are compared need the same load, so the weakest of them sets the rates of all.
pub(super) fn fit(cells: &mut [(PlannedCell, Omitted)], quantiles: &mut Quantiles) {
    let server_rates =
        cells.iter().filter_map(|(planned, _)| kind_of(&*planned.system).server_rate);
    let server_rate = server_rates.reduce(f64::min);
    let usual_rate = server_rate.unwrap_or(DEFAULT_RATE);
    // Faults have already been scheduled within the usual duration.
    let lengthen = server_rate.is_some()
        && cells
            .iter()
            .all(|(it, omitted)| omitted.rate && omitted.duration && it.cell.faults.is_empty());
    let (mut rate, mut trial_rate) = (usual_rate, DEFAULT_RATE);
    for (PlannedCell { cell, system, .. }, omitted) in &*cells {
        if omitted.rate {
            rate = rate.min(round_rate(comfortable_rate(cell, &**system, quantiles)));
        } else if omitted.default_rate {
            rate = rate.min(cell.workload.rate().unwrap_or(DEFAULT_RATE));
        }
        if let Some(failover) = cell.failover.as_ref().filter(|_| omitted.failover_rate) {
            trial_rate =
                trial_rate.min(comfortable_trial_rate(cell, &**system, failover, quantiles));
        }
    }
    for (PlannedCell { cell, system, .. }, omitted) in cells {
        if let Load::Open { per_second, .. } = &mut cell.workload.load {
            *per_second = if omitted.rate { rate } else { *per_second };
            cell.workload.rate_lowered = omitted.default_rate && *per_second < usual_rate;
        }
        if lengthen {
            cell.workload.duration =
                Duration::from_secs((SERVER_OPERATIONS / usual_rate).ceil() as u64);
        }
        if let Some(failover) = cell.failover.as_mut().filter(|_| omitted.failover_rate) {
            failover.per_second = failover.per_second.min(trial_rate);
        }
        if omitted.warmup {
            cell.workload.warmup =
                cell.workload.warmup.max(settling_time(cell, &**system, quantiles));
        }
    }
}

fn comfortable_rate(cell: &Cell, system: &dyn System, quantiles: &mut Quantiles) -> f64 {
    predict::fit(cell, system, cell.leader, quantiles)
        .map_or(f64::INFINITY, |fit| fit.comfortable_rate)
}

/// In trials any node may lead, and every site that writes sends puts at the whole rate.
fn comfortable_trial_rate(
    cell: &Cell,
    system: &dyn System,
    failover: &Failover,
    quantiles: &mut Quantiles,
) -> f64 {
    let writing = cell.writing_sites();
    let sites = writing.len() as f64;
    let mut cell = Cell { leader: None, ..cell.clone() };
    for (position, site) in cell.topology.clients.iter_mut().enumerate() {
        (site.share, site.reads) = (f64::from(writing.contains(&position)) / sites, None);
    }
    cell.workload = Workload {
        load: Load::Open { per_second: failover.per_second * sites, arrivals: Arrivals::Even },
        reads: 0.0,
        cas: 0.0,
        deletes: 0.0,
        read_after_write: Vec::new(),
        ..cell.workload
    };
    round_rate(comfortable_rate(&cell, system, quantiles) / sites)
}

/// In whole seconds.
fn settling_time(cell: &Cell, system: &dyn System, quantiles: &mut Quantiles) -> Duration {
    let fit = predict::fit(cell, system, cell.leader, quantiles);
    let time = fit.map_or(Duration::ZERO, |fit| fit.settling_time.min(LONGEST_WARMUP));
    Duration::from_secs(time.as_secs_f64().round() as u64)
}

/// Refuses a load whose history, or whose operations in flight, could exhaust the host's memory.
pub(super) fn check_size(Cell { workload, client, .. }: &Cell) -> Checked<()> {
    let rate = workload.rate().unwrap_or_default();
    let (operations, most) = (rate * workload.duration.as_secs_f64(), limits::OPERATIONS);
    ensure!(
        operations <= most,
        at "duration",
        "{operations:.0} operations are past the limit of {most}; lower this or the rate"
    );
    let in_flight = match workload.load {
        Load::Closed { in_flight } => in_flight as f64,
        Load::Open { .. } => {
            rate * client.deadline.min(workload.warmup + workload.duration).as_secs_f64()
        }
    };
    let bytes = in_flight * workload.value_size as f64;
    let [held, most] = [bytes, limits::BYTES_IN_FLIGHT].map(|bytes| bytes / 1e9);
    ensure!(
        held <= most,
        at "value_size",
        "clients could hold {held:.1} GB of values at once, past the limit of {most} GB; \
         lower this, the load or client.deadline"
    );
    Ok(())
}
