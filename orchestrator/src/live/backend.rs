//! The seam between the live driver and the system that it measures.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use anyhow::Result;
use quorumbox_netem::Network;
use quorumbox_node::{self as node, NodeId, OpId, Request, Time};

use super::Clock;
use super::readings::DiskTimes;
use crate::cell::Cell;
use crate::experiment::{Conditions, Input};
use crate::results::Server;

pub const NO_SOCKET: &str = "a client cannot make a socket (see ulimit -n)";

/// What a backend is built from.
#[derive(Clone)]
pub struct Site<'a> {
    pub cell: &'a Cell,
    pub seed: u64,
    pub network: Arc<Network>,
    pub clock: Clock,
    /// How long a timer may spin before its deadline.
    pub spin: Duration,
}

/// One kind of server and its clients. The driver owns the processes and the network.
///
/// A backend reports a `Role` event for each node when it has started and whenever its role or
/// term changes, and a `Follows` event when it learns of a leader.
pub trait Backend {
    /// The command for a node's next life, with its data in `folder`. The driver runs it on the
    /// node's host and keeps its output.
    fn prepare(&mut self, node: NodeId, folder: &Path, conditions: &Conditions) -> Result<Command>;

    fn impose(&mut self, node: NodeId, conditions: &Conditions);

    fn command(&mut self, node: NodeId, command: node::Command);

    fn ask_status(&mut self, node: NodeId);

    fn submit(&mut self, site: usize, id: OpId, request: Request);

    /// Does what it can without waiting, and appends what has happened. The task is woken when
    /// there is more.
    fn poll(&mut self, cx: &mut Context<'_>, inputs: &mut Vec<(Time, Input)>) -> Result<()>;

    fn start_timing_disks(&mut self);

    fn stop_timing_disks(&mut self);

    /// Each node's times between those two calls. It is asked once the replicas have converged.
    fn disk_times(&mut self) -> Vec<DiskTimes>;

    /// From now on, statuses must carry digests. Before, they may go without if those are costly.
    fn start_comparing(&mut self) {}

    /// What a reader of the figures should know about how they were taken.
    fn remarks(&self) -> Vec<String> {
        Vec::new()
    }

    /// What the result should say about a server that is not built in.
    fn server(&self) -> Option<Server> {
        None
    }
}
