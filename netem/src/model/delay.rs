//! Distributions of a waiting time: a link's delay, a disk's sync, a replica's slowness.

use std::f64::consts::SQRT_2;
use std::time::Duration;

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};

use super::{InvalidModel, Rng, percentiles, require, rng, scale};

/// The sample size for a quantile that has no closed form: 65 of the samples lie beyond p99.9.
const QUANTILE_DRAWS: usize = 1 << 16;

/// A distribution of durations. Its methods expect one that [`Delay::validate`] accepts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Delay {
    Constant(Duration),
    Uniform {
        min: Duration,
        max: Duration,
    },
    Exponential {
        mean: Duration,
    },
    /// `sigma` is the standard deviation of the natural logarithm.
    LogNormal {
        median: Duration,
        sigma: f64,
    },
    /// `min / U^(1/alpha)`, for a uniform `U`.
    Pareto {
        min: Duration,
        alpha: f64,
    },
    /// Measured figures, such as fio's, by rising quantile; quantile 1 is the maximum.
    Percentiles(Vec<(f64, Duration)>),
    /// One draw from each part, added up.
    Sum(Vec<Delay>),
    /// A draw from one part, chosen by weight. The weights need not add up to 1.
    Mixture(Vec<(f64, Delay)>),
}

impl Default for Delay {
    fn default() -> Self {
        Self::Constant(Duration::ZERO)
    }
}

impl Delay {
    /// Checks that the parameters describe a distribution.
    pub fn validate(&self) -> Result<(), InvalidModel> {
        match self {
            Self::Constant(_) | Self::Exponential { .. } => Ok(()),
            Self::Uniform { min, max } => require(min <= max, "min must not exceed max"),
            Self::LogNormal { sigma, .. } => {
                require(sigma.is_finite() && *sigma >= 0.0, "sigma must be 0 or more")
            }
            Self::Pareto { alpha, .. } => {
                require(alpha.is_finite() && *alpha > 0.0, "alpha must be above 0")
            }
            Self::Percentiles(points) => percentiles::validate(points),
            Self::Sum(parts) => parts.iter().try_for_each(Self::validate),
            Self::Mixture(parts) => {
                let usable = parts.iter().all(|(weight, _)| weight.is_finite() && *weight >= 0.0);
                require(
                    usable && parts.iter().any(|(weight, _)| *weight > 0.0),
                    "a mixture's weights must be 0 or more, and one above 0",
                )?;
                parts.iter().try_for_each(|(_, part)| part.validate())
            }
        }
    }

    /// One draw. A `Constant` takes nothing from the generator.
    #[inline]
    pub fn sample(&self, rng: &mut Rng) -> Duration {
        match self {
            Self::Constant(delay) => *delay,
            Self::LogNormal { median, sigma } => {
                scale(*median, libm::exp(sigma * rng.sample::<f64, _>(StandardNormal)))
            }
            Self::Sum(parts) => parts.iter().map(|part| part.sample(rng)).sum(),
            Self::Mixture(parts) => choose(parts, rng).sample(rng),
            _ => self.quantile(rng.random()),
        }
    }

    pub fn median(&self) -> Duration {
        self.quantile(0.5)
    }

    /// The duration that a share `q` of draws stay within. For a mixture, or a sum with several
    /// varying parts, it is estimated from a fixed set of draws, which takes a few milliseconds.
    pub fn quantile(&self, q: f64) -> Duration {
        assert!((0.0..=1.0).contains(&q), "{q} is not a quantile");
        match self {
            Self::Constant(delay) => *delay,
            Self::Uniform { min, max } => *min + scale(*max - *min, q),
            Self::Exponential { mean } => scale(*mean, -libm::log1p(-q)),
            Self::LogNormal { median, sigma } => {
                scale(*median, libm::exp(sigma * normal_quantile(q)))
            }
            Self::Pareto { min, alpha } => scale(*min, libm::pow(1.0 - q, -1.0 / alpha)),
            Self::Percentiles(points) => percentiles::quantile(points, q),
            Self::Sum(parts) if parts.iter().filter(|part| !part.is_constant()).count() <= 1 => {
                parts.iter().map(|part| part.quantile(q)).sum()
            }
            Self::Sum(_) | Self::Mixture(_) => {
                let mut draws = self.fixed_draws(QUANTILE_DRAWS);
                *draws.select_nth_unstable((q * (QUANTILE_DRAWS - 1) as f64) as usize).1
            }
        }
    }

    /// Whether every draw is the same.
    pub fn is_constant(&self) -> bool {
        match self {
            Self::Constant(_) => true,
            Self::Uniform { min, max } => min == max,
            Self::Exponential { mean } => mean.is_zero(),
            Self::LogNormal { median, sigma } => median.is_zero() || *sigma == 0.0,
            Self::Pareto { min, .. } => min.is_zero(),
            Self::Percentiles(points) => points.iter().all(|point| point.1 == points[0].1),
            Self::Sum(parts) => parts.iter().all(Self::is_constant),
            Self::Mixture(parts) => {
                let mut possible = parts.iter().filter(|(weight, _)| *weight > 0.0);
                let first = possible.clone().next().map(|(_, part)| part);
                possible.all(|(_, part)| {
                    part.is_constant() && first.is_some_and(|first| first.median() == part.median())
                })
            }
        }
    }

    /// The same `count` draws every time, for estimating what has no closed form.
    pub(super) fn fixed_draws(&self, count: usize) -> Vec<Duration> {
        let mut rng = rng(0, "estimate");
        (0..count).map(|_| self.sample(&mut rng)).collect()
    }
}

fn choose<'a>(parts: &'a [(f64, Delay)], rng: &mut Rng) -> &'a Delay {
    let mut left = rng.random::<f64>() * parts.iter().map(|(weight, _)| weight).sum::<f64>();
    let chosen = parts.iter().find(|(weight, _)| {
        left -= weight;
        left < 0.0
    });
    &chosen.or(parts.last()).expect("a mixture has a part").1
}

/// Inverts the standard normal distribution by bisection.
fn normal_quantile(q: f64) -> f64 {
    let (mut low, mut high) = (-10.0, 10.0);
    for _ in 0..60 {
        let middle = (low + high) / 2.0;
        if libm::erfc(-middle / SQRT_2) / 2.0 < q { low = middle } else { high = middle }
    }
    high
}
