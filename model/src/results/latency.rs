//! A distribution of times, as a histogram and as the figures quoted from it.

use std::time::Duration;

use hdrhistogram::Counter;
use serde::{Deserialize, Serialize};

/// Nanoseconds.
pub type Histogram = hdrhistogram::Histogram<u64>;

/// A percentile is quoted only with this many samples beyond it.
pub const SAMPLES_BEYOND: f64 = 10.0;

/// How far the host's timing alone moves a live cell's median, and its p99, from run to run. Two
/// figures differ only if they are further apart than the sum of their noise.
pub const LIVE_MEDIAN_NOISE_MS: f64 = 0.1;
pub const LIVE_TAIL_NOISE_MS: f64 = 0.5;

pub fn millis(span: Duration) -> f64 {
    span.as_nanos() as f64 / 1e6
}

pub fn median(times: &[Duration]) -> Option<Duration> {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted.get(sorted.len() / 2).copied()
}

/// An empty histogram, exact to 0.01%: at a 200 ms round trip, coarser buckets would be as wide as
/// the overhead that a run reports.
pub fn histogram() -> Histogram {
    Histogram::new(4).expect("four significant digits are within the crate's range")
}

/// The least value and the count of each bucket that has samples. The crate's own iterator starts
/// from zero and does far more at each step, over some 200,000 empty buckets below 60 ms.
pub(super) fn buckets<T: Counter>(
    samples: &hdrhistogram::Histogram<T>,
) -> impl Iterator<Item = (u64, u64)> {
    let last = samples.lowest_equivalent(samples.max());
    let next = move |&value: &u64| (value < last).then(|| samples.next_non_equivalent(value));
    std::iter::successors(Some(samples.min()), next)
        .map(|value| (value, samples.count_at(value).as_u64()))
        .filter(|&(_, count)| count > 0)
}

/// A failure counts as slower than any success. A percentile is `None` where it falls among the
/// failures, or where there are too few samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    /// The successes.
    pub count: u64,
    pub errors: u64,
    /// The successes that ended in the period, whenever they were due.
    pub per_second: f64,
    /// Of the successes.
    pub mean_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub p999_ms: Option<f64>,
    pub max_ms: Option<f64>,
    /// The median's 95% confidence interval, taking the samples as independent. It has no upper end
    /// if that falls among the failures.
    pub p50_interval_ms: Option<(f64, Option<f64>)>,
    /// The standard deviation of the successes.
    pub deviation_ms: Option<f64>,
}

impl Latency {
    /// The figures of `successes` plus `errors` failures. `per_second` is left at 0.
    pub fn of(successes: &Histogram, errors: u64) -> Self {
        let count = successes.len();
        let steps: Vec<_> = buckets(successes).collect();
        let mean = |of: &dyn Fn(f64) -> f64| {
            let part =
                |&(value, n): &(_, u64)| of(successes.median_equivalent(value) as f64) * n as f64;
            steps.iter().map(part).sum::<f64>() / count as f64
        };
        let nanos = mean(&|nanos| nanos);
        let deviation = mean(&|other| (other - nanos).powi(2)).sqrt();
        let [mean_ms, deviation_ms] =
            [nanos, deviation].map(|it| (count > 0).then(|| it.round() / 1e6));
        let mut latency = Self { count, errors, mean_ms, deviation_ms, ..Self::default() };
        latency.rank(|rank| {
            let mut so_far = 0;
            let (value, _) = steps.iter().find(|(_, n)| {
                so_far += n;
                so_far >= rank
            })?;
            Some(successes.highest_equivalent(*value) as f64 / 1e6)
        });
        latency
    }

    /// Sets the percentiles, given the time of the success at each rank from 1.
    pub(super) fn rank(&mut self, success_ms: impl Fn(u64) -> Option<f64>) {
        let (count, total) = (self.count, self.total());
        let at =
            |quantile| Some(rank(total, quantile)).filter(|&it| it <= count).and_then(&success_ms);
        let quoted = |quantile| at(quantile).filter(|_| can_quote(total, quantile));
        [self.p50_ms, self.p99_ms, self.p999_ms] = [0.5, 0.99, 0.999].map(quoted);
        self.max_ms = at(1.0);
        let [low, high] = interval(total, 0.5).map(at);
        self.p50_interval_ms = self.p50_ms.and(low).map(|low| (low, high));
    }

    pub fn total(&self) -> u64 {
        self.count + self.errors
    }

    pub fn error_share(&self) -> f64 {
        self.errors as f64 / self.total().max(1) as f64
    }

    /// Whether this quantile falls among the failures.
    pub fn fails_at(&self, quantile: f64) -> bool {
        self.errors > 0 && rank(self.total(), quantile) > self.count
    }
}

/// The 1-based rank of a quantile.
pub(super) fn rank(samples: u64, quantile: f64) -> u64 {
    // The product of a decimal quantile and a round count can lie just above a whole number.
    ((quantile * samples as f64 - 1e-7).ceil() as u64).max(1)
}

pub fn can_quote(samples: u64, quantile: f64) -> bool {
    samples as f64 * (1.0 - quantile) + 1e-6 >= SAMPLES_BEYOND
}

pub fn percentile_ms(samples: &Histogram, quantile: f64) -> Option<f64> {
    can_quote(samples.len(), quantile).then(|| samples.value_at_quantile(quantile) as f64 / 1e6)
}

/// The quantiles 1.96 binomial standard deviations to either side of one, which assumes nothing
/// about the distribution's shape.
pub(super) fn interval(count: u64, quantile: f64) -> [f64; 2] {
    let margin = 1.96 * (quantile * (1.0 - quantile) / count as f64).sqrt();
    [quantile - margin, quantile + margin + 1.0 / count as f64].map(|end| end.clamp(0.0, 1.0))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeasuredClient {
    pub write: Option<Latency>,
    pub read: Option<Latency>,
    /// The longest time for which a write was overdue and none succeeded.
    pub longest_outage_ms: f64,
    /// Whether its writes had stopped and not resumed when the run ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub still_out: bool,
}

impl MeasuredClient {
    /// `of` is `Write` or `Read`.
    pub fn latency(&self, of: Measure) -> Option<&Latency> {
        if of == Measure::Write { &self.write } else { &self.read }.as_ref()
    }
}

/// What a distribution of times measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Write,
    Read,
    Leaderless,
    Downtime,
    Outage,
}

impl Measure {
    pub const OPERATIONS: [Self; 2] = [Self::Write, Self::Read];

    /// Also its tag in a histogram log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::Read => "read",
            Self::Leaderless => "leaderless",
            Self::Downtime => "downtime",
            Self::Outage => "outage",
        }
    }

    /// Whether it measures client operations, rather than failover trials.
    pub fn is_of_operations(self) -> bool {
        matches!(self, Self::Write | Self::Read)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    Mean,
    P50,
    P99,
    P999,
    Max,
}

impl Statistic {
    pub fn of(self, latency: &Latency) -> Option<f64> {
        match self {
            Self::Mean => latency.mean_ms,
            Self::P50 => latency.p50_ms,
            Self::P99 => latency.p99_ms,
            Self::P999 => latency.p999_ms,
            Self::Max => latency.max_ms,
        }
    }

    /// The statistic has no value if this quantile falls among the failures. The mean uses the
    /// median's.
    pub fn quantile(self) -> f64 {
        match self {
            Self::Mean | Self::P50 => 0.5,
            Self::P99 => 0.99,
            Self::P999 => 0.999,
            Self::Max => 1.0,
        }
    }

    pub fn is_tail(self) -> bool {
        self.quantile() > 0.5
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::P50 => "p50",
            Self::P99 => "p99",
            Self::P999 => "p99.9",
            Self::Max => "max",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_to(count: u64) -> Histogram {
        let mut samples = histogram();
        (1..=count).for_each(|nanos| samples.record(nanos).unwrap());
        samples
    }

    #[test]
    fn a_percentile_needs_ten_samples_beyond_it() {
        assert_eq!(percentile_ms(&one_to(999), 0.99), None);
        assert_eq!(percentile_ms(&one_to(1000), 0.99), Some(990e-6));
        assert_eq!(percentile_ms(&one_to(19), 0.5), None);
        assert_eq!(percentile_ms(&one_to(10_000), 0.999), Some(9990e-6));
    }

    #[test]
    fn the_median_of_a_hundred_lies_between_ranks_41_and_61() {
        assert_eq!(Latency::of(&one_to(100), 0).p50_interval_ms, Some((41e-6, Some(61e-6))));
    }

    #[test]
    fn buckets_are_those_of_the_crates_own_iterator() {
        let mut samples = histogram();
        assert_eq!(buckets(&samples).count(), 0);
        for nanos in [65_000_000, 65_000_001, 32_767, 32_768, 9_000_000_000, 0] {
            samples.record(nanos).unwrap();
            let known = samples.iter_recorded().map(|step| {
                (samples.lowest_equivalent(step.value_iterated_to()), step.count_at_value())
            });
            assert!(buckets(&samples).eq(known));
            assert_eq!(Latency::of(&samples, 0).mean_ms, Some(samples.mean().round() / 1e6));
        }
    }

    #[test]
    fn failures_rank_last() {
        let few = Latency::of(&one_to(990), 10);
        assert_eq!((few.p50_ms, few.p99_ms, few.max_ms), (Some(500e-6), Some(990e-6), None));
        assert!(!few.fails_at(0.99) && few.fails_at(0.999));
        let half = Latency::of(&one_to(50), 50);
        assert_eq!((half.p50_ms, half.p50_interval_ms), (Some(50e-6), Some((41e-6, None))));
        assert_eq!(Latency::of(&one_to(49), 51).p50_ms, None);
    }
}
