//! Detects that a recording's load exceeds the cluster's capacity, and ends the run early if so.

use std::time::Duration;

use quorumbox_model::cell::Cell;
use quorumbox_model::ideal::{Fit, Quantiles};
use quorumbox_model::predict::{fit, unqueued_latencies};
use quorumbox_model::results::Bottleneck;
use quorumbox_node::Time;

use super::backlog::Backlog;
use super::context::Context;
use super::observations::{Convergence, Overload};

// An overloaded cell has no steady state, so its phases are cut to these lengths.
pub(super) const WARMUP: Duration = Duration::from_secs(6);
pub(super) const RECORDING: Duration = Duration::from_secs(4);
const COOL_DOWN: Duration = Duration::from_secs(10);
/// Near a limit a queue can take a while to form, as TCP windows shrink or values grow.
const MIN_LOAD_TIME_NEAR_LIMIT: Duration = Duration::from_secs(20);

/// How long the load runs, up to the end of recording, in a cell that is known to be overloaded.
pub fn overloaded_duration(cell: &Cell) -> Duration {
    cell.workload.warmup.min(WARMUP) + cell.workload.duration.min(RECORDING)
}

pub(super) enum OverloadDetector {
    /// The capacity model predicts overload, which has not been reported yet.
    Predicted(Overload),
    /// The load runs at least until `until`, however short the recording is.
    Measuring { backlog: Backlog, near: Option<Bottleneck>, until: Time },
    /// Detection has ended. It ends at the first fault, which could itself cause a backlog.
    Over,
}

impl OverloadDetector {
    pub(super) fn new(cx: &mut Context<'_>) -> Self {
        let (cell, leader) = (cx.cell, cx.view.leader().or(cx.cell.leader));
        if !cell.workload.ends_if_overloaded || cell.workload.rate().is_none() {
            return Self::Over;
        }
        match fit(cell, cx.system, leader, &mut Quantiles::default()) {
            Some(Fit { overloaded: true, capacity: Some(capacity), .. }) => {
                Self::Predicted(Overload::Predicted(capacity))
            }
            _ if is_often_down(cell) => Self::Over,
            // A system whose capacity is unknown can still be seen to fall behind.
            fit => {
                let near = fit.and_then(|fit| fit.near);
                let ideals = unqueued_latencies(cell, cx.system, leader);
                let backlog = Backlog::new(cell, &ideals, near.is_some());
                let least = if near.is_some() { MIN_LOAD_TIME_NEAR_LIMIT } else { Duration::ZERO };
                Self::Measuring { backlog, near, until: cx.now + least }
            }
        }
    }

    /// Call it every turn. It returns true at most once, when it adds the overload to the
    /// observations.
    pub(super) fn finds_overload(&mut self, cx: &mut Context<'_>) -> bool {
        let found = match self {
            Self::Over => return false,
            Self::Predicted(overload) => Some(overload.clone()),
            Self::Measuring { .. } if !cx.observed.faults.is_empty() => None,
            Self::Measuring { backlog, near, .. } => {
                let term = cx.view.highest_term();
                let served = cx.completed.iter().find_map(|ended| backlog.observe(ended, term));
                let Some(served) = served else { return false };
                Some(Overload::Measured { served, near: near.take() })
            }
        };
        (*self, cx.observed.overload) = (Self::Over, found);
        cx.observed.overload.is_some()
    }

    /// Whether to extend the load past `planned` to see if a queue drains, so that the verdict does
    /// not depend on the length of the run.
    pub(super) fn is_undecided(&self, planned: Time, cx: &mut Context<'_>) -> bool {
        let Self::Measuring { backlog, until, .. } = self else { return false };
        let has_queue = backlog.is_undecided() && cx.load.in_flight() > 0;
        !cx.due(*until) || has_queue && !cx.due(planned.max(*until) + cx.recovery_limit() * 2)
    }
}

/// Whether loss bursts keep some link down so often that they explain a backlog. Operations then
/// fail however low the load is.
fn is_often_down(cell: &Cell) -> bool {
    let mut bursts = cell.topology.links.iter().flatten().filter_map(|link| link.burst);
    bursts.any(|burst| burst.lasting * 10 > burst.every)
}

/// Whether an overloaded cluster has used up its time to complete the operations due by `end`.
pub(super) fn has_cooled_down(end: Time, cx: &mut Context<'_>) -> bool {
    cx.observed.overload.is_some() && cx.due(end + COOL_DOWN)
}

/// Ends the experiment without draining the backlog, which could take many times as long as the
/// load did. The replicas therefore cannot be compared.
pub(super) struct Abandon {
    give_up: Time,
}

impl Abandon {
    pub(super) fn new(cx: &mut Context<'_>) -> Self {
        cx.view.clear_statuses();
        Self { give_up: cx.now + Duration::from_secs(1) }
    }

    /// Waits for a status from each node, since its readings for the self-check arrive before that.
    pub(super) fn advance(&self, cx: &mut Context<'_>) -> Option<()> {
        cx.poll_statuses();
        let have_answered = cx.view.running().all(|node| cx.view.status(node).is_some());
        (have_answered || cx.due(self.give_up)).then_some(())?;
        let recorded = cx.load.in_flight_from_window();
        if recorded > 0 {
            cx.observed.remark(format!(
                "{recorded} operations were still waiting when the run ended, and count as errors."
            ));
        }
        cx.completed.extend(cx.load.abandon(cx.now));
        cx.observed.convergence = Convergence::NotCompared;
        cx.observed.remark(
        "The run did not wait for the backlog, so the replicas were not compared and the keys not \
             read back: a lost write could go unseen.",
    );
        Some(())
    }
}
