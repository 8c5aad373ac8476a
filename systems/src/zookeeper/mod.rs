//! Placeholder.

use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::BackendFactory;
use quorumbox_model::cell::Cell;
use quorumbox_model::exit::Error;
use quorumbox_model::settings::Checked;
use quorumbox_model::system::{About, Feature, Guarantee, System, Timeouts};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::definition::{Context, Definition};
use crate::server::ServerArgs;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ZookeeperSection {}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Zookeeper;

impl Definition for Zookeeper {
    const ABOUT: &About = &About::new("zookeeper", &[Feature::Leader]);

    type Section = ZookeeperSection;

    fn resolve(_: &Self::Section, _: &Context<'_>) -> Checked<Self> {
        Ok(Self)
    }
}

impl System for Zookeeper {
    fn about(&self) -> &'static About {
        Self::ABOUT
    }

    fn timeouts(&self) -> Timeouts {
        unimplemented!()
    }

    fn guarantees(&self, _: Guarantee, _: &Cell) -> bool {
        false
    }
}

#[derive(clap::Args)]
pub(crate) struct ZookeeperArgs {}

impl ServerArgs for ZookeeperArgs {
    fn find(&self, _: Script) -> Result<Box<dyn BackendFactory>, Error> {
        unimplemented!()
    }

    fn unused(&self) -> Option<&'static str> {
        None
    }
}
