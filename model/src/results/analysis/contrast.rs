//! Tests whether the operations of one period (`after`) were slower than those of a control period
//! (`before`).

use std::time::Duration;

use super::Sample;
use crate::results::{Afterwards, Shift, latency, millis};

/// The latency of an operation that failed.
const FAILED: Duration = Duration::MAX;
/// A comparison needs at least this many operations in each period.
const MIN_TO_DIFFER: usize = 6;
/// Concluding that nothing changed needs at least this many operations in the later period.
pub(super) const MIN_TO_AGREE: usize = 20;
/// A median that moves by a smaller share counts as unchanged.
const MIN_SHIFT: f64 = 0.1;
/// An operation is slow if it takes this many times the earlier median, or the earlier p99.
const SLOW: f64 = 1.2;
/// A smaller rise in the share of slow operations would not move a p99.
const MIN_SLOW_SHARE: f64 = 0.01;
/// The share of slow operations may grow by this factor and still count as unchanged.
const USUAL_GROWTH: f64 = 1.5;
/// Standard deviations that chance exceeds less than once in a hundred.
const SIGNIFICANT: f64 = 2.5;

/// What varies in a cell even without a fault.
#[derive(Clone, Copy)]
pub(super) struct Noise {
    /// How far the host's timing can move a median, and a single operation.
    pub(super) median: Duration,
    pub(super) tail: Duration,
    /// Whether a lost packet, a slow sync or a stall of the host can delay many operations at once.
    pub(super) comes_in_runs: bool,
}

/// Latencies, with failures as the longest.
pub(super) struct Latencies {
    in_order: Vec<Duration>,
    sorted: Vec<Duration>,
}

impl<'a> FromIterator<&'a Sample> for Latencies {
    fn from_iter<I: IntoIterator<Item = &'a Sample>>(operations: I) -> Self {
        let time = |op: &Sample| if op.error.is_some() { FAILED } else { op.latency() };
        let in_order: Vec<_> = operations.into_iter().map(time).collect();
        let mut sorted = in_order.clone();
        sorted.sort_unstable();
        Self { in_order, sorted }
    }
}

impl Latencies {
    fn len(&self) -> usize {
        self.sorted.len()
    }

    fn quantile(&self, quantile: f64) -> Duration {
        self.sorted[latency::rank(self.len() as u64, quantile) as usize - 1]
    }

    fn count_over(&self, limit: Duration) -> usize {
        self.len() - self.sorted.partition_point(|&time| time <= limit)
    }

    pub(super) fn share_over(&self, limit: Duration) -> f64 {
        self.count_over(limit) as f64 / self.len() as f64
    }

    pub(super) fn failed_share(&self) -> f64 {
        self.share_over(LONGEST_SUCCESS)
    }

    /// How many unbroken runs the operations over `limit` come in.
    fn runs_over(&self, limit: Duration) -> usize {
        let runs = self.in_order.chunk_by(|a, b| (*a > limit) == (*b > limit));
        runs.filter(|run| run[0] > limit).count()
    }
}

const LONGEST_SUCCESS: Duration = FAILED.saturating_sub(Duration::from_nanos(1));

pub(super) struct Contrast {
    pub(super) before: Latencies,
    pub(super) after: Latencies,
    noise: Noise,
}

impl Contrast {
    /// `None` if there are too few operations, or most of the earlier ones failed.
    pub(super) fn of(before: Latencies, after: Latencies, noise: Noise) -> Option<Self> {
        let is_enough =
            before.len().min(after.len()) >= MIN_TO_DIFFER && before.quantile(0.5) < FAILED;
        is_enough.then_some(Self { before, after, noise })
    }

    /// `None` if the later median is a failure.
    pub(super) fn medians(&self) -> Option<Shift> {
        let [from, to] = [&self.before, &self.after].map(|it| it.quantile(0.5));
        (to < FAILED).then(|| Shift { from_ms: millis(from), to_ms: millis(to) })
    }

    /// Whether the median of `slow` is above that of `fast` by enough to matter.
    fn is_above(&self, slow: &Latencies, fast: &Latencies) -> bool {
        let (slow, fast) = (slow.quantile(0.5), fast.quantile(0.5));
        slow.saturating_sub(fast) > self.noise.median.max(fast.min(slow).mul_f64(MIN_SHIFT))
    }

    /// Whether it is significantly above: neither the medians' confidence intervals nor the
    /// interquartile ranges overlap.
    fn is_clearly_above(&self, slow: &Latencies, fast: &Latencies) -> bool {
        let [low, _] = latency::interval(slow.len() as u64, 0.5);
        let [_, high] = latency::interval(fast.len() as u64, 0.5);
        self.is_above(slow, fast) && slow.quantile(low.min(0.25)) > fast.quantile(high.max(0.75))
    }

    pub(super) fn median_rose(&self) -> bool {
        self.is_above(&self.after, &self.before)
    }

    pub(super) fn median_clearly_fell(&self) -> bool {
        self.is_clearly_above(&self.before, &self.after)
    }

    pub(super) fn afterwards(&self) -> Option<Afterwards> {
        let (before, after, shift) = (&self.before, &self.after, self.medians()?);
        if self.is_clearly_above(after, before) {
            Some(Afterwards::Slower(shift))
        } else if self.is_clearly_above(before, after) {
            Some(Afterwards::Faster(shift))
        } else {
            let moved = self.is_above(after, before) || self.is_above(before, after);
            (!moved).then_some(Afterwards::AsBefore)
        }
    }

    /// The latencies over which an operation is slow: by the earlier median, and by the earlier p99.
    pub(super) fn limits(&self) -> [Duration; 2] {
        [0.5, 0.99].map(|quantile| match self.before.quantile(quantile) {
            FAILED => LONGEST_SUCCESS,
            time => time.mul_f64(SLOW).max(time + self.noise.tail),
        })
    }

    /// Whether the median, the share of slow operations or the share of failures rose
    /// significantly.
    pub(super) fn is_slower(&self) -> bool {
        let (before, after) = (&self.before, &self.after);
        let more_are_slow = |limit| {
            let count =
                if self.noise.comes_in_runs { Latencies::runs_over } else { Latencies::count_over };
            self.grew(limit, MIN_SLOW_SHARE)
                && self.is_more(count(before, limit), count(after, limit))
        };
        let [failed_before, failed] = [before, after].map(|it| it.count_over(LONGEST_SUCCESS));
        let first_failures = !self.noise.comes_in_runs && failed_before == 0 && failed > 0;
        self.is_clearly_above(after, before)
            || self.limits().into_iter().any(more_are_slow)
            || first_failures
            || self.grew(LONGEST_SUCCESS, 0.0) && self.is_more(failed_before, failed)
    }

    /// Whether enough operations show that nothing got worse.
    pub(super) fn is_no_slower(&self) -> bool {
        self.after.len() >= MIN_TO_AGREE
            && !self.median_rose()
            && !self.limits().into_iter().any(|limit| self.grew(limit, MIN_SLOW_SHARE))
            && !self.grew(LONGEST_SUCCESS, 0.0)
    }

    fn grew(&self, limit: Duration, slack: f64) -> bool {
        let before = self.before.share_over(limit);
        self.after.share_over(limit) > (before * USUAL_GROWTH).min(before + MIN_SHIFT) + slack
    }

    /// Binomial test: whether the later period has more events than its share of the operations
    /// explains.
    fn is_more(&self, before: usize, after: usize) -> bool {
        let part = self.after.len() as f64 / (self.before.len() + self.after.len()) as f64;
        let expected = (before + after) as f64 * part;
        after as f64 - expected >= SIGNIFICANT * (expected * (1.0 - part)).sqrt()
    }
}
