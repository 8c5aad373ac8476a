//! The queue in front of a link that has a bandwidth. The links of a line share one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// A queue is full once it holds this much sending time...
const LIMIT: Duration = Duration::from_millis(100);
/// ...and this many bytes, so that even a slow one holds TCP's first ten segments.
const LIMIT_BYTES: usize = 16 * 1024;

/// Clones share one queue. Only one thread at a time uses a network's links, so relaxed ordering is
/// enough.
#[derive(Clone, Debug, Default)]
pub(super) struct Queue {
    /// When the last bit in it will have left.
    busy_until_nanos: Arc<AtomicU64>,
}

impl Queue {
    pub(super) fn busy_until(&self) -> Duration {
        Duration::from_nanos(self.busy_until_nanos.load(Ordering::Relaxed))
    }

    /// When it next has room, if it has none at `now`.
    pub(super) fn full_until(&self, now: Duration, bits_per_second: u64) -> Option<Duration> {
        let limit = LIMIT.max(sending_time(LIMIT_BYTES, bits_per_second));
        self.busy_until().checked_sub(limit).filter(|until| *until > now)
    }

    /// Adds a packet, room or not, and returns when its last bit leaves.
    pub(super) fn push(&self, now: Duration, bytes: usize, bits_per_second: u64) -> Duration {
        let departure = self.busy_until().max(now) + sending_time(bytes, bits_per_second);
        self.busy_until_nanos.store(departure.as_nanos() as u64, Ordering::Relaxed);
        departure
    }
}

fn sending_time(bytes: usize, bits_per_second: u64) -> Duration {
    Duration::from_nanos((bytes as u64).saturating_mul(8_000_000_000) / bits_per_second)
}
