//! What happened when in a cell: the lines of `events.jsonl`, and `timeline.json`.

use quorumbox_node::Role;
use serde::{Deserialize, Serialize};

/// One line of `events.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventLine {
    /// Nanoseconds, on the clock of the history.
    pub at: u64,
    /// Which of the cell's clusters. 0 is the one that measured latency; repeats and failover
    /// trials have their own.
    pub cluster: usize,
    #[serde(flatten)]
    pub event: ClusterEvent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "event")]
pub enum ClusterEvent {
    RecordingStarted,
    RecordingEnded,
    Fault { what: String },
    Healed { what: String },
    Role { node: String, role: Role, term: u64 },
    Down { node: String },
    Paused { node: String },
    Resumed { node: String },
    SnapshotInstalled { node: String, index: u64 },
    Members { voters: Vec<String>, outgoing: Vec<String>, learners: Vec<String> },
}

/// The recording time of a cell's first cluster, ready to draw. Times are milliseconds from its
/// start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    pub step_ms: f64,
    pub clients: Vec<ClientTimeline>,
    pub nodes: Vec<NodeTimeline>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientTimeline {
    pub place: String,
    pub steps: Vec<Step>,
}

/// The operations that ended in one step of time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Step {
    pub succeeded: u64,
    pub errors: u64,
    pub mean_ms: Option<f64>,
    pub max_ms: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeTimeline {
    pub node: String,
    /// Each holds until the next. The first is at 0.
    pub states: Vec<NodeSpan>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeSpan {
    pub from_ms: f64,
    pub condition: Condition,
    pub term: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    Up(Role),
    Paused,
    Down,
}
