//! The choice of engine, for the commands that start clusters.

use anyhow::anyhow;
use clap::ValueEnum;
use quorumbox_engine::live::{Factories, LiveRuntime, packet_engine_refusal};
use quorumbox_model::exit::Error;
use quorumbox_model::plan::Plan;
use quorumbox_model::results::{Engine, RunInfo};
use quorumbox_netem::{self as netem, Emulator};
use quorumbox_systems::kind_of;
use quorumbox_systems::server::WITHOUT_NAMESPACES;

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
    pub(super) fn choose(&self, plan: &Plan) -> Result<EngineChoice, Error> {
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
        let mut servers =
            plan.cells.iter().filter(|planned| !kind_of(&*planned.system).is_built_in());
        match servers.find(|planned| !planned.cell.topology.direct || engine == Engine::Sim) {
Some(planned) if engine != Engine::Packet => Err(anyhow!(
"{} needs the packet engine, and this is the {engine} engine: {reason}. {WITHOUT_NAMESPACES}",
planned.system.name(),
).into()),
_ => Ok(EngineChoice { engine, reason }),
}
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
