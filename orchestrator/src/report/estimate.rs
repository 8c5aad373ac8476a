//! Medians with their uncertainty, and the one rule for when two of them differ.

use serde::Serialize;

use super::text;
use crate::results::Latency;

/// The samples of a run are not independent, so a confidence interval alone is too hopeful. A
/// difference must also exceed the larger of these to be called one.
const RESOLUTION_MS: f64 = 0.05;
const RESOLUTION_SHARE: f64 = 0.01;

/// Milliseconds, with a 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Estimate {
    pub ms: f64,
    pub interval_ms: [f64; 2],
}

impl Estimate {
    pub(crate) fn exact(ms: f64) -> Self {
        Self { ms, interval_ms: [ms, ms] }
    }

    /// `None` if there were too few successes, or more failures than successes.
    pub(crate) fn median(latency: &Latency) -> Option<Self> {
        let estimate = Self { ms: latency.p50_ms?, interval_ms: latency.p50_interval_ms? };
        (!latency.errors_hide(0.5)).then_some(estimate)
    }

    /// The mean of estimates by their weights.
    pub(crate) fn mean(parts: &[(Self, f64)]) -> Option<Self> {
        let total: f64 = parts.iter().map(|(_, weight)| weight).sum();
        let mean = |of: fn(&Self) -> f64| {
            parts.iter().map(|(part, weight)| of(part) * weight).sum::<f64>() / total
        };
        (total > 0.0).then(|| Self {
            ms: mean(|part| part.ms),
            interval_ms: [mean(|part| part.interval_ms[0]), mean(|part| part.interval_ms[1])],
        })
    }

    /// Widened to take in values this far below and above.
    pub(crate) fn widened(self, below: f64, above: f64) -> Self {
        let [low, high] = self.interval_ms;
        Self { interval_ms: [low.min(self.ms - below), high.max(self.ms + above)], ..self }
    }

    /// Widened by as far as the figures of the `parts` stray from that of the `whole`.
    pub(crate) fn spread(self, whole: f64, parts: impl IntoIterator<Item = f64>) -> Self {
        let [least, greatest] = text::extent(parts).unwrap_or([whole; 2]);
        self.widened((whole - least).min(self.ms), greatest - whole)
    }

    /// The interval spans every pair of values in the two intervals, which errs on the wide side.
    pub(crate) fn minus(self, other: Self) -> Self {
        let ([low, high], [other_low, other_high]) = (self.interval_ms, other.interval_ms);
        Self { ms: self.ms - other.ms, interval_ms: [low - other_high, high - other_low] }
    }

    pub(crate) fn differs_from(self, other: Self) -> bool {
        let Self { ms, interval_ms: [low, high] } = self.minus(other);
        let resolution = RESOLUTION_MS.max(RESOLUTION_SHARE * self.ms.min(other.ms));
        (low > 0.0 || high < 0.0) && ms.abs() > resolution
    }

    /// Whether any two differ. The least and the greatest may not, if either is uncertain.
    pub(crate) fn any_differ(all: &[Self]) -> bool {
        all.iter().enumerate().any(|(at, one)| all[..at].iter().any(|it| it.differs_from(*one)))
    }

    /// `49 ms (63%) slower than`, or `about as fast as`.
    pub(crate) fn against(self, other: Self) -> String {
        if !self.differs_from(other) {
            return "about as fast as".to_owned();
        }
        let gap = (self.ms - other.ms).abs();
        let way = if self.ms > other.ms { "slower" } else { "faster" };
        let share = if other.ms > 0.0 {
            format!(" ({}%)", text::whole(gap / other.ms * 100.0))
        } else {
            String::new()
        };
        format!("{}{share} {way} than", text::time(gap))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_must_clear_both_intervals_and_the_resolution() {
        let around = |ms, margin| Estimate::exact(ms).widened(margin, margin);
        assert!(!around(700.0, 40.0).differs_from(around(770.0, 40.0)));
        assert!(around(700.0, 30.0).differs_from(around(770.0, 30.0)));
        assert!(!around(63.2, 0.01).differs_from(around(63.4, 0.01)));
        assert!(around(2.2, 0.01).differs_from(around(2.4, 0.01)));
        assert!(Estimate::any_differ(&[around(1.0, 9.0), around(2.0, 0.1), around(3.0, 0.1)]));
    }
}
