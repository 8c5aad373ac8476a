//! The arithmetic of a cluster with a leader.

use std::time::Duration;

use quorumbox_netem::{Delay, rng};
use quorumbox_node::NodeId;
use quorumbox_node::raft::{ENTRY_WEIGHT, MAX_BATCH_BYTES, MAX_BYTES_IN_FLIGHT, ReadMode};

use super::capacity::{Demands, Limit, Wait};
use super::medians::Medians;
use super::quorum::{majority, majority_survives, nth_fastest};
use super::traffic::{Mix, exchange_overhead, share_lost};
use super::{Arithmetic, Availabilities};
use crate::cell::{Disk, System, TalksTo};
use crate::results::{Bottleneck, millis};

/// The bytes of each message beside its values, with a short key and counters of two bytes.
struct Envelopes {
    request: f64,
    response: f64,
    /// An append with no entry, which is also a heartbeat.
    append: f64,
    entry: f64,
    acknowledgement: f64,
}

/// Also for a server of the user's, which is unlikely to need less.
const BUILT_IN: Envelopes =
    Envelopes { request: 23.0, response: 19.0, append: 15.0, entry: 16.0, acknowledgement: 13.0 };
/// gRPC to clients and protocol buffers between members. A busy leader batches its appends.
const ETCD: Envelopes =
    Envelopes { request: 40.0, response: 65.0, append: 10.0, entry: 35.0, acknowledgement: 10.0 };

/// With no known leader, the ideals are means over all the voters that could win.
pub(super) fn arithmetic(
    medians: &Medians<'_>,
    leader: Option<NodeId>,
    up: Availabilities,
) -> Arithmetic {
    let (topology, voters) = (&medians.cell.topology, &medians.cell.raft.voters);
    let leaders = leader.as_ref().map_or(&voters[..], std::slice::from_ref);
    let ideal = |site| {
        let writes = leaders
            .iter()
            .map(|&leader| to_leader(medians, site, leader) + commit(medians, leader));
        millis(writes.sum()) / leaders.len() as f64
    };
    let places: Vec<_> = voters.iter().map(|&id| &topology.node(id).place).collect();
    let quorum = majority(voters.len());
    Arithmetic {
        quorum,
        survives: majority_survives(&places),
        availability: up.of_quorum(&places, quorum),
        ideals_ms: (0..topology.clients.len()).map(ideal).collect(),
        copies: medians.copies(topology.node_host(leaders[0]), voters, |_| Duration::ZERO),
        leaderless: None,
    }
}

/// The leader's own copy is at a round trip of 0, and its sync runs beside the followers'.
fn commit(medians: &Medians<'_>, leader: NodeId) -> Duration {
    let (from, voters) = (medians.cell.topology.node_host(leader), &medians.cell.raft.voters);
    let copies = voters.iter().map(|&id| medians.rtt_to(from, id) + medians.sync[id.position()]);
    nth_fastest(&mut copies.collect::<Vec<_>>(), majority(voters.len()))
}

/// A site's round trip to the leader, through the member that forwards for it if there is one.
fn to_leader(medians: &Medians<'_>, site: usize, leader: NodeId) -> Duration {
    let topology = &medians.cell.topology;
    let member = member_asked(medians, site, leader);
    medians.rtt_to(topology.client_host(site), member)
        + medians.rtt_to(topology.node_host(member), leader)
}

fn member_asked(medians: &Medians<'_>, site: usize, leader: NodeId) -> NodeId {
    let forwards = medians.cell.topology.clients[site].talks_to != TalksTo::Leader;
    medians.member_for(site, |_| true).filter(|_| forwards).unwrap_or(leader)
}

pub(super) fn demands<'a>(medians: &'a Medians<'a>, leader: NodeId) -> Demands<'a> {
    let (cell, raft) = (medians.cell, &medians.cell.raft);
    let sizes = if matches!(cell.system, System::Etcd) { ETCD } else { BUILT_IN };
    let hub = cell.topology.node_host(leader);
    let mut demands = Demands::new(medians);
    let Demands { traffic, waits, .. } = &mut demands;
    // For each operation of the cell: log entries, their values, and rounds that confirm a read.
    let (mut entries, mut values, mut confirmations) = (0.0, 0.0, 0.0);
    let mut readers = Vec::new();

    for site in (0..cell.topology.clients.len()).filter(|&s| cell.topology.clients[s].share > 0.0) {
        let Mix { writes, reads, bytes_written, bytes_read, .. } = Mix::of(cell, site);
        let member = member_asked(medians, site, leader);
        let (client, near) = (cell.topology.client_host(site), cell.topology.node_host(member));
        traffic.send(client, near, writes + reads, sizes.request, bytes_written);
        traffic.send(near, client, writes + reads, sizes.response, bytes_read);
        waits.insert(Wait::for_one(client, member));

        // A follower passes on what goes through the log, and answers other reads itself.
        let (logged, relayed, confirmed) = match raft.reads {
            ReadMode::Log => (writes + reads, bytes_read, 0.0),
            ReadMode::ReadIndex | ReadMode::Lease => (writes, 0.0, reads),
            ReadMode::Local => (writes, 0.0, 0.0),
        };
        traffic.send(near, hub, logged, sizes.request, bytes_written);
        traffic.send(hub, near, logged, sizes.response, relayed);
        traffic.send(near, hub, confirmed, sizes.acknowledgement, 0.0);
        traffic.send(hub, near, confirmed, sizes.append, 0.0);
        if logged + confirmed > 0.0 {
            waits.insert(Wait::for_one(near, leader));
        }
        // A follower must have applied the log that far before it answers.
        readers.extend((confirmed > 0.0).then_some(member));
        entries += logged;
        values += bytes_written;
        confirmations += if raft.reads == ReadMode::ReadIndex { confirmed } else { 0.0 };
    }

    // Without pipelining, a busy leader's appends are few and full.
    let appends = confirmations + if raft.pipelining { entries } else { 0.0 };
    for follower in raft.voters.iter().map(|&id| cell.topology.node_host(id)) {
        traffic.send(hub, follower, appends, sizes.append, entries * sizes.entry + values);
        traffic.send(follower, hub, appends, sizes.acknowledgement, 0.0);
    }
    let needed = if entries + confirmations > 0.0 { majority(raft.voters.len()) } else { 0 };
    waits.insert(Wait { from: hub, among: raft.voters.clone(), needed });
    waits.extend(readers.into_iter().map(|reader| Wait::for_one(hub, reader)));

    if matches!(cell.system, System::Raft) && entries > 0.0 {
        add_windows(&mut demands, medians, leader, entries, values / entries);
    }
    demands
}

/// The built-in leader's limits on what is under way. `entries` is for each operation of the cell.
fn add_windows(
    demands: &mut Demands<'_>,
    medians: &Medians<'_>,
    leader: NodeId,
    entries: f64,
    value_bytes: f64,
) {
    let (topology, raft) = (&medians.cell.topology, &medians.cell.raft);
    let hub = topology.node_host(leader);
    let weight = ENTRY_WEIGHT as f64 + value_bytes;
    let window = match raft.pipelining {
        true => (MAX_BYTES_IN_FLIGHT as f64 / weight).ceil(),
        false => (MAX_BATCH_BYTES as f64 / weight).ceil().min(raft.entries_per_append() as f64),
    };
    let limit = |window: f64, node: NodeId, rtt: Duration, sync: Duration, slack: f64| {
        let bottleneck = match sync > rtt {
            true => Bottleneck::Disk { node: node.to_string(), sync_ms: millis(sync) },
            false => Bottleneck::Replication {
                entries: window as u64,
                round_trip_ms: millis(rtt + sync),
            },
        };
        let per_second = window / (rtt + sync).as_secs_f64() / entries;
        Limit::between(per_second / slack, per_second, bottleneck)
    };

    let mut copies = Vec::new();
    for &node in &raft.voters {
        let host = topology.node_host(node);
        let (mut rtt, mut sync) = (medians.rtt(hub, host), medians.sync[node.position()]);
        copies.push((rtt + sync, node, rtt, sync));
        if node == leader {
            continue;
        }
        let [out, back] = [&topology.links[hub.0][host.0], &topology.links[host.0][hub.0]];
        if !raft.pipelining {
            // Appends go one after another, so their means add up, and so does the time to send them.
            let bytes = window * (value_bytes + BUILT_IN.entry);
            rtt = mean(&out.delay) + mean(&back.delay) + exchange_overhead(bytes, [out, back], rtt);
            if let Disk::Emulated(delay) = &topology.node(node).disk {
                sync = mean(delay);
            }
        }
        // After a loss an append may outgrow TCP's window, and take two round trips for a while.
        let slack = if share_lost(out) > 0.0 { 2.0 } else { 1.0 };
        demands.windows.push((hub, node, limit(window, node, rtt, sync, slack)));
    }
    let (_, last, rtt, sync) = nth_fastest(&mut copies, majority(raft.voters.len()));
    demands.overall = limit(raft.max_backlog as f64, last, rtt, sync, 1.0);
}

fn mean(delay: &Delay) -> Duration {
    const DRAWS: u32 = 4096;
    if delay.is_constant() {
        return delay.median();
    }
    let mut rng = rng(0, "mean");
    (0..DRAWS).map(|_| delay.sample(&mut rng) / DRAWS).sum()
}
