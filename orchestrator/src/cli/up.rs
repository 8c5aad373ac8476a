//! `quorumbox up` and `down`: a cluster to use and break by hand.

use anyhow::anyhow;

use super::engine::{EngineArgs, Wanted};
use super::programs::ProgramArgs;
use super::{ProfileArgs, note, signals};
use crate::cell::Cell;
use crate::exit::{Error, Exit};
use crate::experiment::Script;
use crate::kept::{DEFAULT_NAME, Home, Kept, Name, Remote};
use crate::profile::{self, Overrides};
use crate::run::Driver;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    profile: ProfileArgs,
    #[command(flatten)]
    engine: EngineArgs,
    /// What other commands call this cluster, so that several can be up
    #[arg(long, default_value = DEFAULT_NAME)]
    name: Name,
    /// Keep the profile's workload running
    #[arg(long)]
    load: bool,
    #[command(flatten)]
    programs: ProgramArgs,
}

/// Which cluster a command is for.
#[derive(clap::Args)]
pub(super) struct Which {
    /// The cluster's name [default: the only one that is up]
    #[arg(long)]
    name: Option<Name>,
}

impl Which {
    pub(super) fn find(&self) -> Result<Remote, Error> {
        Remote::find(self.name.as_ref())
    }
}

pub(super) fn run(mut args: Args) -> Result<Exit, Error> {
    let refuse = |why: &'static str| Err(Error::bad_input(anyhow!(why)));
    if args.load && args.programs.lacks_adapter() {
        return refuse("--load takes an adapter for the server's protocol; add --client ADAPTER");
    }
    if args.engine.engine == Wanted::Sim {
        return refuse("a simulated cluster cannot be kept; leave out --engine sim");
    }
    args.programs.add_system(&mut args.profile);
    let overrides = Overrides { clients_everywhere: true, ..args.profile.overrides() };
    let mut plan = profile::load(&args.profile.profile, &overrides).map_err(Error::bad_input)?;
    plan.cells.truncate(1);
    let cell = &plan.cells[0].cell;
    let mut programs = args.programs.find([cell].into_iter())?;
    if let Some(etcd) = programs.etcd.as_mut().filter(|_| args.load) {
        etcd.compact_history();
    }
    // With no links there is nothing for namespaces to do, but hide the nodes from their user.
    if cell.topology.direct {
        args.engine.engine = Wanted::Relay;
    }
    let choice = args.engine.choose(&plan)?;
    let stop = signals::stop_flag()?;
    let home = Home::claim(&args.name)?;
    let (Driver::Live(stage), info) = choice.start(&plan, programs)? else {
        unreachable!("the simulator was refused")
    };
    stage.admit([cell], Script::Keep { load: args.load })?;
    let carrier = match cell.topology.direct {
        true => "on plain loopback".to_owned(),
        false => format!("with the {} engine: {}", info.engine, info.engine_reason),
    };
    note(&format!("Starting {} of {} {carrier}.", cell.name.dir, plan.name.escape_debug()));
    if !cell.faults.is_empty() {
        note("The profile's faults are left out: strike them with `quorumbox fault`.");
    }
    let kept = Kept {
        stage: &stage,
        cell,
        seed: plan.seed,
        load: args.load,
        takes_operations: !args.programs.lacks_adapter(),
        stop: &stop,
        say: &note,
        greeting: greeting(&args.name, cell, &home),
    };
    kept.run(&home)?;
    Ok(Exit::Done)
}

fn greeting(name: &Name, cell: &Cell, home: &Home) -> String {
    let (logs, place) = (home.path().display(), &cell.topology.clients[0].name);
    let which =
        if name.to_string() == DEFAULT_NAME { String::new() } else { format!(" --name {name}") };
    format!(
        "The cluster is up, with its logs in {logs}. From another terminal:\n  \
         quorumbox status{which} --watch\n  \
         quorumbox fault{which} kill n1 --for 5s\n  \
         quorumbox exec{which} {place} -- COMMAND\n\
         Ctrl-C or `quorumbox down{which}` stops it and removes its data."
    )
}

pub(super) fn down(which: Which) -> Result<Exit, Error> {
    which.find()?.down()?;
    Ok(Exit::Done)
}

/// The client site that has this name.
pub(super) fn site_named(name: &str, cell: &Cell) -> Result<usize, Error> {
    let names = || cell.topology.clients.iter().map(|site| site.name.as_str());
    names().position(|known| known.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        let known = names().collect::<Vec<_>>().join(", ");
        Error::bad_input(anyhow!(
            "the cluster has no place `{}`; use one of {known}",
            name.escape_debug()
        ))
    })
}
