//! Splits a recording into segments wherever a fault starts or heals, and finds control periods for
//! them.

use std::ops::Range;

use quorumbox_node::Time;

use super::Recording;
use super::attribution::{SIMULTANEOUS, Schedule};

/// Bounds the segments examined for each fault, and the controls tried on each side of a segment.
const MAX_SEGMENTS: usize = 16;

pub(super) struct Segment {
    pub(super) during: Range<Time>,
    /// In order. A change that is never undone stays in force.
    pub(super) faults: Vec<usize>,
}

/// The first begins in the warm-up, and has no fault.
pub(super) struct Segments<'a> {
    pub(super) all: Vec<Segment>,
    schedule: &'a Schedule,
}

/// A period to compare a segment with.
pub(super) struct Control {
    pub(super) during: Range<Time>,
    /// Whether it follows a fault's start or healing, whose backlog may linger in it.
    pub(super) follows_a_change: bool,
    /// The other faults that it lacks too.
    pub(super) lacks: Vec<usize>,
}

impl<'a> Segments<'a> {
    pub(super) fn new(schedule: &'a Schedule, recording: &Recording<'_>) -> Self {
        let spans = schedule.faults.iter().zip(&schedule.heals);
        let spans: Vec<_> =
            spans.map(|(it, &heals)| it.start..if heals { it.end } else { Time::NEVER }).collect();
        let mut cuts: Vec<_> = spans.iter().flat_map(|span| [span.start, span.end]).collect();
        cuts.retain(|&cut| cut < recording.window.end);
        cuts.sort_unstable();
        cuts.dedup_by(|later, earlier| *later - *earlier < SIMULTANEOUS);
        cuts.push(recording.window.end);
        let healthy = Segment { during: recording.steady_from()..cuts[0], faults: Vec::new() };
        let segment = |&[start, end]: &[Time; 2]| {
            let in_force = |&fault: &usize| spans[fault].contains(&(start + SIMULTANEOUS));
            Segment { during: start..end, faults: (0..spans.len()).filter(in_force).collect() }
        };
        Self {
            all: [healthy].into_iter().chain(cuts.array_windows().map(segment)).collect(),
            schedule,
        }
    }

    /// The indexes of the first [`MAX_SEGMENTS`] segments in which a fault is active.
    pub(super) fn under(&self, fault: usize) -> Range<usize> {
        let start = self.schedule.faults[fault].start;
        let first = self.all.partition_point(|it| it.during.start + SIMULTANEOUS <= start).max(1);
        let own = self.all[first..].iter().take_while(|it| it.faults.contains(&fault));
        first..first + own.take(MAX_SEGMENTS).count()
    }

    /// The part of a segment that shows its steady state: after its last election, and in its later
    /// half if it began with a change.
    pub(super) fn steady(&self, position: usize) -> Range<Time> {
        let Range { start, end } = self.all[position].during;
        let start = if position == 0 { start } else { start + (end - start) / 2 };
        self.schedule.elections_in(&(start..end)).last().copied().unwrap_or(start)..end
    }

    /// The periods without `fault` that can be controls for `measured`, a part of the segment at
    /// `position`. Those that lack the fewest other faults come first, then earlier ones, nearest
    /// first. Only the fault's `own` elections may separate it from an earlier control, and none
    /// from a later one.
    pub(super) fn controls(
        &self,
        fault: usize,
        position: usize,
        measured: &Range<Time>,
        own: &[Time],
    ) -> Vec<Control> {
        let faults = &self.all[position].faults;
        let earlier = (1..position).rev().take(MAX_SEGMENTS).chain([0]);
        let later = (position + 1..self.all.len()).take(MAX_SEGMENTS);
        let control = |other: usize| {
            let (theirs, during) = (&self.all[other].faults, self.steady(other));
            let middle = measured.start + (measured.end - measured.start) / 2;
            let is_comparable = theirs.iter().all(|it| *it != fault && faults.contains(it))
                && match other < position {
                    true => self.has_only(own, during.start, measured.end),
                    false => self.has_only(&[], middle, during.end),
                };
            let lacks = faults.iter().copied().filter(|it| *it != fault && !theirs.contains(it));
            let (follows_a_change, lacks) = (other > 0, lacks.collect());
            is_comparable.then_some(Control { during, follows_a_change, lacks })
        };
        let mut controls: Vec<_> = earlier.chain(later).filter_map(control).collect();
        controls.sort_by_key(|control| control.lacks.len());
        controls
    }

    /// Whether every election after `start` and before `end` is one of these.
    pub(super) fn has_only(&self, these: &[Time], start: Time, end: Time) -> bool {
        let between = self.schedule.elections_in(&(start..end));
        between.iter().all(|won| *won == start || these.contains(won))
    }

    /// The nearest segments before and after a fault in which no temporary fault is active. `None`
    /// if another permanent change lies between them.
    pub(super) fn healthy_around(&self, fault: usize) -> Option<[usize; 2]> {
        let is_healthy =
            |&it: &usize| self.all[it].faults.iter().all(|&it| !self.schedule.heals[it]);
        let first = self.under(fault).start.min(self.all.len());
        let (before, after) =
            ((0..first).rfind(is_healthy)?, (first..self.all.len()).find(is_healthy)?);
        let others = self.all[after].faults.iter().filter(|&&other| other != fault);
        others.eq(&self.all[before].faults).then_some([before, after])
    }
}
