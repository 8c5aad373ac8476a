//! Turns the operations of a recording into latency figures for any period and client site.

use std::ops::Range;
use std::time::Duration;

use quorumbox_node::{Reason, Time};

use crate::experiment::{Finished, Kind};
use crate::results::{Histogram, Latency, MeasuredClient, histogram, millis};

/// What the figures need of an operation.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) intended: Time,
    pub(super) complete: Time,
    /// How long after `intended` it was sent, up to about four seconds.
    late_nanos: u32,
    pub(super) site: u16,
    pub(super) is_read: bool,
    pub(super) error: Option<Reason>,
}

impl Sample {
    pub(super) fn of(operation: &Finished) -> Self {
        Self {
            intended: operation.intended,
            complete: operation.complete,
            late_nanos: (operation.invoke - operation.intended)
                .as_nanos()
                .try_into()
                .unwrap_or(u32::MAX),
            site: operation.site as u16,
            is_read: operation.kind == Kind::Read,
            error: operation.ending.error(),
        }
    }

    pub(super) fn latency(&self) -> Duration {
        self.complete - self.intended
    }

    pub(super) fn sent_late(&self) -> Duration {
        Duration::from_nanos(self.late_nanos.into())
    }

    fn is_from(&self, site: Option<usize>) -> bool {
        site.is_none_or(|site| site == usize::from(self.site))
    }
}

/// A cluster's operations.
#[derive(Default)]
pub(super) struct Samples {
    by_intention: Vec<Sample>,
    /// In the order in which they ended.
    successes: Vec<Success>,
}

struct Success {
    at: Time,
    site: u16,
    is_read: bool,
}

impl Samples {
    /// Takes the samples in the order in which they ended.
    pub(super) fn new(mut samples: Vec<Sample>) -> Self {
        let succeeded = samples.iter().filter(|sample| sample.error.is_none());
        let successes = succeeded
            .map(|&Sample { complete, site, is_read, .. }| Success { at: complete, site, is_read })
            .collect();
        samples.sort_unstable_by_key(|sample| sample.intended);
        Self { by_intention: samples, successes }
    }

    pub(super) fn all(&self) -> &[Sample] {
        &self.by_intention
    }

    pub(super) fn due_in(&self, period: &Range<Time>) -> &[Sample] {
        within(&self.by_intention, period, |sample| sample.intended)
    }

    fn succeeded_in(
        &self,
        period: &Range<Time>,
        site: Option<usize>,
    ) -> impl Iterator<Item = &Success> {
        let successes = within(&self.successes, period, |success| success.at).iter();
        successes.filter(move |success| site.is_none_or(|site| site == usize::from(success.site)))
    }

    fn longest_outage(&self, period: &Range<Time>, site: Option<usize>) -> Duration {
        let writes = self.succeeded_in(period, site).filter(|success| !success.is_read);
        let moments = writes.map(|write| write.at);
        let gaps = moments
            .chain([period.end])
            .scan(period.start, |last, at| Some(at - std::mem::replace(last, at)));
        gaps.max().unwrap_or_default()
    }
}

fn within<'a, T>(sorted: &'a [T], period: &Range<Time>, time: impl Fn(&T) -> Time) -> &'a [T] {
    let [start, end] =
        [period.start, period.end].map(|edge| sorted.partition_point(|item| time(item) < edge));
    &sorted[start..end.max(start)]
}

/// The figures of one or more periods, pooled.
pub(super) struct Tally {
    pub(super) writes: Count,
    pub(super) reads: Count,
    span: Duration,
    longest_outage: Duration,
}

pub(super) struct Count {
    pub(super) successes: Histogram,
    errors: u64,
    /// The successes that ended in the period, whenever they were due. Counting those that were due
    /// in it would pass off the rate offered as the rate served.
    served: u64,
}

impl Default for Count {
    fn default() -> Self {
        Self { successes: histogram(), errors: 0, served: 0 }
    }
}

impl Count {
    /// `None` stands for a failure.
    pub(super) fn add(&mut self, time: Option<Duration>) {
        match time {
            Some(time) => {
                self.successes.record(Time::from(time).0).expect("the histogram grows as needed")
            }
            None => self.errors += 1,
        }
    }

    pub(super) fn latency(&self) -> Latency {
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
    pub(super) fn of<'a>(
        periods: impl IntoIterator<Item = (&'a Samples, &'a Range<Time>)>,
        site: Option<usize>,
    ) -> Self {
        let (writes, reads) = Default::default();
        let mut tally =
            Self { writes, reads, span: Duration::ZERO, longest_outage: Duration::ZERO };
        for (samples, period) in periods {
            for sample in samples.due_in(period).iter().filter(|sample| sample.is_from(site)) {
                let count = if sample.is_read { &mut tally.reads } else { &mut tally.writes };
                count.add(sample.error.is_none().then(|| sample.latency()));
            }
            for success in samples.succeeded_in(period, site) {
                (if success.is_read { &mut tally.reads } else { &mut tally.writes }).served += 1;
            }
            tally.span += period.end - period.start;
            tally.longest_outage = tally.longest_outage.max(samples.longest_outage(period, site));
        }
        tally
    }

    pub(super) fn figures(&self) -> MeasuredClient {
        MeasuredClient {
            write: self.writes.latency_if_any(self.span),
            read: self.reads.latency_if_any(self.span),
            longest_outage_ms: millis(self.longest_outage),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(intended: u64, complete: u64, error: Option<Reason>) -> Sample {
        Sample {
            intended: Time(intended),
            complete: Time(complete),
            late_nanos: 0,
            site: 0,
            is_read: false,
            error,
        }
    }

    #[test]
    fn an_operation_belongs_to_the_period_in_which_it_was_due() {
        let late = Some(Reason::Deadline);
        let samples = Samples::new(vec![
            write(990, 1010, None),
            write(1100, 1500, late),
            write(1990, 2600, None),
            write(2000, 2610, None),
        ]);
        let figures = Tally::of([(&samples, &(Time(1000)..Time(2000)))], None).figures();
        let write = figures.write.unwrap();
        assert_eq!((write.count, write.errors, write.max_ms), (1, 1, Some(610e-6)));
        assert_eq!(figures.read, None);
        // From the warm-up write's acknowledgement to the end of the period.
        assert_eq!(figures.longest_outage_ms, 990e-6);
    }

    #[test]
    fn a_cluster_that_falls_behind_is_credited_only_with_what_it_served() {
        const MS: u64 = 1_000_000;
        let samples = Samples::new((0..1000).map(|k| write(k * MS, k * 2 * MS, None)).collect());
        let write =
            Tally::of([(&samples, &(Time(0)..Time(1000 * MS)))], None).figures().write.unwrap();
        assert_eq!((write.count, write.per_second), (1000, 500.0));
    }
}
