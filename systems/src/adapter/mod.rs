//! The `external` system: any server as the nodes, and the user's adapter as its clients.
//! docs/adapters.md has the placeholders and the adapter's protocol.

mod client;
mod cluster;
mod poller;
mod process;
mod protocol;
mod template;

use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::{Backend, BackendFactory, Environment, Footprint};
use quorumbox_model::cell::Cell;
use quorumbox_model::exit::Error;
use quorumbox_model::ideal::{Demands, Medians};
use quorumbox_model::settings::Checked;
use quorumbox_model::system::{About, Feature, Guarantee, Settings, System, Timeouts};
use quorumbox_node::NodeId;
use quorumbox_node::raft::Config;
use serde::{Deserialize, Serialize};

use self::cluster::{Commands, ExternalCluster};
use crate::definition::{Context, Definition};
use crate::raft::{capacity, settings};
use crate::server::{self, Launcher, ServerArgs};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct External(Config);

impl Definition for External {
    const ABOUT: &About = &About {
        section: "raft",
        ..About::new(
            "external",
            &[
                Feature::Leader,
                Feature::LeaderTransfer,
                Feature::Forwarding,
                Feature::Cas,
                Feature::Wipe,
            ],
        )
    };
    const HIDDEN: bool = true;

    type Section = settings::Section;

    fn resolve(section: &Self::Section, context: &Context<'_>) -> Checked<Self> {
        settings::resolve(section, context).map(Self)
    }
}

impl System for External {
    fn about(&self) -> &'static About {
        Self::ABOUT
    }

    fn timeouts(&self) -> Timeouts {
        settings::timeouts(&self.0)
    }

    fn guarantees(&self, _: Guarantee, _: &Cell) -> bool {
        false
    }

    fn check(&self, _: &Cell) -> Checked<()> {
        settings::check_server_reads(&self.0, Self::ABOUT.name)
    }

    fn settings(&self) -> Settings {
        settings::written(&self.0)
    }

    /// Its messages are unlikely to be smaller than the built-in Raft's.
    fn demands<'a>(&self, medians: &'a Medians<'a>, leader: Option<NodeId>) -> Vec<Demands<'a>> {
        capacity::demands(medians, &self.0, &self.quorum(medians.cell), leader, &capacity::BUILT_IN)
    }

    fn floor(&self, _: &Cell, _: usize, _: Option<NodeId>) -> Result<Duration, &'static str> {
        Err("what this server waits for is unknown")
    }
}

#[derive(clap::Args)]
pub(crate) struct ExternalArgs {
    /// The adapter that speaks to COMMAND's servers, as in "python3 adapter.py"
    #[arg(long, value_name = "ADAPTER", requires = "command")]
    client: Option<String>,
    /// Any server to run as the nodes, with placeholders such as {name}, {address}, {peers}, {data}
    #[arg(last = true)]
    command: Vec<String>,
}

impl ServerArgs for ExternalArgs {
    fn find(&self, script: Script) -> Result<Box<dyn BackendFactory>, Error> {
        let refusal = match script {
            _ if self.command.is_empty() => {
                "a profile cannot name its server; give the command after `--`"
            }
            Script::Record if self.client.is_none() => {
                "measuring a server takes an adapter for its protocol; add --client ADAPTER"
            }
            Script::Interactive { load: true } if self.client.is_none() => {
                "--load takes an adapter for the server's protocol; add --client ADAPTER"
            }
            _ => {
                let commands = Commands::new(&self.command, self.client.as_deref());
                return Ok(Box::new(commands.map_err(Error::bad_input)?));
            }
        };
        Err(Error::bad_input(anyhow!(refusal)))
    }

    fn unused(&self) -> Option<&'static str> {
        self.selects().then_some("the command after `--` would not run; leave out --system")
    }

    fn selects(&self) -> bool {
        !self.command.is_empty()
    }
}

impl BackendFactory for Commands {
    fn backend<'a>(
        &'a self,
        env: Environment<'a>,
        folder: &Path,
    ) -> anyhow::Result<Box<dyn Backend + 'a>> {
        let (launcher, External(config)) = (Launcher::new(folder)?, env.system.downcast());
        let cluster = ExternalCluster::new(self, config, env.clone(), &launcher, folder)?;
        server::backend(cluster, &env, launcher, folder)
    }

    fn footprint(&self) -> Footprint {
        server::FOOTPRINT
    }

    fn has_client(&self) -> bool {
        self.adapter.is_some()
    }

    fn relay_refusal(&self) -> Option<String> {
        Some("its nodes dial each other at the addresses that they listen on".to_owned())
    }
}
