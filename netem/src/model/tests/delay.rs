//! Distributions against their closed forms and published figures.

use std::time::Duration;

use crate::{Delay, rng};
use rand::RngExt;

use super::*;

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

fn sorted_draws(delay: &Delay) -> Vec<Duration> {
    let mut rng = rng(7, "test");
    let mut draws: Vec<_> = (0..200_000).map(|_| delay.sample(&mut rng)).collect();
    draws.sort_unstable();
    draws
}

fn fio() -> Delay {
    Delay::Percentiles(vec![(0.5, ms(2)), (0.99, ms(9)), (1.0, ms(1200))])
}

#[test]
fn draws_and_quantiles_match_the_closed_forms() {
    let exponential = Delay::Exponential { mean: ms(10) };
    let uniform = |min, max| Delay::Uniform { min: ms(min), max: ms(max) };
    for (delay, p50, p99) in [
        (uniform(2, 4), 3.0, 3.98),
        (exponential.clone(), 6.931, 46.05),
        (Delay::LogNormal { median: ms(3), sigma: 0.5 }, 3.0, 9.600),
        (Delay::Pareto { min: ms(1), alpha: 2.0 }, 1.414, 10.0),
        (fio(), 2.0, 9.0),
        (Delay::Sum(vec![Delay::Constant(ms(1)), exponential.clone()]), 7.931, 47.05),
        (Delay::Sum(vec![exponential.clone(), exponential]), 16.78, 66.38),
        (Delay::Mixture(vec![(9.0, uniform(0, 9)), (1.0, uniform(10, 20))]), 5.0, 19.0),
    ] {
        assert_eq!(delay.validate(), Ok(()));
        assert!(!delay.is_constant());
        let draws = sorted_draws(&delay);
        assert_near(millis(delay.median()), p50, 0.01);
        assert_near(millis(delay.quantile(0.99)), p99, 0.02);
        assert_near(millis(draws[100_000]), p50, 0.01);
        assert_near(millis(draws[198_000]), p99, 0.03);
    }
}

#[test]
fn a_measured_maximum_is_rare_and_the_lower_half_is_plausible() {
    let draws = sorted_draws(&fio());
    assert!(draws[0] >= ms(1) && draws[50_000] < ms(2));
    assert!(draws[199_800] < ms(25), "p99.9 is {:?}", draws[199_800]);
    assert_eq!(draws.last(), Some(&ms(1200)));
    assert!((8..40).contains(&draws.iter().filter(|draw| **draw == ms(1200)).count()));
}

#[test]
fn constants_are_recognised_however_written() {
    let one = || Delay::Constant(ms(1));
    for delay in [
        Delay::Percentiles(vec![(0.5, ms(1))]),
        Delay::Percentiles(vec![(0.5, ms(1)), (0.9, ms(1))]),
        Delay::Sum(vec![one(), Delay::Exponential { mean: ms(0) }]),
        Delay::Mixture(vec![(1.0, one()), (2.0, one()), (0.0, fio())]),
    ] {
        let draws = sorted_draws(&delay);
        assert!(delay.is_constant() && draws[0] == ms(1) && draws[199_999] == ms(1), "{delay:?}");
    }
    assert!(!Delay::Mixture(vec![(1.0, one()), (1.0, Delay::default())]).is_constant());
}

#[test]
fn nonsense_is_refused() {
    for delay in [
        Delay::Uniform { min: ms(2), max: ms(1) },
        Delay::LogNormal { median: ms(1), sigma: f64::NAN },
        Delay::Sum(vec![Delay::Pareto { min: ms(1), alpha: 0.0 }]),
        Delay::Percentiles(vec![(1.0, ms(1))]),
        Delay::Percentiles(vec![(0.5, ms(2)), (0.9, ms(1))]),
        Delay::Mixture(vec![]),
    ] {
        assert!(delay.validate().is_err(), "{delay:?}");
    }
}

#[test]
fn generators_depend_on_both_seed_and_label() {
    let first = |seed, label| rng(seed, label).random::<u64>();
    assert_eq!(first(1, "a"), first(1, "a"));
    assert!(first(1, "a") != first(2, "a") && first(1, "a") != first(1, "b"));
}

proptest::proptest! {
    #[test]
    fn any_percentiles_come_out_and_rise(
        ranks in proptest::collection::btree_set(0..=1000u32, 2..6),
        mut micros: [u16; 5],
    ) {
        micros.sort_unstable();
        let point = |(rank, micros): (&u32, u16)| {
            (f64::from(*rank) / 1000.0, Duration::from_micros(micros.into()))
        };
        let points: Vec<_> = ranks.iter().zip(micros).map(point).collect();
        let delay = Delay::Percentiles(points.clone());
        assert!(points.iter().all(|(q, duration)| delay.quantile(*q) == *duration));
        assert!((0..=2000).map(|step| delay.quantile(f64::from(step) / 2000.0)).is_sorted());
    }
}
