//! The interface between the live driver and the system that it measures.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use anyhow::Result;
use quorumbox_model::cell::Cell;
use quorumbox_model::results::Server;
use quorumbox_model::system::System;
use quorumbox_netem::Network;
use quorumbox_node::{self as node, NodeId, OpId, Request, Time};

use super::clock::Clock;
use super::readings::DiskTimes;
use crate::experiment::{Conditions, Input, Script};

pub const NO_SOCKET: &str = "a client cannot make a socket (see ulimit -n)";

/// What a backend is built from.
#[derive(Clone)]
pub struct Environment<'a> {
    pub cell: &'a Cell,
    pub system: &'a dyn System,
    pub script: Script,
    pub seed: u64,
    pub network: Arc<Network>,
    pub clock: Clock,
    /// How long a timer may spin before its deadline.
    pub spin: Duration,
}

/// Makes the backends of one system's clusters. It holds what they share, such as a program's path.
pub trait BackendFactory: Sync {
    /// The cluster keeps its data and logs in `folder`.
    fn backend<'a>(&'a self, env: Environment<'a>, folder: &Path) -> Result<Box<dyn Backend + 'a>>;

    fn footprint(&self) -> Footprint;

    /// False if its nodes can be started but not sent operations.
    fn has_client(&self) -> bool {
        true
    }

    /// The path and version of each program that it has found, for `doctor`.
    fn programs(&self) -> Vec<(&Path, &str)> {
        Vec::new()
    }

    /// Why its nodes would bypass the relay engine's links, and the remedy. `None` if they dial
    /// each other only at the addresses that they are told to.
    fn relay_refusal(&self) -> Option<String> {
        None
    }

    /// Why its nodes must not listen where the host's other users can reach them, and the remedy.
    fn loopback_refusal(&self) -> Option<&str> {
        None
    }
}

/// The host resources that a system's nodes and clients use.
#[derive(Clone, Copy)]
pub struct Footprint {
    /// The files that this process holds open, beside the connections of clients.
    pub files_per_node: u64,
    pub files_per_site: u64,
    /// How many built-in nodes one of its nodes counts as, under load.
    pub weight: f64,
    /// The same in failover trials, where the cost is that of running and restarting.
    pub trial_weight: f64,
}

impl Footprint {
    pub const BUILT_IN: Self =
        Self { files_per_node: 2, files_per_site: 1, weight: 1.0, trial_weight: 1.0 };
}

/// One kind of server and its clients. The driver owns the processes and the network.
///
/// A backend reports a `Role` event for each node when it has started and whenever its role or
/// term changes, and a `Follows` event when it learns of a leader.
pub trait Backend {
    /// The command that starts a node, with its data in `folder`. The driver runs it on the node's
    /// host and logs its output.
    fn prepare(&mut self, node: NodeId, folder: &Path, conditions: &Conditions) -> Result<Command>;

    /// Whether that command is a supervisor, which obeys [`supervisor_signals`], and not the node
    /// itself.
    ///
    /// [`supervisor_signals`]: super::supervisor_signals
    fn is_supervised(&self) -> bool {
        false
    }

    fn set_conditions(&mut self, node: NodeId, conditions: &Conditions);

    /// Makes all that the nodes have written safe from a power loss. A cluster stands for one that
    /// was set up long ago, and whose kernels have since written its first files to disk.
    fn write_back(&mut self) {}

    /// The node has been killed, and must start next without what it had not synced. A built-in
    /// node's disk holds nothing else.
    fn lose_power(&mut self, _: NodeId) {}

    fn command(&mut self, node: NodeId, command: node::Command);

    fn ask_status(&mut self, node: NodeId);

    fn submit(&mut self, site: usize, id: OpId, request: Request);

    /// Makes progress without blocking, and appends new inputs. The task is woken when there are
    /// more.
    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()>;

    fn start_timing_disks(&mut self);

    fn stop_timing_disks(&mut self);

    /// Each node's disk times between those two calls. Called once the replicas have converged.
    fn disk_times(&mut self) -> Vec<DiskTimes>;

    /// From now on, statuses must carry digests. Before, they may go without if those are costly.
    fn start_comparing(&mut self) {}

    /// Whether the terms in its events were made up, for a server that reports none.
    fn lacks_terms(&self) -> bool {
        false
    }

    /// Caveats about the measurements, for the report.
    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    /// What the result should say about a server that is not built in.
    fn server(&self) -> Option<Server> {
        None
    }
}
