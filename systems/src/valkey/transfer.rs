//! Hands the master's role over. `SENTINEL FAILOVER` alone would lose the writes that the old master
//! went on taking. So the servers first swap roles with `FAILOVER`, which loses none, and Sentinel
//! is then made to choose the same successor.

use std::time::Duration;

use quorumbox_node::NodeId;
use redis::{Value, pipe};
use tokio::time::{sleep, timeout};

use super::connection::{SERVER_PORT, SharedConnection};
use super::control::Control;
use crate::server::POLL_INTERVAL;

/// Sentinel promotes the replica with the lowest priority.
const PREFERRED_PRIORITY: u32 = 1;
const USUAL_PRIORITY: u32 = 100;
/// Sentinel reads a replica's priority every 10 s.
const PRIORITY_TIMEOUT: Duration = Duration::from_secs(15);
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn transfer(master: &Control, to: NodeId) -> Option<()> {
    let successor = SharedConnection::to_own_server(&master.nodes, to);
    let set_priority = async |priority| {
        let mut commands = pipe();
        commands.cmd("CONFIG").arg("SET").arg("replica-priority").arg(priority);
        successor.query::<Value>(&commands).await
    };
    set_priority(PREFERRED_PRIORITY).await?;
    let swapped = swap_roles(master, to).await;
    // A master does not report its priority, so Sentinel remembers the preferred one.
    set_priority(USUAL_PRIORITY).await;
    swapped?;
    // Sentinel does these to the servers whose roles it changes.
    let mut demote = pipe();
    demote.cmd("CONFIG").arg("REWRITE").cmd("CLIENT").arg("KILL").arg("TYPE").arg("normal");
    master.server.query::<Value>(&demote).await;
    until(HANDOVER_TIMEOUT, async || master.sentinel.fail_over().await.is_some()).await
}

async fn swap_roles(master: &Control, to: NodeId) -> Option<()> {
    let Control { nodes, server, sentinel, .. } = master;
    let would_choose = async || {
        sentinel.priority(to).await == Some(PREFERRED_PRIORITY)
            && sentinel.is_tilted().await == Some(false)
    };
    until(PRIORITY_TIMEOUT, would_choose).await?;
    let address = nodes.ports.advertised(to, SERVER_PORT);
    let mut failover = pipe();
    failover.cmd("FAILOVER").arg("TO").arg(address.ip().to_string()).arg(address.port());
    failover.arg("TIMEOUT").arg(HANDOVER_TIMEOUT.as_millis() as u64);
    server.query::<Value>(&failover).await?;
    let has_swapped =
        async || server.info("replication").await.and_then(|it| master.master_in(&it)) == Some(to);
    until(HANDOVER_TIMEOUT, has_swapped).await
}

/// `None` if the condition does not come to hold in time.
async fn until(limit: Duration, holds: impl AsyncFn() -> bool) -> Option<()> {
    let poll = async {
        while !holds().await {
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout(limit, poll).await.ok()
}
