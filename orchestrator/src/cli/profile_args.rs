//! The arguments that name a profile and change it.

use quorumbox_model::exit::Error;
use quorumbox_model::plan::Plan;
use quorumbox_systems::{Declared, Programs, SystemKind};

use crate::profile::{self, Overrides};

#[derive(clap::Args)]
pub(super) struct ProfileArgs {
    /// A YAML file, or a built-in name (`quorumbox profiles` lists them)
    pub(super) profile: String,
    /// Cluster sizes, as in 3,5,7
    #[arg(long, value_delimiter = ',', value_name = "N,...", value_parser = |text: &str| text.trim().parse::<usize>())]
    pub(super) sizes: Vec<usize>,
    /// Systems to compare, as in raft,etcd
    #[arg(long = "system", value_delimiter = ',', value_name = "SYSTEM,...", ignore_case = true)]
    pub(super) systems: Vec<SystemKind>,
    /// Change any key of the profile, as in workload.rate=200 (repeatable)
    #[arg(long, value_name = "KEY=YAML")]
    pub(super) set: Vec<String>,
    /// Decides every random choice [default: the profile's, or 1]
    #[arg(long, value_name = "N")]
    pub(super) seed: Option<u64>,
    #[arg(skip)]
    pub(super) declared: Declared,
}

impl ProfileArgs {
    /// Takes in the server that the arguments bring with them, if any.
    pub(super) fn add_server(&mut self, programs: &Programs) -> Result<(), Error> {
        programs.add_selected(&mut self.systems);
        self.declared = programs.declared()?;
        Ok(())
    }

    pub(super) fn load(&self) -> Result<Plan, Error> {
        profile::load(&self.profile, &self.overrides()).map_err(Error::bad_input)
    }

    pub(super) fn overrides(&self) -> Overrides {
        Overrides {
            sizes: self.sizes.clone(),
            systems: self.systems.clone(),
            set: self.set.clone(),
            seed: self.seed,
            declared: self.declared.clone(),
            ..Overrides::default()
        }
    }
}
