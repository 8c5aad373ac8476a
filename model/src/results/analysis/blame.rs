//! Which stalls are stops, and which faults are to blame for each stop and each election.

use std::ops::Range;
use std::time::Duration;

use quorumbox_node::Time;

use super::stalls::{Series, Stall};

/// A shorter stall only slows operations.
pub(super) const MIN_STOP: Duration = Duration::from_millis(100);
/// A stall this long is a stop, whatever came before it. A shorter one must have an election in it
/// or begin with a fault, since a lost packet or a slow sync can cause one at any time.
pub const SURE_STOP: Duration = Duration::from_secs(1);
/// A step up in latency leaves a stall of its own size, so a stop must be this much longer.
const STOP_OVER_LATENCY: f64 = 1.5;
/// How long a real process can go on serving after the order to kill it.
pub(super) const INJECTION_LAG: Duration = Duration::from_millis(20);
/// Faults that start closer together than this have the same start.
pub(super) const SAME_MOMENT: Duration = Duration::from_millis(5);

/// When the faults were in force, and when elections were won.
pub(super) struct Schedule {
    /// In order of their starts. A change that is never undone counts until the next fault starts
    /// or ends.
    pub(super) faults: Vec<Range<Time>>,
    /// By fault, whether it is one that heals.
    pub(super) heals: Vec<bool>,
    /// In order.
    pub(super) elections: Vec<Time>,
    /// How long after a fault starts or heals an election can take to follow.
    pub(super) settling: Duration,
}

pub(super) struct Blamed {
    /// Its position among the series.
    pub(super) series: usize,
    pub(super) stall: Stall,
    /// None, if no fault explains it.
    pub(super) faults: Vec<usize>,
}

pub(super) struct Blame {
    /// In order of their starts.
    pub(super) stops: Vec<Blamed>,
    /// The faults behind each election.
    pub(super) elections: Vec<Vec<usize>>,
}

impl Schedule {
    pub(super) fn blame(&self, series: &[Series<'_>]) -> Blame {
        let each = series.iter().enumerate();
        let stalls = each.flat_map(|(at, series)| series.stalls.iter().map(move |it| (at, it)));
        let mut stalls: Vec<_> = stalls.filter(|(_, stall)| stall.length() >= MIN_STOP).collect();
        stalls.sort_by_key(|(_, stall)| stall.during.start);

        let (mut stops, mut harmful) = (Vec::new(), vec![false; self.faults.len()]);
        for (at, stall) in stalls {
            let began = self.began(series[at].onset(stall));
            let stands_out =
                || stall.length() > series[at].latency_around(stall).mul_f64(STOP_OVER_LATENCY);
            let is_stop = stall.length() >= SURE_STOP
                || self.has_election(&stall.during)
                || !began.is_empty() && stands_out();
            if !is_stop {
                continue;
            }
            let mut faults =
                if began.is_empty() { self.suspects(stall.during.start, &harmful) } else { began };
            faults.extend(self.prolonged(stall, &faults));
            faults.iter().for_each(|&fault| harmful[fault] = true);
            stops.push(Blamed { series: at, stall: stall.clone(), faults });
        }
        let elections = self.elections.iter().map(|&won| self.behind(won, &stops)).collect();
        Blame { stops, elections }
    }

    pub(super) fn has_election(&self, period: &Range<Time>) -> bool {
        !super::within(&self.elections, period, |&won| won).is_empty()
    }

    pub(super) fn such_that(&self, test: impl Fn(&Range<Time>) -> bool) -> Vec<usize> {
        (0..self.faults.len()).filter(|&fault| test(&self.faults[fault])).collect()
    }

    /// Likewise, of the faults that heal.
    pub(super) fn healed(&self, test: impl Fn(&Range<Time>) -> bool) -> Vec<usize> {
        self.such_that(test).into_iter().filter(|&fault| self.heals[fault]).collect()
    }

    /// The faults that started at a stall's onset, or else those that healed then.
    fn began(&self, onset: Range<Time>) -> Vec<usize> {
        let is_at_onset = |moment: Time, fault: &Range<Time>| {
            moment + INJECTION_LAG >= onset.start
                && moment <= onset.end
                && onset.end < self.end_of_aftermath(fault)
        };
        let started = self.such_that(|fault| is_at_onset(fault.start, fault));
        if started.is_empty() {
            self.healed(|fault| is_at_onset(fault.end, fault))
        } else {
            started
        }
    }

    /// TCP backs off for as long again as it was cut.
    fn end_of_aftermath(&self, fault: &Range<Time>) -> Time {
        fault.end + (fault.end - fault.start) + self.settling
    }

    /// The faults that could be behind something that began at `moment`: those that had just
    /// started or healed, with any in force that has been `harmful`; or else those in force; or
    /// else those whose aftermath it is.
    fn suspects(&self, moment: Time, harmful: &[bool]) -> Vec<usize> {
        let is_recent = |at: Time| (at..at + self.settling).contains(&moment);
        let mut recent = self.such_that(|fault| is_recent(fault.start));
        recent.extend(self.healed(|fault| is_recent(fault.end)));
        let in_force = self.such_that(|fault| fault.contains(&moment));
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

    /// The faults that started during a stop and may have kept it going: it outlasted those that
    /// `began` it while they were in force, or it ended only when they did.
    fn prolonged(&self, stall: &Stall, began: &[usize]) -> Vec<usize> {
        let Some(healed) = began.iter().map(|&fault| self.faults[fault].end).max() else {
            return Vec::new();
        };
        let end = stall.during.end;
        let mut later = self.such_that(|fault| {
            let outlasted = end.min(fault.end) > healed + self.settling;
            let ended_with = end < healed && (fault.end..fault.end + self.settling).contains(&end);
            stall.during.contains(&fault.start) && (outlasted || ended_with)
        });
        later.retain(|fault| !began.contains(fault));
        later
    }

    /// An election that ends a stop has the same cause.
    fn behind(&self, won: Time, stops: &[Blamed]) -> Vec<usize> {
        let earlier = &stops[..stops.partition_point(|stop| stop.stall.during.start <= won)];
        let ended = |stop: &&Blamed| (won..won + self.settling).contains(&stop.stall.during.end);
        match earlier.iter().filter(ended).min_by_key(|stop| stop.faults.len()) {
            Some(stop) => stop.faults.clone(),
            None => self.suspects(won, &vec![false; self.faults.len()]),
        }
    }
}
