//! What it takes to run a server that is not built in, whether etcd or any other: a launcher, an
//! emulated disk, and the built-in client's routing over the server's own protocol.

mod caller;
mod disk;
mod launch;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::task::Context;

use anyhow::{Context as _, Result};
use quorumbox_node::{self as node, NodeId, OpId, Request, Time};

pub use caller::{Errand, Heard, Receipt, Transport};
pub use launch::{Job, Launcher, Step};

use crate::cell::System;
use crate::etcd::{Etcd, EtcdCluster};
use crate::experiment::{Conditions, Input};
use crate::external::{External, ExternalCluster};
use crate::live::{Backend, DiskTimes, Site};
use crate::results;
use caller::Caller;
use disk::ServerDisk;

/// The programs that the command line names. A profile never does.
#[derive(Default)]
pub struct Programs {
    pub etcd: Option<Etcd>,
    pub external: Option<External>,
}

impl Programs {
    pub fn backend<'a>(&'a self, site: Site<'a>, folder: &Path) -> Result<Box<dyn Backend + 'a>> {
        let launcher = Launcher::new(folder)?;
        let unnamed = "no program was named for this system";
        if matches!(site.cell.system, System::Etcd) {
            let server = EtcdCluster::new(self.etcd.as_ref().context(unnamed)?, site.clone())?;
            Foreign::boxed(server, site, launcher, folder)
        } else {
            let external = self.external.as_ref().context(unnamed)?;
            let server = ExternalCluster::new(external, site.clone(), &launcher, folder)?;
            Foreign::boxed(server, site, launcher, folder)
        }
    }
}

/// What differs from one server to another. The methods are those of [`Backend`].
pub trait Server {
    type Transport: Transport;

    /// How the client of this site reaches the nodes.
    fn transport(&self, site: usize) -> Result<Self::Transport>;

    /// Adds the program and its arguments to the launcher's `command`.
    fn prepare(&mut self, node: NodeId, folder: &Path, command: &mut Command) -> Result<()>;

    fn transfer(&mut self, leader: NodeId, heir: NodeId);

    fn ask_status(&mut self, node: NodeId);

    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()>;

    fn start_comparing(&mut self);

    fn remarks(&self) -> Vec<String>;

    fn describe(&self) -> results::Server;
}

struct Foreign<S: Server> {
    server: S,
    callers: Vec<Caller<S::Transport>>,
    disks: Vec<ServerDisk>,
    launcher: Launcher,
    folder: PathBuf,
}

impl<S: Server> Foreign<S> {
    fn boxed<'a>(
        server: S,
        site: Site<'_>,
        launcher: Launcher,
        folder: &Path,
    ) -> Result<Box<dyn Backend + 'a>>
    where
        S: 'a,
    {
        let topology = &site.cell.topology;
        let caller = |number| Caller::new(&site, number, server.transport(number)?);
        let callers = (0..topology.clients.len()).map(caller).collect::<Result<_>>()?;
        let disks =
            topology.node_ids().map(|node| ServerDisk::new(&site, node)).collect::<Result<_>>()?;
        Ok(Box::new(Self { server, callers, disks, launcher, folder: folder.to_owned() }))
    }
}

impl<S: Server> Backend for Foreign<S> {
    fn prepare(&mut self, node: NodeId, folder: &Path, conditions: &Conditions) -> Result<Command> {
        self.impose(node, conditions);
        let mut command = self.launcher.command(self.disks[node.position()].channel()?)?;
        self.server.prepare(node, &std::path::absolute(folder)?, &mut command)?;
        Ok(command)
    }

    fn impose(&mut self, node: NodeId, conditions: &Conditions) {
        self.disks[node.position()].set(&conditions.sync);
    }

    fn command(&mut self, node: NodeId, command: node::Command) {
        if let node::Command::Transfer(heir) = command {
            self.server.transfer(node, heir);
        }
    }

    fn ask_status(&mut self, node: NodeId) {
        self.server.ask_status(node);
    }

    fn submit(&mut self, site: usize, id: OpId, request: Request) {
        self.callers[site].submit(id, request);
    }

    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()> {
        self.callers.iter_mut().try_for_each(|caller| caller.poll(cx, inputs))?;
        self.server.poll(cx, inputs)
    }

    fn start_timing_disks(&mut self) {
        self.disks.iter_mut().for_each(ServerDisk::end_period);
    }

    fn stop_timing_disks(&mut self) {
        self.disks.iter_mut().for_each(ServerDisk::end_period);
    }

    fn disk_times(&mut self) -> Vec<DiskTimes> {
        self.disks.iter().map(|disk| disk.times(&self.folder)).collect()
    }

    fn start_comparing(&mut self) {
        self.server.start_comparing();
    }

    fn remarks(&self) -> Vec<String> {
        self.server.remarks()
    }

    fn server(&self) -> Option<results::Server> {
        Some(self.server.describe())
    }
}
