//! Asks a node for its role and its data.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::rc::Rc;

use quorumbox_node::NodeId;
use redis::{InfoDict, pipe};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::connection::{Nodes, SharedConnection};
use super::sentinel::{Master, Sentinel};
use crate::server::Report;

const KEYS_PER_SCAN: usize = 1000;

/// A server's data at a place in a replication stream.
#[derive(Clone)]
struct Snapshot {
    replication_id: String,
    offset: u64,
    digest: u64,
}

/// What the statuses of all of a cluster's nodes have shown.
pub(super) struct Observed {
    in_trials: bool,
    latest_epoch: Cell<u64>,
    /// By replication id, the master's data and the offset at which it was first seen.
    last_change: RefCell<HashMap<String, Snapshot>>,
}

impl Observed {
    pub(super) fn new(in_trials: bool) -> Self {
        Self { in_trials, latest_epoch: Cell::new(0), last_change: RefCell::default() }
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
    pub(super) nodes: Rc<Nodes>,
    pub(super) server: SharedConnection,
    pub(super) sentinel: Sentinel,
    observed: Rc<Observed>,
    node: NodeId,
    epoch_at_start: u64,
    /// The epoch in which the Sentinel found the master down, until a master is up again.
    down_in_epoch: Cell<Option<u64>>,
    hashed: RefCell<Option<Snapshot>>,
}

impl Control {
    pub(super) fn new(nodes: &Rc<Nodes>, observed: &Rc<Observed>, node: NodeId) -> Self {
        Self {
            nodes: nodes.clone(),
            server: SharedConnection::to_own_server(nodes, node),
            sentinel: Sentinel::new(nodes, nodes.hosts[node.position()], node),
            observed: observed.clone(),
            node,
            epoch_at_start: observed.latest_epoch.get(),
            down_in_epoch: Cell::new(None),
            hashed: RefCell::default(),
        }
    }

    /// A node leads or follows only while its server and its Sentinel agree on the master.
    pub(super) async fn status(&self, with_digest: bool) -> Option<Report> {
        let master = self.sentinel.master().await?;
        self.observed.latest_epoch.update(|latest| latest.max(master.epoch));
        let is_ready =
            !self.observed.in_trials || with_digest || self.prepare_trial(&master).await?;
        let leaderless = Report { leader: None, ..master.report() };
        if !self.nodes.data.contains(&self.node) {
            return Some(if is_ready || master.failing_over {
                master.report()
            } else {
                leaderless
            });
        }
        let replication = self.server.info("replication").await?;
        // An old master restarts as a master, and its Sentinel names it until it hears otherwise.
        // It has won no election.
        if self.master_in(&replication) != Some(master.node) || master.epoch < self.epoch_at_start {
            return Some(leaderless);
        }
        let (is_master, offset) =
            (master.node == self.node, replication.get("master_repl_offset")?);
        let (offset, digest) = if with_digest {
            let own = self.snapshot(replication.get("master_replid")?, offset).await?;
            (self.observed.settled_offset(&own, is_master), Some(own.digest))
        } else if is_master || is_ready {
            (offset, None)
        } else {
            return Some(master.report());
        };
        // Position 0 is for a node that has not caught up at all, or is not ready for a trial.
        Some(Report { applied: offset + 1, digest, ..master.report() })
    }

    /// The server itself if it is a master, or else the one that it replicates from.
    pub(super) fn master_in(&self, replication: &InfoDict) -> Option<NodeId> {
        let text = |key| replication.get::<String>(key);
        if text("role")? == "master" {
            return Some(self.node);
        }
        (text("master_link_status")? == "up").then_some(())?;
        let ip = text("master_host")?.parse().ok()?;
        self.nodes.ports.node_at(SocketAddr::new(ip, replication.get("master_port")?))
    }

    /// Says whether the Sentinel is free of the last trial's effects. If that trial was given up
    /// with no failover, the Sentinel would sit out the next one too, so it is reset.
    async fn prepare_trial(&self, master: &Master) -> Option<bool> {
        if master.is_down || master.failing_over {
            // A failover raises the epoch shortly before it ends.
            self.down_in_epoch.update(|first| first.or(master.is_down.then_some(master.epoch)));
            return Some(false);
        }
        if self.down_in_epoch.take() == Some(master.epoch) {
            self.sentinel.reset().await?;
            return Some(false);
        }
        Some(master.knows_cluster && !self.sentinel.is_tilted().await?)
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
}
