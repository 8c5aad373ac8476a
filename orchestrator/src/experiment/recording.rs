//! The cell's workload and fault schedule: a warm-up, the recording time, and a cool-down.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use quorumbox_node::Time;

use super::converge::Converge;
use super::findings::Struck;
use super::generator::Mix;
use super::order::{Milestone, Order};
use super::overload::{self, Watch};
use super::rig::Rig;
use super::strike::Blow;
use super::view::CatchUp;
use crate::cell::{Fault, Target};
use crate::results::Happening;

/// A generator this far behind at the end is left behind. Its lateness makes the cell untrusted.
const LATEST_ARRIVAL: Duration = Duration::from_secs(1);

pub(super) struct Recording {
    began: Time,
    window: Range<Time>,
    phase: Phase,
    /// How many of the cell's faults have had their moment.
    faults_passed: usize,
    /// Those of them that wait for a candidate, by position. Each election springs one.
    ambushes: VecDeque<usize>,
    in_force: Vec<InForce>,
    recovery: Option<Recovery>,
    watch: Watch,
    /// Whether the warm-up has gone on past its time.
    postponed: bool,
}

/// Lasts from the latest healing until the replicas have caught up, or another fault starts.
struct Recovery {
    healed: Time,
    catch_up: CatchUp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    WarmUp,
    Record,
    /// Load and faults go on until every recorded operation has ended, so that the last ones meet
    /// the same cluster as the rest.
    CoolDown,
}

struct InForce {
    blow: Blow,
    until: Time,
    /// Its place in the findings.
    position: usize,
}

impl Recording {
    pub(super) fn new(rig: &mut Rig<'_>) -> Self {
        let workload = &rig.cell.workload;
        let start = rig.now + workload.warmup;
        rig.load.start(rig.now, workload.load, Mix::Workload);
        rig.orders.push(Order::Reached(Milestone::Load));
        let mut recording = Self {
            began: rig.now,
            window: Range::default(),
            phase: Phase::WarmUp,
            faults_passed: 0,
            ambushes: VecDeque::new(),
            in_force: Vec::new(),
            recovery: None,
            watch: Watch::new(rig),
            postponed: false,
        };
        recording.set_window(start..start + workload.duration, rig);
        recording
    }

    fn set_window(&mut self, window: Range<Time>, rig: &mut Rig<'_>) {
        rig.findings.recording = window.clone();
        rig.load.watch(window.clone());
        self.window = window;
    }

    pub(super) fn progress(&self, rig: &Rig<'_>) -> f64 {
        (rig.now - self.began).div_duration_f64(self.window.end - self.began).min(1.0)
    }

    pub(super) fn advance(&mut self, rig: &mut Rig<'_>) -> Option<Converge> {
        if self.watch.finds_overload(rig) {
            self.cut_short(rig);
        }
        if self.phase == Phase::WarmUp {
            self.warm_up(rig)?;
            self.phase = Phase::Record;
            rig.findings.leader = rig.view.leader();
            rig.findings.events.push((self.window.start, Happening::RecordingStarted));
            rig.orders.push(Order::Reached(Milestone::MeasuringStarts));
        }
        self.follow_schedule(rig);
        self.watch_recovery(rig);
        if self.phase == Phase::Record {
            rig.due(self.window.end).then_some(())?;
            self.phase = Phase::CoolDown;
            rig.findings.events.push((self.window.end, Happening::RecordingEnded));
        }
        if rig.due(self.window.end + LATEST_ARRIVAL) && rig.load.deadline() < self.window.end {
            rig.findings.unreached = self.window.end - rig.load.deadline().max(self.window.start);
            rig.load.stop();
        }
        let ended = rig.load.deadline() >= self.window.end && rig.load.in_flight_from_window() == 0;
        (ended && !self.watch.is_in_doubt(self.window.end, rig)
            || overload::has_cooled_down(self.window.end, rig))
        .then(|| self.finish(rig))
    }

    /// A queue that is in doubt must settle before the faults start, or it would be blamed on them.
    fn warm_up(&mut self, rig: &mut Rig<'_>) -> Option<()> {
        rig.due(self.window.start).then_some(())?;
        let planned = self.began + rig.cell.workload.warmup;
        if !rig.cell.faults.is_empty() && self.watch.is_in_doubt(planned, rig) {
            self.postponed = true;
            return None;
        }
        if self.postponed {
            self.set_window(rig.now..rig.now + (self.window.end - self.window.start), rig);
        }
        Some(())
    }

    fn cut_short(&mut self, rig: &mut Rig<'_>) {
        let Range { start, end } = self.window;
        let start = match self.phase {
            Phase::WarmUp => start.min(self.began + overload::WARMUP).max(rig.now),
            Phase::Record | Phase::CoolDown => start,
        };
        let longest = (rig.now - start.min(rig.now)).max(overload::RECORDING);
        self.set_window(start..start + (end - self.window.start).min(longest), rig);
    }

    fn follow_schedule(&mut self, rig: &mut Rig<'_>) {
        // Healing comes first, so that a fault can start at the moment when another ends.
        while let Some(position) = self.in_force.iter().position(|fault| rig.due(fault.until)) {
            let fault = self.in_force.remove(position);
            self.heal(fault, rig);
        }
        while let Some(fault) = rig.cell.faults.get(self.faults_passed)
            && (rig.findings.overload.is_none() || self.window.start + fault.at < self.window.end)
            && rig.due(self.window.start + fault.at)
        {
            if fault.action.targets().contains(&Target::NextCandidate) {
                self.ambushes.push_back(self.faults_passed);
            } else {
                self.strike(fault, self.window.start + fault.at, rig);
            }
            self.faults_passed += 1;
        }
        if rig.candidate.is_some()
            && rig.now < self.window.end
            && let Some(position) = self.ambushes.pop_front()
        {
            self.strike(&rig.cell.faults[position], rig.now, rig);
        }
    }

    fn strike(&mut self, fault: &Fault, due: Time, rig: &mut Rig<'_>) {
        rig.orders.push(Order::Reached(Milestone::Fault));
        let Some(blow) = rig.strike(&fault.action) else {
            return rig.findings.remark(format!(
                "The fault at {:?} was left out: no node had the role that it aims at.",
                fault.at
            ));
        };
        let position = rig.findings.faults.len();
        let (what, during) = (blow.what.clone(), rig.now..rig.now);
        rig.findings.faults.push(Struck { what, during, caught_up_after: None });
        if fault.action.is_undone() {
            // One that lasts to the end outlasts the cool-down too.
            let end = fault.lasting.map(|lasting| due + lasting);
            let until = end.filter(|&end| end < self.window.end).unwrap_or(Time::NEVER);
            rig.due(until);
            self.in_force.push(InForce { blow, until, position });
            (self.recovery, rig.findings.converged_after) = (None, None);
        } else {
            rig.world.end(blow.id);
        }
    }

    fn heal(&mut self, fault: InForce, rig: &mut Rig<'_>) {
        rig.findings.faults[fault.position].during.end = rig.now;
        rig.heal(fault.blow);
        rig.view.forget_statuses();
        self.recovery = Some(Recovery { healed: rig.now, catch_up: CatchUp::default() });
    }

    /// Replicas with no log have no position to compare while writes keep coming, so their
    /// recovery is timed only from a fault that lasts to the end.
    fn watch_recovery(&mut self, rig: &mut Rig<'_>) {
        let Some(Recovery { healed, catch_up }) = &mut self.recovery else { return };
        if !rig.cell.system.has_leader() {
            self.recovery = None;
            return;
        }
        rig.survey();
        if catch_up.reached(&rig.view, rig.members.all()) {
            let after = Some(rig.now - *healed);
            let faults = rig.findings.faults.iter_mut();
            let ended = faults.filter(|it| it.during.end == *healed && !it.during.is_empty());
            ended.for_each(|fault| fault.caught_up_after = after);
            rig.findings.converged_after = after.filter(|_| self.in_force.is_empty());
            self.recovery = None;
        }
    }

    fn finish(&mut self, rig: &mut Rig<'_>) -> Converge {
        rig.orders.push(Order::Reached(Milestone::MeasuringEnds));
        rig.load.stop();
        if !self.ambushes.is_empty() {
            rig.findings
                .remark("A fault was left out: it aims at the next candidate, and nobody stood.");
        }
        if rig.findings.overload.is_some() && self.faults_passed < rig.cell.faults.len() {
            rig.findings.remark("Faults were left out: the recording ended before their time.");
        }
        while let Some(fault) = self.in_force.pop() {
            self.heal(fault, rig);
        }
        Converge::new(rig, self.recovery.as_ref().map(|recovery| recovery.healed))
    }
}
