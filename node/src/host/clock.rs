//! A node's own clocks, which may disagree with the driver's.

use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    /// Added to the wall clock, which stops at zero rather than go below it.
    pub offset_nanos: i64,
    /// The speed of both of the node's clocks, relative to the driver's. Positive and finite.
    pub rate: f64,
}

impl Default for Clock {
    fn default() -> Self {
        Self { offset_nanos: 0, rate: 1.0 }
    }
}

/// A [`Clock`] and when it was set. Setting one keeps the monotonic time continuous but resets the
/// wall clock, so that a clock fault leaves no error once it has healed.
#[derive(Debug, Default)]
pub(super) struct RunningClock {
    clock: Clock,
    driver_origin: Time,
    local_origin: Time,
}

impl RunningClock {
    pub(super) fn set(&mut self, now: Time, clock: Clock) {
        assert!(clock.rate.is_finite() && clock.rate > 0.0, "a clock runs forwards");
        if clock != self.clock {
            *self = Self { clock, driver_origin: now, local_origin: self.local(now) };
        }
    }

    #[inline]
    pub(super) fn local(&self, now: Time) -> Time {
        let mut elapsed = now.0.saturating_sub(self.driver_origin.0);
        if self.clock.rate != 1.0 {
            elapsed = (elapsed as f64 * self.clock.rate) as u64;
        }
        Time(self.local_origin.0.saturating_add(elapsed))
    }

    #[inline]
    pub(super) fn wall(&self, local: Time) -> Time {
        let unset = self.driver_origin.0.saturating_add(local.0 - self.local_origin.0);
        Time(unset.saturating_add_signed(self.clock.offset_nanos))
    }

    /// The earliest driver's time, up to rounding, at which the node's clock reaches `local`.
    #[inline]
    pub(super) fn driver(&self, local: Time) -> Time {
        if local == Time::NEVER {
            return Time::NEVER;
        }
        let mut span = local.0.saturating_sub(self.local_origin.0);
        if self.clock.rate != 1.0 {
            // Never round down: a node woken early would ask for the same moment again.
            span = ((span as f64).next_up() / self.clock.rate).next_up().ceil() as u64;
        }
        Time(self.driver_origin.0.saturating_add(span))
    }
}
