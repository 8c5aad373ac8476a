//! A live cluster: executes an experiment's orders on real processes and a real network.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use nix::sys::signal::Signal;
use quorumbox_netem::NetworkSpec;

use super::backend::{Backend, Environment};
use super::clock::Clock;
use super::monitor::Monitor;
use super::processes::Processes;
use super::readings::Readings;
use super::runtime::LiveRuntime;
use crate::experiment::{Order, Spec};

/// Its processes belong to the thread that made it: on Linux they die when that thread ends.
pub struct Cluster<'a> {
    /// Declared first, so that the processes are dropped before their network.
    pub processes: Processes,
    pub(super) backend: Box<dyn Backend + 'a>,
    pub(super) monitor: Monitor,
    pub env: Environment<'a>,
}

impl<'a> Cluster<'a> {
    /// Builds the network, within a runtime. Nodes will keep their data and logs in `folder`.
    pub(super) fn new(
        live: &'a LiveRuntime,
        Spec { cell, system, script, seed }: Spec<'a>,
        spin: Duration,
        folder: &Path,
    ) -> Result<Self> {
        let emulator =
            if cell.topology.direct { live.emulator.direct() } else { live.emulator.clone() };
        let network =
            Arc::new(emulator.network(NetworkSpec { links: cell.topology.links.clone(), seed })?);
        let env =
            Environment { cell, system, script, seed, network, clock: Clock::starting_now(), spin };
        let backend = live.factory(system).backend(env.clone(), folder)?;
        let processes = Processes::new(folder, cell.topology.nodes.len(), backend.is_supervised());
        Ok(Self { processes, backend, monitor: Monitor::default(), env })
    }

    pub(super) fn execute(&mut self, order: Order) -> Result<()> {
        let (network, topology) = (&self.env.network, &self.env.cell.topology);
        match order {
            Order::Submit { site, id, request } => self.backend.submit(site, id, request),
            Order::Start(node, conditions) => {
                let command =
                    self.backend.prepare(node, &self.processes.reap(node)?, &conditions)?;
                let host = topology.node_host(node);
                network.adopt(host, network.enter(host, || self.processes.spawn(node, command))??);
            }
            Order::Kill(node) => self.processes.signal(node, Signal::SIGKILL),
            Order::Stop(node) => self.processes.signal(node, Signal::SIGTERM),
            Order::PowerLoss(node) => {
                self.processes.kill_if_started(node);
                self.backend.lose_power(node);
            }
            Order::Pause(node) => self.processes.signal(node, Signal::SIGSTOP),
            Order::Resume(node) => self.processes.signal(node, Signal::SIGCONT),
            Order::Wipe(node) => std::fs::remove_dir_all(self.processes.reap(node)?)?,
            Order::Silence(node, silent) => network.set_silent(topology.node_host(node), silent),
            Order::SetConditions(node, conditions) => {
                self.backend.set_conditions(node, &conditions)
            }
            Order::Command(node, command) => self.backend.command(node, command),
            Order::AskStatus(node) => self.backend.ask_status(node),
            Order::SetLink { from, to, spec } => network.set_link(from, to, *spec),
            Order::SetCut { from, to, cut } => network.set_cut(from, to, cut),
            Order::Reached(milestone) => {
                self.monitor.pass(milestone, &self.env, &self.processes, &mut *self.backend)?
            }
        }
        Ok(())
    }

    /// Fails if a server's traffic is not crossing the links. It takes milliseconds.
    pub fn check_connections(&self) -> Result<()> {
        if let Some(hosts) = self.env.network.find_bypass() {
            let [from, to] = hosts.map(|host| self.env.cell.topology.host_name(host));
            bail!(
                "{from} is connected to the address that {to} listens on, and not to the one that \
                 it advertises, so no delay or fault applies. Have the server advertise, or use \
                 the packet engine"
            );
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Readings> {
        self.processes.check()?;
        self.check_connections()?;
        let refused_connections = self.env.network.refused_connections();
        let readings = Readings { refused_connections, ..self.monitor.finish(&mut *self.backend) };
        self.processes.discard();
        Ok(readings)
    }
}
