//! The simulator's event queue: which part of the cluster needs a turn next.

use quorumbox_node::Time;

/// Each part has one alarm. Parts that are due together go in the order of their numbers.
pub(super) struct Agenda {
    /// Latest first. Few alarms are set at once and most new ones are near, so sorting by insertion
    /// from the end beats a heap.
    queue: Vec<Entry>,
    alarms: Vec<Time>,
}

/// A time and then a part. One integer compares faster than a pair.
type Entry = u128;

fn entry(time: Time, part: usize) -> Entry {
    Entry::from(time.0) << 64 | part as Entry
}

impl Agenda {
    pub(super) fn new(parts: usize) -> Self {
        Self { queue: Vec::new(), alarms: vec![Time::NEVER; parts] }
    }

    pub(super) fn last_part(&self) -> usize {
        self.alarms.len() - 1
    }

    /// An earlier alarm stands, since a needless turn costs less than moving it at every message.
    #[inline]
    pub(super) fn wake_by(&mut self, part: usize, time: Time) {
        if time < self.alarms[part] {
            self.bring_forward(part, time);
        }
    }

    fn bring_forward(&mut self, part: usize, time: Time) {
        let (old, new) = (std::mem::replace(&mut self.alarms[part], time), entry(time, part));
        if old != Time::NEVER {
            let at = self.queue.iter().rposition(|&queued| queued == entry(old, part));
            self.queue.remove(at.expect("every alarm is in the queue"));
        }
        let mut at = self.queue.len();
        self.queue.push(new);
        while at > 0 && self.queue[at - 1] < new {
            self.queue[at] = self.queue[at - 1];
            at -= 1;
        }
        self.queue[at] = new;
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<(Time, usize)> {
        let entry = self.queue.pop()?;
        let (time, part) = (Time((entry >> 64) as u64), entry as u64 as usize);
        self.alarms[part] = Time::NEVER;
        Some((time, part))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_is_woken_once_at_its_earliest_time() {
        let mut agenda = Agenda::new(4);
        for (part, time) in [(3, 20), (0, 50), (1, 30), (0, 20), (1, 40), (2, u64::MAX)] {
            agenda.wake_by(part, Time(time));
        }
        let woken: Vec<_> = std::iter::from_fn(|| agenda.pop()).collect();
        assert_eq!(woken, [(Time(20), 0), (Time(20), 3), (Time(30), 1)]);
    }
}
