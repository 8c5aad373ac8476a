//! A timer for a tokio runtime that is precise enough to emulate a link or a disk. Tokio's own
//! timers round up to a millisecond.

use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::unix::AsyncFd;

use crate::time::{Alarm, now};

/// Wakes one task at a deadline on the clock of [`now`], and never before it.
#[derive(Debug)]
pub struct Timer {
    alarm: AsyncFd<Alarm>,
    margin: Duration,
}

impl Timer {
    /// Must be called within a runtime that has I/O enabled.
    pub fn new() -> io::Result<Self> {
        let alarm = crate::sys::async_alarm()?;
        Ok(Self { alarm, margin: Duration::ZERO })
    }

    /// Wakes `margin` early and spins for the rest, which hides the time that a core takes to
    /// wake. The runtime does nothing else meanwhile, so keep it to tens of microseconds.
    pub fn with_spin(self, margin: Duration) -> Self {
        Self { margin, ..self }
    }

    /// Ready once `deadline` has passed. The deadline may differ from call to call; only an
    /// earlier one costs a system call.
    pub fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Duration) -> Poll<()> {
        let wake_at = deadline.saturating_sub(self.margin);
        loop {
            let now = now();
            if now >= deadline {
                return Poll::Ready(());
            } else if now >= wake_at {
                std::hint::spin_loop();
            } else {
                self.alarm.get_mut().fire_by(now, wake_at);
                ready!(self.alarm.poll_read_ready(cx)).expect("the runtime is alive").clear_ready();
            }
        }
    }

    /// Waits until `deadline`. Cancelling it loses nothing.
    pub async fn until(&mut self, deadline: Duration) {
        std::future::poll_fn(|cx| self.poll_until(cx, deadline)).await;
    }
}
