//! A distribution of times, as a histogram and as the figures quoted from it.

use std::time::Duration;

use hdrhistogram::Counter;
use serde::{Deserialize, Serialize};

/// Nanoseconds.
pub type Histogram = hdrhistogram::Histogram<u64>;

/// A percentile is quoted only with this many samples beyond it.
pub const SAMPLES_BEYOND: f64 = 10.0;

pub fn millis(span: Duration) -> f64 {
    span.as_nanos() as f64 / 1e6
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

/// The figures cover successes, and are `None` where there are too few.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub count: u64,
    pub errors: u64,
    /// The successes that ended in the period, whenever they were due.
    pub per_second: f64,
    pub mean_ms: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub p999_ms: Option<f64>,
    pub max_ms: Option<f64>,
    /// The median's 95% confidence interval, taking the samples as independent.
    pub p50_interval_ms: Option<[f64; 2]>,
}

impl Latency {
    /// The figures of these `successes`, with no rate.
    pub fn of(successes: &Histogram, errors: u64) -> Self {
        let count = successes.len();
        let any = count > 0;
        let sum = |(value, count)| successes.median_equivalent(value) as f64 * count as f64;
        let total: f64 = buckets(successes).map(sum).sum();
        Self {
            count,
            errors,
            per_second: 0.0,
            mean_ms: any.then(|| (total / count as f64).round() / 1e6),
            p50_ms: percentile_ms(successes, 0.5),
            p99_ms: percentile_ms(successes, 0.99),
            p999_ms: percentile_ms(successes, 0.999),
            max_ms: any.then(|| successes.max() as f64 / 1e6),
            p50_interval_ms: interval_ms(successes, 0.5),
        }
    }

    pub fn total(&self) -> u64 {
        self.count + self.errors
    }

    pub fn error_share(&self) -> f64 {
        self.errors as f64 / self.total().max(1) as f64
    }

    /// Whether more operations failed than lie beyond this quantile, which then says little.
    pub fn errors_hide(&self, quantile: f64) -> bool {
        self.error_share() > 1.0 - quantile + 1e-12
    }
}

pub fn percentile_ms(samples: &Histogram, quantile: f64) -> Option<f64> {
    let beyond = samples.len() as f64 * (1.0 - quantile);
    (beyond + 1e-6 >= SAMPLES_BEYOND).then(|| samples.value_at_quantile(quantile) as f64 / 1e6)
}

/// A quantile's 95% confidence interval.
fn interval_ms(samples: &Histogram, quantile: f64) -> Option<[f64; 2]> {
    percentile_ms(samples, quantile)?;
    Some(interval(samples.len(), quantile).map(|end| samples.value_at_quantile(end) as f64 / 1e6))
}

/// The quantiles 1.96 binomial standard deviations to either side of one, which assumes nothing
/// about the distribution's shape.
pub(super) fn interval(count: u64, quantile: f64) -> [f64; 2] {
    let margin = 1.96 * (quantile * (1.0 - quantile) / count as f64).sqrt();
    [quantile - margin, quantile + margin + 1.0 / count as f64].map(|end| end.clamp(0.0, 1.0))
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
        assert_eq!(interval_ms(&one_to(100), 0.5), Some([41e-6, 61e-6]));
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
    fn errors_hide_only_a_smaller_tail() {
        let latency = Latency::of(&one_to(990), 10);
        assert!(!latency.errors_hide(0.99));
        assert!(latency.errors_hide(0.999));
    }
}
