//! The choice of engine, for the commands that start clusters.

use anyhow::anyhow;
use clap::ValueEnum;
use quorumbox_engine::live::{Factories, LiveRuntime, packet_engine_refusal};
use quorumbox_model::exit::Error;
use quorumbox_model::plan::{Plan, PlannedCell};
use quorumbox_model::results::{Engine, RunInfo};
use quorumbox_netem::{self as netem, Emulator};
use quorumbox_systems::kind_of;

use crate::run::Driver;

#[derive(clap::Args, Default)]
pub(super) struct EngineArgs {
    /// What carries the traffic
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub(super) engine: EngineOption,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(super) enum EngineOption {
    /// `packet` where this host allows it, and otherwise `relay`
    #[default]
    Auto,
    /// Real processes in network namespaces, with delay and loss for each IP packet (Linux)
    Packet,
    /// Real processes on loopback, with a TCP relay on each link
    Relay,
    /// The same code in virtual time
    Sim,
}

pub(super) struct EngineChoice {
    engine: Engine,
    reason: String,
}

impl EngineArgs {
    /// Picks the engine without starting it.
    pub(super) fn choose(&self, plan: &Plan, factories: &Factories) -> Result<EngineChoice, Error> {
        let requested = "it was asked for".to_owned();
        let (engine, reason) = match self.engine {
            EngineOption::Sim => (Engine::Sim, requested),
            EngineOption::Relay => (Engine::Relay, requested),
            EngineOption::Packet => match packet_engine_refusal()? {
                None => (Engine::Packet, requested),
                Some(why) => return Err(anyhow!("the packet engine cannot run here: {why}").into()),
            },
            EngineOption::Auto => match packet_engine_refusal()? {
                None => (Engine::Packet, "this host allows network namespaces".to_owned()),
                Some(why) => (Engine::Relay, format!("the packet engine {why}")),
            },
        };
        for PlannedCell { cell, system, .. } in &plan.cells {
            let name = system.name();
            if engine == Engine::Sim && !kind_of(&**system).is_built_in() {
                return Err(anyhow!("{name} cannot be simulated; leave out --engine sim").into());
            }
            if engine == Engine::Relay
                && let Some(why) = factories[name].loopback_refusal()
            {
                return Err(anyhow!("{name} would listen on this host's loopback: {why}").into());
            }
            if engine == Engine::Relay
                && !cell.topology.direct
                && let Some(why) = factories[name].relay_refusal()
            {
                let packet = match packet_engine_refusal()? {
                    None => "It can run on the packet engine: leave out --engine relay".to_owned(),
                    Some(why) => format!("It could run on the packet engine, but not here: {why}"),
                };
                return Err(
                    anyhow!("{name} cannot run on the relay engine: {why}. {packet}").into()
                );
            }
        }
        Ok(EngineChoice { engine, reason })
    }
}

impl EngineChoice {
    /// No thread may have been started yet, since the packet engine must enter its namespace first.
    pub(super) fn start(
        self,
        plan: &Plan,
        factories: Factories,
    ) -> Result<(Driver, RunInfo), Error> {
        let emulator = match self.engine {
            Engine::Packet => Some(Emulator::start(netem::Engine::Packet)?),
            Engine::Relay => Some(Emulator::start(netem::Engine::Relay)?),
            Engine::Sim => None,
        };
        let info = RunInfo {
            engine: self.engine,
            engine_reason: self.reason,
            seed: plan.seed,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            host: emulator.as_ref().map(|_| describe_host()).transpose()?,
            congestion_control: emulator
                .as_ref()
                .and_then(Emulator::congestion_control)
                .map(str::to_owned),
            unfinished: Vec::new(),
        };
        let live = emulator.map(|emulator| LiveRuntime::new(emulator, factories)).transpose()?;
        Ok((live.map_or(Driver::Sim, Driver::Live), info))
    }
}

pub(super) fn describe_host() -> anyhow::Result<String> {
    let (system, cores) = (nix::sys::utsname::uname()?, std::thread::available_parallelism()?);
    Ok(format!(
        "{} {} on {}, {cores} cores",
        system.sysname().display(),
        system.release().display(),
        system.machine().display()
    ))
}
