//! What a system declares before it has any settings.

use std::sync::Arc;
use std::time::Duration;

use quorumbox_model::cell::Topology;
use quorumbox_model::ideal::Pace;
use quorumbox_model::settings::Checked;
use quorumbox_model::system::{About, System};
use quorumbox_node::NodeId;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::declared::Declared;
use crate::dice::Dice;

pub trait Definition: System + Serialize + DeserializeOwned {
    const ABOUT: &'static About;
    /// Whether help texts leave its name out.
    const HIDDEN: bool = false;
    /// Default timeouts that every system in a run takes if this one is in it.
    const ELECTION_DEFAULTS: Option<ElectionDefaults> = None;
    /// For a real server: the default `workload.rate` of a run that has it. For each operation, an
    /// etcd member's threads wait about 1 ms for one of two cores, and the self-check allows 200 ms
    /// a second.
    const SERVER_RATE: f64 = 100.0;
    /// The default for `failover.budget`, for a system whose trials are slow.
    const TRIAL_BUDGET: Option<Duration> = None;
    /// Where its own command-line client looks for the nodes. `quorumbox exec` sets it.
    const ENDPOINTS_VARIABLE: Option<&'static str> = None;
    /// Draws its settings for `torture`, given the longest usual round trip with its sync.
    const DRAW: Option<Draw> = None;

    /// Its section of a profile, as written. The doc comments become the schema's descriptions.
    type Section: DeserializeOwned + JsonSchema;

    /// Fills in the defaults. An error's key is relative to the section.
    fn resolve(section: &Self::Section, context: &Context<'_>) -> Checked<Self>;
}

/// What a system's defaults may depend on.
pub struct Context<'a> {
    pub topology: &'a Topology,
    pub voters: &'a [NodeId],
    /// Of the slowest cell among those that are compared.
    pub pace: Pace,
    pub election_defaults: Option<ElectionDefaults>,
    /// What a recipe says of the user's own server.
    pub declared: &'a Declared,
}

#[derive(Clone, Copy)]
pub struct ElectionDefaults {
    pub timeout: Duration,
    /// Heartbeats to an election timeout, by default and at least.
    pub heartbeats: u32,
    pub min_heartbeats: u32,
}

pub type Draw = fn(&mut Dice, &Topology, &[NodeId], Duration) -> Drawn;

pub struct Drawn {
    pub system: Arc<dyn System>,
    /// Its main timeout. Clients' timeouts and faults' lengths are drawn as multiples of it.
    pub timeout: Duration,
    pub max_clock_drift: f64,
}
