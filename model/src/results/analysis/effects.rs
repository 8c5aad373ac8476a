//! What each fault did to each site's writes and reads.
//!
//! If a stop is attributed to the fault, it stopped them. Otherwise each segment in which it is
//! active is compared with a control: the most similar period without that fault.

use std::ops::Range;
use std::time::Duration;

use quorumbox_node::Time;

use super::attribution::{
    AttributedStop, Attribution, CERTAIN_STOP, INJECTION_LAG, MIN_STOP, Schedule,
};
use super::contrast::{Contrast, Latencies, MIN_TO_AGREE, Noise};
use super::segments::{Control, Segments};
use super::stalls::Series;
use super::{Recording, Sample};
use crate::results::{Afterwards, Change, Effect, Impact, Shift, Slowdown, Stop, millis};

pub(super) struct Analysis<'a> {
    pub(super) recording: &'a Recording<'a>,
    pub(super) schedule: &'a Schedule,
    pub(super) segments: &'a Segments<'a>,
    pub(super) attribution: &'a Attribution,
    pub(super) series: &'a [Series<'a>],
    pub(super) noise: Noise,
    /// An overloaded cell slows and stops with no fault at all, so every fault's effect is unknown.
    pub(super) overloaded: bool,
}

/// A fault, with the stops and elections that are attributed to it.
struct Fault<'a> {
    position: usize,
    during: &'a Range<Time>,
    stops: Vec<&'a AttributedStop>,
    elections: Vec<Time>,
}

/// How one segment of a fault compares with its control.
struct SegmentResult {
    outcome: Outcome,
    measured: Range<Time>,
    /// The other faults in force, and those of them that the control lacks.
    others: Vec<usize>,
    confounders: Vec<usize>,
}

enum Outcome {
    Slower(Slowdown),
    NoSlower { faster: Option<Shift> },
    Unclear,
}

impl Analysis<'_> {
    /// By fault, then by series. A series with no operations has none.
    pub(super) fn impacts(&self) -> Vec<Vec<Option<Impact>>> {
        let mut stops_of = vec![Vec::new(); self.series.len()];
        self.attribution
            .stops
            .iter()
            .for_each(|it| stops_of[it.series].push(it.stall.during.clone()));
        let of_fault = |position| {
            let fault = &self.fault(position);
            let each = stops_of.iter().enumerate();
            let mut all: Vec<_> = each
                .map(|(series, stops)| {
                    FaultInSeries { analysis: self, fault, series, stops }.impact()
                })
                .collect();
            // A later change is not attributed to a fault that did nothing while it was active.
            let did_harm = all.iter().flatten().any(|(it, _)| it.change.effect() >= Effect::Slowed);
            if !did_harm && fault.elections.is_empty() {
                all.iter_mut().flatten().for_each(|(impact, _)| impact.afterwards = None);
            }
            all
        };
        let all: Vec<_> = (0..self.schedule.faults.len()).map(of_fault).collect();

        // A slowdown is also attributed to the other active faults that slow operations, and to
        // those that its control lacks unless they were found harmless.
        let share = |(series, found): (usize, &Option<(Impact, Vec<usize>)>)| {
            let (mut impact, confounders) = found.clone()?;
            let effect = |other: usize| all[other][series].as_ref().map(|it| it.0.change.effect());
            if impact.change.effect() == Effect::Slowed {
                impact.together_with.retain(|other| match effect(*other) {
                    Some(Effect::Slowed) => true,
                    Some(Effect::Unknown | Effect::Stopped) => confounders.contains(other),
                    Some(Effect::None) | None => false,
                });
            }
            Some(impact)
        };
        all.iter().map(|fault| fault.iter().enumerate().map(share).collect()).collect()
    }

    fn fault(&self, position: usize) -> Fault<'_> {
        let elections = self.schedule.elections.iter().zip(&self.attribution.elections);
        Fault {
            position,
            during: &self.schedule.faults[position],
            stops: self
                .attribution
                .stops
                .iter()
                .filter(|it| it.faults.contains(&position))
                .collect(),
            elections: elections.filter(|it| it.1.contains(&position)).map(|it| *it.0).collect(),
        }
    }

    fn since_start_ms(&self, moment: Time) -> f64 {
        millis(moment - self.recording.window.start)
    }
}

/// One fault and one series.
struct FaultInSeries<'a> {
    analysis: &'a Analysis<'a>,
    fault: &'a Fault<'a>,
    series: usize,
    /// All of the series' stops, whatever their cause.
    stops: &'a [Range<Time>],
}

impl FaultInSeries<'_> {
    fn series(&self) -> &Series<'_> {
        &self.analysis.series[self.series]
    }

    /// Also returns the confounders of a slowdown. `None` if the series has no operations.
    fn impact(&self) -> Option<(Impact, Vec<usize>)> {
        self.series().due_in(&self.analysis.recording.window).first()?;
        let unknown =
            Impact { change: Change::Unknown, together_with: Vec::new(), afterwards: None };
        if self.analysis.overloaded {
            return Some((unknown, Vec::new()));
        }
        if let Some(stopped) = self.stopped() {
            return Some((stopped, Vec::new()));
        }
        let afterwards = self.afterwards();
        Some(match self.change() {
            Some((change, SegmentResult { others, confounders, .. }))
                if change.effect() == Effect::Slowed =>
            {
                (Impact { change, together_with: others, afterwards }, confounders)
            }
            Some((change, _)) => (Impact { change, afterwards, ..unknown }, Vec::new()),
            None => (Impact { afterwards, ..unknown }, Vec::new()),
        })
    }

    fn stopped(&self) -> Option<Impact> {
        let Fault { position, during, stops, .. } = self.fault;
        let own = || stops.iter().filter(|stop| stop.series == self.series);
        let AttributedStop { stall, faults, .. } =
            own().max_by_key(|stop| (!stop.stall.resumed, stop.stall.length()))?;
        let recorded = stall.recorded(&self.analysis.recording.window);
        let mut due = self.series().due_in(&(during.start + INJECTION_LAG..during.end)).iter();
        let was_served = due.any(|op| self.series().succeeded(op) && op.complete < during.end);
        // A fault that lasts to the end of recording lasts through the cool-down too.
        let outlasts_it = stall.resumed && during.end >= self.analysis.recording.window.end;
        let stop = Stop {
            from_ms: self.analysis.since_start_ms(recorded.start),
            for_ms: millis(recorded.end - recorded.start),
            resumed: stall.resumed,
            throughout: !was_served && !outlasts_it && stall.during.start < during.end,
            times: own().count(),
        };
        Some(Impact {
            change: Change::Stopped(stop),
            together_with: faults.iter().copied().filter(|other| other != position).collect(),
            afterwards: self.afterwards().or_else(|| self.after_the_stop()),
        })
    }

    /// Compares the fault-free period after the fault with the one before it.
    fn afterwards(&self) -> Option<Afterwards> {
        let (segments, Fault { position, elections, .. }) = (self.analysis.segments, self.fault);
        let [before, after] = segments.healthy_around(*position)?.map(|it| segments.steady(it));
        segments.has_only(elections, before.start, after.end).then_some(())?;
        Contrast::of(self.latencies(&before), self.latencies(&after), self.analysis.noise)?
            .afterwards()
    }

    /// Compares the time after the stop with a control, for a last fault that lasts to the end.
    fn after_the_stop(&self) -> Option<Afterwards> {
        let (segments, Fault { position, elections, .. }) = (self.analysis.segments, self.fault);
        let last = segments.all.len() - 1;
        (segments.under(*position) == (last..last + 1)).then_some(())?;
        let after = segments.steady(last);
        let controls = segments.controls(*position, last, &after, elections);
        let exact = controls.iter().filter(|control| control.lacks.is_empty());
        exact.filter_map(|control| self.contrast(control, &after)).next()?.afterwards()
    }

    /// The operations due in a period, except those that a stop delayed.
    fn unstopped(&self, period: &Range<Time>) -> impl Iterator<Item = &Sample> {
        self.series().due_in(period).iter().copied().filter(|op| {
            let next = self.stops.partition_point(|stop| stop.end <= op.intended);
            self.stops.get(next).is_none_or(|stop| stop.start >= op.complete)
        })
    }

    /// An operation that is in flight as the next fault starts shows that fault's effect. Leaving
    /// out just those would favour the fast, so the period ends two usual latencies early.
    fn trimmed(&self, period: &Range<Time>) -> Range<Time> {
        let faults = &self.analysis.schedule.faults;
        let is_cut_short = faults.binary_search_by_key(&period.end, |fault| fault.start).is_ok();
        let margin =
            if is_cut_short { self.series().usual_before(period.end) * 2 } else { Duration::ZERO };
        period.start..Time::from(period.end - Time::from(margin))
    }

    fn latencies(&self, period: &Range<Time>) -> Latencies {
        self.unstopped(&self.trimmed(period)).collect()
    }

    /// A control that follows a change must be long enough for that change's backlog to be gone.
    fn contrast(&self, control: &Control, period: &Range<Time>) -> Option<Contrast> {
        let before = self.latencies(&control.during);
        let is_long =
            control.during.end - control.during.start >= self.analysis.schedule.settling / 2;
        (!control.follows_a_change || is_long).then_some(())?;
        Contrast::of(before, self.latencies(period), self.analysis.noise)
    }

    /// The fault's overall effect. A result whose control lacks only this fault takes precedence
    /// over one whose control lacks others too.
    fn change(&self) -> Option<(Change, SegmentResult)> {
        let (segments, position) = (self.analysis.segments, self.fault.position);
        let (mut results, mut partly) = (Vec::new(), false);
        for segment in segments.under(position) {
            let result = self.result(segment);
            let is_clear =
                matches!(result, Some(SegmentResult { outcome: Outcome::NoSlower { .. }, .. }));
            partly |= !is_clear
                && self.series().due_in(&segments.all[segment].during).len() >= MIN_TO_AGREE;
            results.extend(result);
            if !self.analysis.schedule.heals[position] && !results.is_empty() {
                break;
            }
        }
        let weight = |result: &SegmentResult| match (&result.outcome, result.confounders.is_empty())
        {
            (Outcome::Slower(_), true) => 0,
            (Outcome::Unclear, true) => 1,
            (Outcome::NoSlower { .. }, _) => 2,
            (Outcome::Slower(_), false) => 3,
            (Outcome::Unclear, false) => 4,
        };
        let result = results.into_iter().min_by_key(weight)?;
        let [from_ms, until_ms] =
            [result.measured.start, result.measured.end].map(|it| self.analysis.since_start_ms(it));
        let change = match result.outcome {
            Outcome::Slower(slowdown) => Change::Slowed(slowdown),
            Outcome::NoSlower { faster } if !self.was_idle() => Change::None {
                faster: faster.filter(|_| result.confounders.is_empty()),
                from_ms,
                until_ms,
                partly,
            },
            Outcome::NoSlower { .. } | Outcome::Unclear => Change::Unknown,
        };
        Some((change, result))
    }

    /// `None` if the segment has no control, or too few operations.
    fn result(&self, segment: usize) -> Option<SegmentResult> {
        let Analysis { schedule, segments, .. } = self.analysis;
        let Fault { position, elections, .. } = self.fault;
        let whole = &segments.all[segment];
        let won_during = schedule.elections_in(&whole.during).iter();
        let since = won_during.copied().rfind(|won| !elections.contains(won));
        let period = since.unwrap_or(whole.during.start)..whole.during.end;
        let controls = segments.controls(*position, segment, &period, elections);
        let (contrast, control) =
            controls.into_iter().find_map(|it| Some((self.contrast(&it, &period)?, it)))?;
        let measured = self.trimmed(&period);
        let outcome = match self.outcome(&contrast, &control, &measured) {
            Outcome::Slower(_) if self.is_backlog(&control, &period) => Outcome::Unclear,
            outcome => outcome,
        };
        let others = whole.faults.iter().copied().filter(|other| other != position).collect();
        Some(SegmentResult { outcome, measured, others, confounders: control.lacks })
    }

    fn outcome(&self, contrast: &Contrast, control: &Control, measured: &Range<Time>) -> Outcome {
        let [slow, very_slow] = contrast.limits();
        let waited_for_an_election = self.unstopped(measured).any(|op| {
            let was_waiting = |won: &Time| (op.intended..op.complete).contains(won);
            op.latency() > very_slow && self.fault.elections.iter().any(was_waiting)
        });
        if contrast.is_slower() || waited_for_an_election {
            return Outcome::Slower(Slowdown {
                from_ms: self.analysis.since_start_ms(measured.start),
                until_ms: self.analysis.since_start_ms(measured.end),
                median: contrast.medians().filter(|_| contrast.median_rose()),
                slow_share: contrast.after.share_over(slow),
                slow_over_ms: millis(slow),
                failed_share: contrast.after.failed_share(),
            });
        }
        let [usual, longest] =
            [&control.during, measured].map(|it| self.series().longest_stall_in(it));
        let stalled = longest >= MIN_STOP.max(usual * 2).min(CERTAIN_STOP);
        if stalled || !contrast.is_no_slower() {
            return Outcome::Unclear;
        }
        Outcome::NoSlower { faster: contrast.medians().filter(|_| contrast.median_clearly_fell()) }
    }

    /// Whether a slowdown may be the backlog of a fault that has just healed: in the period's
    /// second half it has gone or is shrinking.
    fn is_backlog(&self, control: &Control, period: &Range<Time>) -> bool {
        let Analysis { schedule, noise, .. } = self.analysis;
        let has_just_healed = |other: &Range<Time>| {
            (other.end..other.end + schedule.settling).contains(&period.start)
        };
        if schedule.healed(has_just_healed).is_empty() {
            return false;
        }
        let [middle, late] =
            [2, 3].map(|quarters| period.start + (period.end - period.start) * quarters / 4);
        let persists =
            self.contrast(control, &(middle..period.end)).is_some_and(|it| it.is_slower());
        let [third, fourth] = [middle..late, late..period.end].map(|it| self.latencies(&it));
        let trend = Contrast::of(third, fourth, *noise);
        !persists || trend.is_some_and(|it| it.median_clearly_fell())
    }

    /// Whether the series had no operation due in the first half of another series' stop, or of the
    /// wait for a new leader. It then cannot show that it would have been served.
    fn was_idle(&self) -> bool {
        let Fault { during, stops, elections, .. } = self.fault;
        let stops = stops.iter().map(|stop| stop.stall.during.clone());
        let mut trouble = stops.chain(elections.first().map(|&won| during.start..won));
        trouble.any(|Range { start, end }| {
            end - start >= MIN_STOP
                && self.series().due_in(&(start..start + (end - start) / 2)).is_empty()
        })
    }
}
