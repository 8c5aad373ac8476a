//! What a load puts on the links of a Raft cluster, and the built-in leader's own limits.

use std::time::Duration;

use quorumbox_model::cell::Disk;
use quorumbox_model::ideal::leader::{member_asked, possible_leaders};
use quorumbox_model::ideal::{Demands, Limit, Medians, Mix, Wait, exchange_overhead, share_lost};
use quorumbox_model::results::{Bottleneck, millis};
use quorumbox_netem::{Delay, rng};
use quorumbox_node::raft::{Config, ENTRY_WEIGHT, MAX_BATCH_BYTES, MAX_BYTES_IN_FLIGHT};
use quorumbox_node::{NodeId, Quorum, ReadMode};

/// The bytes of each message beside its values, with a short key and counters of two bytes.
pub(crate) struct Envelopes {
    pub(crate) request: f64,
    pub(crate) response: f64,
    /// An append with no entry, which is also a heartbeat.
    pub(crate) append: f64,
    pub(crate) entry: f64,
    pub(crate) acknowledgement: f64,
}

pub(crate) const BUILT_IN: Envelopes =
    Envelopes { request: 23.0, response: 19.0, append: 15.0, entry: 16.0, acknowledgement: 13.0 };

/// For each leader that may win.
pub(crate) fn demands<'a>(
    medians: &'a Medians<'a>,
    raft: &Config,
    quorum: &Quorum,
    leader: Option<NodeId>,
    sizes: &Envelopes,
) -> Vec<Demands<'a>> {
    let leaders = possible_leaders(medians.cell, leader).into_iter();
    leaders.map(|leader| traffic(medians, raft, quorum, leader, sizes).0).collect()
}

pub(super) fn built_in_demands<'a>(
    medians: &'a Medians<'a>,
    raft: &Config,
    quorum: &Quorum,
    leader: Option<NodeId>,
) -> Vec<Demands<'a>> {
    let under = |leader| {
        let (mut demands, entries, values) = traffic(medians, raft, quorum, leader, &BUILT_IN);
        if entries > 0.0 {
            add_windows(&mut demands, medians, raft, quorum, leader, entries, values / entries);
        }
        demands
    };
    possible_leaders(medians.cell, leader).into_iter().map(under).collect()
}

/// Also gives the log entries, and the bytes of their values, for each operation of the cell.
fn traffic<'a>(
    medians: &'a Medians<'a>,
    raft: &Config,
    quorum: &Quorum,
    leader: NodeId,
    sizes: &Envelopes,
) -> (Demands<'a>, f64, f64) {
    let cell = medians.cell;
    let hub = cell.topology.node_host(leader);
    let mut demands = Demands::new(medians, cell.client.deadline);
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
    let needed = if entries + confirmations > 0.0 { quorum.size() } else { 0 };
    waits.insert(Wait { from: hub, among: raft.voters.clone(), needed });
    waits.extend(readers.into_iter().map(|reader| Wait::for_one(hub, reader)));

    (demands, entries, values)
}

/// The built-in leader's limits on what is under way. `entries` is for each operation of the cell.
fn add_windows(
    demands: &mut Demands<'_>,
    medians: &Medians<'_>,
    raft: &Config,
    quorum: &Quorum,
    leader: NodeId,
    entries: f64,
    value_bytes: f64,
) {
    let topology = &medians.cell.topology;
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

    let copy = |node: NodeId| {
        let (rtt, sync) = (medians.rtt_to(hub, node), medians.sync[node.position()]);
        (rtt + sync, node, rtt, sync)
    };
    for &node in raft.voters.iter().filter(|&&node| node != leader) {
        let host = topology.node_host(node);
        let (_, _, mut rtt, mut sync) = copy(node);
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
    let (_, last, rtt, sync) = quorum.earliest(copy).expect("the voters are a quorum");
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
