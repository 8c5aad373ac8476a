//! The simulator's event queue: which part of the cluster needs a turn next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use quorumbox_node::Time;

/// Each part has one alarm. Parts that are due together go in the order of their numbers.
pub(super) struct Agenda {
    queue: BinaryHeap<Reverse<u128>>,
    alarms: Vec<Time>,
}

impl Agenda {
    pub(super) fn new(parts: usize) -> Self {
        Self { queue: BinaryHeap::new(), alarms: vec![Time::NEVER; parts] }
    }

    /// An earlier alarm stands, since a needless turn costs less than taking it out of the queue.
    #[inline]
    pub(super) fn wake_by(&mut self, part: usize, time: Time) {
        if time < self.alarms[part] {
            self.alarms[part] = time;
            // One integer compares faster than a pair.
            self.queue.push(Reverse(u128::from(time.0) << 64 | part as u128));
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<(Time, usize)> {
        loop {
            let Reverse(entry) = self.queue.pop()?;
            let (time, part) = (Time((entry >> 64) as u64), entry as u64 as usize);
            if self.alarms[part] == time {
                self.alarms[part] = Time::NEVER;
                return Some((time, part));
            }
        }
    }
}
