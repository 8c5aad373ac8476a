//! Decides which stalls are stops, and attributes each stop and each election to faults.

use std::ops::Range;
use std::time::Duration;

use quorumbox_node::Time;

use super::stalls::{Series, Stall};

/// A shorter stall only slows operations.
pub(super) const MIN_STOP: Duration = Duration::from_millis(100);
/// A stall this long is always a stop. A shorter one must contain an election or begin with a
/// fault, since a lost packet or a slow sync can cause one at any time.
pub const CERTAIN_STOP: Duration = Duration::from_secs(1);
/// A rise in latency causes a stall as long as the new latency, so a stop must be this many times
/// longer.
const STOP_OVER_LATENCY: f64 = 1.5;
/// How long a real process can go on serving after the order to kill it.
pub(super) const INJECTION_LAG: Duration = Duration::from_millis(20);
/// Faults that start closer together than this count as simultaneous.
pub(super) const SIMULTANEOUS: Duration = Duration::from_millis(5);

/// When the faults were in force, and when elections were won.
pub(super) struct Schedule {
    /// In order of their starts. A change that is never undone counts until the next fault starts
    /// or ends.
    pub(super) faults: Vec<Range<Time>>,
    /// Whether each fault heals.
    pub(super) heals: Vec<bool>,
    /// In order.
    pub(super) elections: Vec<Time>,
    /// How long after a fault starts or heals an election can take to follow.
    pub(super) settling: Duration,
}

pub(super) struct AttributedStop {
    /// Index of the series.
    pub(super) series: usize,
    pub(super) stall: Stall,
    /// Empty if no fault explains it.
    pub(super) faults: Vec<usize>,
}

pub(super) struct Attribution {
    /// In order of their starts.
    pub(super) stops: Vec<AttributedStop>,
    /// The faults that each election is attributed to.
    pub(super) elections: Vec<Vec<usize>>,
}

impl Schedule {
    pub(super) fn attribute(&self, series: &[Series<'_>]) -> Attribution {
        let each = series.iter().enumerate();
        let stalls = each.flat_map(|(at, series)| series.stalls.iter().map(move |it| (at, it)));
        let mut stalls: Vec<_> = stalls.filter(|(_, stall)| stall.length() >= MIN_STOP).collect();
        stalls.sort_by_key(|(_, stall)| stall.during.start);

        let (mut stops, mut harmful) = (Vec::new(), vec![false; self.faults.len()]);
        for (at, stall) in stalls {
            let at_onset = self.at_onset(series[at].onset(stall));
            let stands_out =
                || stall.length() > series[at].latency_around(stall).mul_f64(STOP_OVER_LATENCY);
            let is_stop = stall.length() >= CERTAIN_STOP
                || !self.elections_in(&stall.during).is_empty()
                || !at_onset.is_empty() && stands_out();
            if !is_stop {
                continue;
            }
            let mut faults = if at_onset.is_empty() {
                self.possible_causes(stall.during.start, &harmful)
            } else {
                at_onset
            };
            faults.extend(self.prolonged(stall, &faults));
            faults.iter().for_each(|&fault| harmful[fault] = true);
            stops.push(AttributedStop { series: at, stall: stall.clone(), faults });
        }
        let elections =
            self.elections.iter().map(|&won| self.election_causes(won, &stops)).collect();
        Attribution { stops, elections }
    }

    pub(super) fn elections_in(&self, period: &Range<Time>) -> &[Time] {
        super::within(&self.elections, period, |&won| won)
    }

    fn faults_where(&self, test: impl Fn(&Range<Time>) -> bool) -> Vec<usize> {
        (0..self.faults.len()).filter(|&fault| test(&self.faults[fault])).collect()
    }

    /// The faults that heal and pass `test`.
    pub(super) fn healed(&self, test: impl Fn(&Range<Time>) -> bool) -> Vec<usize> {
        self.faults_where(test).into_iter().filter(|&fault| self.heals[fault]).collect()
    }

    /// The faults that started at a stall's onset, or else those that healed then.
    fn at_onset(&self, onset: Range<Time>) -> Vec<usize> {
        let is_at_onset = |moment: Time, fault: &Range<Time>| {
            moment + INJECTION_LAG >= onset.start
                && moment <= onset.end
                && onset.end < self.end_of_aftermath(fault)
        };
        let started = self.faults_where(|fault| is_at_onset(fault.start, fault));
        if started.is_empty() {
            self.healed(|fault| is_at_onset(fault.end, fault))
        } else {
            started
        }
    }

    /// When a healed fault can no longer have an effect. TCP can back off for as long as the link
    /// was cut.
    fn end_of_aftermath(&self, fault: &Range<Time>) -> Time {
        fault.end + (fault.end - fault.start) + self.settling
    }

    /// The faults that could have caused something that began at `moment`. The first of these sets
    /// that is not empty: those that had just started or healed, plus any active one that has
    /// caused a stop (`harmful`); the active ones; the healed ones that can still have an effect.
    fn possible_causes(&self, moment: Time, harmful: &[bool]) -> Vec<usize> {
        let is_recent = |at: Time| (at..at + self.settling).contains(&moment);
        let mut recent = self.faults_where(|fault| is_recent(fault.start));
        recent.extend(self.healed(|fault| is_recent(fault.end)));
        let in_force = self.faults_where(|fault| fault.contains(&moment));
        if !recent.is_empty() {
            recent.extend(in_force.into_iter().filter(|&fault| harmful[fault]));
            recent.sort_unstable();
            recent.dedup();
            recent
        } else if !in_force.is_empty() {
            in_force
        } else {
            self.healed(|fault| (fault.end..self.end_of_aftermath(fault)).contains(&moment))
        }
    }

    /// The faults that started during a stop and may have prolonged it: either the stop outlasted
    /// the faults `at_onset` while they were active, or it ended only when they did.
    fn prolonged(&self, stall: &Stall, at_onset: &[usize]) -> Vec<usize> {
        let Some(healed) = at_onset.iter().map(|&fault| self.faults[fault].end).max() else {
            return Vec::new();
        };
        let end = stall.during.end;
        let mut later = self.faults_where(|fault| {
            let outlasted = end.min(fault.end) > healed + self.settling;
            let ended_with = end < healed && (fault.end..fault.end + self.settling).contains(&end);
            stall.during.contains(&fault.start) && (outlasted || ended_with)
        });
        later.retain(|fault| !at_onset.contains(fault));
        later
    }

    /// An election that ends a stop has the same cause.
    fn election_causes(&self, won: Time, stops: &[AttributedStop]) -> Vec<usize> {
        let earlier = &stops[..stops.partition_point(|stop| stop.stall.during.start <= won)];
        let ended =
            |stop: &&AttributedStop| (won..won + self.settling).contains(&stop.stall.during.end);
        match earlier.iter().filter(ended).min_by_key(|stop| stop.faults.len()) {
            Some(stop) => stop.faults.clone(),
            None => self.possible_causes(won, &vec![false; self.faults.len()]),
        }
    }
}
