//! The settings of a Raft node. All nodes of a cluster must share them.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{NodeId, ReadMode};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Config {
    /// The initial voters. A node that is not among them starts empty and waits to be added.
    pub voters: Vec<NodeId>,
    /// Each timeout is drawn from this range. An empty range always gives its start.
    pub election_timeout: Range<Duration>,
    pub heartbeat: Duration,
    /// A node asks whether it could win before it raises its term (dissertation §9.6).
    pub pre_vote: bool,
    /// A leader that no quorum answers steps down (dissertation §6.2), and a node refuses to vote
    /// within the minimum election timeout of hearing a leader or restarting (§4.2.3).
    pub check_quorum: bool,
    pub reads: ReadMode,
    /// The fraction by which one node's clock may run faster than another's. Only leases need it.
    pub max_clock_drift: f64,
    /// Whether an append may carry more than one entry.
    pub batching: bool,
    /// Whether an append may be sent before the previous one is acknowledged.
    pub pipelining: bool,
    pub max_batch_entries: usize,
    /// How many applied entries stay in memory. A follower further behind gets a snapshot.
    pub snapshot_entries: u64,
    pub snapshot_chunk_bytes: usize,
    /// Beyond this many sessions, the least recently used half expires.
    pub max_sessions: usize,
    /// How many uncommitted entries, or waiting reads, a node holds before it refuses more.
    pub max_backlog: usize,
    /// The serialized name is the one in saved torture schedules.
    #[cfg(feature = "planted-bugs")]
    pub planted_bug: Option<super::PlantedBug>,
}

impl Config {
    pub fn new(voters: Vec<NodeId>) -> Self {
        Self {
            voters,
            election_timeout: Duration::from_millis(150)..Duration::from_millis(300),
            heartbeat: Duration::from_millis(50),
            pre_vote: true,
            check_quorum: true,
            reads: ReadMode::default(),
            max_clock_drift: 0.1,
            batching: true,
            pipelining: true,
            max_batch_entries: 1024,
            snapshot_entries: 100_000,
            snapshot_chunk_bytes: 256 << 10,
            max_sessions: 65_536,
            max_backlog: 65_536,
            #[cfg(feature = "planted-bugs")]
            planted_bug: None,
        }
    }

    pub(super) fn longest_timeout(&self) -> Duration {
        self.election_timeout.end.max(self.election_timeout.start)
    }

    /// The most that one append may carry.
    pub fn entries_per_append(&self) -> usize {
        if self.batching { self.max_batch_entries } else { 1 }
    }

    /// The length of a lease on the leader's clock: for this long after a heartbeat is sent, no
    /// node that answered it will vote. `None` unless reads use leases and check-quorum is on.
    pub(super) fn lease(&self) -> Option<Duration> {
        let seconds =
            self.election_timeout.start.as_secs_f64() / (1.0 + self.max_clock_drift.abs());
        let promised = self.reads == ReadMode::Lease && self.check_quorum;
        Duration::try_from_secs_f64(seconds).ok().filter(|_| promised)
    }
}
