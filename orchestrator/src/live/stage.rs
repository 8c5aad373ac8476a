//! What all the live clusters of a run share: the engine, the programs and the open-file limit.
//!
//! A client or a relay that cannot open a socket looks like a dead node or a cut link, so clusters
//! are fitted to the limit before they start.

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit};
use quorumbox_netem::{Engine, Fabric};

use crate::cell::{Cell, System};
use crate::experiment::Script;
use crate::foreign::Programs;

/// For signals, the result folder and reading `/proc`, beside what is open once the engine runs.
const FILES_PER_RUN: u64 = 8;
/// For its runtime, timers, history and prober, and for starting a process.
const FILES_PER_CLUSTER: u64 = 16;
/// For its further ports, its disk, and its log and control connection or its adapter.
const FILES_PER_FOREIGN_NODE: u64 = 10;

pub struct Stage {
    pub fabric: Fabric,
    pub programs: Programs,
    /// The limit, as the engine has raised it, and how much of it no cluster can have.
    most_files: u64,
    files_taken: u64,
}

impl Stage {
    pub fn new(fabric: Fabric, programs: Programs) -> Result<Self> {
        let (most_files, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let open = std::fs::read_dir("/dev/fd").map_or(0, Iterator::count) as u64;
        Ok(Self { fabric, programs, most_files, files_taken: open + FILES_PER_RUN })
    }

    /// Refuses cells of which one would pass the open-file limit even by itself.
    pub fn admit<'a>(
        &self,
        cells: impl IntoIterator<Item = &'a Cell>,
        script: Script,
    ) -> Result<()> {
        let need = |cell| (self.files_taken + self.open_files(cell, script), cell);
        let greatest = cells.into_iter().map(need).max_by_key(|(needed, _)| *needed);
        let (needed, cell) = greatest.expect("a plan has a cell");
        ensure!(
            needed <= self.most_files,
            "{} needs up to {needed} open files, and the limit is {}: raise it (ulimit -n), or \
             use fewer nodes",
            cell.name.dir,
            self.most_files
        );
        Ok(())
    }

    /// How much one cluster takes of the files that all may have open at once.
    pub fn share_of_open_files(&self, cell: &Cell, script: Script) -> f64 {
        self.open_files(cell, script) as f64 / (self.most_files - self.files_taken) as f64
    }

    /// The most that this process holds for a cluster. Each node needs fewer for itself.
    fn open_files(&self, cell: &Cell, script: Script) -> u64 {
        let topology = &cell.topology;
        let (nodes, sites) = (topology.nodes.len() as u64, topology.clients.len() as u64);
        let hosts = nodes + sites;
        let probed = if script == Script::Record { topology.pairs().count() as u64 } else { 0 };
        let client_connections = nodes * sites;
        let peer_connections = nodes * (nodes - 1);
        let engine = match self.fabric.engine() {
            // A node's own connections must fit as well.
            _ if topology.direct => hosts + 2 * nodes,
            Engine::Direct | Engine::Packet => hosts + 2 * probed,
            // A port for each link, and both sockets of each connection. One that a fault has
            // broken can linger beside its successor.
            Engine::Relay => {
                hosts * hosts + 4 * probed + 3 * (client_connections + peer_connections)
            }
        };
        let servers = match cell.system {
            System::Raft | System::Leaderless(_) => 2 * nodes + sites,
            System::Etcd | System::External => FILES_PER_FOREIGN_NODE * nodes + 3 * sites,
        };
        FILES_PER_CLUSTER + engine + servers + client_connections
    }
}
