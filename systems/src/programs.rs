//! The command-line arguments of every real server. A profile never names a program.

use anyhow::anyhow;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use quorumbox_engine::experiment::Script;
use quorumbox_engine::live::{BackendFactory, Factories};
use quorumbox_model::exit::Error;
use quorumbox_model::plan::PlannedCell;

use crate::Declared;
use crate::kind::{Nodes, SystemKind};
use crate::registry::{all, kind_of};
use crate::server::{HostSupport, ServerArgs};

/// The default has no arguments, and so can run only built-in systems.
#[derive(Default)]
pub struct Programs(Vec<(SystemKind, Box<dyn ServerArgs>)>);

/// A real server's name, with its programs or the reason why they were not found.
type Installed = (&'static str, Result<Box<dyn BackendFactory>, Error>);

impl Programs {
    /// Looks for each real server where a run with no arguments would.
    pub fn installed() -> Result<Vec<Installed>, clap::Error> {
        let no_arguments = Self::augment_args(Command::new("")).try_get_matches_from([""])?;
        let listed = Self::from_arg_matches(&no_arguments)?.0.into_iter().filter(|it| !it.0.hidden);
        Ok(listed.map(|(kind, args)| (kind.name(), args.find(Script::Record))).collect())
    }

    /// Adds the systems that the arguments ask for by themselves.
    pub fn add_selected(&self, systems: &mut Vec<SystemKind>) {
        let selected =
            self.0.iter().filter(|(kind, args)| args.selects() && !systems.contains(kind));
        systems.extend(Vec::from_iter(selected.map(|(kind, _)| *kind)));
    }

    /// With no recipe, nothing is declared.
    pub fn declared(&self) -> Result<Declared, Error> {
        let found = self.0.iter().find_map(|(_, args)| args.declared().transpose());
        found.unwrap_or_else(|| Ok(Declared::default()))
    }

    /// Finds the programs that these cells need for `script`.
    pub fn find(&self, cells: &[PlannedCell], script: Script) -> Result<Factories, Error> {
        let mut factories = Factories::new();
        for kind in all() {
            if let Nodes::BuiltIn { factory, .. } = kind.nodes {
                factories.insert(kind.name(), factory());
            }
        }
        for (kind, args) in &self.0 {
            if cells.iter().any(|planned| planned.system.name() == kind.name()) {
                factories.insert(kind.name(), args.find(script)?);
            } else if let Some(why) = args.unused() {
                return Err(Error::bad_input(anyhow!(why)));
            }
        }
        for planned in cells.iter().filter(|it| !kind_of(&*it.system).is_built_in()) {
            HostSupport::get().admit(&planned.cell)?;
        }
        Ok(factories)
    }
}

impl Args for Programs {
    fn augment_args(command: Command) -> Command {
        all().iter().fold(command.next_help_heading("Real servers"), |command, kind| {
            match kind.nodes {
                Nodes::Server { add_args, .. } => add_args(command),
                Nodes::BuiltIn { .. } => command,
            }
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Programs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut programs = Self::default();
        for &kind in all() {
            if let Nodes::Server { read_args, .. } = kind.nodes {
                programs.0.push((kind, read_args(matches)?));
            }
        }
        Ok(programs)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|programs| *self = programs)
    }
}
