//! The load and the clients that send it, as they are written.

use quorumbox_model::settings::{Either, List, Name, Rate, Share, Size, Span};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Workload {
    /// Operations a second for the cell, or `max` for a closed loop. The default is 500, or 100
    /// with a real server in the run, or less if a cell cannot carry that.
    pub(crate) rate: Option<Rate>,
    /// The operations that a closed loop keeps in flight.
    pub(crate) in_flight: Option<u64>,
    pub(crate) arrivals: Option<Arrivals>,
    /// Of the recording. The default is 4s, or 11s at a real server's default rate with no faults.
    pub(crate) duration: Option<Span>,
    /// Load at the full rate before the recording.
    pub(crate) warmup: Option<Span>,
    pub(crate) reads: Option<Share>,
    pub(crate) cas: Option<Share>,
    pub(crate) deletes: Option<Share>,
    pub(crate) keys: Option<u64>,
    /// `uniform`, `sequential`, `single`, `zipf`, or {zipf: EXPONENT}.
    pub(crate) key_choice: Option<Either<KeyChoice, Zipf>>,
    pub(crate) value_size: Option<Size>,
    /// Each successful write's key is read again after one of these delays, taken in turn.
    pub(crate) read_after_write: Option<List<Span>>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Arrivals {
    Even,
    Poisson,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum KeyChoice {
    Uniform,
    Sequential,
    Single,
    Zipf,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Zipf {
    pub(crate) zipf: f64,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Client {
    /// How long an operation may take in all.
    pub(crate) deadline: Option<Span>,
    /// How long a client waits for one node.
    pub(crate) attempt_timeout: Option<Span>,
    /// Whether an attempt that may have arrived is followed by another, where that is safe.
    pub(crate) retry: Option<bool>,
    /// The pause before it asks again when nobody could serve it.
    pub(crate) backoff: Option<Span>,
    /// `leader`, `nearest` or a node. A member that does not lead forwards to the leader.
    pub(crate) talks_to: Option<Name>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename = "Site", deny_unknown_fields)]
pub(crate) struct SiteSettings {
    /// Of the load. Sites without one divide what the others leave.
    pub(crate) share: Option<Share>,
    pub(crate) talks_to: Option<Name>,
    /// Overrides the workload's share of reads.
    pub(crate) reads: Option<Share>,
}
