//! What the clients ask for, and how often.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::topology::ClientSite;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workload {
    pub load: Load,
    /// Load at the full rate before recording starts, so that TCP has left slow start.
    pub warmup: Duration,
    pub duration: Duration,
    /// The share of operations that are reads.
    pub reads: f64,
    /// The share of operations that are cas. It shrinks in proportion where a site reads more.
    pub cas: f64,
    /// The share of operations that are deletes, likewise.
    pub deletes: f64,
    pub keys: u64,
    pub key_choice: KeyChoice,
    pub value_size: usize,
    /// Each successful write's key is read again after one of these delays, taken in turn. These
    /// reads come on top of the rate.
    pub read_after_write: Vec<Duration>,
    /// Whether the profile gave no rate, and the usual one is too much for some cell of the run.
    pub rate_lowered: bool,
    /// Whether overload ends the run. A search for bugs goes on, to see the cluster recover.
    pub ends_if_overloaded: bool,
}

impl Workload {
    /// The share of this site's operations that are reads.
    pub fn reads_of(&self, site: &ClientSite) -> f64 {
        site.reads.unwrap_or(self.reads)
    }

    /// About how large a message is that carries a value.
    pub fn message_bytes(&self) -> usize {
        const ENVELOPE_BYTES: usize = 64;
        self.value_size + ENVELOPE_BYTES
    }

    /// Operations a second, or `None` for a closed loop.
    pub fn rate(&self) -> Option<f64> {
        match self.load {
            Load::Open { per_second, .. } => Some(per_second),
            Load::Closed { .. } => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Load {
    /// Operations start on a schedule, whatever became of earlier ones.
    Open { per_second: f64, arrivals: Arrivals },
    /// Each operation that ends starts another.
    Closed { in_flight: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arrivals {
    Even,
    Poisson,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum KeyChoice {
    Uniform,
    Zipf {
        exponent: f64,
    },
    /// Each key in turn, so that a key's writes are as far apart as they can be.
    Sequential,
}
