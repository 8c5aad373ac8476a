//! Where a cell's nodes and clients are, with their links and disks.

use std::fmt;
use std::time::Duration;

use quorumbox_netem::{Delay, HostId, LinkSpec};
use quorumbox_node::NodeId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The network's hosts are the nodes, then the client sites, each in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Topology {
    pub nodes: Vec<Node>,
    pub clients: Vec<ClientSite>,
    /// Indexed `[from][to]` by host.
    pub links: Vec<Vec<LinkSpec>>,
    /// `network: none`: every link is perfect, and traffic takes plain loopback.
    pub direct: bool,
}

impl Topology {
    pub fn node_ids(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.nodes.len()).map(NodeId::at)
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostId> + use<> {
        (0..self.links.len()).map(HostId)
    }

    /// Each pair of hosts that talk: every node with every later node, and with every client site.
    pub fn pairs(&self) -> impl Iterator<Item = (HostId, HostId)> + use<> {
        let hosts = self.links.len();
        (0..self.nodes.len()).flat_map(move |a| (a + 1..hosts).map(move |b| (HostId(a), HostId(b))))
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.position()]
    }

    pub fn node_host(&self, id: NodeId) -> HostId {
        HostId(id.position())
    }

    pub fn client_host(&self, site: usize) -> HostId {
        HostId(self.nodes.len() + site)
    }

    /// The node on this host, unless the host is a client site.
    pub fn node_on(&self, host: HostId) -> Option<NodeId> {
        (host.0 < self.nodes.len()).then(|| NodeId::at(host.0))
    }

    pub fn place(&self, host: HostId) -> &Place {
        match self.node_on(host) {
            Some(id) => &self.node(id).place,
            None => &self.clients[host.0 - self.nodes.len()].place,
        }
    }

    /// A host as results name it: `n1`, or `client east`.
    pub fn host_name(&self, host: HostId) -> String {
        match self.node_on(host) {
            Some(id) => id.to_string(),
            None => format!("client {}", self.clients[host.0 - self.nodes.len()].name),
        }
    }

    /// The configured round trip, from each direction's median.
    pub fn rtt(&self, a: HostId, b: HostId) -> Duration {
        self.links[a.0][b.0].delay.median() + self.links[b.0][a.0].delay.median()
    }

    pub fn slowest_rtt(&self) -> Duration {
        self.hosts()
            .flat_map(|a| self.hosts().map(move |b| self.rtt(a, b)))
            .max()
            .unwrap_or_default()
    }

    /// Every node, nearest to this client site first. Ties go to the lower id.
    pub fn nodes_by_nearness(&self, site: usize) -> Vec<NodeId> {
        let mut nodes: Vec<_> = self.node_ids().collect();
        nodes.sort_by_cached_key(|&id| self.rtt(self.client_host(site), self.node_host(id)));
        nodes
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    pub region: String,
    /// `None` for a client that is in a region but in none of its zones.
    pub zone: Option<String>,
}

impl Place {
    pub fn contains(&self, other: &Self) -> bool {
        self.region == other.region && (self.zone.is_none() || self.zone == other.zone)
    }

    pub fn whole_region(&self) -> Self {
        Self { region: self.region.clone(), zone: None }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.zone {
            Some(zone) => write!(f, "{}/{zone}", self.region),
            None => f.write_str(&self.region),
        }
    }
}

/// What a name in a profile refers to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spot {
    Node(NodeId),
    Place(Place),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub place: Place,
    pub disk: Disk,
    pub service: Option<Service>,
    pub role: NodeRole,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeRole {
    /// Votes, and holds the data.
    #[default]
    Full,
    /// Votes, but holds no data, serves no client and never leads.
    Witness,
    /// Holds the data, but has no vote.
    Learner,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Disk {
    Real,
    /// Each sync takes a time drawn from this.
    Emulated(Delay),
}

/// How a replica treats each request, independently of all others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub write: Legs,
    pub read: Legs,
    /// The share of requests that it never sees.
    pub unanswered: f64,
}

/// The time that a request spends on the way in and its reply on the way out, on top of the link.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Legs {
    /// One draw, half each way.
    RoundTrip(Delay),
    Each {
        request: Delay,
        reply: Delay,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientSite {
    /// As the profile wrote it: `n1`, `east/a` or `east`. Unique in the cell.
    pub name: String,
    pub place: Place,
    /// Its part of the load. The sites' shares add up to 1.
    pub share: f64,
    pub talks_to: TalksTo,
    /// Overrides the workload's share of reads.
    pub reads: Option<f64>,
}

/// Whom a client asks. A member that does not lead forwards to the leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TalksTo {
    /// The leader, wherever it moves. Where there is none, as `Nearest`.
    Leader,
    /// The nearest member that answers.
    Nearest,
    /// This member and no other.
    Member(NodeId),
}
