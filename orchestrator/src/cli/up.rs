//! `quorumbox up` and `down`: a cluster to use and break by hand.

use anyhow::anyhow;
use quorumbox_engine::experiment::Script;
use quorumbox_model::cell::Cell;
use quorumbox_model::exit::{Error, Exit};
use quorumbox_systems::Programs;

use super::engine::{EngineArgs, EngineOption};
use super::profile_args::ProfileArgs;
use super::{note, signals};
use crate::daemon::{ClusterDir, ClusterName, DEFAULT_NAME, Daemon, Remote};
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
    name: ClusterName,
    /// Keep the profile's workload running
    #[arg(long)]
    load: bool,
    #[command(flatten)]
    programs: Programs,
}

/// Which cluster a command is for.
#[derive(clap::Args)]
pub(super) struct ClusterArgs {
    /// The cluster's name [default: the only one that is up]
    #[arg(long)]
    name: Option<ClusterName>,
}

impl ClusterArgs {
    pub(super) fn find(&self) -> Result<Remote, Error> {
        Remote::find(self.name.as_ref())
    }
}

pub(super) fn run(mut args: Args) -> Result<Exit, Error> {
    if args.engine.engine == EngineOption::Sim {
        let fix = "`up` needs real processes; leave out --engine sim";
        return Err(Error::bad_input(anyhow!(fix)));
    }
    args.profile.add_server(&args.programs)?;
    let overrides = Overrides { clients_everywhere: true, ..args.profile.overrides() };
    let mut plan = profile::load(&args.profile.profile, &overrides).map_err(Error::bad_input)?;
    plan.cells.truncate(1);
    let cell = &plan.cells[0].cell;
    let script = Script::Interactive { load: args.load };
    let factories = args.programs.find(&plan.cells, script)?;
    // With no links to emulate, namespaces would only hide the nodes from the user.
    if cell.topology.direct {
        args.engine.engine = EngineOption::Relay;
    }
    let choice = args.engine.choose(&plan, &factories)?;
    let stop = signals::stop_flag()?;
    let dir = ClusterDir::create(&args.name)?;
    let (Driver::Live(live), info) = choice.start(&plan, factories)? else {
        unreachable!("the simulator was refused")
    };
    live.check_open_files(&plan.cells, script)?;
    let transport = match cell.topology.direct {
        true => "on plain loopback".to_owned(),
        false => format!("with the {} engine: {}", info.engine, info.engine_reason),
    };
    note(&format!("Starting {} of {} {transport}.", cell.name.dir, plan.name.escape_debug()));
    if !cell.faults.is_empty() {
        note("The profile's faults are left out: inject them with `quorumbox fault`.");
    }
    let daemon = Daemon {
        live: &live,
        planned: &plan.cells[0],
        seed: plan.seed,
        load: args.load,
        stop: &stop,
        ready_message: ready_message(&args.name, cell, &dir),
    };
    daemon.run(&dir)?;
    Ok(Exit::Done)
}

fn ready_message(name: &ClusterName, cell: &Cell, dir: &ClusterDir) -> String {
    let (logs, place) = (dir.path().display(), &cell.topology.clients[0].name);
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

pub(super) fn down(cluster: ClusterArgs) -> Result<Exit, Error> {
    cluster.find()?.down()?;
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
