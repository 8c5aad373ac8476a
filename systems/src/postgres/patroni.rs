//! Patroni's REST API, used as an operator would to choose the primary and its synchronous standbys.
//!
//! Patroni keeps whichever standby it happened to pick first, and switches over only to a
//! synchronous one. So the others are tagged `nosync` until it has picked those that are wanted.
//! The tags are then removed, and leave its handling of faults as it was.

use std::time::{Duration, Instant};

use quorumbox_node::NodeId;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use super::config::Config;
use super::ideal::nearest_standbys;
use super::ports::REST_API;

/// Long enough for a woken Patroni to finish a cycle.
const POLL_INTERVAL: Duration = Duration::from_millis(300);
const WAKE_INTERVAL: Duration = Duration::from_secs(2);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

/// The reply to `GET /cluster`.
#[derive(Deserialize)]
pub(super) struct Members {
    members: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    name: String,
    role: String,
    state: String,
    #[serde(default)]
    tags: Value,
}

impl Members {
    fn has(&self, node: NodeId, test: impl Fn(&Member) -> bool) -> bool {
        self.members.iter().any(|member| member.name == node.to_string() && test(member))
    }

    fn is_running(&self, node: NodeId) -> bool {
        self.has(node, |member| matches!(&*member.state, "running" | "streaming"))
    }

    fn is_nosync(&self, node: NodeId) -> bool {
        self.has(node, |member| member.tags["nosync"] == true)
    }

    pub(super) fn is_synchronous(&self, node: NodeId) -> bool {
        self.has(node, |member| member.role == "sync_standby")
    }
}

/// The body of a successful reply, asked for from the node's own host.
pub(super) async fn http(
    config: &Config,
    (node, port): (NodeId, usize),
    request: &str,
    body: &str,
) -> Option<String> {
    let host = config.cell.topology.node_host(node);
    let mut stream = config.ports.connect(host, node, port).await.ok()?;
    let message = format!("{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(message.as_bytes()).await.ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    head.split(' ').nth(1)?.starts_with('2').then(|| body.to_owned())
}

pub(super) struct Patroni<'a>(pub(super) &'a Config);

impl Patroni<'_> {
    async fn call(&self, node: NodeId, request: &str, body: &str) -> Option<String> {
        timeout(REQUEST_TIMEOUT, http(self.0, (node, REST_API), request, body)).await.ok()?
    }

    pub(super) async fn members(&self, asked: NodeId) -> Option<Members> {
        serde_json::from_str(&self.call(asked, "GET /cluster", "").await?).ok()
    }

    /// Any change to the dynamic configuration makes every Patroni start its next cycle at once.
    async fn wake(&self, asked: NodeId) {
        let change = json!({"quorumbox_wake": format!("{:?}", Instant::now())});
        self.call(asked, "PATCH /config", &change.to_string()).await;
    }

    /// It takes effect with the node's next cycle.
    async fn tag(&self, node: NodeId, nosync: bool) {
        if self.0.write_patroni_file(node, nosync).is_ok() {
            self.call(node, "POST /reload", "").await;
        }
    }

    /// Waits until PostgreSQL runs on these nodes, and the primary holds the leader key.
    pub(super) async fn wait_for(&self, primary: NodeId, nodes: &[NodeId]) -> Members {
        let mut next_wake = Instant::now();
        loop {
            if let Some(members) = self.members(primary).await
                && members.has(primary, |member| member.role == "leader")
            {
                if nodes.iter().all(|&node| members.is_running(node)) {
                    return members;
                }
                // A standby needs a cycle of the primary's for its slot, and its own to be seen.
                if Instant::now() >= next_wake {
                    self.wake(primary).await;
                    next_wake = Instant::now() + WAKE_INTERVAL;
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Waits until the `wanted` standbys are synchronous. Nothing is tagged unless they are running,
    /// which would leave the primary with no standby.
    async fn choose(&self, primary: NodeId, wanted: &[NodeId]) {
        loop {
            let members = self.wait_for(primary, wanted).await;
            if wanted.iter().all(|&node| members.is_synchronous(node)) {
                return;
            }
            for node in nearest_standbys(&self.0.cell, primary) {
                let nosync = !wanted.contains(&node);
                if members.is_running(node) && members.is_nosync(node) != nosync {
                    self.tag(node, nosync).await;
                }
            }
            self.wake(primary).await;
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Makes the nearest standbys synchronous.
    pub(super) async fn choose_nearest(&self, primary: NodeId) {
        self.choose(primary, &self.0.postgres.chosen_standbys(&self.0.cell, primary)).await;
    }

    /// Says whether Patroni accepted it.
    pub(super) async fn switch_over(&self, from: NodeId, to: NodeId) -> bool {
        let mut wanted = nearest_standbys(&self.0.cell, from);
        wanted.sort_by_key(|&node| node != to);
        wanted.truncate(self.0.postgres.synchronous_standbys);
        self.choose(from, &wanted).await;
        let body = json!({"leader": from.to_string(), "candidate": to.to_string()}).to_string();
        http(self.0, (from, REST_API), "POST /switchover", &body).await.is_some()
    }

    /// Waits until the primary can see that no tag is left, or cannot be asked.
    pub(super) async fn remove_tags(&self, primary: NodeId) {
        let nodes = self.0.tagged();
        for &node in &nodes {
            self.tag(node, false).await;
        }
        if !nodes.is_empty() {
            self.wake(primary).await;
        }
        while let Some(members) = self.members(primary).await
            && nodes.iter().any(|&node| members.is_nosync(node))
        {
            sleep(POLL_INTERVAL).await;
        }
    }
}
