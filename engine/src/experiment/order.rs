//! The messages between an experiment and its driver.

use quorumbox_model::cell::MessageFaults;
use quorumbox_netem::{Delay, HostId, LinkSpec};
use quorumbox_node::host::Clock;
use quorumbox_node::{Command, Event, NodeId, OpId, Outcome, Request, Status};
use serde::{Deserialize, Serialize};

#[derive(Debug)]
pub enum Order {
    /// Hand an operation to the client of this site.
    Submit {
        site: usize,
        id: OpId,
        request: Request,
    },
    /// Start a node from whatever is on its disk.
    Start(NodeId, Box<Conditions>),
    Kill(NodeId),
    /// Send SIGTERM to a node that is not paused. The driver answers with [`Input::Stopped`] once
    /// its process has gone. Until then the node may still be killed, but is not started.
    Stop(NodeId),
    /// Kill a node, and lose whatever it has not synced. It may be down already, or have never run.
    PowerLoss(NodeId),
    /// Erase the disk of a node that is down.
    Wipe(NodeId),
    Pause(NodeId),
    Resume(NodeId),
    /// While a node is silent, nothing reaches or leaves its host, not even a reset.
    Silence(NodeId, bool),
    SetConditions(NodeId, Box<Conditions>),
    Command(NodeId, Command),
    AskStatus(NodeId),
    SetLink {
        from: HostId,
        to: HostId,
        spec: Box<LinkSpec>,
    },
    /// Block, or let through again, the connections that `from` dialled to `to`.
    SetCut {
        from: HostId,
        to: HostId,
        cut: bool,
    },
    Reached(Milestone),
}

#[derive(Debug)]
pub enum Input {
    Outcome(OpId, Outcome),
    Event(NodeId, Event),
    Status(NodeId, Box<Status>),
    /// The process of a node has exited after [`Order::Stop`].
    Stopped(NodeId),
}

/// The points at which the live driver starts and stops checking its own timing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Milestone {
    /// The warm-up has begun, and the links are as configured until the first `Fault`.
    Load,
    Fault,
    MeasuringStarts,
    MeasuringEnds,
}

/// The faults that a running node is under.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub sync: SyncTime,
    pub clock: Clock,
    pub messages: Option<MessageFaults>,
}

impl Conditions {
    pub const NORMAL: Self = Self {
        sync: SyncTime::Normal,
        clock: Clock { offset_nanos: 0, rate: 1.0 },
        messages: None,
    };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SyncTime {
    /// The sync time that the node's disk is configured with.
    Normal,
    Changed(Delay),
    Stalled,
}
