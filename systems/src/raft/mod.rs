//! The built-in Raft.

pub(crate) mod capacity;
pub(crate) mod draw;
pub(crate) mod settings;

use std::sync::Arc;

use quorumbox_engine::builtin::{BuiltIn, Invariants, Violation};
use quorumbox_model::cell::Cell;
use quorumbox_model::ideal::{Demands, Medians};
use quorumbox_model::settings::{Checked, ensure};
use quorumbox_model::system::{About, Feature, Guarantee, Settings, System, Timeouts};
use quorumbox_node::NodeId;
use quorumbox_node::client::Duplicates;
use quorumbox_node::raft::{self, Config, Safety};
use serde::{Deserialize, Serialize};

use crate::definition::{Context, Definition, Draw, Drawn};

#[derive(Debug, Serialize, Deserialize)]
pub struct Raft(pub Config);

impl Definition for Raft {
    const ABOUT: &About = {
        use Feature::*;
        let features = &[
            Leader,
            LeaderTransfer,
            Forwarding,
            Cas,
            Sessions,
            Digests,
            LaggingFollowers,
            MembershipChanges,
            Wipe,
            ClockAndMessageFaults,
            SlowRealDisk,
        ];
        &About {
            name: "raft",
            title: "the built-in Raft",
            section: "raft",
            baseline: true,
            features,
        }
    };
    const DRAW: Option<Draw> = Some(|dice, _, voters, exchange| {
        let config = draw::config(dice, voters, exchange);
        let (timeout, max_clock_drift) = (config.election_timeout.start, config.max_clock_drift);
        Drawn { system: Arc::new(Self(config)), timeout, max_clock_drift }
    });

    type Section = settings::Section;

    fn resolve(section: &Self::Section, context: &Context<'_>) -> Checked<Self> {
        settings::resolve(section, context).map(Self)
    }
}

impl System for Raft {
    fn about(&self) -> &'static About {
        Self::ABOUT
    }

    fn timeouts(&self) -> Timeouts {
        settings::timeouts(&self.0)
    }

    fn guarantees(&self, what: Guarantee, cell: &Cell) -> bool {
        settings::guarantees(&self.0, what, cell)
    }

    /// Only a hand-edited schedule can fail this.
    fn check(&self, cell: &Cell) -> Checked<()> {
        ensure!(!self.0.heartbeat.is_zero(), "its heartbeat is zero");
        ensure!(self.0.voters == cell.voters, "its two lists of voters differ");
        Ok(())
    }

    fn settings(&self) -> Settings {
        settings::written(&self.0)
    }

    fn demands<'a>(&self, medians: &'a Medians<'a>, leader: Option<NodeId>) -> Vec<Demands<'a>> {
        capacity::built_in_demands(medians, &self.0, &self.quorum(medians.cell), leader)
    }
}

impl BuiltIn for Raft {
    type Protocol = raft::Raft;

    fn node_config(&self, _: &Cell) -> Config {
        self.0.clone()
    }

    fn client_config(&self, _: &Cell, _: usize) -> Duplicates {
        Duplicates::Ignored
    }

    fn invariants() -> Option<Box<dyn Invariants<raft::Raft>>> {
        Some(Box::new(SafetyProperties(Safety::default())))
    }
}

struct SafetyProperties(Safety);

impl Invariants<raft::Raft> for SafetyProperties {
    fn node_started(&mut self, node: NodeId) {
        self.0.restarted(node);
    }

    fn check(&mut self, node: &raft::Raft) -> Result<(), Violation> {
        self.0.observe(node).map_err(|violation| Violation(violation.to_string()))
    }
}
