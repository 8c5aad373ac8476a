//! Reads every key that was written, so that a lost write shows in the history. After faults it
//! also writes a key of its own, to show that the cluster takes writes again.

use std::collections::VecDeque;

use quorumbox_node::{Consistency, Time};

use super::findings::Convergence;
use super::generator::Planned;
use super::operation::{KeyId, Kind};
use super::rig::Rig;

const MAX_IN_FLIGHT: usize = 2048;
const MAX_BYTES_IN_FLIGHT: usize = 1 << 20;

pub(super) struct ReadBack {
    /// Each key with the time from which it may be tried, soonest first.
    keys: VecDeque<(Time, KeyId)>,
    /// A key that no workload uses, until it has been written.
    to_write: Option<KeyId>,
    /// How many may be in flight. Errors narrow it, or retries could swamp a slow cluster for ever.
    window: usize,
    widest: usize,
    began: Time,
    /// A client's connections can outlast a fault in TCP's backoff, so tries are limited by the
    /// time since the last answer and not by their number.
    give_up: Time,
}

impl ReadBack {
    pub(super) fn new(rig: &Rig<'_>) -> Self {
        let workload = &rig.cell.workload;
        let to_write = (!rig.findings.faults.is_empty()).then_some(KeyId(workload.keys));
        let keys = rig.load.written_keys().into_iter().chain(to_write);
        let keys: VecDeque<_> = keys.map(|key| (rig.now, key)).collect();
        let room = (MAX_BYTES_IN_FLIGHT / workload.value_size.max(1)).clamp(4, MAX_IN_FLIGHT);
        let widest = room.min(keys.len());
        let hopeless = rig.findings.convergence == Convergence::NoSteadyLeader;
        let give_up = if hopeless { rig.now } else { rig.now + rig.patience() * 2 };
        Self { keys, to_write, window: widest, widest, began: rig.now, give_up }
    }

    /// Returns the number of keys that went unanswered.
    pub(super) fn advance(&mut self, rig: &mut Rig<'_>) -> Option<usize> {
        // The load's last operations may have ended in this same turn.
        for ended in rig.finished.iter().filter(|op| op.invoke >= self.began) {
            if ended.ending.error().is_some() {
                self.window = self.window.max(2) - 1;
                self.keys.push_back((rig.now + rig.cell.patience.backoff, ended.key));
                continue;
            }
            self.window = (self.window + 1).min(self.widest);
            self.give_up = self.give_up.max(rig.now + rig.patience());
            if let Some(written) = self.to_write.take_if(|key| *key == ended.key) {
                self.keys.push_front((rig.now, written));
            }
        }
        let given_up = rig.due(self.give_up);
        while !given_up
            && rig.load.in_flight() < self.window
            && let Some((_, key)) = self.keys.pop_front_if(|(from, _)| rig.due(*from))
        {
            let write = Kind::Write(Some(rig.load.next_tag()));
            let kind = if self.to_write == Some(key) { write } else { Kind::Read };
            let (site, consistency) = (rig.free_site(), Some(Consistency::All));
            rig.submit(Planned { site, key, kind, intended: rig.now, consistency });
        }
        (rig.load.in_flight() == 0 && (given_up || self.keys.is_empty())).then_some(self.keys.len())
    }
}
