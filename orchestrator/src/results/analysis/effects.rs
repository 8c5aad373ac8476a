//! What each fault did to each site's writes and reads.
//!
//! A fault that is blamed for a stop has stopped them. Otherwise the operations from its start
//! until any fault next starts or ends are held against those just before it.

use std::ops::Range;
use std::time::Duration;

use quorumbox_node::Time;

use super::blame::{Blame, Blamed, INJECTION_LAG, MIN_STOP, SAME_MOMENT, SURE_STOP, Schedule};
use super::contrast::{Contrast, Latencies, Noise};
use super::stalls::Series;
use super::{Recording, Sample};
use crate::results::{Afterwards, Change, Effect, Impact, Slowdown, Stop, millis};

pub(super) struct Judge<'a> {
    pub(super) recording: &'a Recording<'a>,
    pub(super) schedule: &'a Schedule,
    pub(super) blame: &'a Blame,
    pub(super) series: &'a [Series<'a>],
    pub(super) noise: Noise,
    /// Operations then slow and stop with no fault at all, so no fault's effect can be told.
    pub(super) overloaded: bool,
}

/// The periods in which a fault's effect shows, and what else could explain it.
struct Setting<'a> {
    fault: &'a Range<Time>,
    before: Range<Time>,
    during: Range<Time>,
    /// The later half of the time after it, by when a backlog has had a chance to drain. `None` if
    /// another fault started or ended since its start.
    after: Option<Range<Time>>,
    /// The other faults that started with it.
    simultaneous: Vec<usize>,
    /// Those that were in force already.
    earlier: Vec<usize>,
    /// Whether another healed as it started, so that `before` is no standard for health.
    follows_another: bool,
    stops: Vec<&'a Blamed>,
    /// The elections blamed on it.
    elections: Vec<Time>,
}

impl<'a> Judge<'a> {
    /// By fault, then by series. A series with no operations has none.
    pub(super) fn impacts(&self) -> Vec<Vec<Option<Impact>>> {
        let mut stops_of = vec![Vec::new(); self.series.len()];
        self.blame.stops.iter().for_each(|it| stops_of[it.series].push(it.stall.during.clone()));
        let mut impacts = Vec::<Vec<Option<Impact>>>::new();
        for fault in 0..self.schedule.faults.len() {
            let setting = self.setting(fault);
            let impact = |series: usize| {
                let was_harmed_by = |other: &usize| {
                    let impact = impacts[*other][series].as_ref();
                    impact.is_some_and(|impact| impact.change.effect() == Effect::Slowed)
                };
                let case =
                    Case { judge: self, setting: &setting, series, stops: &stops_of[series] };
                let mut impact = case.impact()?;
                if impact.change.effect() == Effect::Slowed {
                    let earlier = setting.earlier.iter().copied().filter(was_harmed_by);
                    impact.together_with.extend(earlier.chain(setting.simultaneous.clone()));
                }
                impact.together_with.retain(|&other| other != fault);
                Some(impact)
            };
            impacts.push((0..self.series.len()).map(impact).collect());
        }
        impacts
    }

    fn setting(&self, position: usize) -> Setting<'a> {
        let (schedule, window) = (self.schedule, &self.recording.window);
        let fault = &schedule.faults[position];
        let is_with = |a: Time, b: Time| (a - b).max(b - a) < SAME_MOMENT;
        let changes = || schedule.faults.iter().flat_map(|other| [other.start, other.end]);
        let next_change = |moment: Time| {
            changes().filter(|&at| at >= moment + SAME_MOMENT).fold(window.end, Time::min)
        };
        let later_half =
            |period: Range<Time>| period.start + (period.end - period.start) / 2..period.end;
        let since = match changes().filter(|&at| at + SAME_MOMENT <= fault.start).max() {
            Some(change) => later_half(change..fault.start).start,
            None => self.recording.steady_from(),
        };
        let elected = schedule.elections.iter().copied().filter(|&won| won < fault.start);
        let during = fault.start..next_change(fault.start).min(fault.end);
        let has_healed =
            schedule.heals[position] && is_with(during.end, fault.end) && fault.end < window.end;
        let simultaneous = schedule.such_that(|other| is_with(other.start, fault.start));
        let meets_its_end =
            |other: &Range<Time>| is_with(other.start, fault.end) || is_with(other.end, fault.end);
        let is_alone = schedule.such_that(meets_its_end) == simultaneous;
        let elections = schedule.elections.iter().zip(&self.blame.elections);
        Setting {
            fault,
            before: elected.fold(since, Time::max)..fault.start,
            after: (has_healed && is_alone).then(|| later_half(fault.end..next_change(fault.end))),
            during,
            simultaneous,
            earlier: schedule
                .such_that(|it| it.start + SAME_MOMENT <= fault.start && it.end > fault.start),
            follows_another: !schedule.healed(|it| is_with(it.end, fault.start)).is_empty(),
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
    setting: &'a Setting<'a>,
    series: usize,
    /// All of the series' stops, whatever their cause.
    stops: &'a [Range<Time>],
}

impl Case<'_> {
    fn series(&self) -> &Series<'_> {
        &self.judge.series[self.series]
    }

    fn impact(&self) -> Option<Impact> {
        self.series().due_in(&self.judge.recording.window).first()?;
        if self.judge.overloaded {
            return Some(Impact {
                change: Change::Unknown,
                together_with: Vec::new(),
                afterwards: None,
            });
        }
        let own = || self.setting.stops.iter().filter(|stop| stop.series == self.series);
        let Some(longest) = own().max_by_key(|stop| (!stop.stall.resumed, stop.stall.length()))
        else {
            let afterwards = self.setting.after.as_ref().and_then(|after| self.afterwards(after));
            return Some(Impact { change: self.change(), together_with: Vec::new(), afterwards });
        };
        let (stall, Setting { fault, during, after, .. }) = (&longest.stall, self.setting);
        let recorded = stall.recorded(&self.judge.recording.window);
        let served_in_fault = self
            .series()
            .due_in(&(fault.start + INJECTION_LAG..fault.end))
            .iter()
            .any(|op| self.series().succeeded(op) && op.complete < fault.end);
        let stop = Stop {
            from_ms: self.judge.since_start_ms(recorded.start),
            for_ms: millis(recorded.end - recorded.start),
            resumed: stall.resumed,
            throughout: !served_in_fault && stall.during.start < fault.end,
            times: own().count(),
        };
        let rest = after.clone().unwrap_or(stall.during.end..during.end);
        Some(Impact {
            change: Change::Stopped(stop),
            together_with: longest.faults.clone(),
            afterwards: self.afterwards(&rest),
        })
    }

    fn afterwards(&self, period: &Range<Time>) -> Option<Afterwards> {
        (!self.setting.follows_another).then_some(())?;
        self.contrast(period)?.afterwards()
    }

    /// The operations due in a period, but for those that a stop held up.
    fn unstopped(&self, period: &Range<Time>) -> impl Iterator<Item = &Sample> {
        self.series().due_in(period).iter().copied().filter(|op| {
            let next = self.stops.partition_point(|stop| stop.end <= op.intended);
            self.stops.get(next).is_none_or(|stop| stop.start >= op.complete)
        })
    }

    /// An operation that is in flight as the next fault starts shows that fault's effect. Leaving
    /// out just those would favour the fast, so the period ends a usual latency early.
    fn trimmed(&self, period: &Range<Time>) -> Range<Time> {
        let ended = self.unstopped(&self.setting.before);
        let ended = ended.filter(|op| op.error.is_none() && op.complete < self.setting.fault.start);
        let usual = ended.map(Sample::latency).max().unwrap_or_default();
        let is_cut_short = self.judge.schedule.faults.iter().any(|it| it.start == period.end);
        let margin = if is_cut_short { usual } else { Duration::ZERO };
        period.start..Time::from(period.end - Time::from(margin))
    }

    fn contrast(&self, period: &Range<Time>) -> Option<Contrast> {
        let [before, after] = [&self.setting.before, period]
            .map(|period| self.unstopped(&self.trimmed(period)).collect::<Latencies>());
        Contrast::of(before, after, self.judge.noise)
    }

    fn change(&self) -> Change {
        let Setting { before, during, elections, .. } = self.setting;
        let Some(contrast) = self.contrast(during) else { return Change::Unknown };
        let judged = self.trimmed(during);
        let (until_ms, [slow, _]) = (self.judge.since_start_ms(judged.end), contrast.limits());
        let waited_for_an_election = self.unstopped(&judged).any(|op| {
            let wait = op.intended..op.complete;
            op.latency() > slow.max(contrast.limits()[1])
                && elections.iter().any(|won| wait.contains(won))
        });
        if contrast.is_slower() || waited_for_an_election {
            return Change::Slowed(Slowdown {
                until_ms,
                median: contrast.medians().filter(|_| contrast.median_rose()),
                slow_share: contrast.after.share_over(slow),
                slow_over_ms: millis(slow),
                failed_share: contrast.after.failed_share(),
            });
        }
        let [usual, longest] = [before, &judged].map(|it| self.series().longest_stall_in(it));
        let stalled = longest >= MIN_STOP.max(usual * 2).min(SURE_STOP);
        if !contrast.is_no_slower() || stalled || self.setting.follows_another || self.missed_it() {
            return Change::Unknown;
        }
        let faster = contrast.medians().filter(|_| contrast.median_clearly_fell());
        Change::None { faster, until_ms: self.judge.since_start_ms(during.end) }
    }

    /// Whether the series had nothing due early in a stop that others met, or in the wait for a
    /// new leader, and so cannot show that it would have been served.
    fn missed_it(&self) -> bool {
        let Setting { fault, stops, elections, .. } = self.setting;
        let stops = stops.iter().map(|stop| stop.stall.during.clone());
        let mut trouble = stops.chain(elections.first().map(|&won| fault.start..won));
        trouble.any(|Range { start, end }| {
            end - start >= MIN_STOP
                && self.series().due_in(&(start..start + (end - start) / 2)).is_empty()
        })
    }
}
