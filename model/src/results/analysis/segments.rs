//! A recording cut at every fault's start and healing, and the search for a segment that shows how
//! another would have gone without a fault.

use std::ops::Range;

use quorumbox_node::Time;

use super::Recording;
use super::blame::{SAME_MOMENT, Schedule};

/// A fault is judged by at most this many of its segments, each against as many to either side.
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

/// A period to hold another against.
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
        cuts.dedup_by(|later, earlier| *later - *earlier < SAME_MOMENT);
        cuts.push(recording.window.end);
        let calm = Segment { during: recording.steady_from()..cuts[0], faults: Vec::new() };
        let segment = |&[start, end]: &[Time; 2]| {
            let in_force = |&fault: &usize| spans[fault].contains(&(start + SAME_MOMENT));
            Segment { during: start..end, faults: (0..spans.len()).filter(in_force).collect() }
        };
        Self {
            all: [calm].into_iter().chain(cuts.array_windows().map(segment)).collect(),
            schedule,
        }
    }

    /// The positions of the first few in which a fault is in force.
    pub(super) fn under(&self, fault: usize) -> Range<usize> {
        let start = self.schedule.faults[fault].start;
        let first = self.all.partition_point(|it| it.during.start + SAME_MOMENT <= start).max(1);
        let own = self.all[first..].iter().take_while(|it| it.faults.contains(&fault));
        first..first + own.take(MAX_SEGMENTS).count()
    }

    /// The part of a segment that shows its steady state: after its last election, and in its later
    /// half if it began with a change.
    pub(super) fn steady(&self, position: usize) -> Range<Time> {
        let Range { start, end } = self.all[position].during;
        let start = if position == 0 { start } else { start + (end - start) / 2 };
        let elections = super::within(&self.schedule.elections, &(start..end), |&won| won);
        elections.last().copied().unwrap_or(start)..end
    }

    /// The periods without `fault` that could stand in for `judged`, a part of the segment at
    /// `position`. Those that lack the fewest other faults come first, and of those the earlier
    /// and nearer. No election but the fault's `own` may lie between, nor any before a later one.
    pub(super) fn controls(
        &self,
        fault: usize,
        position: usize,
        judged: &Range<Time>,
        own: &[Time],
    ) -> Vec<Control> {
        let faults = &self.all[position].faults;
        let earlier = (1..position).rev().take(MAX_SEGMENTS).chain([0]);
        let later = (position + 1..self.all.len()).take(MAX_SEGMENTS);
        let control = |other: usize| {
            let (theirs, during) = (&self.all[other].faults, self.steady(other));
            let is_comparable = theirs.iter().all(|it| *it != fault && faults.contains(it))
                && match other < position {
                    true => self.has_only(own, during.start, judged.end),
                    false => self.has_only(
                        &[],
                        judged.start + (judged.end - judged.start) / 2,
                        during.end,
                    ),
                };
            let lacks = faults.iter().copied().filter(|it| *it != fault && !theirs.contains(it));
            is_comparable.then(|| Control {
                during,
                follows_a_change: other > 0,
                lacks: lacks.collect(),
            })
        };
        let mut controls: Vec<_> = earlier.chain(later).filter_map(control).collect();
        controls.sort_by_key(|control| control.lacks.len());
        controls
    }

    /// Whether every election after `start` and before `end` is one of these.
    pub(super) fn has_only(&self, these: &[Time], start: Time, end: Time) -> bool {
        let between = super::within(&self.schedule.elections, &(start..end), |&won| won);
        between.iter().all(|won| *won == start || these.contains(won))
    }

    /// The nearest segments before a fault and after it in which no fault that heals is in force,
    /// if the cluster was not changed for good in between.
    pub(super) fn calm_around(&self, fault: usize) -> Option<[usize; 2]> {
        let is_calm = |&it: &usize| self.all[it].faults.iter().all(|&it| !self.schedule.heals[it]);
        let first = self.under(fault).start.min(self.all.len());
        let (before, after) = ((0..first).rfind(is_calm)?, (first..self.all.len()).find(is_calm)?);
        let others = self.all[after].faults.iter().filter(|&&other| other != fault);
        others.eq(&self.all[before].faults).then_some([before, after])
    }
}
