//! Tests of the node crate through its public interface.

mod cluster;
mod corruption;
mod host;
mod leaderless;
mod live;
mod quorum;
mod raft;
mod storage;
mod timer;
mod toy;
mod wire;

use proptest::test_runner::{Config, RngSeed};

/// The same cases in every run, unless `PROPTEST_CASES` or `PROPTEST_RNG_SEED` asks for others.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
