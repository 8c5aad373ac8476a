//! The models against their definitions.

mod delay;
mod kernel;
mod lines;
mod link;
mod stream;

use std::time::Duration;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The mean and the standard deviation, in milliseconds.
fn moments(samples: &[Duration]) -> (f64, f64) {
    let millis = || samples.iter().map(|sample| sample.as_secs_f64() * 1e3);
    let mean = millis().sum::<f64>() / samples.len() as f64;
    let variance = millis().map(|x| (x - mean).powi(2)).sum::<f64>() / samples.len() as f64;
    (mean, variance.sqrt())
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value - expected).abs() <= expected * share, "{value} is not near {expected}");
}
