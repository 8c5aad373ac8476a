//! How a link's delay varies over time.
//!
//! A link keeps its packets in order. If each sampled its own delay, it would also wait for the
//! slowest of those just before it, and the mean would rise with the packet rate. So the delay is a
//! function of time, which changes too slowly for one packet to catch up with another.

use std::time::Duration;

use rand::RngExt;
use rand_distr::Gamma;

use super::{Delay, Rng, from_nanos, scale};

/// Interpolates linearly between independent draws, with a given mean and standard deviation.
///
/// The draws are gamma-distributed: nearly normal when jitter is small against the delay, and
/// skewed rather than negative when it is not.
#[derive(Clone, Debug)]
pub(super) struct Jitter {
    draws: Gamma<f64>,
    /// The shortest time between two draws.
    interval: Duration,
    from: Point,
    to: Point,
}

#[derive(Clone, Copy, Debug, Default)]
struct Point {
    at: Duration,
    nanos: f64,
}

impl Jitter {
    /// A line between two independent draws has, on average, 2/3 of their variance.
    const VARIANCE_GAIN: f64 = 1.5;
    /// A delay that falls by more than a second per second would reorder packets. With intervals
    /// this many times the draws' spread, fewer than 1 in 1,000 falls that fast.
    const INTERVAL_IN_SPREADS: f64 = 6.0;

    /// `None` if there is nothing to vary.
    pub(super) fn new(mean: Duration, deviation: Duration) -> Option<Self> {
        if mean.is_zero() || deviation.is_zero() {
            return None;
        }
        let mean = mean.as_nanos() as f64;
        let variance = (deviation.as_nanos() as f64).powi(2) * Self::VARIANCE_GAIN;
        let tail = variance / mean;
        Some(Self {
            draws: Gamma::new(mean / tail, tail).expect("shape and scale are positive"),
            interval: from_nanos(Self::INTERVAL_IN_SPREADS * variance.sqrt().max(tail)),
            from: Point::default(),
            to: Point::default(),
        })
    }

    pub(super) fn at(&mut self, now: Duration, rng: &mut Rng) -> Duration {
        if now >= self.to.at {
            self.advance(now, rng);
        }
        let along = now.saturating_sub(self.from.at).div_duration_f64(self.to.at - self.from.at);
        from_nanos(self.from.nanos + (self.to.nanos - self.from.nanos) * along)
    }

    fn advance(&mut self, now: Duration, rng: &mut Rng) {
        // Random lengths keep a periodic sender from always hitting the same phase of an interval.
        let interval = scale(self.interval, 1.0 + rng.random::<f64>());
        if self.to.at.is_zero() || now >= self.to.at + 2 * self.interval {
            // No packet used the intervals in between, so start a new one at a random phase.
            let (start, end) = (rng.sample(self.draws), rng.sample(self.draws));
            let along = rng.random::<f64>();
            let left = scale(interval, 1.0 - along) + Duration::from_nanos(1);
            self.from = Point { at: now, nanos: start + (end - start) * along };
            self.to = Point { at: now + left, nanos: end };
        } else {
            self.from = self.to;
            self.to = Point { at: self.from.at + interval, nanos: rng.sample(self.draws) };
            if now >= self.to.at {
                self.advance(now, rng);
            }
        }
    }
}

/// Holds each draw for a fixed period, so that packets' delays follow the configured distribution.
#[derive(Clone, Debug)]
pub(super) struct SampleAndHold {
    period: Duration,
    until: Duration,
    value: Duration,
}

impl SampleAndHold {
    /// When the delay drops, packets queue behind slower ones for as long as the size of the drop.
    /// At the highest rates, that adds `1 / (2 × PERIOD_IN_DEVIATIONS)` of a deviation to the mean.
    const PERIOD_IN_DEVIATIONS: f64 = 20.0;
    const ESTIMATE_DRAWS: usize = 512;

    /// `None` if there is nothing to vary.
    pub(super) fn new(delay: &Delay) -> Option<Self> {
        if delay.is_constant() {
            return None;
        }
        let draws = delay.fixed_draws(Self::ESTIMATE_DRAWS);
        let nanos = || draws.iter().map(|draw| draw.as_nanos() as f64);
        let mean = nanos().sum::<f64>() / draws.len() as f64;
        let variance = nanos().map(|x| (x - mean) * (x - mean)).sum::<f64>() / draws.len() as f64;
        let period = from_nanos(Self::PERIOD_IN_DEVIATIONS * variance.sqrt());
        Some(Self { period, until: Duration::ZERO, value: Duration::ZERO })
    }

    pub(super) fn at(&mut self, now: Duration, delay: &Delay, rng: &mut Rng) -> Duration {
        if now >= self.until {
            self.value = delay.sample(rng);
            self.until = now + self.period;
        }
        self.value
    }
}
