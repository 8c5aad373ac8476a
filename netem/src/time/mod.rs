//! The clock that every process of a run shares, and a precise alarm on that clock.

mod alarm;

use std::time::{Duration, SystemTime};

use nix::time::ClockId;

pub(crate) use alarm::Alarm;

/// `CLOCK_MONOTONIC`, which reads the same in every process of this machine.
#[inline]
pub fn now() -> Duration {
    ClockId::CLOCK_MONOTONIC.now().expect("the monotonic clock exists").into()
}

/// A clock that, unlike [`now`] on Linux, keeps running while the machine is suspended.
pub fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::CLOCK_BOOTTIME;
    #[cfg(not(target_os = "linux"))]
    let clock = ClockId::CLOCK_MONOTONIC;
    clock.now().expect("the clock exists").into()
}

/// Converts a kernel packet timestamp, which is wall-clock time, to the clock of [`now`].
pub(crate) fn from_wall_clock(stamp: Duration) -> Duration {
    // The wall clock is read first, so preemption between the two reads never makes a packet early.
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now().saturating_sub(wall.saturating_sub(stamp))
}
