//! One ensemble: its nodes' configuration, the order in which they start, and what its clients
//! share.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use nix::fcntl::OFlag;
use nix::sys::stat::Mode;
use quorumbox_engine::live::Environment;
use quorumbox_model::cell::{Cell, NodeRole};
use quorumbox_netem::Network;
use quorumbox_node::NodeId;
use tempfile::TempDir;

use super::Zookeeper;
use super::program::Installation;
use super::srvr::LatestLeader;
use super::znodes::Znodes;
use crate::server::{Ports, Program};

pub(super) const CLIENT_PORT: usize = 0;
const QUORUM_PORT: usize = 1;
const ELECTION_PORT: usize = 2;

pub(super) struct Ensemble<'a> {
    pub(super) installation: &'a Installation,
    cell: &'a Cell,
    pub(super) shared: Rc<Shared>,
}

/// What all of an ensemble's clients use.
pub(super) struct Shared {
    pub(super) settings: Zookeeper,
    pub(super) network: Arc<Network>,
    pub(super) ports: Ports,
    pub(super) znodes: Znodes,
    pub(super) latest_leader: LatestLeader,
    pub(super) start_order: Option<StartOrder>,
}

impl<'a> Ensemble<'a> {
    pub(super) fn new(
        installation: &'a Installation,
        env: &Environment<'a>,
        folder: &Path,
    ) -> Result<Self> {
        let shared = Shared {
            settings: *env.system.downcast(),
            network: env.network.clone(),
            ports: Ports::new(env, 3)?,
            znodes: Znodes::default(),
            latest_leader: LatestLeader::default(),
            start_order: env.cell.leader.map(|first| StartOrder::new(first, folder)).transpose()?,
        };
        Ok(Self { installation, cell: env.cell, shared: Rc::new(shared) })
    }

    /// Among nodes whose logs are equally recent, the highest id wins an election.
    pub(super) fn server_id(&self, node: NodeId) -> usize {
        let is_preferred = self.cell.leader == Some(node);
        1 + if is_preferred { self.cell.topology.nodes.len() } else { node.position() }
    }

    fn peer_type(&self, node: NodeId) -> &'static str {
        let is_learner = self.cell.topology.node(node).role == NodeRole::Learner;
        if is_learner { "observer" } else { "participant" }
    }

    pub(super) fn timing(&self) -> [String; 3] {
        let Zookeeper { tick_time, init_limit, sync_limit, .. } = self.shared.settings;
        [
            format!("tickTime={}", tick_time.as_millis()),
            format!("initLimit={init_limit}"),
            format!("syncLimit={sync_limit}"),
        ]
    }

    pub(super) fn config(&self, node: NodeId) -> String {
        let ports = &self.shared.ports;
        let client = ports.listen(node, CLIENT_PORT);
        let own = [
            "dataDir=./data".to_owned(),
            format!("clientPortAddress={}", client.ip()),
            format!("clientPort={}", client.port()),
            format!("peerType={}", self.peer_type(node)),
            // On loopback, every site has the same address.
            "maxClientCnxns=0".to_owned(),
            "admin.enableServer=false".to_owned(),
            // A lone node then has epochs and a leader, as any ensemble does.
            "standaloneEnabled=false".to_owned(),
        ];
        let servers = self.cell.topology.node_ids().map(|peer| {
            let [quorum, election] =
                [QUORUM_PORT, ELECTION_PORT].map(|port| ports.listen(peer, port));
            let (id, peer_type) = (self.server_id(peer), self.peer_type(peer));
            format!("server.{id}={quorum}:{}:{peer_type}", election.port())
        });
        self.timing().into_iter().chain(own).chain(servers).map(|line| line + "\n").collect()
    }
}

/// Holds the other nodes back until the preferred leader is up, or they could elect without it.
/// They wait by reading a named pipe to its end.
pub(super) struct StartOrder {
    first: NodeId,
    pipe: PathBuf,
    _folder: TempDir,
}

impl StartOrder {
    fn new(first: NodeId, folder: &Path) -> Result<Self> {
        let folder = TempDir::new_in(std::path::absolute(folder)?)?;
        let pipe = folder.path().join("start");
        nix::unistd::mkfifo(&pipe, Mode::S_IRUSR | Mode::S_IWUSR)?;
        Ok(Self { first, pipe, _folder: folder })
    }

    pub(super) fn wait(&self, node: NodeId) -> Option<Program> {
        (node != self.first).then(|| Program::new("cat").args([&self.pipe]))
    }

    /// Called each time that a node answers a poll, so a node that comes late is released too.
    pub(super) fn answered(&self, node: NodeId) {
        if node == self.first {
            // This fails if no node is waiting.
            let _ =
                File::options().write(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(&self.pipe);
        }
    }
}
