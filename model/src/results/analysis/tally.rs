//! Turns the operations of a recording into latency figures for any period and client site.

use std::ops::Range;
use std::time::Duration;

use quorumbox_node::{Reason, Time};

use super::within;
use crate::results::{Histogram, Latency, histogram};

/// The timing and outcome of one operation.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub intended: Time,
    pub complete: Time,
    /// How long after `intended` it was sent, up to about four seconds.
    late_nanos: u32,
    pub site: u16,
    pub is_read: bool,
    pub error: Option<Reason>,
}

impl Sample {
    /// The times are when it was due, when it was sent and when it ended.
    pub fn new(site: usize, is_read: bool, times: [Time; 3], error: Option<Reason>) -> Self {
        let [intended, invoke, complete] = times;
        let late_nanos = (invoke - intended).as_nanos().try_into().unwrap_or(u32::MAX);
        Self { intended, complete, late_nanos, site: site as u16, is_read, error }
    }

    pub fn latency(&self) -> Duration {
        self.complete - self.intended
    }

    pub fn sent_late(&self) -> Duration {
        Duration::from_nanos(self.late_nanos.into())
    }
}

/// A cluster's operations.
#[derive(Default)]
pub struct Samples {
    by_due_time: Vec<Sample>,
    /// In the order in which they ended.
    successes: Vec<Success>,
}

struct Success {
    at: Time,
    site: u16,
    is_read: bool,
}

impl Samples {
    pub fn new(mut samples: Vec<Sample>) -> Self {
        let succeeded = samples.iter().filter(|sample| sample.error.is_none());
        let mut successes: Vec<_> = succeeded
            .map(|&Sample { complete, site, is_read, .. }| Success { at: complete, site, is_read })
            .collect();
        successes.sort_by_key(|success| success.at);
        samples.sort_unstable_by_key(|sample| sample.intended);
        Self { by_due_time: samples, successes }
    }

    pub fn all(&self) -> &[Sample] {
        &self.by_due_time
    }

    pub fn due_in(&self, period: &Range<Time>) -> &[Sample] {
        within(&self.by_due_time, period, |sample| sample.intended)
    }
}

/// The figures of one or more periods, pooled.
#[derive(Default)]
pub struct Tally {
    pub writes: Count,
    pub reads: Count,
    span: Duration,
}

pub struct Count {
    pub successes: Histogram,
    errors: u64,
    /// The successes that ended in the period, whenever they were due. Counting those that were due
    /// in it would give the offered rate, not the served rate.
    served: u64,
}

impl Default for Count {
    fn default() -> Self {
        Self { successes: histogram(), errors: 0, served: 0 }
    }
}

impl Count {
    /// `None` stands for a failure.
    pub fn add(&mut self, time: Option<Duration>) {
        match time {
            Some(time) => {
                self.successes.record(Time::from(time).0).expect("the histogram grows as needed")
            }
            None => self.errors += 1,
        }
    }

    pub fn latency(&self) -> Latency {
        Latency::of(&self.successes, self.errors)
    }

    fn latency_if_any(&self, span: Duration) -> Option<Latency> {
        (self.successes.len() + self.errors > 0).then(|| Latency {
            per_second: self.served as f64 / span.as_secs_f64(),
            ..self.latency()
        })
    }
}

impl Tally {
    /// `site` of `None` takes all sites.
    pub fn of<'a>(
        periods: impl IntoIterator<Item = (&'a Samples, &'a Range<Time>)>,
        site: Option<usize>,
    ) -> Self {
        let mut tally = Self::default();
        let is_included = |own: u16| site.is_none_or(|site| site == usize::from(own));
        for (samples, period) in periods {
            for sample in samples.due_in(period).iter().filter(|sample| is_included(sample.site)) {
                let count = if sample.is_read { &mut tally.reads } else { &mut tally.writes };
                count.add(sample.error.is_none().then(|| sample.latency()));
            }
            let successes = within(&samples.successes, period, |success| success.at);
            for success in successes.iter().filter(|success| is_included(success.site)) {
                (if success.is_read { &mut tally.reads } else { &mut tally.writes }).served += 1;
            }
            tally.span += period.end - period.start;
        }
        tally
    }

    /// Of the writes and of the reads, where there were any.
    pub(super) fn latencies(&self) -> (Option<Latency>, Option<Latency>) {
        (self.writes.latency_if_any(self.span), self.reads.latency_if_any(self.span))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(crate) fn write(due: u64, end: u64, succeeded: bool) -> Sample {
        Sample::new(0, false, [due, due, end].map(Time), (!succeeded).then_some(Reason::Deadline))
    }

    #[test]
    fn an_operation_belongs_to_the_period_in_which_it_was_due() {
        let samples = Samples::new(vec![
            write(990, 1010, true),
            write(1100, 1500, false),
            write(1990, 2600, true),
            write(2000, 2610, true),
        ]);
        let (write, read) = Tally::of([(&samples, &(Time(1000)..Time(2000)))], None).latencies();
        let write = write.unwrap();
        assert_eq!((write.count, write.errors, write.mean_ms), (1, 1, Some(610e-6)));
        assert_eq!(read, None);
    }

    #[test]
    fn a_cluster_that_falls_behind_is_credited_only_with_what_it_served() {
        const MS: u64 = 1_000_000;
        let samples = Samples::new((0..1000).map(|k| write(k * MS, k * 2 * MS, true)).collect());
        let tally = Tally::of([(&samples, &(Time(0)..Time(1000 * MS)))], None);
        let write = tally.latencies().0.unwrap();
        assert_eq!((write.count, write.per_second), (1000, 500.0));
    }
}
