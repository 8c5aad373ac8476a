//! Reads every key that was written, so that a lost write shows in the history.

use std::collections::{BTreeMap, VecDeque};

use quorumbox_node::Consistency;

use super::findings::Convergence;
use super::generator::Planned;
use super::operation::{KeyId, Kind};
use super::rig::Rig;

const TRIES: u32 = 6;
/// With this many keys given up on, the cluster is not answering, and the rest are not tried.
const MOST_UNANSWERED: usize = 64;
const MOST_IN_FLIGHT: usize = 2048;
const MOST_BYTES_IN_FLIGHT: usize = 1 << 20;

pub(super) struct ReadBack {
    keys: VecDeque<KeyId>,
    failures: BTreeMap<KeyId, u32>,
    unanswered: usize,
}

impl ReadBack {
    pub(super) fn new(rig: &Rig<'_>) -> Self {
        Self { keys: rig.load.written_keys().into(), failures: BTreeMap::new(), unanswered: 0 }
    }

    /// Returns the number of keys that went unread.
    pub(super) fn advance(&mut self, rig: &mut Rig<'_>) -> Option<usize> {
        for failed in rig.finished.iter().filter(|op| op.ending.error().is_some()) {
            let failures = self.failures.entry(failed.key).or_default();
            *failures += 1;
            if *failures < TRIES { self.keys.push_back(failed.key) } else { self.unanswered += 1 }
        }
        if self.unanswered < MOST_UNANSWERED
            && rig.findings.convergence != Convergence::NoSteadyLeader
        {
            let window = (MOST_BYTES_IN_FLIGHT / rig.cell.workload.value_size.max(1))
                .clamp(4, MOST_IN_FLIGHT);
            let (site, consistency) = (rig.free_site(), Some(Consistency::All));
            while rig.load.in_flight() < window
                && let Some(key) = self.keys.pop_front()
            {
                rig.submit(Planned { site, key, kind: Kind::Read, intended: rig.now, consistency });
            }
        }
        (rig.load.in_flight() == 0).then(|| self.unanswered + self.keys.len())
    }
}
