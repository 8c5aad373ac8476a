//! What each fault did to each site's writes and reads.
//!
//! A fault that is blamed for a stop has stopped them. Otherwise each segment in which it is in
//! force is held against a control: a period as like it as can be found, but for that fault.

use std::ops::Range;
use std::time::Duration;

use quorumbox_node::Time;

use super::blame::{Blame, Blamed, INJECTION_LAG, MIN_STOP, SURE_STOP, Schedule};
use super::contrast::{Contrast, Latencies, MIN_TO_AGREE, Noise};
use super::segments::{Control, Segments};
use super::stalls::Series;
use super::{Recording, Sample};
use crate::results::{Afterwards, Change, Effect, Impact, Shift, Slowdown, Stop, millis};

pub(super) struct Judge<'a> {
    pub(super) recording: &'a Recording<'a>,
    pub(super) schedule: &'a Schedule,
    pub(super) segments: &'a Segments<'a>,
    pub(super) blame: &'a Blame,
    pub(super) series: &'a [Series<'a>],
    pub(super) noise: Noise,
    /// Operations then slow and stop with no fault at all, so no fault's effect can be told.
    pub(super) overloaded: bool,
}

/// A fault, with the stops and elections that are blamed on it.
struct Suspect<'a> {
    position: usize,
    during: &'a Range<Time>,
    stops: Vec<&'a Blamed>,
    elections: Vec<Time>,
}

/// How one segment of a fault compares with its control.
struct Finding {
    outcome: Outcome,
    judged: Range<Time>,
    /// The other faults in force, and those of them that the control lacks.
    others: Vec<usize>,
    confounders: Vec<usize>,
}

enum Outcome {
    Slower(Slowdown),
    NoSlower { faster: Option<Shift> },
    InDoubt,
}

impl Judge<'_> {
    /// By fault, then by series. A series with no operations has none.
    pub(super) fn impacts(&self) -> Vec<Vec<Option<Impact>>> {
        let mut stops_of = vec![Vec::new(); self.series.len()];
        self.blame.stops.iter().for_each(|it| stops_of[it.series].push(it.stall.during.clone()));
        let of_fault = |position| {
            let suspect = &self.suspect(position);
            let each = stops_of.iter().enumerate();
            let mut all: Vec<_> = each
                .map(|(series, stops)| Case { judge: self, suspect, series, stops }.impact())
                .collect();
            // A fault that did nothing while it lasted has left nothing behind.
            let did_harm = all.iter().flatten().any(|(it, _)| it.change.effect() >= Effect::Slowed);
            if !did_harm && suspect.elections.is_empty() {
                all.iter_mut().flatten().for_each(|(impact, _)| impact.afterwards = None);
            }
            all
        };
        let all: Vec<_> = (0..self.schedule.faults.len()).map(of_fault).collect();

        // A slowdown is shared with the other faults in force that slow operations too, and with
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

    fn suspect(&self, position: usize) -> Suspect<'_> {
        let elections = self.schedule.elections.iter().zip(&self.blame.elections);
        Suspect {
            position,
            during: &self.schedule.faults[position],
            stops: self.blame.stops.iter().filter(|it| it.faults.contains(&position)).collect(),
            elections: elections.filter(|it| it.1.contains(&position)).map(|it| *it.0).collect(),
        }
    }

    fn since_start_ms(&self, moment: Time) -> f64 {
        millis(moment - self.recording.window.start)
    }
}

/// One fault and one series.
struct Case<'a> {
    judge: &'a Judge<'a>,
    suspect: &'a Suspect<'a>,
    series: usize,
    /// All of the series' stops, whatever their cause.
    stops: &'a [Range<Time>],
}

impl Case<'_> {
    fn series(&self) -> &Series<'_> {
        &self.judge.series[self.series]
    }

    /// With the confounders of a slowdown.
    fn impact(&self) -> Option<(Impact, Vec<usize>)> {
        self.series().due_in(&self.judge.recording.window).first()?;
        let unknown =
            Impact { change: Change::Unknown, together_with: Vec::new(), afterwards: None };
        if self.judge.overloaded {
            return Some((unknown, Vec::new()));
        }
        if let Some(stopped) = self.stopped() {
            return Some((stopped, Vec::new()));
        }
        let afterwards = self.afterwards();
        Some(match self.change() {
            Some((change, Finding { others, confounders, .. }))
                if change.effect() == Effect::Slowed =>
            {
                (Impact { change, together_with: others, afterwards }, confounders)
            }
            Some((change, _)) => (Impact { change, afterwards, ..unknown }, Vec::new()),
            None => (Impact { afterwards, ..unknown }, Vec::new()),
        })
    }

    fn stopped(&self) -> Option<Impact> {
        let Suspect { position, during, stops, .. } = self.suspect;
        let own = || stops.iter().filter(|stop| stop.series == self.series);
        let Blamed { stall, faults, .. } =
            own().max_by_key(|stop| (!stop.stall.resumed, stop.stall.length()))?;
        let recorded = stall.recorded(&self.judge.recording.window);
        let mut due = self.series().due_in(&(during.start + INJECTION_LAG..during.end)).iter();
        let was_served = due.any(|op| self.series().succeeded(op) && op.complete < during.end);
        // A fault that lasts to the end of recording lasts through the cool-down too.
        let outlasts_it = stall.resumed && during.end >= self.judge.recording.window.end;
        let stop = Stop {
            from_ms: self.judge.since_start_ms(recorded.start),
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

    /// Holds the calm after the fault against the calm before it.
    fn afterwards(&self) -> Option<Afterwards> {
        let (segments, Suspect { position, elections, .. }) = (self.judge.segments, self.suspect);
        let [before, after] = segments.calm_around(*position)?.map(|it| segments.steady(it));
        segments.has_only(elections, before.start, after.end).then_some(())?;
        Contrast::of(self.latencies(&before), self.latencies(&after), self.judge.noise)?
            .afterwards()
    }

    /// For a fault that lasts to the end, with no other after it.
    fn after_the_stop(&self) -> Option<Afterwards> {
        let (segments, Suspect { position, elections, .. }) = (self.judge.segments, self.suspect);
        let last = segments.all.len() - 1;
        (segments.under(*position) == (last..last + 1)).then_some(())?;
        let after = segments.steady(last);
        let controls = segments.controls(*position, last, &after, elections);
        let exact = controls.iter().filter(|control| control.lacks.is_empty());
        exact.filter_map(|control| self.contrast(control, &after)).next()?.afterwards()
    }

    /// The operations due in a period, but for those that a stop held up.
    fn unstopped(&self, period: &Range<Time>) -> impl Iterator<Item = &Sample> {
        self.series().due_in(period).iter().copied().filter(|op| {
            let next = self.stops.partition_point(|stop| stop.end <= op.intended);
            self.stops.get(next).is_none_or(|stop| stop.start >= op.complete)
        })
    }

    /// An operation that is in flight as the next fault starts shows that fault's effect. Leaving
    /// out just those would favour the fast, so the period ends two usual latencies early.
    fn trimmed(&self, period: &Range<Time>) -> Range<Time> {
        let faults = &self.judge.schedule.faults;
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
        let is_long = control.during.end - control.during.start >= self.judge.schedule.settling / 2;
        (!control.follows_a_change || is_long).then_some(())?;
        Contrast::of(before, self.latencies(period), self.judge.noise)
    }

    /// A control that lacks only this fault outweighs one that lacks others too.
    fn change(&self) -> Option<(Change, Finding)> {
        let (segments, position) = (self.judge.segments, self.suspect.position);
        let (mut findings, mut partly) = (Vec::new(), false);
        for segment in segments.under(position) {
            let finding = self.finding(segment);
            let is_clear =
                matches!(finding, Some(Finding { outcome: Outcome::NoSlower { .. }, .. }));
            partly |= !is_clear
                && self.series().due_in(&segments.all[segment].during).len() >= MIN_TO_AGREE;
            findings.extend(finding);
            if !self.judge.schedule.heals[position] && !findings.is_empty() {
                break;
            }
        }
        let weight = |finding: &Finding| match (&finding.outcome, finding.confounders.is_empty()) {
            (Outcome::Slower(_), true) => 0,
            (Outcome::InDoubt, true) => 1,
            (Outcome::NoSlower { .. }, _) => 2,
            (Outcome::Slower(_), false) => 3,
            (Outcome::InDoubt, false) => 4,
        };
        let finding = findings.into_iter().min_by_key(weight)?;
        let [from_ms, until_ms] =
            [finding.judged.start, finding.judged.end].map(|it| self.judge.since_start_ms(it));
        let change = match finding.outcome {
            Outcome::Slower(slowdown) => Change::Slowed(slowdown),
            Outcome::NoSlower { faster } if !self.missed_it() => Change::None {
                faster: faster.filter(|_| finding.confounders.is_empty()),
                from_ms,
                until_ms,
                partly,
            },
            Outcome::NoSlower { .. } | Outcome::InDoubt => Change::Unknown,
        };
        Some((change, finding))
    }

    /// `None` if the segment has no control, or too few operations.
    fn finding(&self, segment: usize) -> Option<Finding> {
        let Judge { schedule, segments, .. } = self.judge;
        let Suspect { position, elections, .. } = self.suspect;
        let whole = &segments.all[segment];
        let foreign = super::within(&schedule.elections, &whole.during, |&won| won).iter();
        let since = foreign.copied().rfind(|won| !elections.contains(won));
        let period = since.unwrap_or(whole.during.start)..whole.during.end;
        let controls = segments.controls(*position, segment, &period, elections);
        let (contrast, control) =
            controls.into_iter().find_map(|it| Some((self.contrast(&it, &period)?, it)))?;
        let judged = self.trimmed(&period);
        let outcome = match self.outcome(&contrast, &control, &judged) {
            Outcome::Slower(_) if self.is_left_over(&control, &period) => Outcome::InDoubt,
            outcome => outcome,
        };
        let others = whole.faults.iter().copied().filter(|other| other != position).collect();
        Some(Finding { outcome, judged, others, confounders: control.lacks })
    }

    fn outcome(&self, contrast: &Contrast, control: &Control, judged: &Range<Time>) -> Outcome {
        let [slow, very_slow] = contrast.limits();
        let waited_for_an_election = self.unstopped(judged).any(|op| {
            let was_waiting = |won: &Time| (op.intended..op.complete).contains(won);
            op.latency() > very_slow && self.suspect.elections.iter().any(was_waiting)
        });
        if contrast.is_slower() || waited_for_an_election {
            return Outcome::Slower(Slowdown {
                from_ms: self.judge.since_start_ms(judged.start),
                until_ms: self.judge.since_start_ms(judged.end),
                median: contrast.medians().filter(|_| contrast.median_rose()),
                slow_share: contrast.after.share_over(slow),
                slow_over_ms: millis(slow),
                failed_share: contrast.after.failed_share(),
            });
        }
        let [usual, longest] =
            [&control.during, judged].map(|it| self.series().longest_stall_in(it));
        let stalled = longest >= MIN_STOP.max(usual * 2).min(SURE_STOP);
        if stalled || !contrast.is_no_slower() {
            return Outcome::InDoubt;
        }
        Outcome::NoSlower { faster: contrast.medians().filter(|_| contrast.median_clearly_fell()) }
    }

    /// Whether a slowdown may be the backlog of a fault that has just healed: it is gone or going by
    /// the period's later half.
    fn is_left_over(&self, control: &Control, period: &Range<Time>) -> bool {
        let Judge { schedule, noise, .. } = self.judge;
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
        let trend = Contrast::of(
            self.latencies(&(middle..late)),
            self.latencies(&(late..period.end)),
            *noise,
        );
        !persists || trend.is_some_and(|it| it.median_clearly_fell())
    }

    /// Whether the series had nothing due early in a stop that others met, or in the wait for a
    /// new leader, and so cannot show that it would have been served.
    fn missed_it(&self) -> bool {
        let Suspect { during, stops, elections, .. } = self.suspect;
        let stops = stops.iter().map(|stop| stop.stall.during.clone());
        let mut trouble = stops.chain(elections.first().map(|&won| during.start..won));
        trouble.any(|Range { start, end }| {
            end - start >= MIN_STOP
                && self.series().due_in(&(start..start + (end - start) / 2)).is_empty()
        })
    }
}
