//! Delay, loss and duplication of single messages. This happens above TCP, so no message queues
//! behind another.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Address, Time, Traffic};

/// With this many messages delayed, further ones are dropped.
const MAX_DELAYED_MESSAGES: usize = 1 << 18;

pub trait Shaper {
    /// Called once for each message that reaches the node, including those that it sent itself.
    fn delivery(&mut self, traffic: Traffic) -> Delivery;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// How many times the protocol sees the message.
    pub copies: u8,
    pub delay: Duration,
    /// Delays the replies that the protocol sends while handling it, after any wait for the disk.
    pub reply_delay: Duration,
}

impl Delivery {
    pub const NORMAL: Self = Self { copies: 1, delay: Duration::ZERO, reply_delay: Duration::ZERO };
}

pub(super) enum Delayed<M> {
    Inbound { from: Address, message: M, reply_delay: Duration },
    Outbound { to: Address, message: M },
}

/// Messages ordered by due time, then by arrival.
pub(super) struct DelayLine<M> {
    waiting: BTreeMap<(Time, u64), Delayed<M>>,
    arrivals: u64,
}

impl<M> DelayLine<M> {
    pub(super) fn new() -> Self {
        Self { waiting: BTreeMap::new(), arrivals: 0 }
    }

    pub(super) fn push(&mut self, due: Time, message: Delayed<M>) {
        if self.waiting.len() < MAX_DELAYED_MESSAGES {
            self.arrivals += 1;
            self.waiting.insert((due, self.arrivals), message);
        }
    }

    #[inline]
    pub(super) fn pop_due(&mut self, now: Time) -> Option<Delayed<M>> {
        self.waiting.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }

    #[inline]
    pub(super) fn deadline(&self) -> Time {
        self.waiting.first_key_value().map_or(Time::NEVER, |(&(due, _), _)| due)
    }
}
