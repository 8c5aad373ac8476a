//! Requests to an interactive cluster, and its responses.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use quorumbox_model::cell::Action;
use quorumbox_netem::{HostId, LinkSpec};
use quorumbox_node::{NodeId, OpId, Outcome, Request, Time};
use serde::{Deserialize, Serialize};

use super::view::NodeStatus;

/// Chosen by the caller, counting up from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub u64);

#[derive(Debug, Serialize, Deserialize)]
pub enum ControlRequest {
    Status,
    Operate {
        site: usize,
        request: Request,
    },
    Inject {
        action: Action,
        lasting: Option<Duration>,
    },
    /// The fault with this number, or all.
    Heal(Option<u64>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ControlResponse {
    Status(ClusterStatus),
    Operated {
        outcome: Outcome,
        took: Duration,
    },
    /// A permanent change has no number, since it cannot be healed.
    Injected {
        number: Option<u64>,
        what: String,
    },
    Healed(Vec<String>),
    Refused(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub leader: Option<NodeId>,
    pub nodes: Vec<NodeStatus>,
    pub cuts: Vec<(HostId, HostId)>,
    pub changed_links: Vec<(HostId, HostId, LinkSpec)>,
    pub faults: Vec<FaultStatus>,
    pub load: Option<LastSecond>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FaultStatus {
    pub number: u64,
    pub what: String,
    pub left: Option<Duration>,
}

/// The load's operations that ended in the last whole second.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LastSecond {
    pub succeeded: u64,
    pub errors: u64,
    pub median: Option<Duration>,
}

/// Pending requests and responses. Requests made during boot wait until it ends.
#[derive(Default)]
pub(super) struct ControlQueue {
    pub(super) requests: VecDeque<(RequestId, ControlRequest)>,
    pub(super) responses: Vec<(RequestId, ControlResponse)>,
    /// The request and send time of each operation. Ids count down from `u64::MAX`, so that they
    /// cannot collide with the load's.
    pub(super) operations: BTreeMap<OpId, (RequestId, Time)>,
}

impl ControlQueue {
    /// Answers the request that the operation belongs to, or returns the outcome if it is the
    /// load's.
    pub(super) fn claim(&mut self, at: Time, id: OpId, outcome: Outcome) -> Option<Outcome> {
        let Some((request, sent)) = self.operations.remove(&id) else { return Some(outcome) };
        self.responses.push((request, ControlResponse::Operated { outcome, took: at - sent }));
        None
    }
}
