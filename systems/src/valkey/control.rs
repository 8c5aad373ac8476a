//! Asks a node for its role and its data, and hands the master's role over.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use quorumbox_node::NodeId;
use redis::{InfoDict, Pipeline, Value, pipe};
use tokio::time::{sleep, timeout};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::connection::{Endpoint, Nodes, SERVER_PORT, Service, SharedConnection};
use crate::server::{POLL_INTERVAL, Report};

pub(super) const MASTER_NAME: &str = "mymaster";
/// Sentinel promotes the replica with the lowest priority.
const PREFERRED_PRIORITY: &str = "1";
const USUAL_PRIORITY: &str = "100";
/// Sentinel reads a replica's priority every 10 s.
const PRIORITY_TIMEOUT: Duration = Duration::from_secs(15);
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(5);
const KEYS_PER_SCAN: usize = 1000;

/// A Sentinel's description of a master or a replica.
type Fields = HashMap<String, String>;

/// What one Sentinel believes.
pub(super) struct Master {
    node: NodeId,
    /// The configuration epoch, which each failover raises.
    epoch: u64,
    failing_over: bool,
}

impl Master {
    /// Epochs start at 0, and terms at 1.
    pub(super) fn report(&self) -> Report {
        Report { leader: Some(self.node), term: Some(self.epoch + 1), ..Report::default() }
    }
}

fn sentinel_command(name: &str) -> Pipeline {
    let mut commands = pipe();
    commands.cmd("SENTINEL").arg(name).arg(MASTER_NAME);
    commands
}

fn node_at(nodes: &Nodes, ip: &str, port: u16) -> Option<NodeId> {
    nodes.ports.node_at(SocketAddr::new(ip.parse().ok()?, port))
}

pub(super) async fn ask_master(nodes: &Nodes, sentinel: &SharedConnection) -> Option<Master> {
    // Until a failover has ended, `MASTER` gives the new epoch with the old address.
    let mut commands = sentinel_command("MASTER");
    commands.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(MASTER_NAME);
    let (fields, (ip, port)): (Fields, (String, u16)) = sentinel.query(&commands).await?;
    Some(Master {
        node: node_at(nodes, &ip, port)?,
        epoch: fields.get("config-epoch")?.parse().ok()?,
        failing_over: fields.get("flags")?.contains("failover_in_progress"),
    })
}

async fn info(connection: &SharedConnection, section: &str) -> Option<InfoDict> {
    connection.query(pipe().cmd("INFO").arg(section)).await.map(|(info,)| info)
}

/// A server's data at a place in a replication stream.
#[derive(Clone)]
struct Snapshot {
    replication_id: String,
    offset: u64,
    digest: u64,
}

/// What the statuses of all of a cluster's nodes have shown.
pub(super) struct Observed {
    /// Whether trials pause nodes. Each must then wait for the last one's Sentinel to leave TILT
    /// mode, in which it takes no part in failovers.
    awaits_tilt: bool,
    latest_epoch: Cell<u64>,
    /// By replication id, the master's data and the offset at which it was first seen.
    last_change: RefCell<HashMap<String, Snapshot>>,
}

impl Observed {
    pub(super) fn new(awaits_tilt: bool) -> Self {
        Self { awaits_tilt, latest_epoch: Cell::new(0), last_change: RefCell::default() }
    }

    /// Pings and Sentinels' announcements keep offsets rising with no writes. This stops at the
    /// master's last change of data, so that replicas can be level with it.
    fn settled_offset(&self, own: &Snapshot, is_master: bool) -> u64 {
        let mut changes = self.last_change.borrow_mut();
        let last = changes.get(&own.replication_id);
        let offset = last.map_or(own.offset, |last| last.offset.min(own.offset));
        if is_master && last.is_none_or(|last| last.digest != own.digest) {
            changes.insert(own.replication_id.clone(), own.clone());
            return own.offset;
        }
        offset
    }
}

/// For one start of one node. Its calls come from the node's own host.
pub(super) struct Control {
    nodes: Rc<Nodes>,
    observed: Rc<Observed>,
    node: NodeId,
    server: SharedConnection,
    sentinel: SharedConnection,
    epoch_at_start: u64,
    hashed: RefCell<Option<Snapshot>>,
}

fn local(nodes: &Rc<Nodes>, to: NodeId, service: Service) -> SharedConnection {
    let from = nodes.hosts[to.position()];
    SharedConnection::new(Endpoint { nodes: nodes.clone(), from, to, service })
}

impl Control {
    pub(super) fn new(nodes: &Rc<Nodes>, observed: &Rc<Observed>, node: NodeId) -> Self {
        Self {
            nodes: nodes.clone(),
            observed: observed.clone(),
            node,
            server: local(nodes, node, Service::Server),
            sentinel: local(nodes, node, Service::Sentinel),
            epoch_at_start: observed.latest_epoch.get(),
            hashed: RefCell::default(),
        }
    }

    /// A node leads or follows only while its server and its Sentinel agree on the master.
    pub(super) async fn status(&self, with_digest: bool) -> Option<Report> {
        let master = ask_master(&self.nodes, &self.sentinel).await?;
        self.observed.latest_epoch.update(|latest| latest.max(master.epoch));
        if !self.nodes.data.contains(&self.node) {
            return Some(master.report());
        }
        let replication = info(&self.server, "replication").await?;
        // An old master restarts as a master, and its Sentinel names it until it hears otherwise.
        // It has won no election.
        if self.master_in(&replication) != Some(master.node) || master.epoch < self.epoch_at_start {
            return Some(Report { leader: None, ..master.report() });
        }
        let (is_master, offset) =
            (master.node == self.node, replication.get("master_repl_offset")?);
        let (offset, digest) = if with_digest {
            let own = self.snapshot(replication.get("master_replid")?, offset).await?;
            (self.observed.settled_offset(&own, is_master), Some(own.digest))
        } else if is_master || self.can_fail_over(&master).await? {
            (offset, None)
        } else {
            return Some(master.report());
        };
        // Position 0 is left for a node that has not caught up at all.
        Some(Report { applied: offset + 1, digest, ..master.report() })
    }

    /// The server itself if it is a master, or else the one that it replicates from.
    fn master_in(&self, replication: &InfoDict) -> Option<NodeId> {
        let text = |key| replication.get::<String>(key);
        if text("role")? == "master" {
            return Some(self.node);
        }
        (text("master_link_status")? == "up").then_some(())?;
        node_at(&self.nodes, &text("master_host")?, replication.get("master_port")?)
    }

    /// Whether the Sentinel would take part in another failover.
    async fn can_fail_over(&self, master: &Master) -> Option<bool> {
        let is_tilted = self.observed.awaits_tilt && self.is_tilted().await?;
        Some(!master.failing_over && !is_tilted)
    }

    async fn is_tilted(&self) -> Option<bool> {
        info(&self.sentinel, "sentinel").await?.get("sentinel_tilt")
    }

    async fn snapshot(&self, replication_id: String, offset: u64) -> Option<Snapshot> {
        let is_current = |it: &Snapshot| it.replication_id == replication_id && it.offset == offset;
        let known = self.hashed.take().filter(is_current);
        let snapshot = match known {
            Some(snapshot) => snapshot,
            None => Snapshot { replication_id, offset, digest: self.digest().await? },
        };
        self.hashed.replace(Some(snapshot.clone()));
        Some(snapshot)
    }

    /// `DEBUG DIGEST` would do, but it is disabled by default, and blocks the server.
    async fn digest(&self) -> Option<u64> {
        // `SCAN` may give a key twice.
        let (mut hashes, mut cursor) = (BTreeMap::new(), 0);
        loop {
            let mut scan = pipe();
            scan.cmd("SCAN").arg(cursor).arg("COUNT").arg(KEYS_PER_SCAN);
            let ((next, keys),): ((u64, Vec<Vec<u8>>),) = self.server.query(&scan).await?;
            if !keys.is_empty() {
                let (values,): (Vec<Option<Vec<u8>>>,) =
                    self.server.query(pipe().cmd("MGET").arg(&keys)).await?;
                for (key, value) in keys.iter().map(|key| xxh3_64(key)).zip(values) {
                    hashes.insert(key, xxh3_64_with_seed(&value.unwrap_or_default(), key));
                }
            }
            if next == 0 {
                return Some(hashes.into_values().fold(0, u64::wrapping_add));
            }
            cursor = next;
        }
    }

    /// `SENTINEL FAILOVER` alone would lose the writes that the old master went on taking. So the
    /// servers first swap roles with `FAILOVER`, which loses none, and Sentinel is then made to
    /// choose the same successor.
    pub(super) async fn transfer(&self, to: NodeId) -> Option<()> {
        let successor = local(&self.nodes, to, Service::Server);
        let set_priority = async |priority| {
            let mut commands = pipe();
            commands.cmd("CONFIG").arg("SET").arg("replica-priority").arg(priority);
            successor.query::<Value>(&commands).await
        };
        set_priority(PREFERRED_PRIORITY).await?;
        let swapped = self.swap_roles(to).await;
        // A master does not report its priority, so Sentinel remembers the preferred one.
        set_priority(USUAL_PRIORITY).await;
        swapped?;
        // Sentinel does these to the servers whose roles it changes.
        let mut demote = pipe();
        demote.cmd("CONFIG").arg("REWRITE").cmd("CLIENT").arg("KILL").arg("TYPE").arg("normal");
        self.server.query::<Value>(&demote).await;
        let failover = sentinel_command("FAILOVER");
        until(HANDOVER_TIMEOUT, async || {
            self.sentinel.query::<Value>(&failover).await.map(|_| true)
        })
        .await
    }

    async fn swap_roles(&self, to: NodeId) -> Option<()> {
        until(PRIORITY_TIMEOUT, async || Some(self.prefers(to).await? && !self.is_tilted().await?))
            .await?;
        let address = self.nodes.ports.advertised(to, SERVER_PORT);
        let mut failover = pipe();
        failover.cmd("FAILOVER").arg("TO").arg(address.ip().to_string()).arg(address.port());
        failover.arg("TIMEOUT").arg(HANDOVER_TIMEOUT.as_millis() as u64);
        self.server.query::<Value>(&failover).await?;
        until(HANDOVER_TIMEOUT, async || {
            Some(self.master_in(&info(&self.server, "replication").await?) == Some(to))
        })
        .await
    }

    async fn prefers(&self, node: NodeId) -> Option<bool> {
        let (replicas,): (Vec<Fields>,) =
            self.sentinel.query(&sentinel_command("REPLICAS")).await?;
        let name = self.nodes.ports.advertised(node, SERVER_PORT).to_string();
        let replica = replicas.iter().find(|replica| replica.get("name") == Some(&name))?;
        Some(
            replica.get("slave-priority")? == PREFERRED_PRIORITY
                && replica.get("flags")? == "slave",
        )
    }
}

/// `None` if the condition does not come to hold in time.
async fn until(limit: Duration, holds: impl AsyncFn() -> Option<bool>) -> Option<()> {
    let poll = async {
        while holds().await != Some(true) {
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout(limit, poll).await.ok()
}
