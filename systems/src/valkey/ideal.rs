//! What a write must wait for, and which failures a cluster survives.

use std::time::Duration;

use quorumbox_model::cell::Cell;
use quorumbox_model::ideal::{Ideal, Medians, floor, quorum_survives};
use quorumbox_model::results::{Availabilities, DurableCopy, millis};
use quorumbox_node::{NodeId, Quorum};

use super::settings::{AppendFsync, Valkey};
use super::{data_nodes, sentinel_quorum};

/// With no known master, the latencies are means over the nodes that could be it.
pub(super) fn ideal(
    settings: &Valkey,
    medians: &Medians<'_>,
    master: Option<NodeId>,
    up: Availabilities,
) -> Ideal {
    let (cell, topology) = (medians.cell, &medians.cell.topology);
    let masters = master.map_or_else(|| data_nodes(cell), |master| vec![master]);
    let write_ms = |site| {
        let write = |&master: &NodeId| {
            millis(medians.rtt_to(topology.client_host(site), master))
                + copies(settings, medians, master)[settings.wait].arrival_ms()
        };
        masters.iter().map(write).sum::<f64>() / masters.len() as f64
    };
    // Whichever node is lost may be the master, so writes need a failover and enough replicas.
    let sentinels = sentinel_quorum(cell);
    let servers = 1 + settings.wait.max(settings.min_replicas_to_write);
    let needed = Quorum::at_least(sentinels, cell.voters.iter().copied())
        .and(Quorum::at_least(servers, data_nodes(cell)));
    Ideal {
        quorum: 1 + settings.wait,
        survives: quorum_survives(&needed, |node| &topology.node(node).place),
        availability: up.of_overlapping(&needed, |node| &topology.node(node).place),
        write_ms: (0..topology.clients.len()).map(write_ms).collect(),
        copies: copies(settings, medians, masters[0]),
        quorums: None,
    }
}

/// The master's first. Under `appendfsync always` a server syncs before it sends anything, so a
/// replica's sync comes after the master's.
fn copies(settings: &Valkey, medians: &Medians<'_>, master: NodeId) -> Vec<DurableCopy> {
    let topology = &medians.cell.topology;
    let sync_ms = |node: NodeId| match settings.appendfsync {
        AppendFsync::Always => millis(medians.sync[node.position()]),
        _ => 0.0,
    };
    let copy = |node: NodeId| DurableCopy {
        node: node.to_string(),
        place: topology.node(node).place.to_string(),
        rtt_ms: millis(medians.rtt_to(topology.node_host(master), node)),
        sync_ms: sync_ms(master) + if node == master { 0.0 } else { sync_ms(node) },
    };
    let replicas = data_nodes(medians.cell).into_iter().filter(|&node| node != master);
    let mut copies: Vec<_> = std::iter::once(master).chain(replicas).map(copy).collect();
    copies[1..].sort_by(|a, b| a.arrival_ms().total_cmp(&b.arrival_ms()));
    copies
}

/// It leaves the replicas' syncs out, since `WAIT` promises only that they have received a write.
pub(super) fn floor(settings: &Valkey, cell: &Cell, site: usize, master: NodeId) -> Duration {
    let host = cell.topology.node_host(master);
    let sync = match settings.appendfsync {
        AppendFsync::Always => floor::durable_copy(cell, host, master),
        _ => Duration::ZERO,
    };
    let replicas = data_nodes(cell).into_iter().filter(|&node| node != master);
    let replicated = Quorum::at_least(settings.wait, replicas)
        .earliest(|node| floor::rtt(cell, host, cell.topology.node_host(node)));
    floor::rtt(cell, cell.topology.client_host(site), host) + sync + replicated.unwrap_or_default()
}
