//! The backend of any real server.

use std::path::Path;
use std::process::Command;
use std::task::Context;
use std::{fs, io};

use anyhow::Result;
use quorumbox_engine::experiment::{Conditions, Input};
use quorumbox_engine::live::{Backend, DiskTimes, Environment};
use quorumbox_model::results;
use quorumbox_node::{self as node, NodeId, OpId, Request, Time};

use super::client::{ServerClient, Transport};
use super::disk::Disks;
use super::host::HostSupport;
use super::launch::Launcher;
use super::setup::NodeSetup;
use super::supervisor::{NodeLaunch, progress_file};

/// What differs from one server to another. The methods are those of [`Backend`].
pub trait Server {
    type Transport: Transport;

    /// How the client of this site reaches the nodes.
    fn transport(&self, site: usize) -> Result<Self::Transport>;

    /// Whether any node answers a read from its own state.
    fn reads_locally(&self) -> bool;

    /// Called before each start of a node. `folder` is absolute.
    fn prepare(&mut self, node: NodeId, folder: &Path) -> Result<NodeSetup>;

    fn transfer(&mut self, leader: NodeId, successor: NodeId);

    fn ask_status(&mut self, node: NodeId);

    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()>;

    fn start_comparing(&mut self);

    fn lacks_terms(&self) -> bool {
        false
    }

    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    fn describe(&self) -> results::Server;
}

struct ServerBackend<S: Server> {
    server: S,
    clients: Vec<ServerClient<S::Transport>>,
    disks: Disks,
    launcher: Launcher,
    /// The lines of `/etc/hosts` that name the nodes.
    hosts: String,
}

pub fn backend<'a, S: Server + 'a>(
    server: S,
    env: &Environment<'_>,
    launcher: Launcher,
    folder: &Path,
) -> Result<Box<dyn Backend + 'a>> {
    // A server's threads can fill every core, and the load on this thread must still leave on time.
    quorumbox_netem::prefer_short_slices();
    let topology = &env.cell.topology;
    let client =
        |site| ServerClient::new(env, site, server.transport(site)?, server.reads_locally());
    let clients = (0..topology.clients.len()).map(client).collect::<Result<_>>()?;
    let disks = Disks::new(env, folder)?;
    let address = |node| env.network.listen_address(topology.node_host(node)).ip();
    let hosts = topology.node_ids().map(|node| format!("{} {node}\n", address(node))).collect();
    Ok(Box::new(ServerBackend { server, clients, disks, launcher, hosts }))
}

/// A node starts afresh if its folder was wiped, or if it was killed before it was prepared.
fn reset_unless_prepared(folder: &Path) -> io::Result<()> {
    let progress = progress_file(folder);
    if !progress.exists() {
        fs::remove_dir_all(folder).and_then(|()| fs::create_dir(folder))
    } else if fs::read_dir(folder)?.next().is_none() {
        fs::remove_file(progress)
    } else {
        Ok(())
    }
}

impl<S: Server> Backend for ServerBackend<S> {
    fn prepare(&mut self, node: NodeId, folder: &Path, conditions: &Conditions) -> Result<Command> {
        self.set_conditions(node, conditions);
        let folder = std::path::absolute(folder)?;
        reset_unless_prepared(&folder)?;
        let disk = self.disks.restart(node, !progress_file(&folder).exists())?;
        let host = HostSupport::get();
        let launch = NodeLaunch {
            setup: self.server.prepare(node, &folder)?,
            name: node.to_string(),
            hosts: self.hosts.clone(),
            folder,
            lock_file: self.launcher.lock_file.clone(),
            has_namespaces: host.namespaces.is_ok(),
            uses_fuse: disk.is_some() && host.fuse.is_ok(),
            uses_seccomp: disk.is_some() && host.seccomp.is_ok(),
        };
        Ok(Launcher::node(&launch, disk)?)
    }

    fn is_supervised(&self) -> bool {
        true
    }

    fn set_conditions(&mut self, node: NodeId, conditions: &Conditions) {
        self.disks.set(node, &conditions.sync);
    }

    fn write_back(&mut self) {
        self.disks.write_back();
    }

    fn lose_power(&mut self, node: NodeId) {
        assert!(HostSupport::get().fuse.is_ok(), "a power loss is refused without FUSE");
        self.disks.lose_power(node);
    }

    fn command(&mut self, node: NodeId, command: node::Command) {
        if let node::Command::Transfer(successor) = command {
            self.server.transfer(node, successor);
        }
    }

    fn ask_status(&mut self, node: NodeId) {
        self.server.ask_status(node);
    }

    fn submit(&mut self, site: usize, id: OpId, request: Request) {
        self.disks.note_request(id, &request.operation);
        self.clients[site].submit(id, request);
    }

    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()> {
        let known = inputs.len();
        self.clients.iter_mut().try_for_each(|client| client.poll(cx, inputs))?;
        for (_, input) in &inputs[known..] {
            if let Input::Outcome(id, outcome) = input {
                self.disks.note_outcome(*id, outcome);
            }
        }
        self.server.poll(cx, inputs)
    }

    fn start_timing_disks(&mut self) {
        self.disks.set_measuring(true);
    }

    fn stop_timing_disks(&mut self) {
        self.disks.set_measuring(false);
    }

    fn disk_times(&mut self) -> Vec<DiskTimes> {
        self.disks.times()
    }

    fn start_comparing(&mut self) {
        self.server.start_comparing();
    }

    fn lacks_terms(&self) -> bool {
        self.server.lacks_terms()
    }

    fn remarks(&self) -> Vec<String> {
        [self.server.remarks(), self.disks.remarks()].concat()
    }

    fn server(&self) -> Option<results::Server> {
        Some(self.server.describe())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_prepared_node_keeps_its_folder_and_its_progress() {
        for (has_data, is_prepared) in [(true, true), (true, false), (false, true)] {
            let cluster = tempfile::tempdir().unwrap();
            let folder = cluster.path().join("n1");
            let files = [folder.join("data"), progress_file(&folder)];
            fs::create_dir(&folder).unwrap();
            for (file, _) in files.iter().zip([has_data, is_prepared]).filter(|it| it.1) {
                fs::write(file, "").unwrap();
            }
            reset_unless_prepared(&folder).unwrap();
            assert_eq!(files.map(|file| file.exists()), [has_data && is_prepared; 2]);
        }
    }
}
