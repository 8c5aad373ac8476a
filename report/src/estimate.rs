//! Figures with their uncertainty, and the one rule for when two of them differ.

use quorumbox_model::results::Latency;
use serde::Serialize;

use super::text;

/// The samples of a run are not independent, so a confidence interval alone is too narrow. A
/// difference must also exceed this share to count.
const RESOLUTION: f64 = 0.01;
/// Figures further apart than this are never called alike, however uncertain they are.
const MAX_ALIKE: f64 = 0.1;

/// Milliseconds, with a 95% confidence interval. What falls among failures is infinite.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub ms: f64,
    pub interval_ms: [f64; 2],
}

/// How one figure compares with another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    /// `by_ms` is negative if it is faster.
    Differs { by_ms: f64, from_ms: f64 },
    /// They are near each other, and not significantly different.
    Alike,
    /// They are far apart, but within their uncertainty.
    Unclear,
}

impl Estimate {
    pub(crate) const INFINITE: Self = Self::exact(f64::INFINITY);

    pub(crate) const fn exact(ms: f64) -> Self {
        Self { ms, interval_ms: [ms, ms] }
    }

    /// `None` if there were too few samples.
    pub(crate) fn median(latency: &Latency) -> Option<Self> {
        if latency.fails_at(0.5) {
            return Some(Self::INFINITE);
        }
        let (low, high) = latency.p50_interval_ms?;
        Some(Self { ms: latency.p50_ms?, interval_ms: [low, high.unwrap_or(f64::INFINITY)] })
    }

    /// Widens the interval to at least this far below and above the value.
    pub(crate) fn widened(self, below: f64, above: f64) -> Self {
        let [low, high] = self.interval_ms;
        let low = low.min(self.ms - below).max(0.0);
        Self { interval_ms: [low, high.max(self.ms + above)], ..self }
    }

    /// Widens the interval to include these values.
    pub(crate) fn covering(self, values: impl IntoIterator<Item = f64>) -> Self {
        let interval_ms = text::extent(values.into_iter().chain(self.interval_ms));
        Self { interval_ms: interval_ms.expect("an interval has ends"), ..self }
    }

    /// The interval spans every pair of values in the two intervals, which errs on the wide side.
    pub(crate) fn minus(self, other: Self) -> Self {
        let ([low, high], [other_low, other_high]) = (self.interval_ms, other.interval_ms);
        Self { ms: self.ms - other.ms, interval_ms: [low - other_high, high - other_low] }
    }

    pub(crate) fn against(self, other: Self) -> Relation {
        let Self { ms: by_ms, interval_ms: [low, high] } = self.minus(other);
        let least = self.ms.min(other.ms);
        if by_ms.is_infinite() || (low >= 0.0 || high <= 0.0) && by_ms.abs() > RESOLUTION * least {
            Relation::Differs { by_ms, from_ms: other.ms }
        } else if by_ms.abs() <= MAX_ALIKE * least {
            Relation::Alike
        } else {
            Relation::Unclear
        }
    }

    pub(crate) fn differs_from(self, other: Self) -> bool {
        matches!(self.against(other), Relation::Differs { .. })
    }

    /// Whether every pair is alike. Comparing only the least and the greatest is not enough, since
    /// the intervals differ in width.
    pub(crate) fn are_alike(all: &[Self]) -> bool {
        let is_like_the_earlier = |(at, one): (usize, &Self)| {
            all[..at].iter().all(|it| it.against(*one) == Relation::Alike)
        };
        all.iter().enumerate().all(is_like_the_earlier)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn around(ms: f64, margin: f64) -> Estimate {
        Estimate::exact(ms).widened(margin, margin)
    }

    #[test]
    fn a_difference_must_clear_both_intervals_and_the_resolution() {
        assert!(!around(700.0, 40.0).differs_from(around(770.0, 40.0)));
        assert!(around(700.0, 30.0).differs_from(around(770.0, 30.0)));
        assert!(!around(63.2, 0.01).differs_from(around(63.4, 0.01)));
        assert!(around(2.2, 0.01).differs_from(around(2.4, 0.01)));
        assert!(!Estimate::are_alike(&[around(2.0, 9.0), around(2.0, 0.01), around(2.1, 0.01)]));
    }

    #[test]
    fn a_fifth_slower_is_never_alike() {
        assert_eq!(around(120.0, 50.0).against(around(100.0, 50.0)), Relation::Unclear);
        assert_eq!(around(105.0, 50.0).against(around(100.0, 50.0)), Relation::Alike);
    }

    #[test]
    fn a_failure_is_slower_than_any_time() {
        assert!(Estimate::INFINITE.differs_from(around(1e9, f64::INFINITY)));
        assert_eq!(Estimate::INFINITE.against(Estimate::INFINITE), Relation::Unclear);
    }
}
