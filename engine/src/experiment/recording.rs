//! The cell's workload and fault schedule: a warm-up, the recording time, and a cool-down.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use quorumbox_model::cell::{Fault, Target};
use quorumbox_model::results::ClusterEvent;
use quorumbox_node::Time;

use super::context::Context;
use super::converge::Converge;
use super::generator::Mix;
use super::inject::ActiveFault;
use super::observations::InjectedFault;
use super::order::{Milestone, Order};
use super::overload::{self, OverloadDetector};
use super::view::CatchUp;

/// A generator that is still behind this long after the end is stopped, which makes the cell
/// untrusted.
const MAX_GENERATOR_LAG: Duration = Duration::from_secs(1);

pub(super) struct Recording {
    began: Time,
    window: Range<Time>,
    phase: RecordingPhase,
    /// Index of the next fault to inject.
    next_fault: usize,
    /// Indexes of the due faults that target the next candidate. Each election triggers one.
    awaiting_candidate: VecDeque<usize>,
    active_faults: Vec<TimedFault>,
    recovery: Option<Recovery>,
    detector: OverloadDetector,
    /// Whether the warm-up was extended.
    postponed: bool,
}

/// Lasts from the latest healing until the replicas have caught up, or another fault starts.
struct Recovery {
    healed: Time,
    catch_up: CatchUp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RecordingPhase {
    WarmUp,
    Record,
    /// Load and faults go on until every recorded operation has ended, so that the last ones meet
    /// the same cluster as the rest.
    CoolDown,
}

struct TimedFault {
    active: ActiveFault,
    until: Time,
    /// Its index in `Observations::faults`.
    position: usize,
}

impl Recording {
    pub(super) fn new(cx: &mut Context<'_>) -> Self {
        let workload = &cx.cell.workload;
        let start = cx.now + workload.warmup;
        cx.load.start(cx.now, workload.load, Mix::Workload);
        cx.orders.push(Order::Reached(Milestone::Load));
        let mut recording = Self {
            began: cx.now,
            window: Range::default(),
            phase: RecordingPhase::WarmUp,
            next_fault: 0,
            awaiting_candidate: VecDeque::new(),
            active_faults: Vec::new(),
            recovery: None,
            detector: OverloadDetector::new(cx),
            postponed: false,
        };
        recording.set_window(start..start + workload.duration, cx);
        recording
    }

    fn set_window(&mut self, window: Range<Time>, cx: &mut Context<'_>) {
        cx.observed.recording = window.clone();
        cx.load.set_window(window.clone());
        self.window = window;
    }

    pub(super) fn progress(&self, cx: &Context<'_>) -> f64 {
        (cx.now - self.began).div_duration_f64(self.window.end - self.began).min(1.0)
    }

    pub(super) fn advance(&mut self, cx: &mut Context<'_>) -> Option<Converge> {
        if self.detector.finds_overload(cx) {
            self.cut_short(cx);
        }
        if self.phase == RecordingPhase::WarmUp {
            self.warm_up(cx)?;
            self.phase = RecordingPhase::Record;
            cx.observed.leader = cx.view.leader();
            cx.observed.events.push((self.window.start, ClusterEvent::RecordingStarted));
            cx.orders.push(Order::Reached(Milestone::MeasuringStarts));
        }
        self.follow_schedule(cx);
        self.watch_recovery(cx);
        if self.phase == RecordingPhase::Record {
            cx.due(self.window.end).then_some(())?;
            self.phase = RecordingPhase::CoolDown;
            cx.observed.events.push((self.window.end, ClusterEvent::RecordingEnded));
        }
        if cx.due(self.window.end + MAX_GENERATOR_LAG) && cx.load.deadline() < self.window.end {
            cx.observed.unreached = self.window.end - cx.load.deadline().max(self.window.start);
            cx.load.stop();
        }
        let ended = cx.load.deadline() >= self.window.end && cx.load.in_flight_from_window() == 0;
        (ended && !self.detector.is_undecided(self.window.end, cx)
            || overload::has_cooled_down(self.window.end, cx))
        .then(|| self.finish(cx))
    }

    /// Extends the warm-up while a queue is undecided, or the queue would be blamed on the faults.
    fn warm_up(&mut self, cx: &mut Context<'_>) -> Option<()> {
        cx.due(self.window.start).then_some(())?;
        let planned = self.began + cx.cell.workload.warmup;
        if !cx.cell.faults.is_empty() && self.detector.is_undecided(planned, cx) {
            self.postponed = true;
            return None;
        }
        if self.postponed {
            self.set_window(cx.now..cx.now + (self.window.end - self.window.start), cx);
        }
        Some(())
    }

    fn cut_short(&mut self, cx: &mut Context<'_>) {
        let Range { start, end } = self.window;
        let start = match self.phase {
            RecordingPhase::WarmUp => start.min(self.began + overload::WARMUP).max(cx.now),
            RecordingPhase::Record | RecordingPhase::CoolDown => start,
        };
        let longest = (cx.now - start.min(cx.now)).max(overload::RECORDING);
        self.set_window(start..start + (end - self.window.start).min(longest), cx);
    }

    fn follow_schedule(&mut self, cx: &mut Context<'_>) {
        // Healing comes first, so that a fault can start at the moment when another ends.
        while let Some(position) = self.active_faults.iter().position(|fault| cx.due(fault.until)) {
            let fault = self.active_faults.remove(position);
            self.heal(fault, cx);
        }
        while let Some(fault) = cx.cell.faults.get(self.next_fault)
            && (cx.observed.overload.is_none() || self.window.start + fault.at < self.window.end)
            && cx.due(self.window.start + fault.at)
        {
            if fault.action.targets().contains(&Target::NextCandidate) {
                self.awaiting_candidate.push_back(self.next_fault);
            } else {
                self.inject(fault, self.window.start + fault.at, cx);
            }
            self.next_fault += 1;
        }
        if cx.candidate.is_some()
            && cx.now < self.window.end
            && let Some(position) = self.awaiting_candidate.pop_front()
        {
            self.inject(&cx.cell.faults[position], cx.now, cx);
        }
    }

    fn inject(&mut self, fault: &Fault, due: Time, cx: &mut Context<'_>) {
        cx.orders.push(Order::Reached(Milestone::Fault));
        let Some(active) = cx.inject(&fault.action) else {
            return cx.observed.remark(format!(
                "The fault at {:?} was left out: no node had the role that it aims at.",
                fault.at
            ));
        };
        let position = cx.observed.faults.len();
        let (what, during) = (active.what.clone(), cx.now..cx.now);
        cx.observed.faults.push(InjectedFault { what, during, caught_up_after: None });
        if !fault.action.is_permanent() {
            // A fault that lasts to the end of the recording stays active through the cool-down.
            let end = fault.lasting.map(|lasting| due + lasting);
            let until = end.filter(|&end| end < self.window.end).unwrap_or(Time::NEVER);
            cx.due(until);
            self.active_faults.push(TimedFault { active, until, position });
            (self.recovery, cx.observed.converged_after) = (None, None);
        }
    }

    fn heal(&mut self, fault: TimedFault, cx: &mut Context<'_>) {
        cx.observed.faults[fault.position].during.end = cx.now;
        cx.heal(fault.active);
        cx.view.clear_statuses();
        self.recovery = Some(Recovery { healed: cx.now, catch_up: CatchUp::default() });
    }

    /// Replicas with no log have no position to compare while writes keep coming, so their
    /// recovery is timed only from a fault that lasts to the end.
    fn watch_recovery(&mut self, cx: &mut Context<'_>) {
        let Some(Recovery { healed, catch_up }) = &mut self.recovery else { return };
        if !cx.system.has_leader() {
            self.recovery = None;
            return;
        }
        cx.poll_statuses();
        if catch_up.reached(&cx.view, cx.members.all()) {
            let after = Some(cx.now - *healed);
            let faults = cx.observed.faults.iter_mut();
            let ended = faults.filter(|it| it.during.end == *healed && !it.during.is_empty());
            ended.for_each(|fault| fault.caught_up_after = after);
            cx.observed.converged_after = after.filter(|_| self.active_faults.is_empty());
            self.recovery = None;
        }
    }

    fn finish(&mut self, cx: &mut Context<'_>) -> Converge {
        cx.orders.push(Order::Reached(Milestone::MeasuringEnds));
        cx.load.stop();
        if !self.awaiting_candidate.is_empty() {
            cx.observed
                .remark("A fault was left out: it aims at the next candidate, and nobody stood.");
        }
        if cx.observed.overload.is_some() && self.next_fault < cx.cell.faults.len() {
            cx.observed.remark("Faults were left out: the recording ended before their time.");
        }
        while let Some(fault) = self.active_faults.pop() {
            self.heal(fault, cx);
        }
        Converge::new(cx, self.recovery.as_ref().map(|recovery| recovery.healed))
    }
}
