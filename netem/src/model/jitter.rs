//! A link's delay as a process in time.
//!
//! A link keeps its packets in order. If each drew its own delay, it would also wait for the
//! slowest of those just before it, and the mean would climb with the packet rate. Here the delay
//! belongs to the moment, and moves too slowly for one packet to catch up with another.

use std::time::Duration;

use rand::RngExt;
use rand_distr::Gamma;

use super::delay::{from_nanos, scale};
use super::{Delay, Rng};

/// Moves in straight lines between independent draws with a given mean and standard deviation.
///
/// The draws are gamma-distributed: all but normal when jitter is small against the delay, and
/// skewed rather than negative when it is not.
#[derive(Clone, Debug)]
pub(super) struct Wander {
    draws: Gamma<f64>,
    /// The shortest time between two draws.
    leg: Duration,
    from: Knot,
    to: Knot,
}

#[derive(Clone, Copy, Debug, Default)]
struct Knot {
    at: Duration,
    nanos: f64,
}

impl Wander {
    /// A line between two independent draws has, on average, 2/3 of their variance.
    const VARIANCE_GAIN: f64 = 1.5;
    /// A fall steeper than one second a second would reorder; with legs this many times the
    /// draws' spread, fewer than 1 in 1,000 is.
    const LEG_IN_SPREADS: f64 = 6.0;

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
            leg: from_nanos(Self::LEG_IN_SPREADS * variance.sqrt().max(tail)),
            from: Knot::default(),
            to: Knot::default(),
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
        // Uneven legs keep an evenly spaced sender from always meeting the same part of one.
        let leg = scale(self.leg, 1.0 + rng.random::<f64>());
        if self.to.at.is_zero() || now >= self.to.at + 2 * self.leg {
            // Nobody saw the legs in between, so join a fresh one at a random point.
            let (start, end) = (rng.sample(self.draws), rng.sample(self.draws));
            let along = rng.random::<f64>();
            let left = scale(leg, 1.0 - along) + Duration::from_nanos(1);
            self.from = Knot { at: now, nanos: start + (end - start) * along };
            self.to = Knot { at: now + left, nanos: end };
        } else {
            self.from = self.to;
            self.to = Knot { at: self.from.at + leg, nanos: rng.sample(self.draws) };
            if now >= self.to.at {
                self.advance(now, rng);
            }
        }
    }
}

/// Keeps each draw from a distribution for a while, so that packets see that very distribution.
#[derive(Clone, Debug)]
pub(super) struct Hold {
    period: Duration,
    until: Duration,
    value: Duration,
}

impl Hold {
    /// After a fall, packets queue behind the slower ones for as long as the fall was deep. At the
    /// highest rates, that adds `1 / (2 × PERIOD_IN_DEVIATIONS)` of a deviation to the mean.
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
