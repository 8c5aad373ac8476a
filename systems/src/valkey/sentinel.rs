//! What a Sentinel is asked and told.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;

use quorumbox_netem::HostId;
use quorumbox_node::NodeId;
use redis::{Pipeline, Value, pipe};

use super::connection::{Endpoint, Nodes, SERVER_PORT, Service, SharedConnection};
use crate::server::Report;

pub(super) const MASTER_NAME: &str = "mymaster";

/// A Sentinel's description of a master or a replica.
type Fields = HashMap<String, String>;

/// What one Sentinel believes.
pub(super) struct Master {
    pub(super) node: NodeId,
    /// The configuration epoch, which each failover raises.
    pub(super) epoch: u64,
    pub(super) is_down: bool,
    pub(super) failing_over: bool,
    /// Whether the Sentinel knows of every replica and every other Sentinel.
    pub(super) knows_cluster: bool,
}

impl Master {
    /// Epochs start at 0, and terms at 1.
    pub(super) fn report(&self) -> Report {
        Report { leader: Some(self.node), term: Some(self.epoch + 1), ..Report::default() }
    }
}

/// Each method gives `None` if the Sentinel does not answer, or refuses.
pub(super) struct Sentinel {
    nodes: Rc<Nodes>,
    connection: SharedConnection,
}

fn command(name: &str) -> Pipeline {
    let mut commands = pipe();
    commands.cmd("SENTINEL").arg(name).arg(MASTER_NAME);
    commands
}

impl Sentinel {
    pub(super) fn new(nodes: &Rc<Nodes>, from: HostId, to: NodeId) -> Self {
        let endpoint = Endpoint { nodes: nodes.clone(), from, to, service: Service::Sentinel };
        Self { nodes: nodes.clone(), connection: SharedConnection::new(endpoint) }
    }

    pub(super) async fn master(&self) -> Option<Master> {
        // Until a failover has ended, `MASTER` gives the new epoch with the old address.
        let mut commands = command("MASTER");
        commands.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(MASTER_NAME);
        let (fields, (ip, port)): (Fields, (String, u16)) =
            self.connection.query(&commands).await?;
        let (flags, nodes) = (fields.get("flags")?, &self.nodes);
        let count = |key| fields.get(key)?.parse::<usize>().ok();
        Some(Master {
            node: nodes.ports.node_at(SocketAddr::new(ip.parse().ok()?, port))?,
            epoch: fields.get("config-epoch")?.parse().ok()?,
            is_down: flags.contains("s_down"),
            failing_over: flags.contains("failover_in_progress"),
            knows_cluster: count("num-slaves")? + 1 >= nodes.data.len()
                && count("num-other-sentinels")? + 1 >= nodes.hosts.len(),
        })
    }

    /// In TILT mode, which a pause brings on, a Sentinel takes no part in failovers.
    pub(super) async fn is_tilted(&self) -> Option<bool> {
        self.connection.info("sentinel").await?.get("sentinel_tilt")
    }

    /// The priority that it last read from a replica, if that one is up and connected.
    pub(super) async fn priority(&self, node: NodeId) -> Option<u32> {
        let (replicas,): (Vec<Fields>,) = self.connection.query(&command("REPLICAS")).await?;
        let name = self.nodes.ports.advertised(node, SERVER_PORT).to_string();
        let replica = replicas.iter().find(|replica| replica.get("name") == Some(&name))?;
        (replica.get("flags")? == "slave").then_some(())?;
        replica.get("slave-priority")?.parse().ok()
    }

    /// Starts a failover with no election.
    pub(super) async fn fail_over(&self) -> Option<()> {
        self.connection.query::<Value>(&command("FAILOVER")).await.map(drop)
    }

    /// Makes it forget its attempts at a failover, and discover the cluster afresh.
    pub(super) async fn reset(&self) -> Option<()> {
        self.connection.query::<Value>(&command("RESET")).await.map(drop)
    }
}
