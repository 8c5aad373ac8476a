//! All that quorumbox is told about the toy system.

use std::time::Duration;

use quorumbox_engine::builtin::BuiltIn;
use quorumbox_model::cell::Cell;
use quorumbox_model::settings::{Checked, bounded};
use quorumbox_model::system::{About, Feature, Guarantee, Settings, System, Timeouts};
use quorumbox_node::client::Duplicates;
use quorumbox_node::{NodeId, Quorum};
use quorumbox_systems::{Context, Definition};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::protocol::PrimaryBackup;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ToySection {
    /// How many nodes must have a write. The default is all.
    copies: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Toy {
    copies: usize,
}

impl Definition for Toy {
    const ABOUT: &About = &About::new("toy", &[Feature::Leader]);

    type Section = ToySection;

    fn resolve(section: &ToySection, context: &Context<'_>) -> Checked<Self> {
        let all = context.voters.len();
        Ok(Self { copies: bounded("copies", section.copies, 1..=all)?.unwrap_or(all) })
    }
}

impl System for Toy {
    fn about(&self) -> &'static About {
        Self::ABOUT
    }

    fn timeouts(&self) -> Timeouts {
        let second = Duration::from_secs(1);
        Timeouts::with_elections(second..second * 2, second / 10)
    }

    fn guarantees(&self, what: Guarantee, cell: &Cell) -> bool {
        what == Guarantee::Linearizable && cell.faults.is_empty()
    }

    fn settings(&self) -> Settings {
        Settings { derived: vec![("toy.copies", self.copies.into())], ..Settings::default() }
    }

    fn quorum(&self, cell: &Cell) -> Quorum {
        Quorum::at_least(self.copies, cell.voters.iter().copied())
    }
}

impl BuiltIn for Toy {
    type Protocol = PrimaryBackup;

    fn node_config(&self, cell: &Cell) -> (Vec<NodeId>, usize) {
        (cell.voters.clone(), self.copies)
    }

    fn client_config(&self, _: &Cell, _: usize) -> Duplicates {
        Duplicates::Applied
    }
}
