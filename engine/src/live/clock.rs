//! The clock that an experiment shares with its nodes and clients, and precise timers on it.

use std::io;
use std::task::{Context, Poll};
use std::time::Duration;

use quorumbox_netem as netem;
use quorumbox_node::Time;
use serde::{Deserialize, Serialize};

use crate::experiment::START;

/// The system's monotonic clock, which is the same in every process, counted from [`START`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Clock {
    origin: Duration,
}

impl Clock {
    pub fn starting_now() -> Self {
        Self { origin: netem::now() }
    }

    pub fn now(self) -> Time {
        START + (netem::now() - self.origin)
    }

    /// Must be called within a runtime. The timer spins for the last `spin` before a deadline.
    pub fn timer(self, spin: Duration) -> io::Result<Timer> {
        Ok(Timer { clock: self, alarm: netem::Timer::new()?.with_spin(spin) })
    }
}

pub struct Timer {
    clock: Clock,
    alarm: netem::Timer,
}

impl quorumbox_node::live::Timer for Timer {
    fn now(&self) -> Time {
        self.clock.now()
    }

    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Time) -> Poll<()> {
        if deadline == Time::NEVER {
            return Poll::Pending;
        }
        self.alarm.poll_until(cx, self.clock.origin + (deadline - START))
    }
}
