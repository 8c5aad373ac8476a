//! The choice of engine, for the commands that start clusters.

use anyhow::anyhow;
use clap::ValueEnum;
use quorumbox_netem::{self as netem, Fabric};

use crate::cell::System;
use crate::exit::{Error, Exit};
use crate::foreign::Programs;
use crate::live::{Stage, packet_engine_refusal};
use crate::profile::Plan;
use crate::results::{Engine, RunInfo};
use crate::run::Driver;

#[derive(clap::Args, Default)]
pub(super) struct EngineArgs {
    /// What carries the traffic
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub(super) engine: Wanted,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(super) enum Wanted {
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

pub(super) struct Choice {
    engine: Engine,
    reason: String,
}

impl EngineArgs {
    /// Starts nothing that lasts.
    pub(super) fn choose(&self, plan: &Plan) -> Result<Choice, Error> {
        let asked = |engine| Choice { engine, reason: "it was asked for".to_owned() };
        let choice = match self.engine {
            Wanted::Sim => asked(Engine::Sim),
            Wanted::Relay => asked(Engine::Relay),
            Wanted::Packet => match packet_engine_refusal()? {
                None => asked(Engine::Packet),
                Some(refusal) => {
                    return Err(anyhow!("the packet engine cannot run here: {refusal}").into());
                }
            },
            Wanted::Auto => match packet_engine_refusal()? {
                None => Choice {
                    engine: Engine::Packet,
                    reason: "this host allows network namespaces".to_owned(),
                },
                Some(refusal) => {
                    Choice { engine: Engine::Relay, reason: format!("the packet engine {refusal}") }
                }
            },
        };
        let foreign = plan
            .cells
            .iter()
            .map(|planned| &planned.cell)
            .filter(|cell| matches!(cell.system, System::Etcd | System::External))
            .find(|cell| !cell.topology.direct || choice.engine == Engine::Sim);
        match foreign {
            Some(cell) if choice.engine != Engine::Packet => Err(anyhow!(
                "{} needs the packet engine, and this is the {} engine: {}. The built-in Raft runs \
                 on any engine; for etcd's timeouts, use --system raft \
                 --set raft.election_timeout=1s --set raft.heartbeat=100ms",
                cell.system.name(),
                choice.engine,
                choice.reason
            )
            .into()),
            _ => Ok(choice),
        }
    }
}

impl Choice {
    /// No thread may have been started yet, since the packet engine must enter its namespace first.
    pub(super) fn start(self, plan: &Plan, programs: Programs) -> Result<(Driver, RunInfo), Error> {
        let fabric = match self.engine {
            Engine::Packet => Some(Fabric::start(netem::Engine::Packet)?),
            Engine::Relay => Some(Fabric::start(netem::Engine::Relay)?),
            Engine::Sim => None,
        };
        let info = RunInfo {
            engine: self.engine,
            engine_reason: self.reason,
            seed: plan.seed,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            host: fabric.as_ref().map(|_| describe_host()).transpose()?,
            congestion_control: fabric
                .as_ref()
                .and_then(Fabric::congestion_control)
                .map(str::to_owned),
            unfinished: Vec::new(),
        };
        let stage = fabric.map(|fabric| Stage::new(fabric, programs)).transpose()?;
        Ok((stage.map_or(Driver::Sim, Driver::Live), info))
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

/// The throwaway child that tries the packet engine.
pub(super) fn probe() -> Result<Exit, Error> {
    super::print(crate::live::report_packet_engine()?)?;
    Ok(Exit::Done)
}
