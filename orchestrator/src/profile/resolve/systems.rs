//! The settings of Raft and of the leaderless store, and what each system cannot honour.

use std::ops::Range;
use std::time::Duration;

use quorumbox_node::NodeId;
use quorumbox_node::leaderless::{self, ConfigError, Site};
use quorumbox_node::raft::{self, ReadMode};

use super::places::Atlas;
use super::timing::{Pace, heartbeat_for, suggested_timeouts, tidy, wait};
use super::{bounded, within};
use crate::cell::{Cell, Node, System};
use crate::predict;
use crate::profile::error::{Checked, Problem, Under, ensure};
use crate::profile::limits;
use crate::profile::syntax::{self, time};
use crate::profile::units::{Span, SpanOrOff};

const ETCD_ELECTION: Duration = Duration::from_secs(1);
/// etcd's heartbeats to an election timeout: by default, and at least.
const ETCD_HEARTBEATS: (u32, u32) = (10, 5);
const ETCD_LONGEST_ELECTION: Duration = Duration::from_secs(50);

pub(super) fn raft(
    written: &syntax::Raft,
    size: usize,
    pace: Pace,
    with_etcd: bool,
) -> Checked<raft::Config> {
    let usual = raft::Config::new((0..size).map(NodeId::at).collect());
    let (election_timeout, heartbeat) = timeouts(written, pace, with_etcd)?;
    let many = 1..=1_000_000_000;
    let chunk = written.snapshot_chunk_bytes.map(|size| size.0 as u64);
    let config = raft::Config {
        election_timeout,
        heartbeat,
        pre_vote: written.pre_vote.unwrap_or(usual.pre_vote),
        check_quorum: written.check_quorum.unwrap_or(usual.check_quorum),
        reads: written.reads.unwrap_or(usual.reads),
        max_clock_drift: written.max_clock_drift.map_or(usual.max_clock_drift, |share| share.0),
        batching: written.batching.unwrap_or(usual.batching),
        pipelining: written.pipelining.unwrap_or(usual.pipelining),
        max_batch_entries: bounded("max_batch_entries", written.max_batch_entries, many.clone())?
            .unwrap_or(usual.max_batch_entries),
        snapshot_entries: bounded("snapshot_entries", written.snapshot_entries, many.clone())?
            .map_or(usual.snapshot_entries, |entries| entries as u64),
        snapshot_chunk_bytes: bounded("snapshot_chunk_bytes", chunk, 1..=4 * limits::VALUE_BYTES)?
            .unwrap_or(usual.snapshot_chunk_bytes),
        max_sessions: bounded("max_sessions", written.max_sessions, many.clone())?
            .unwrap_or(usual.max_sessions),
        max_backlog: bounded("max_backlog", written.max_backlog, many)?
            .unwrap_or(usual.max_backlog),
        ..usual
    };
    ensure!(
        config.reads != ReadMode::Lease || config.check_quorum,
        at "reads",
        "a lease is safe only while followers refuse to vote, which check-quorum makes them do; \
         set `check_quorum: true`, or read by `read-index`"
    );
    Ok(config)
}

fn timeouts(
    written: &syntax::Raft,
    pace: Pace,
    with_etcd: bool,
) -> Checked<(Range<Duration>, Duration)> {
    let heartbeat = within("heartbeat", written.heartbeat, Duration::from_micros(100))?;
    let least = wait("election_timeout", written.election_timeout.map(|range| Span(range.least)))?;
    let least = least.unwrap_or_else(|| {
        let usual =
            if with_etcd { ETCD_ELECTION } else { suggested_timeouts(pace.node_rtt, pace.sync).0 };
        let beats = if with_etcd { ETCD_HEARTBEATS.1 } else { 3 };
        usual.max(heartbeat.unwrap_or_default() * beats).min(limits::WAIT)
    });
    let most = written.election_timeout.and_then(|range| range.most).unwrap_or(least * 2);
    let whole_ms = |time: Duration| Duration::from_millis((time.as_millis() as u64).max(1));
    let usual = if with_etcd { whole_ms(least / ETCD_HEARTBEATS.0) } else { heartbeat_for(least) };
    let heartbeat = heartbeat.unwrap_or(usual);
    ensure!(
        heartbeat < least,
        at "heartbeat",
        "followers would time out after {}, before the next heartbeat; write {} or so, or raise \
         `election_timeout`",
        Span(least),
        Span(heartbeat_for(least))
    );
    Ok((least..most, heartbeat))
}

pub(super) fn leaderless(
    written: &syntax::Leaderless,
    nodes: &[Node],
    pace: Pace,
) -> Checked<leaderless::Config> {
    let usual = leaderless::Config::new(sites(nodes));
    let off_or = |key, written: Option<SpanOrOff>, usual| match written {
        Some(written) => wait(key, written.0.map(Span)),
        None => Ok(usual),
    };
    let timeout = tidy(pace.request * 3).max(Duration::from_millis(250));
    let points = 1..=usize::from(leaderless::Config::MAX_VIRTUAL_NODES);
    let config = leaderless::Config {
        replicas: bounded("replicas", written.replicas, 1..=nodes.len())?.unwrap_or(usual.replicas),
        w: written.w.map_or(usual.w, |level| level.0),
        r: written.r.map_or(usual.r, |level| level.0),
        coordinator: written.coordinator.unwrap_or(usual.coordinator),
        versions: written.versions.unwrap_or(usual.versions),
        read_repair: written.read_repair.unwrap_or(usual.read_repair),
        abd: written.abd.unwrap_or(usual.abd),
        sloppy: written.sloppy.unwrap_or(usual.sloppy),
        hints: written.hints.map_or(usual.hints, |hints| hints.0),
        anti_entropy: off_or("anti_entropy", written.anti_entropy, usual.anti_entropy)?,
        tombstone_grace: time(written.tombstone_grace).unwrap_or(usual.tombstone_grace),
        hedge: written.hedge.map_or(usual.hedge, |hedge| hedge.0),
        replica_timeout: wait("replica_timeout", written.replica_timeout)?.unwrap_or(timeout),
        virtual_nodes: bounded("virtual_nodes", written.virtual_nodes, points)?
            .map_or(usual.virtual_nodes, |count| count as u16),
        ..usual
    };
    config.validate().map_err(|why| match why {
        ConfigError::Level { name, .. } | ConfigError::Zero(name) => Problem::at(name, why),
        ConfigError::Replicas { .. } => Problem::at("replicas", why),
        ConfigError::VirtualNodes => Problem::at("virtual_nodes", why),
        ConfigError::Abd(_) => Problem::at("abd", why),
    })?;
    Ok(config)
}

/// Regions and zones are numbered in the order in which nodes first use them.
fn sites(nodes: &[Node]) -> Vec<Site> {
    let atlas = Atlas::from_places(nodes.iter().map(|node| &node.place));
    let site = |(position, node): (usize, &Node)| {
        let (region, zone) = atlas.numbers(&node.place).expect("the atlas is of these nodes");
        Site { id: NodeId::at(position), region, zone }
    };
    nodes.iter().enumerate().map(site).collect()
}

/// Refuses the settings that a cell's system would silently not honour.
pub(super) fn check(cell: &Cell) -> Checked<()> {
    let name = cell.system.name();
    let lagging = cell.failover.as_ref().map_or(0, |failover| failover.lagging);
    if let System::Leaderless(config) = &cell.system {
        let fix = "a cas needs consensus, which the leaderless store lacks; remove it, or use raft";
        ensure!(cell.workload.cas == 0.0, at "workload.cas", "{fix}");
        return predict::region_without_replicas(cell, config).map_or(Ok(()), |region| {
            let fix = "raise `replicas`, put a node there, or use QUORUM";
            let why =
                format!("some keys have no replica in {region}, and so no local quorum; {fix}");
            Err(Problem::at("leaderless", why))
        });
    }
    ensure!(
        cell.topology.nodes.iter().all(|node| node.service.is_none()),
        at "service",
        "per-request delays are a leaderless replica's; for {name}, give links or disks a distribution"
    );
    // One follower with a whole log must be able to win.
    let most = cell.size().saturating_sub(2).min(cell.size().saturating_sub(1) / 2);
    ensure!(
        lagging <= most,
        at "failover.lagging",
        "{} nodes could commit nothing with {lagging} lagging; write at most {most}", cell.size()
    );
    if matches!(cell.system, System::Raft) {
        return Ok(());
    }
    ensure!(lagging == 0, at "failover.lagging", "only the built-in raft can hold entries back; remove it");
    ensure!(
        matches!(cell.raft.reads, ReadMode::ReadIndex | ReadMode::Local),
        at "raft.reads",
        "{name} offers no such read; write `read-index` or `local`"
    );
    if matches!(cell.system, System::Etcd) { check_etcd(&cell.raft).under("raft") } else { Ok(()) }
}

fn check_etcd(config: &raft::Config) -> Checked<()> {
    let Range { start: least, end: most } = config.election_timeout;
    ensure!(most == least * 2, at "election_timeout", "etcd draws from T..2T; write {}", Span(least));
    ensure!(least <= ETCD_LONGEST_ELECTION, at "election_timeout", "etcd allows at most {}", Span(ETCD_LONGEST_ELECTION));
    for (key, time) in [("election_timeout", least), ("heartbeat", config.heartbeat)] {
        ensure!(time.subsec_nanos() % 1_000_000 == 0, at key, "etcd takes whole milliseconds");
    }
    let slowest = least / ETCD_HEARTBEATS.1;
    ensure!(
        config.heartbeat <= slowest,
        at "heartbeat",
        "etcd wants five heartbeats to an election timeout; write at most {}", Span(slowest)
    );
    ensure!(
        least.as_millis() % config.heartbeat.as_millis() == 0,
        at "heartbeat",
        "etcd counts its election timeout in heartbeats; write one that divides {}", Span(least)
    );
    let switches = [
        ("check_quorum", config.check_quorum),
        ("batching", config.batching),
        ("pipelining", config.pipelining),
    ];
    for (key, on) in switches {
        ensure!(on, at key, "etcd cannot switch this off; remove it, or run only the built-in raft");
    }
    Ok(())
}
