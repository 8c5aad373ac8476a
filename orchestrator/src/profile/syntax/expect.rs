//! What a profile expects of a run, and the published figures that it sets beside it.

use indexmap::IndexMap;
use quorumbox_model::settings::{Rate, Share, Span};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Expect {
    pub(crate) write: Option<Bounds>,
    pub(crate) read: Option<Bounds>,
    /// Over the failover trials: until a node wins an election.
    pub(crate) leaderless: Option<Bounds>,
    /// Over the failover trials: until a write is acknowledged again.
    pub(crate) outage: Option<Bounds>,
    /// At most this long with no write acknowledged.
    pub(crate) longest_outage: Option<Span>,
    /// At most this share of operations fail.
    pub(crate) errors: Option<Share>,
    /// At most.
    pub(crate) stale_reads: Option<u64>,
    /// At most.
    pub(crate) new_leaders: Option<u64>,
    /// At least this many successful operations a second.
    pub(crate) throughput: Option<Rate>,
    pub(crate) survives: Option<Survives>,
    pub(crate) linearizable: Option<bool>,
}

/// Upper bounds.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Bounds {
    pub(crate) mean: Option<Span>,
    pub(crate) p50: Option<Span>,
    pub(crate) p99: Option<Span>,
    #[serde(alias = "p99.9")]
    pub(crate) p999: Option<Span>,
    pub(crate) max: Option<Span>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Survives {
    /// The loss of at least this many.
    pub(crate) nodes: Option<u64>,
    /// The loss of any one.
    pub(crate) zone: Option<bool>,
    /// The loss of any one.
    pub(crate) region: Option<bool>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Published {
    pub(crate) source: String,
    /// By the dotted path of the field in summary.json, such as write.p50_ms.
    pub(crate) figures: Option<IndexMap<String, f64>>,
}
