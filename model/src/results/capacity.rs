//! The most load that a cell can carry, and what sets that limit.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capacity {
    /// Operations a second. A higher rate builds a backlog that never drains.
    pub per_second: f64,
    /// A round rate that fits, with room to spare.
    pub suggested_rate: f64,
    /// The replicas whose backlog grows without bound at the cell's rate, though no operation waits
    /// for them. The cell is then not overloaded, and this capacity is the lowest of theirs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lagging: Vec<String>,
    #[serde(flatten)]
    pub bottleneck: Bottleneck,
}

/// Hosts are named as in `links`, and places as in `nodes`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "bottleneck")]
pub enum Bottleneck {
    /// The congestion window of one connection, on a link that loses packets.
    Tcp { from: String, to: String, rtt_ms: f64, loss: f64, bytes_per_second: f64 },
    /// The bandwidth of a line, between two places or two hosts.
    Bandwidth { from: String, to: String, bits_per_second: f64, needed_bits_per_second: f64 },
    /// A node's syncs, each of which covers a limited number of writes.
    Disk { node: String, sync_ms: f64 },
    /// The leader's limit on entries in flight in each round trip.
    Replication { entries: u64, round_trip_ms: f64 },
    /// The backlog grew, though the links and disks had room.
    Servers,
}
