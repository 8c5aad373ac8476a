//! What all the live clusters of a run share: the engine, the backends and the open-file limit.
//!
//! A client or a relay that cannot open a socket looks like a dead node or a cut link, so clusters
//! are checked against the limit before they start.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit};
use quorumbox_model::plan::PlannedCell;
use quorumbox_model::system::System;
use quorumbox_netem::{Emulator, Engine};

use super::backend::{BackendFactory, Footprint};
use crate::experiment::Script;

/// For signals, the result folder and reading `/proc`, beside what is open once the engine runs.
const FILES_PER_RUN: u64 = 8;
/// For its runtime, timers, history and prober, and for starting a process.
const FILES_PER_CLUSTER: u64 = 16;

/// By the name of the system.
pub type Factories = BTreeMap<&'static str, Box<dyn BackendFactory>>;

pub struct LiveRuntime {
    pub emulator: Emulator,
    factories: Factories,
    /// The open-file limit after the engine has raised it, and how much of it is reserved.
    max_files: u64,
    files_taken: u64,
}

impl LiveRuntime {
    pub fn new(emulator: Emulator, factories: Factories) -> Result<Self> {
        let (max_files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let open = std::fs::read_dir("/dev/fd").map_or(0, Iterator::count) as u64;
        Ok(Self { emulator, factories, max_files, files_taken: open + FILES_PER_RUN })
    }

    pub fn factory(&self, system: &dyn System) -> &dyn BackendFactory {
        &*self.factories[system.name()]
    }

    /// Fails if any one cell would exceed the open-file limit by itself.
    pub fn check_open_files(&self, cells: &[PlannedCell], script: Script) -> Result<()> {
        let needs =
            cells.iter().map(|it| (self.files_taken + self.open_files(it, script), &it.cell));
        let greatest = needs.max_by_key(|(needed, _)| *needed);
        let (needed, cell) = greatest.expect("a plan has a cell");
        ensure!(
            needed <= self.max_files,
            "{} needs up to {needed} open files, and the limit is {}: raise it (ulimit -n), or \
             use fewer nodes",
            cell.name.dir,
            self.max_files
        );
        Ok(())
    }

    /// The fraction of the available open files that one cluster needs.
    pub fn share_of_open_files(&self, planned: &PlannedCell, script: Script) -> f64 {
        self.open_files(planned, script) as f64 / (self.max_files - self.files_taken) as f64
    }

    /// The most files that this process opens for a cluster. A node process needs fewer.
    fn open_files(&self, planned: &PlannedCell, script: Script) -> u64 {
        let topology = &planned.cell.topology;
        let (nodes, sites) = (topology.nodes.len() as u64, topology.clients.len() as u64);
        let hosts = nodes + sites;
        let probed = if script == Script::Record { topology.pairs().count() as u64 } else { 0 };
        let client_connections = nodes * sites;
        let peer_connections = nodes * (nodes - 1);
        let engine = match self.emulator.engine() {
            // A node's own connections must fit as well.
            _ if topology.direct => hosts + 2 * nodes,
            Engine::Direct | Engine::Packet => hosts + 2 * probed,
            // A port for each link, and both sockets of each connection. One that a fault has
            // broken can linger beside its successor.
            Engine::Relay => {
                hosts * hosts + 4 * probed + 3 * (client_connections + peer_connections)
            }
        };
        let Footprint { files_per_node, files_per_site, .. } =
            self.factory(&*planned.system).footprint();
        let servers = files_per_node * nodes + files_per_site * sites;
        FILES_PER_CLUSTER + engine + servers + client_connections
    }
}
