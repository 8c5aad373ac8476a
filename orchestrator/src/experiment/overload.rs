//! Finds out whether a recording's load is more than the cluster can carry, and ends one that is.

use std::time::Duration;

use quorumbox_node::Time;

use super::backlog::Backlog;
use super::findings::{Convergence, Overload};
use super::rig::Rig;
use crate::cell::Cell;
use crate::predict::{Fit, Quantiles, unqueued_latencies};
use crate::results::Bottleneck;

// An overloaded cell has no steady state, so its phases last only long enough to show how it fares.
pub(super) const WARMUP: Duration = Duration::from_secs(6);
pub(super) const RECORDING: Duration = Duration::from_secs(4);
const COOL_DOWN: Duration = Duration::from_secs(10);
/// Near a limit a queue can be slow to start, while windows sink or values grow.
const LEAST_LOAD_NEAR_A_LIMIT: Duration = Duration::from_secs(20);

/// How long the load runs, up to the end of recording, in a cell that is known to be overloaded.
pub fn shortened(cell: &Cell) -> Duration {
    cell.workload.warmup.min(WARMUP) + cell.workload.duration.min(RECORDING)
}

pub(super) enum Watch {
    /// Arithmetic has settled it, and the recording has yet to be told.
    Predicted(Overload),
    /// The load goes on at least `until` then, whatever the length of the recording.
    Measuring { backlog: Backlog, near: Option<Bottleneck>, until: Time },
    /// There is nothing more to find out. From the first fault on, a backlog is that fault's effect.
    Over,
}

impl Watch {
    pub(super) fn new(rig: &mut Rig<'_>) -> Self {
        let (cell, leader) = (rig.cell, rig.view.leader().or(rig.cell.leader));
        let fit = cell
            .workload
            .ends_if_overloaded
            .then(|| Fit::of(cell, leader, &mut Quantiles::default()));
        match fit.flatten() {
            None => Self::Over,
            Some(Fit { overloaded: true, capacity: Some(capacity), .. }) => {
                Self::Predicted(Overload::Predicted(capacity))
            }
            Some(_) if is_often_down(cell) => Self::Over,
            Some(Fit { near, .. }) => {
                let backlog = Backlog::new(cell, &unqueued_latencies(cell, leader), near.is_some());
                let least = if near.is_some() { LEAST_LOAD_NEAR_A_LIMIT } else { Duration::ZERO };
                Self::Measuring { backlog, near, until: rig.now + least }
            }
        }
    }

    /// Call it every turn. It is true in one at most, which puts the overload among the findings.
    pub(super) fn finds_overload(&mut self, rig: &mut Rig<'_>) -> bool {
        let found = match self {
            Self::Over => return false,
            Self::Predicted(overload) => Some(overload.clone()),
            Self::Measuring { .. } if !rig.findings.faults.is_empty() => None,
            Self::Measuring { backlog, near, .. } => {
                let term = rig.view.highest_term();
                let served = rig.finished.iter().find_map(|ended| backlog.observe(ended, term));
                let Some(served) = served else { return false };
                Some(Overload::Measured { served, near: near.take() })
            }
        };
        (*self, rig.findings.overload) = (Self::Over, found);
        rig.findings.overload.is_some()
    }

    /// Whether the load should go on past `planned`, to see what becomes of a queue. That keeps the
    /// verdict from depending on the length of the run.
    pub(super) fn is_in_doubt(&self, planned: Time, rig: &mut Rig<'_>) -> bool {
        let Self::Measuring { backlog, until, .. } = self else { return false };
        let has_queue = backlog.is_in_doubt() && rig.load.in_flight() > 0;
        !rig.due(*until) || has_queue && !rig.due(planned.max(*until) + rig.patience() * 2)
    }
}

/// Whether bursts of loss keep some link down for so much of the time that a backlog is theirs, as
/// it would be a fault's. Operations then fail at any rate.
fn is_often_down(cell: &Cell) -> bool {
    let mut bursts = cell.topology.links.iter().flatten().filter_map(|link| link.burst);
    bursts.any(|burst| burst.lasting * 10 > burst.every)
}

/// Whether an overloaded cluster has had its time to end the operations that were due by `end`.
pub(super) fn has_cooled_down(end: Time, rig: &mut Rig<'_>) -> bool {
    rig.findings.overload.is_some() && rig.due(end + COOL_DOWN)
}

/// Ends the experiment with its backlog as it stands. Replicas cannot be compared before that has
/// drained, which may take many times as long as the load did.
pub(super) struct Abandon {
    give_up: Time,
}

impl Abandon {
    pub(super) fn new(rig: &mut Rig<'_>) -> Self {
        rig.view.forget_statuses();
        Self { give_up: rig.now + Duration::from_secs(1) }
    }

    /// It waits for a status from each node, which follows the node's readings for the self-check.
    pub(super) fn advance(&self, rig: &mut Rig<'_>) -> Option<()> {
        rig.survey();
        let have_answered = rig.view.running().all(|node| rig.view.status(node).is_some());
        (have_answered || rig.due(self.give_up)).then(|| abandon(rig))
    }
}

fn abandon(rig: &mut Rig<'_>) {
    let recorded = rig.load.in_flight_from_window();
    if recorded > 0 {
        rig.findings.remark(format!(
            "{recorded} operations were still waiting when the run ended, and count as errors."
        ));
    }
    rig.finished.extend(rig.load.abandon(rig.now));
    rig.findings.convergence = Convergence::NotCompared;
    rig.findings.remark(
        "The run did not wait for the backlog, so the replicas were not compared and the keys not \
         read back: a lost write could go unseen.",
    );
}
