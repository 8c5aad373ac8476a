//! The interface between a protocol's client and the driver that gives it a network, and the
//! client that leader-based protocols share.

mod leader;
mod message;
mod route;

use std::fmt::Debug;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use leader::{Duplicates, LeaderClient};
pub use message::{Answer, AttemptId, ClientMessage, ClientRequest, ClientResponse, ClusterInfo};

use crate::{ClientId, NodeId, OpId, Outcome, Request, Rng, Time};

/// A client as a pure state machine, with any number of operations in flight. Like a
/// [`Protocol`](crate::Protocol) it works in turns, each ended by [`advance`](Self::advance).
pub trait Client: Sized + 'static {
    type Config: Clone + Debug + Send;
    type Message;

    fn new(id: ClientId, config: Self::Config, policy: ClientPolicy, rng: Rng) -> Self;

    /// Every submitted operation gets exactly one outcome, by its deadline at the latest.
    fn submit(&mut self, id: OpId, request: Request, cx: &mut ClientContext<Self::Message>);

    fn receive(
        &mut self,
        from: NodeId,
        message: Self::Message,
        cx: &mut ClientContext<Self::Message>,
    );

    /// The connection to `node` was reset or refused. What was sent on it may have arrived. The
    /// next message to that node dials again.
    fn disconnected(&mut self, node: NodeId, cx: &mut ClientContext<Self::Message>);

    fn advance(&mut self, cx: &mut ClientContext<Self::Message>);

    fn deadline(&self) -> Time;
}

/// A client's timeouts, retries and choice of node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientPolicy {
    /// The nodes that it may ask, in order of preference.
    pub nodes: Vec<NodeId>,
    /// Whether it follows redirects to the leader. If not, the node that it asks forwards.
    pub follow_leader: bool,
    /// How long an operation may take, retries included.
    pub deadline: Duration,
    /// How long it waits for one node to answer. A [`LeaderClient`] waits longer while the node is
    /// still answering older attempts.
    pub attempt_timeout: Duration,
    /// Whether it retries an attempt that may have arrived, where that is safe.
    pub retry: bool,
    /// The pause before it tries again when no node could serve it.
    pub backoff: Duration,
}

/// The time during one call to a client, and the messages and outcomes that it returns.
pub struct ClientContext<M> {
    pub now: Time,
    pub sends: Vec<(NodeId, M)>,
    pub outcomes: Vec<(OpId, Outcome)>,
}

impl<M> ClientContext<M> {
    pub fn new(now: Time) -> Self {
        Self { now, sends: Vec::new(), outcomes: Vec::new() }
    }
}
