//! The clock that every process of a run shares, and timers precise enough to emulate a link or a
//! disk. Tokio's own round up to a millisecond.

mod alarm;
mod timer;

use std::time::{Duration, SystemTime};

use nix::time::ClockId;

pub(crate) use alarm::Alarm;
pub use timer::Timer;

/// `CLOCK_MONOTONIC`, which reads the same in every process of this machine.
#[inline]
pub fn now() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().expect("the monotonic clock exists").into()
}

/// A clock that, unlike [`now`] on Linux, runs on while the machine is suspended.
pub fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::CLOCK_BOOTTIME;
    #[cfg(not(target_os = "linux"))]
    let clock = ClockId::CLOCK_MONOTONIC;
    clock.now().expect("the clock exists").into()
}

/// One reading of both clocks, for translating the kernel's packet timestamps, which are wall time.
#[derive(Clone, Copy)]
pub(crate) struct Clocks {
    wall: Duration,
    monotonic: Duration,
}

impl Clocks {
    pub(crate) fn read() -> Self {
        // In this order, a pause between the two makes a packet seem younger, so it is never early.
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { wall, monotonic: now() }
    }

    /// The monotonic time of a wall-clock `stamp` that was made before this reading.
    pub(crate) fn translate(self, stamp: Duration) -> Duration {
        self.monotonic.saturating_sub(self.wall.saturating_sub(stamp))
    }
}
