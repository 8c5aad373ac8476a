//! The result folder: all that a run leaves behind, and all that a report reads.

mod latency;
mod measured;
mod summary;
mod timeline;

pub use latency::{Histogram, Latency, histogram, interval_ms, millis, percentile_ms};
pub use measured::*;
pub use summary::*;
pub use timeline::*;
