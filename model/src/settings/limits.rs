//! The bounds on a profile. Each is well above real use, and docs/profiles.md lists them.

use std::time::Duration;

/// Of a profile or an RTT matrix.
pub const FILE_BYTES: usize = 1 << 20;
/// Of `[` and `{` in a profile: the YAML parser's time grows with the square of their depth.
pub const BRACKETS: usize = 10_000;
pub const BRACKET_DEPTH: usize = 64;
/// Values in a profile once its aliases are expanded, a long text counting as several.
pub const VALUES: usize = 100_000;
/// Values in a profile, times its combinations of case and swept values.
pub const VALUES_IN_ALL: usize = 5_000_000;
/// Of one mapping, all of which are compared to find a key that is spelled loosely.
pub const MAPPING_KEYS: usize = 2_000;
/// The keys that one case changes, and those that the sweep does.
pub const CHANGES: usize = 100;
pub const NAME_CHARS: usize = 100;
pub const REGIONS: usize = 200;
pub const ZONES: usize = 64;
/// In one cell, spares included.
pub const NODES: usize = 64;
pub const CLIENT_SITES: usize = 32;
pub const CELLS: usize = 1_000;
/// Directed links in all of a run's cells together.
pub const LINKS: usize = 1_000_000;
/// In one cell, with repeats and random mixes spelled out.
pub const FAULTS: usize = 10_000;
/// In all of a run's cells together.
pub const FAULTS_IN_ALL: usize = 1_000_000;
/// Of one distribution, counting those inside its sums and mixtures.
pub const DELAY_PARTS: usize = 32;
pub const TRIALS: usize = 1_000_000;
pub const RATE: f64 = 1_000_000.0;
/// In one recording at a set rate. Each takes memory and disk until its history has been checked.
pub const OPERATIONS: f64 = 100_000_000.0;
pub const IN_FLIGHT: usize = 50_000;
pub const KEYS: usize = 100_000_000;
pub const VALUE_BYTES: usize = 1 << 20;
/// Of the values that a cell's clients hold at once if the cluster stops answering.
pub const BYTES_IN_FLIGHT: f64 = 4e9;
/// Of any time in a profile.
pub const TIME: Duration = Duration::from_hours(1_000);
/// Of the recording, the warm-up, and any one delay or timeout.
pub const WAIT: Duration = Duration::from_hours(24);
