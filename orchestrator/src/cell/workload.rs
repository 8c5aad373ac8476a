//! What the clients ask for, and how often.

use std::time::Duration;

use serde::{Deserialize, Serialize};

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
