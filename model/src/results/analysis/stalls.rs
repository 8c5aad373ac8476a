//! The times for which a site's operations waited and none succeeded.

use std::ops::Range;
use std::time::Duration;

use quorumbox_node::Time;

use super::{Recording, Sample, within};
use crate::results::median;

/// One site's writes, or its reads.
pub(super) struct Series<'a> {
    /// By when they were due, to the end of the cool-down.
    operations: Vec<&'a Sample>,
    /// The end of the cool-down, when every fault heals. Later successes do not count.
    horizon: Time,
    /// Those that begin before the end of recording and end after its start, in order.
    pub(super) stalls: Vec<Stall>,
}

/// A time in which some operation was overdue and none succeeded. Idle or distant sites therefore
/// have no stalls.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stall {
    pub(super) during: Range<Time>,
    /// Whether any operation succeeded after it.
    pub(super) resumed: bool,
}

impl Stall {
    pub(super) fn length(&self) -> Duration {
        self.during.end - self.during.start
    }

    /// The part that counts as outage. One that never ended is cut off with the recording, since
    /// the rest of it is only the clients' deadline.
    pub(super) fn recorded(&self, window: &Range<Time>) -> Range<Time> {
        let end = if self.resumed { self.during.end } else { self.during.end.min(window.end) };
        self.during.start.max(window.start)..end
    }
}

impl<'a> Series<'a> {
    /// An operation is overdue once it has taken longer than the fastest of them, or than twice the
    /// site's `ideal` if that is known, since an outage may have held up every one.
    pub(super) fn of(
        recording: &Recording<'a>,
        operations: Vec<&'a Sample>,
        ideal: Option<Duration>,
    ) -> Self {
        let mut series = Self { operations, horizon: recording.horizon, stalls: Vec::new() };
        let successes = series.operations.iter().filter(|op| series.succeeded(op));
        let latencies = successes.clone().map(|op| op.latency());
        let fastest = latencies.chain(ideal.map(|ideal| ideal * 2)).min().unwrap_or_default();
        let mut answers: Vec<_> = successes.map(|op| op.complete).collect();
        answers.sort_unstable();

        let window = &recording.window;
        for wait in series.waits(fastest) {
            let later = &answers[answers.partition_point(|&at| at <= wait.start)..];
            let breaks = later.iter().copied().take_while(|&at| at < wait.end);
            let mut start = wait.start;
            for end in breaks.chain([wait.end]) {
                if start < end.min(window.end) && end > window.start {
                    let resumed = answers.last().is_some_and(|&last| last >= end);
                    series.stalls.push(Stall { during: start..end, resumed });
                }
                start = end;
            }
        }
        series
    }

    /// The times at which some operation was overdue. A failure ends no wait: the time until the
    /// next operation counts too, unless that one succeeds in less time than it came after.
    fn waits(&self, fastest: Duration) -> Vec<Range<Time>> {
        let (mut waits, mut after_failure) = (Vec::<Range<Time>>::new(), false);
        for op in &self.operations {
            let start = op.intended + fastest;
            let (end, failed) = (op.complete.min(self.horizon).max(start), !self.succeeded(op));
            let goes_on = |last: &Range<Time>| {
                start <= last.end || after_failure && (failed || start - last.end <= end - start)
            };
            match waits.last_mut().filter(|last| goes_on(last)) {
                Some(last) => last.end = last.end.max(end),
                None => waits.push(start..end),
            }
            after_failure = failed;
        }
        waits
    }

    pub(super) fn succeeded(&self, operation: &Sample) -> bool {
        operation.error.is_none() && operation.complete <= self.horizon
    }

    pub(super) fn due_in(&self, period: &Range<Time>) -> &[&'a Sample] {
        within(&self.operations, period, |op| op.intended)
    }

    /// The longest part of a stall that lies in this period.
    pub(super) fn longest_stall_in(&self, period: &Range<Time>) -> Duration {
        let first = self.stalls.partition_point(|stall| stall.during.end <= period.start);
        let stalls = self.stalls[first..].iter().map(|stall| &stall.during);
        let parts = stalls.take_while(|stall| stall.start < period.end);
        let lengths = parts.map(|stall| stall.end.min(period.end) - stall.start.max(period.start));
        lengths.max().unwrap_or_default()
    }

    /// The period in which a stall's cause must lie: from when the last served operation was due
    /// until the next would have ended.
    pub(super) fn onset(&self, stall: &Stall) -> Range<Time> {
        let Range { start, end } = stall.during;
        let served = self.served_before(start).next().map_or(Time::ZERO, |op| op.intended);
        served..end.min(start + self.usual_before(start))
    }

    /// The usual latency just before a stall or just after it, whichever is more.
    pub(super) fn latency_around(&self, stall: &Stall) -> Duration {
        let later = self.due_in(&(stall.during.end..Time::NEVER)).iter().copied();
        self.usual_before(stall.during.start)
            .max(usual_latency(later.filter(|op| self.succeeded(op))))
    }

    /// The latency of the last few operations that had succeeded by `moment`.
    pub(super) fn usual_before(&self, moment: Time) -> Duration {
        usual_latency(self.served_before(moment))
    }

    /// The operations that had succeeded by `moment`, latest first.
    fn served_before(&self, moment: Time) -> impl Iterator<Item = &Sample> {
        let earlier = self.due_in(&(Time::ZERO..moment)).iter().rev().copied();
        earlier.filter(move |op| self.succeeded(op) && op.complete <= moment)
    }
}

/// The median latency of the first `NEIGHBOURS` operations.
fn usual_latency<'a>(successes: impl Iterator<Item = &'a Sample>) -> Duration {
    const NEIGHBOURS: usize = 20;
    let times: Vec<_> = successes.take(NEIGHBOURS).map(Sample::latency).collect();
    median(&times).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::super::Samples;
    use super::super::tally::tests::write;
    use super::*;

    /// The stalls of a recording from 0 to 10,000, given each write's times and whether it succeeded.
    fn stalls(writes: &[(u64, u64, bool)]) -> Vec<(u64, u64, bool)> {
        let samples = writes.iter().map(|&(due, end, succeeded)| write(due, end, succeeded));
        let samples = Samples::new(samples.collect());
        let recording = Recording::new(&samples, Time(0)..Time(10_000));
        let stalls =
            Series::of(&recording, samples.all().iter().collect(), Some(Duration::from_nanos(200)))
                .stalls
                .into_iter();
        stalls.map(|stall| (stall.during.start.0, stall.during.end.0, stall.resumed)).collect()
    }

    #[test]
    fn a_quiet_and_far_site_has_none() {
        assert_eq!(stalls(&[(0, 300, true), (9000, 9300, true)]), []);
    }

    #[test]
    fn a_write_that_was_held_up_sets_no_standard() {
        assert_eq!(stalls(&[(1000, 3000, true)]), [(1400, 3000, true)]);
    }

    #[test]
    fn one_lasts_from_the_first_overdue_write_to_the_next_success() {
        let writes = [(0, 10, true), (100, 2100, false), (1000, 2500, true), (2000, 2505, true)];
        assert_eq!(stalls(&writes), [(110, 2500, true), (2500, 2505, true)]);
    }

    #[test]
    fn quiet_time_counts_between_failures_and_not_after_the_last() {
        let writes = [(0, 10, true), (100, 120, false), (900, 920, false), (9000, 9010, true)];
        assert_eq!(stalls(&writes), [(110, 920, true)]);
    }

    #[test]
    fn a_success_after_the_cool_down_ends_nothing() {
        let writes = [(0, 10, true), (9000, 11_000, false), (10_500, 11_200, true)];
        assert_eq!(stalls(&writes), [(9010, 11_000, false)]);
    }
}
