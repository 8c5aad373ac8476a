//! A cell is one cluster under one set-up, with every value resolved. It holds what all systems
//! share, and is run together with a [`System`](crate::system::System).

mod fault;
mod line;
mod topology;
mod workload;

use std::time::Duration;

pub use fault::{Action, Failover, FailoverFault, Fault, Group, LinkChange, MessageFaults, Target};
use indexmap::IndexMap;
pub use line::{Line, LineNumbers};
use quorumbox_node::{ClientPolicy, NodeId};
use serde::{Deserialize, Serialize};
pub use topology::{
    ClientSite, Disk, Legs, Node, NodeRole, Place, Service, Spot, TalksTo, Topology,
};
pub use workload::{Arrivals, KeyChoice, Load, Workload};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    pub name: CellName,
    /// The members at the start, of every role: [`Cell::members`] tells learners from those that
    /// vote. Any further nodes in the topology join by a fault.
    pub voters: Vec<NodeId>,
    pub topology: Topology,
    /// Who leads when recording starts and before each failover trial. `None` is whoever wins.
    pub leader: Option<NodeId>,
    pub client: RetryPolicy,
    pub workload: Workload,
    /// In order of time, with repeats and random mixes spelled out.
    pub faults: Vec<Fault>,
    pub failover: Option<Failover>,
}

impl Cell {
    pub fn size(&self) -> usize {
        self.voters.len()
    }

    /// Each client site's part of the writes, or of the load if there are none.
    pub fn write_shares(&self) -> Vec<f64> {
        self.shares(|reads| 1.0 - reads)
    }

    /// As [`Self::write_shares`], of the reads.
    pub fn read_shares(&self) -> Vec<f64> {
        self.shares(|reads| reads)
    }

    /// The client sites that have a part of the writes.
    pub fn writing_sites(&self) -> Vec<usize> {
        let shares = self.write_shares();
        (0..shares.len()).filter(|&site| shares[site] > 0.0).collect()
    }

    fn shares(&self, part: fn(f64) -> f64) -> Vec<f64> {
        let sites = self.topology.clients.iter();
        let own = |site: &ClientSite| site.share * part(self.workload.reads_of(site));
        let all: f64 = sites.clone().map(own).sum();
        sites.map(|site| if all > 0.0 { own(site) / all } else { site.share }).collect()
    }

    /// A node that loses its disk forgets its acknowledgements and votes, which no guarantee allows.
    pub fn wipes_a_disk(&self) -> bool {
        self.faults.iter().any(|fault| matches!(fault.action, Action::Wipe(_)))
    }

    /// Whether a fault, or the failover trials, cut a node's power.
    pub fn loses_power(&self) -> bool {
        self.faults.iter().any(|fault| matches!(fault.action, Action::PowerLoss(_)))
            || self.failover.as_ref().is_some_and(|it| it.fault == FailoverFault::PowerLoss)
    }

    /// The initial members that have one of these roles.
    pub fn members(&self, roles: &[NodeRole]) -> Vec<NodeId> {
        self.voters
            .iter()
            .copied()
            .filter(|&id| roles.contains(&self.topology.node(id).role))
            .collect()
    }

    pub fn has_real_disk(&self) -> bool {
        self.topology.nodes.iter().any(|node| node.disk == Disk::Real)
    }

    pub fn client_policy(&self, site: usize) -> ClientPolicy {
        let talks_to = self.topology.clients[site].talks_to;
        let mut nodes = match talks_to {
            TalksTo::Member(node) => vec![node],
            TalksTo::Leader | TalksTo::Nearest => self.topology.nodes_by_nearness(site),
        };
        nodes.retain(|&node| self.topology.node(node).role != NodeRole::Witness);
        nodes.sort_by_key(|node| !self.voters.contains(node));
        let RetryPolicy { deadline, attempt_timeout, retry, backoff } = self.client;
        let follow_leader = talks_to == TalksTo::Leader;
        ClientPolicy { nodes, follow_leader, deadline, attempt_timeout, retry, backoff }
    }
}

/// What tells a cell from the others of its run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CellName {
    /// Its folder: unique in the run, and safe as a file name.
    pub dir: String,
    pub placement: Option<String>,
    pub case: Option<String>,
    /// What its case is meant to show, in the profile's words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The values that its case and the sweep override, by dotted key.
    pub settings: IndexMap<String, serde_json::Value>,
}

/// How long clients wait and whether they try again, as in [`quorumbox_node::ClientPolicy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RetryPolicy {
    pub deadline: Duration,
    pub attempt_timeout: Duration,
    pub retry: bool,
    pub backoff: Duration,
}
