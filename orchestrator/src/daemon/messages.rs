//! What crosses the daemon's socket.

use std::net::SocketAddr;
use std::sync::Arc;

use quorumbox_engine::experiment::{ControlRequest, ControlResponse};
use quorumbox_model::cell::Cell;
use quorumbox_model::system::System;
use quorumbox_netem::Namespaces;
use quorumbox_node::NodeId;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) enum Query {
    Layout,
    ControlRequest(Box<ControlRequest>),
    Down,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Layout(Box<Layout>),
    ControlResponse(ControlResponse),
}

/// What another process needs to know of a kept cluster.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub cell: Cell,
    #[serde(with = "quorumbox_systems::stored")]
    pub system: Arc<dyn System>,
    /// False for a server with no adapter.
    pub takes_operations: bool,
    /// By client site.
    pub access: Vec<Access>,
    /// The process id of each node that is alive.
    pub processes: Vec<(NodeId, u32)>,
}

#[derive(Serialize, Deserialize)]
pub struct Access {
    pub namespaces: Option<Namespaces>,
    /// By node.
    pub endpoints: Vec<SocketAddr>,
}
