//! Tokio's timer, which fires up to two milliseconds late: good for tests, not for measuring.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use quorumbox_node::Time;
use quorumbox_node::live::Timer;
use tokio::time::{Instant, Sleep};

pub(crate) struct CoarseTimer {
    origin: Instant,
    sleep: Pin<Box<Sleep>>,
}

impl CoarseTimer {
    pub(crate) fn since(origin: std::time::Instant) -> Self {
        Self { origin: origin.into(), sleep: Box::pin(tokio::time::sleep_until(origin.into())) }
    }
}

impl Timer for CoarseTimer {
    fn now(&self) -> Time {
        self.origin.elapsed().into()
    }

    fn poll_until(&mut self, cx: &mut Context<'_>, deadline: Time) -> Poll<()> {
        if deadline == Time::NEVER {
            return Poll::Pending;
        }
        let deadline = self.origin + Duration::from(deadline);
        if self.sleep.deadline() != deadline {
            self.sleep.as_mut().reset(deadline);
        }
        self.sleep.as_mut().poll(cx)
    }
}
