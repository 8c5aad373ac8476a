//! The clock that every process of a run shares, and a precise alarm on that clock.

mod alarm;

use std::time::{Duration, SystemTime};

use nix::time::ClockId;

pub(crate) use alarm::Alarm;

/// A monotonic clock that reads the same in every process of this machine, and stops while the
/// machine is suspended.
#[inline]
pub fn now() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::CLOCK_MONOTONIC;
    // This is the clock of kqueue's timers. By any other, an alarm could seem to be still pending
    // after it has fired, and would not be set again.
    #[cfg(target_os = "macos")]
    let clock = ClockId::from_raw(libc::CLOCK_UPTIME_RAW);
    clock.now().expect("the monotonic clock exists").into()
}

/// A clock that, unlike [`now`], keeps running while the machine is suspended.
pub fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::CLOCK_BOOTTIME;
    #[cfg(target_os = "macos")]
    let clock = ClockId::CLOCK_MONOTONIC;
    clock.now().expect("the clock exists").into()
}

/// Converts a kernel packet timestamp, which is wall-clock time, to the clock of [`now`].
pub(crate) fn from_wall_clock(stamp: Duration) -> Duration {
    // The wall clock is read first, so preemption between the two reads never makes a packet early.
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now().saturating_sub(wall.saturating_sub(stamp))
}
