//! The arithmetic that systems build their answers from: ideal latency, survival and capacity.

mod capacity;
pub mod floor;
pub mod leader;
mod limit;
mod medians;
mod pace;
mod survival;
mod traffic;

pub use capacity::{Demands, Fit, Wait, round_rate, suggested_rate};
pub use limit::Limit;
pub use medians::{Medians, Quantiles};
pub use pace::{Pace, heartbeat_for, suggested_timeouts, tidy};
pub use survival::{quorum_survives, survives};
pub use traffic::{Mix, exchange_overhead, least_throughput, share_lost};

use crate::results::{DurableCopy, Quorums, Survives};

/// The part of a cell's summary that its system works out.
pub struct Ideal {
    /// The durable copies that a write waits for.
    pub quorum: usize,
    pub survives: Survives,
    pub availability: f64,
    /// By client site.
    pub write_ms: Vec<f64>,
    pub copies: Vec<DurableCopy>,
    pub quorums: Option<Quorums>,
}
