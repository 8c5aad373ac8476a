//! The `external` system: any server as the nodes, by a recipe, and the user's adapter as its
//! clients. docs/adapters.md has the recipe's keys, the placeholders and the adapter's protocol.

mod client;
mod cluster;
mod poller;
mod process;
mod protocol;
mod readiness;
mod recipe;
mod syntax;
mod template;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::{Backend, BackendFactory, Environment, Footprint};
use quorumbox_model::cell::Cell;
use quorumbox_model::exit::Error;
use quorumbox_model::ideal::{Ideal, Medians};
use quorumbox_model::results::{Availabilities, Promise};
use quorumbox_model::settings::{Checked, ensure};
use quorumbox_model::system::{About, Feature, Guarantee, Known, Settings, System, Timeouts};
use quorumbox_node::raft::Config;
use quorumbox_node::{NodeId, ReadMode};
use serde::{Deserialize, Serialize};

use self::cluster::ExternalCluster;
use self::recipe::{AdapterProgram, Recipe, split};
use crate::declared::{Copies, Declared};
use crate::definition::{Context, Definition};
use crate::kind::SystemKind;
use crate::raft::settings;
use crate::server::{self, Launcher, ServerArgs};

const FEATURES: &[Feature] =
    &[Feature::LeaderTransfer, Feature::Leader, Feature::Forwarding, Feature::Cas, Feature::Wipe];
const WITHOUT_LEADER_TRANSFER: &About =
    &About { features: FEATURES.split_at(1).1, ..*External::ABOUT };

/// What the recipe in this file declares.
pub fn read_declared(recipe: &Path) -> anyhow::Result<Declared> {
    Ok(Recipe::read(recipe)?.declared)
}

/// The system that recipes describe.
pub fn recipe_system() -> SystemKind {
    SystemKind::server::<External, ExternalArgs>()
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct External {
    /// It fills placeholders, and paces the experiment where the recipe declares no timeouts.
    raft: Config,
    declared: Declared,
}

impl External {
    fn reads_locally(&self) -> bool {
        self.raft.reads == ReadMode::Local
    }
}

impl Definition for External {
    const ABOUT: &About = &About { section: "raft", ..About::new("external", FEATURES) };
    const HIDDEN: bool = true;

    type Section = settings::Section;

    fn resolve(section: &Self::Section, context: &Context<'_>) -> Checked<Self> {
        Ok(Self { raft: settings::resolve(section, context)?, declared: context.declared.clone() })
    }
}

impl System for External {
    fn about(&self) -> &'static About {
        if self.declared.lacks_leader_transfer { WITHOUT_LEADER_TRANSFER } else { Self::ABOUT }
    }

    fn alias(&self) -> Option<&str> {
        self.declared.name.as_deref()
    }

    fn known(&self) -> Known {
        self.declared.known()
    }

    fn timeouts(&self) -> Timeouts {
        let usual = match self.declared.election_timeout.clone() {
            None => settings::timeouts(&self.raft),
            Some(timeout) => {
                let heartbeat = self.declared.heartbeat.unwrap_or(timeout.start / 10);
                Timeouts::with_elections(timeout, heartbeat)
            }
        };
        // The experiment must still be waiting when a start runs out of time.
        Timeouts { recovery: usual.recovery.max(self.declared.start_timeout() * 2), ..usual }
    }

    fn guarantees(&self, what: Guarantee, _: &Cell) -> bool {
        let promises = |promise| self.declared.guarantee >= Some(promise);
        match what {
            Guarantee::Linearizable | Guarantee::FreshReads => {
                promises(Promise::Linearizable) && !self.reads_locally()
            }
            Guarantee::LinearizableWrites => promises(Promise::Linearizable),
            Guarantee::DurableWrites => promises(Promise::DurableWrites),
            Guarantee::KeepsSiblings => false,
        }
    }

    fn check(&self, cell: &Cell) -> Checked<()> {
        if let Some(Copies::Count(count)) = self.declared.quorum.map(|quorum| quorum.copies) {
            ensure!(
                count <= cell.size(),
                "the recipe's writes wait for {count} copies, which a cluster of {} cannot give; \
                 use larger sizes",
                cell.size()
            );
        }
        settings::check_server_reads(&self.raft, self.alias().unwrap_or(Self::ABOUT.name))
    }

    fn settings(&self) -> Settings {
        settings::written(&self.raft)
    }

    fn ideal(&self, medians: &Medians<'_>, leader: Option<NodeId>, up: Availabilities) -> Ideal {
        self.declared.quorum.unwrap_or_default().ideal(medians, leader, up)
    }

    fn floor(
        &self,
        cell: &Cell,
        site: usize,
        leader: Option<NodeId>,
    ) -> Result<Duration, &'static str> {
        self.declared
            .quorum
            .ok_or("what this server waits for is unknown")?
            .floor(cell, site, leader)
    }
}

#[derive(clap::Args)]
pub(crate) struct ExternalArgs {
    /// A recipe for any server: a YAML file with its commands, its files and its adapter
    #[arg(long, value_name = "FILE", group = "own_server")]
    server: Option<PathBuf>,
    /// The adapter that speaks to COMMAND's servers, as in "python3 adapter.py"
    #[arg(long, value_name = "ADAPTER", requires = "own_server")]
    client: Option<String>,
    /// Any server to run as the nodes, with placeholders such as {name}, {address}, {peers}, {data}
    #[arg(last = true, group = "own_server")]
    command: Vec<String>,
    #[arg(skip)]
    recipe: OnceCell<Recipe>,
}

impl ExternalArgs {
    /// The file is read once, so that the plan and the run agree.
    fn recipe(&self) -> Result<&Recipe, Error> {
        if let Some(recipe) = self.recipe.get() {
            return Ok(recipe);
        }
        let read = || -> anyhow::Result<_> {
            let mut recipe = match &self.server {
                Some(path) => Recipe::read(path)?,
                None => Recipe::of_command(&self.command)?,
            };
            if let Some(line) = &self.client {
                let words = split(line).context("--client")?;
                recipe.adapter = Some(AdapterProgram { words, folder: None });
            }
            Ok(recipe)
        };
        let recipe = read().map_err(Error::bad_input)?;
        Ok(self.recipe.get_or_init(|| recipe))
    }
}

impl ServerArgs for ExternalArgs {
    fn find(&self, script: Script) -> Result<Box<dyn BackendFactory>, Error> {
        let refuse = |why: String| Err(Error::bad_input(anyhow!(why)));
        if !self.selects() {
            let fix = "give a recipe with --server FILE, or the command after `--`";
            return refuse(format!("a profile cannot name its server; {fix}"));
        }
        let recipe = self.recipe()?;
        if recipe.adapter.is_none() && script != (Script::Interactive { load: false }) {
            let fix = "add --client ADAPTER, or `adapter` to a recipe";
            return refuse(format!("a load takes an adapter for the server's protocol; {fix}"));
        }
        Ok(Box::new(Found { version: recipe.find()?, recipe: recipe.clone() }))
    }

    fn unused(&self) -> Option<&'static str> {
        self.selects().then_some("your own server would not run; leave out --system")
    }

    fn selects(&self) -> bool {
        self.server.is_some() || !self.command.is_empty()
    }

    fn declared(&self) -> Result<Option<Declared>, Error> {
        self.server.as_ref().map(|_| Ok(self.recipe()?.declared.clone())).transpose()
    }
}

/// A recipe whose programs have been found.
struct Found {
    recipe: Recipe,
    version: Option<String>,
}

impl BackendFactory for Found {
    fn backend<'a>(
        &'a self,
        env: Environment<'a>,
        folder: &Path,
    ) -> anyhow::Result<Box<dyn Backend + 'a>> {
        let launcher = Launcher::new(folder)?;
        let cluster = ExternalCluster::new(self, env.clone(), &launcher, folder)?;
        server::backend(cluster, &env, launcher, folder)
    }

    fn footprint(&self) -> Footprint {
        let files_per_node = server::FOOTPRINT.files_per_node + self.recipe.ports.len() as u64;
        Footprint { files_per_node, ..server::FOOTPRINT }
    }

    fn has_client(&self) -> bool {
        self.recipe.adapter.is_some()
    }

    fn relay_refusal(&self) -> Option<String> {
        let why = "its nodes are not told where the others dial them, with a placeholder such as \
                   {advertised_peer_address}";
        (!self.recipe.advertises()).then(|| why.to_owned())
    }
}
