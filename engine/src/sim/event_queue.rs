//! The simulator's event queue: which actor (connection, host, disk or experiment) runs next.

use quorumbox_node::Time;

/// Each actor has one alarm. Actors that are due at the same time run in numerical order.
pub(super) struct EventQueue {
    /// Latest first. Few alarms are set at once and most new ones are near, so sorting by insertion
    /// from the end beats a heap.
    entries: Vec<Entry>,
    alarms: Vec<Time>,
}

/// The time in the high bits and the actor in the low bits. One integer compares faster than a
/// pair.
type Entry = u128;

fn entry(time: Time, actor: usize) -> Entry {
    Entry::from(time.0) << 64 | actor as Entry
}

impl EventQueue {
    pub(super) fn new(actors: usize) -> Self {
        Self { entries: Vec::new(), alarms: vec![Time::NEVER; actors] }
    }

    pub(super) fn last_actor(&self) -> usize {
        self.alarms.len() - 1
    }

    /// Keeps an earlier alarm, since a needless turn costs less than moving it at every message.
    #[inline]
    pub(super) fn wake_by(&mut self, actor: usize, time: Time) {
        if time < self.alarms[actor] {
            self.bring_forward(actor, time);
        }
    }

    fn bring_forward(&mut self, actor: usize, time: Time) {
        let (old, new) = (std::mem::replace(&mut self.alarms[actor], time), entry(time, actor));
        if old != Time::NEVER {
            let at = self.entries.iter().rposition(|&queued| queued == entry(old, actor));
            self.entries.remove(at.expect("every alarm is in the queue"));
        }
        let mut at = self.entries.len();
        self.entries.push(new);
        while at > 0 && self.entries[at - 1] < new {
            self.entries[at] = self.entries[at - 1];
            at -= 1;
        }
        self.entries[at] = new;
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<(Time, usize)> {
        let entry = self.entries.pop()?;
        let (time, actor) = (Time((entry >> 64) as u64), entry as u64 as usize);
        self.alarms[actor] = Time::NEVER;
        Some((time, actor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_actor_is_woken_once_at_its_earliest_time() {
        let mut queue = EventQueue::new(4);
        for (actor, time) in [(3, 20), (0, 50), (1, 30), (0, 20), (1, 40), (2, u64::MAX)] {
            queue.wake_by(actor, Time(time));
        }
        let woken: Vec<_> = std::iter::from_fn(|| queue.pop()).collect();
        assert_eq!(woken, [(Time(20), 0), (Time(20), 3), (Time(30), 1)]);
    }
}
