//! The pure models, shared by live runs and the simulator. They read no clock, and take randomness
//! only from the generator that they are given.

mod delay;
mod jitter;
mod link;
mod links;
mod percentiles;
mod queue;
mod sender;
mod stream;
#[cfg(test)]
mod tests;
mod throughput;
mod window;

use std::time::Duration;

use rand::SeedableRng;

pub use delay::Delay;
pub use link::{Burst, Link, LinkSpec};
pub(crate) use links::MAX_HOSTS;
pub use links::{HostId, Links};
pub use sender::{HEADER_BYTES, MIN_RTO, SEGMENT_BYTES};
pub use stream::Stream;
pub use throughput::tcp_bytes_per_second;

const NEVER: Duration = Duration::MAX;
/// Caps unbounded tails, so that adding samples to a timestamp cannot overflow.
const MAX_DELAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The generator behind every random choice. Its output is stable between versions of `rand`.
pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// The generator for one part of a run. Parts with different labels draw independently, so adding
/// one does not shift the others.
pub fn rng(seed: u64, label: &str) -> Rng {
    Rng::seed_from_u64(xxhash_rust::xxh3::xxh3_64_with_seed(label.as_bytes(), seed))
}

/// The rule that a delay's or a link's parameters break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidModel(&'static str);

fn require(holds: bool, rule: &'static str) -> Result<(), InvalidModel> {
    if holds { Ok(()) } else { Err(InvalidModel(rule)) }
}

/// `duration × factor`, to the nearest nanosecond and at most [`MAX_DELAY`].
fn scale(duration: Duration, factor: f64) -> Duration {
    from_nanos(duration.as_nanos() as f64 * factor)
}

fn from_nanos(nanos: f64) -> Duration {
    Duration::from_nanos((nanos + 0.5) as u64).min(MAX_DELAY)
}
