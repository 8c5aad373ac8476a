//! The settings of a leaderless store. All of its nodes and clients must share them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Consistency, NodeId};

/// A node and its location. Zones are numbered within their region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: NodeId,
    pub region: u16,
    pub zone: u16,
}

/// Who sends a request to the replicas and counts their answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CoordinatorKind {
    /// The first node in the client's order of preference that it can reach.
    #[default]
    Node,
    Client,
}

/// How two writes to one key are ordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Versions {
    /// By their coordinators' clocks.
    #[default]
    LastWriteWins,
    /// A write replaces what its writer had read. Concurrent writes are kept as siblings.
    Vectors,
}

/// What a read does about replicas that answered with old data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReadRepair {
    Off,
    /// Returns immediately, and updates every replica that answers with stale data.
    #[default]
    Background,
    /// Returns only when R replicas hold what it returns.
    Blocking,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    pub nodes: Vec<Member>,
    /// The replication factor, N.
    pub replicas: usize,
    pub w: Consistency,
    pub r: Consistency,
    pub coordinator: CoordinatorKind,
    pub versions: Versions,
    pub read_repair: ReadRepair,
    /// Makes reads and writes linearizable (Attiya, Bar-Noy and Dolev): a write first asks R
    /// replicas for their version, and a read writes back to W before it returns.
    pub abd: bool,
    /// Lets nodes further along the ring stand in for replicas that do not answer.
    pub sloppy: bool,
    /// How long a write is kept for a replica that missed it. `None` keeps no hints, except that a
    /// stand-in keeps the writes that it accepted until it has delivered them.
    pub hints: Option<Duration>,
    /// How often a node compares its data with each peer's. `None` does so only on command.
    pub anti_entropy: Option<Duration>,
    /// How long a tombstone is kept.
    pub tombstone_grace: Duration,
    /// If set, a read asks only R replicas, and the rest after this delay.
    pub hedge: Option<Duration>,
    /// How long a coordinator waits for a replica.
    pub replica_timeout: Duration,
    /// Each node's number of points on the ring.
    pub virtual_nodes: u16,
}

impl Config {
    pub const MAX_VIRTUAL_NODES: u16 = 256;

    /// Every node holds every key, and reads and writes wait for a majority.
    pub fn new(nodes: Vec<Member>) -> Self {
        const HOUR: Duration = Duration::from_secs(3600);
        Self {
            replicas: nodes.len(),
            nodes,
            w: Consistency::Quorum,
            r: Consistency::Quorum,
            coordinator: CoordinatorKind::default(),
            versions: Versions::default(),
            read_repair: ReadRepair::default(),
            abd: false,
            sloppy: false,
            hints: Some(3 * HOUR),
            anti_entropy: Some(Duration::from_secs(10)),
            tombstone_grace: 240 * HOUR,
            hedge: None,
            replica_timeout: Duration::from_secs(1),
            virtual_nodes: 16,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientConfig {
    pub store: Config,
    /// The client's region, which is the local one when it coordinates.
    pub region: u16,
}
