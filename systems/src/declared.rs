//! What a recipe declares of its server, and the arithmetic that follows from its quorum.

use std::ops::Range;
use std::time::Duration;

use quorumbox_model::cell::Cell;
use quorumbox_model::ideal::{Ideal, Medians, floor, leader};
use quorumbox_model::results::{Availabilities, Promise};
use quorumbox_model::system::Known;
use quorumbox_node::{NodeId, Quorum};
use serde::{Deserialize, Serialize};

const START_TIMEOUT: Duration = Duration::from_secs(30);

/// The default declares nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Declared {
    pub(crate) name: Option<String>,
    pub(crate) quorum: Option<WriteQuorum>,
    pub(crate) election_timeout: Option<Range<Duration>>,
    pub(crate) heartbeat: Option<Duration>,
    pub(crate) guarantee: Option<Promise>,
    pub(crate) lacks_leader_transfer: bool,
    pub(crate) start_timeout: Option<Duration>,
}

impl Declared {
    pub(crate) fn known(&self) -> Known {
        Known {
            quorum: self.quorum.is_some(),
            // A count of copies does not say how many nodes an election needs.
            survival: self.quorum.is_some_and(|quorum| quorum.copies == Copies::Majority),
            ideal: self.quorum.is_some_and(|quorum| quorum.syncs.is_some()),
            election_timeout: self.election_timeout.is_some(),
            heartbeat: self.heartbeat.is_some(),
            guarantee: self.guarantee.is_some(),
        }
    }

    pub(crate) fn start_timeout(&self) -> Duration {
        self.start_timeout.unwrap_or(START_TIMEOUT)
    }
}

/// What a write waits for.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WriteQuorum {
    pub(crate) copies: Copies,
    /// How many a node makes, one after another, before its copy counts.
    pub(crate) syncs: Option<u32>,
    /// Whether the leader makes its syncs before it sends the write on.
    pub(crate) leader_syncs_first: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Copies {
    #[default]
    Majority,
    /// The leader's, and as many others as make this number.
    Count(usize),
}

impl WriteQuorum {
    pub(crate) fn under(self, cell: &Cell, leader: NodeId) -> Quorum {
        let voters = cell.voters.iter().copied();
        match self.copies {
            Copies::Majority => Quorum::majority(voters),
            Copies::Count(count) => Quorum::at_least(1, [leader])
                .and(Quorum::at_least(count - 1, voters.filter(|&node| node != leader))),
        }
    }

    /// The time that a node's copy spends waiting for syncs, given the time of one on each node.
    fn syncing(self, node: NodeId, leader: NodeId, sync: impl Fn(NodeId) -> Duration) -> Duration {
        let first = (self.leader_syncs_first && node != leader).then(|| sync(leader));
        (first.unwrap_or_default() + sync(node)) * self.syncs.unwrap_or(0)
    }

    /// With no known leader, the latencies are means over all that could win.
    pub(crate) fn ideal(
        self,
        medians: &Medians<'_>,
        known: Option<NodeId>,
        up: Availabilities,
    ) -> Ideal {
        let cell = medians.cell;
        let under = |&leader: &NodeId| {
            let syncing = |node| self.syncing(node, leader, |it| medians.sync[it.position()]);
            let mut medians = medians.clone();
            medians.sync = cell.topology.node_ids().map(syncing).collect();
            let mut ideal = leader::ideal(&medians, &self.under(cell, leader), Some(leader), up);
            if self.copies != Copies::Majority {
                // The leader's copy is waited for, however late it is.
                ideal.copies.sort_by_key(|copy| copy.node != leader.to_string());
                ideal.copies[..ideal.quorum]
                    .sort_by(|a, b| a.arrival_ms().total_cmp(&b.arrival_ms()));
            }
            ideal
        };
        let mut each: Vec<_> = leader::possible_leaders(cell, known).iter().map(under).collect();
        let mean =
            |site: usize| each.iter().map(|it| it.write_ms[site]).sum::<f64>() / each.len() as f64;
        let write_ms = (0..cell.topology.clients.len()).map(mean).collect();
        Ideal { write_ms, ..each.swap_remove(0) }
    }

    /// Undeclared syncs count as none, which keeps it a lower bound.
    pub(crate) fn floor(
        self,
        cell: &Cell,
        site: usize,
        leader: Option<NodeId>,
    ) -> Result<Duration, &'static str> {
        let to_leader = floor::under_leader(cell, site, leader, &Quorum::at_least(0, []))?;
        let leader = leader.expect("there is no floor without a leader");
        let host = |node| cell.topology.node_host(node);
        let sync = |node| floor::durable_copy(cell, host(node), node);
        let copy =
            |node| floor::rtt(cell, host(leader), host(node)) + self.syncing(node, leader, sync);
        Ok(to_leader + self.under(cell, leader).earliest(copy).unwrap_or_default())
    }
}
