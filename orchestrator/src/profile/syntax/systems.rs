//! The settings of each system as they are written.

use std::borrow::Cow;

use quorumbox_node::{Consistency, leaderless, raft};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use crate::profile::document::plain_word;
use crate::profile::error::excerpt;
use crate::profile::units::{Share, Size, Span, SpanOrOff, Spans};

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Raft {
    /// A range, or T for T..2T. The default follows from the slowest link.
    pub(crate) election_timeout: Option<Spans>,
    pub(crate) heartbeat: Option<Span>,
    pub(crate) pre_vote: Option<bool>,
    pub(crate) check_quorum: Option<bool>,
    #[schemars(with = "Option<String>", extend("enum" = ["log", "read-index", "lease", "local"]))]
    pub(crate) reads: Option<raft::ReadMode>,
    /// How much faster one clock may run than another, for leases to be safe.
    pub(crate) max_clock_drift: Option<Share>,
    /// Whether an append may carry more than one entry.
    pub(crate) batching: Option<bool>,
    /// Whether an append may leave before the one before it is acknowledged.
    pub(crate) pipelining: Option<bool>,
    pub(crate) max_batch_entries: Option<u64>,
    /// How many applied entries stay in memory. A follower further behind gets a snapshot.
    pub(crate) snapshot_entries: Option<u64>,
    pub(crate) snapshot_chunk_bytes: Option<Size>,
    pub(crate) max_sessions: Option<u64>,
    /// How many uncommitted entries, or waiting reads, a node holds before it refuses more.
    pub(crate) max_backlog: Option<u64>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Leaderless {
    /// The replication factor. The default is the cluster's size.
    pub(crate) replicas: Option<u64>,
    pub(crate) w: Option<Level>,
    pub(crate) r: Option<Level>,
    #[schemars(with = "Option<String>", extend("enum" = ["node", "client"]))]
    pub(crate) coordinator: Option<leaderless::Coordinator>,
    #[schemars(with = "Option<String>", extend("enum" = ["last-write-wins", "vectors"]))]
    pub(crate) versions: Option<leaderless::Versions>,
    #[schemars(with = "Option<String>", extend("enum" = ["off", "background", "blocking"]))]
    pub(crate) read_repair: Option<leaderless::ReadRepair>,
    /// Makes reads and writes linearizable, at the cost of a second round.
    pub(crate) abd: Option<bool>,
    /// Lets other nodes stand in for replicas that do not answer.
    pub(crate) sloppy: Option<bool>,
    /// How long a write is kept for a replica that missed it, or `off`.
    pub(crate) hints: Option<SpanOrOff>,
    /// How often replicas compare their data, or `off`.
    pub(crate) anti_entropy: Option<SpanOrOff>,
    /// How long a delete is remembered.
    pub(crate) tombstone_grace: Option<Span>,
    /// A read asks only R replicas, and the rest after this delay.
    pub(crate) hedge: Option<SpanOrOff>,
    /// How long a coordinator waits for a replica.
    pub(crate) replica_timeout: Option<Span>,
    pub(crate) virtual_nodes: Option<u64>,
}

/// How many replicas must answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level(pub(crate) Consistency);

const LEVELS: [(&str, Consistency); 7] = [
    ("QUORUM", Consistency::Quorum),
    ("ALL", Consistency::All),
    ("LOCAL_QUORUM", Consistency::LocalQuorum),
    ("EACH_QUORUM", Consistency::EachQuorum),
    ("ONE", Consistency::Count(1)),
    ("TWO", Consistency::Count(2)),
    ("THREE", Consistency::Count(3)),
];

impl Level {
    pub(crate) fn written(self) -> serde_json::Value {
        match self.0 {
            Consistency::Count(count) => count.into(),
            named => LEVELS.iter().find(|level| level.1 == named).map(|level| level.0).into(),
        }
    }
}

impl<'de> Deserialize<'de> for Level {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let text = String::deserialize(reader)?;
        let named = LEVELS.iter().find(|level| plain_word(level.0) == plain_word(&text));
        let counted = text.parse().ok().filter(|&count| count > 0).map(Consistency::Count);
        named.map(|level| level.1).or(counted).map(Self).ok_or_else(|| {
            let names = LEVELS.map(|level| level.0).join(", ");
            de::Error::custom(format!(
                "`{}` is no level; write 1 or more, or {names}",
                excerpt(&text)
            ))
        })
    }
}

impl JsonSchema for Level {
    fn schema_name() -> Cow<'static, str> {
        "Level".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let names = LEVELS.map(|level| [level.0.to_owned(), level.0.to_lowercase()]).concat();
        json_schema!({"anyOf": [{"type": "integer", "minimum": 1}, {"enum": names}]})
    }
}
