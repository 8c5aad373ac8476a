//! A cell is one cluster under one set-up, with every value resolved. Profiles produce cells, and
//! predictions and runs consume them.

mod fault;
mod line;
mod topology;
mod workload;

use std::time::Duration;

use indexmap::IndexMap;
use quorumbox_node::{ClientPolicy, NodeId, leaderless, raft};
use serde::{Deserialize, Serialize};

pub use fault::{Action, Failover, FailoverFault, Fault, Group, LinkChange, MessageFaults, Target};
pub use line::{Line, LineNumbers};
pub use topology::{ClientSite, Disk, Legs, Node, Place, Service, Spot, TalksTo, Topology};
pub use workload::{Arrivals, KeyChoice, Load, Workload};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    pub name: CellName,
    pub system: System,
    /// The initial voters, and the timeouts and read mode that every system with a leader shares.
    pub raft: raft::Config,
    pub topology: Topology,
    /// Who leads when recording starts and before each failover trial. `None` is whoever wins.
    pub leader: Option<NodeId>,
    pub patience: Patience,
    pub workload: Workload,
    /// In order of time, with repeats and random mixes spelled out.
    pub faults: Vec<Fault>,
    pub failover: Option<Failover>,
}

impl Cell {
    /// The number of nodes at the start. Any further ones in the topology join by a fault.
    pub fn size(&self) -> usize {
        self.raft.voters.len()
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
        let own = |site: &ClientSite| site.share * part(site.reads.unwrap_or(self.workload.reads));
        let all: f64 = sites.clone().map(own).sum();
        sites.map(|site| if all > 0.0 { own(site) / all } else { site.share }).collect()
    }

    pub fn client_policy(&self, site: usize) -> ClientPolicy {
        let talks_to = self.topology.clients[site].talks_to;
        let mut nodes = match talks_to {
            TalksTo::Member(node) => vec![node],
            TalksTo::Leader | TalksTo::Nearest => self.topology.nodes_by_nearness(site),
        };
        nodes.sort_by_key(|node| !self.raft.voters.contains(node));
        let Patience { deadline, attempt_timeout, retry, backoff } = self.patience;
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum System {
    Raft,
    Leaderless(leaderless::Config),
    Etcd,
    /// A server named on the command line.
    External,
}

impl System {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Raft => "raft",
            Self::Leaderless(_) => "leaderless",
            Self::Etcd => "etcd",
            Self::External => "external",
        }
    }

    pub fn has_leader(&self) -> bool {
        !matches!(self, Self::Leaderless(_))
    }
}

/// How long clients wait and whether they try again, as in [`quorumbox_node::ClientPolicy`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patience {
    pub deadline: Duration,
    pub attempt_timeout: Duration,
    pub retry: bool,
    pub backoff: Duration,
}
