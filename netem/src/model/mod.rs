//! The pure models, shared by live runs and the simulator. They read no clock, and draw only from
//! the generator that they are given.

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
pub use links::{HostId, Links};
pub use sender::{HEADER_BYTES, MIN_TIMEOUT, SEGMENT_BYTES};
pub use stream::Stream;
pub use throughput::tcp_bytes_per_second;

const NEVER: Duration = Duration::MAX;

/// The generator behind every random choice. Its output is stable between versions of `rand`.
pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// The generator for one part of a run. Parts with different labels draw independently, so adding
/// one does not shift the others.
pub fn rng(seed: u64, label: &str) -> Rng {
    Rng::seed_from_u64(xxhash_rust::xxh3::xxh3_64_with_seed(label.as_bytes(), seed))
}

/// Why a delay or a link describes nothing that could exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidModel(&'static str);

fn require(holds: bool, rule: &'static str) -> Result<(), InvalidModel> {
    if holds { Ok(()) } else { Err(InvalidModel(rule)) }
}
