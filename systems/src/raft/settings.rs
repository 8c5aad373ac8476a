//! The `raft` section of a profile, which etcd and a user's own server read too.

use std::ops::Range;
use std::time::Duration;

use quorumbox_model::cell::{Action, Cell};
use quorumbox_model::ideal::{heartbeat_for, suggested_timeouts};
use quorumbox_model::settings::{
    Checked, Share, Size, Span, Spans, bounded, ensure, limits, wait, within,
};
use quorumbox_model::system::{Guarantee, Settings, Timeouts};
use quorumbox_node::ReadMode;
use quorumbox_node::raft::Config;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::definition::Context;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Raft")]
pub struct Section {
    /// A range, or T for T..2T. The default follows from the slowest link.
    election_timeout: Option<Spans>,
    heartbeat: Option<Span>,
    pre_vote: Option<bool>,
    check_quorum: Option<bool>,
    #[schemars(with = "Option<String>", extend("enum" = ["log", "read-index", "lease", "local"]))]
    reads: Option<ReadMode>,
    /// How much faster one clock may run than another, for leases to be safe.
    max_clock_drift: Option<Share>,
    /// Whether an append may carry more than one entry.
    batching: Option<bool>,
    /// Whether an append may leave before the one before it is acknowledged.
    pipelining: Option<bool>,
    max_batch_entries: Option<u64>,
    /// How many applied entries stay in memory. A follower further behind gets a snapshot.
    snapshot_entries: Option<u64>,
    snapshot_chunk_bytes: Option<Size>,
    max_sessions: Option<u64>,
    /// How many uncommitted entries, or waiting reads, a node holds before it refuses more.
    max_backlog: Option<u64>,
}

pub(crate) fn resolve(written: &Section, context: &Context<'_>) -> Checked<Config> {
    let usual = Config::new(context.voters.to_vec());
    let (election_timeout, heartbeat) = election_timeouts(written, context)?;
    let many = 1..=1_000_000_000;
    let chunk = written.snapshot_chunk_bytes.map(|size| size.0 as u64);
    let config = Config {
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

fn election_timeouts(
    written: &Section,
    context: &Context<'_>,
) -> Checked<(Range<Duration>, Duration)> {
    let Context { pace, election_defaults: defaults, .. } = *context;
    let heartbeat = within("heartbeat", written.heartbeat, Duration::from_micros(100))?;
    let least = wait("election_timeout", written.election_timeout.map(|range| Span(range.least)))?;
    let least = least.unwrap_or_else(|| {
        let usual =
            defaults.map_or(suggested_timeouts(pace.node_rtt, pace.sync).0, |it| it.timeout);
        let beats = defaults.map_or(3, |it| it.min_heartbeats);
        usual.max(heartbeat.unwrap_or_default() * beats).min(limits::WAIT)
    });
    let most = written.election_timeout.and_then(|range| range.most).unwrap_or(least * 2);
    let whole_ms = |time: Duration| Duration::from_millis((time.as_millis() as u64).max(1));
    let usual = defaults.map_or(heartbeat_for(least), |it| whole_ms(least / it.heartbeats));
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

/// Refuses the ways to read that only the built-in Raft has.
pub(crate) fn check_server_reads(config: &Config, name: &str) -> Checked<()> {
    ensure!(
        matches!(config.reads, ReadMode::ReadIndex | ReadMode::Local),
        at "raft.reads",
        "{name} offers no such read; write `read-index` or `local`"
    );
    Ok(())
}

pub(crate) fn timeouts(config: &Config) -> Timeouts {
    let usual = Timeouts::with_elections(config.election_timeout.clone(), config.heartbeat);
    Timeouts { max_clock_drift: config.max_clock_drift, ..usual }
}

pub(crate) fn guarantees(config: &Config, what: Guarantee, cell: &Cell) -> bool {
    let linearizable_reads = match config.reads {
        ReadMode::Log | ReadMode::ReadIndex => true,
        ReadMode::Lease => clock_ratio(cell) <= 1.0 + config.max_clock_drift + 1e-9,
        ReadMode::Local => false,
    };
    match what {
        Guarantee::Linearizable | Guarantee::FreshReads => linearizable_reads,
        Guarantee::LinearizableWrites | Guarantee::DurableWrites => true,
        Guarantee::KeepsSiblings => false,
    }
}

/// How much faster the fastest clock may be than the slowest.
fn clock_ratio(cell: &Cell) -> f64 {
    let rates = cell.faults.iter().filter_map(|fault| match fault.action {
        Action::Clock { rate, .. } => Some(rate),
        _ => None,
    });
    rates.clone().fold(1.0, f64::max) / rates.fold(1.0, f64::min)
}

pub(crate) fn written(config: &Config) -> Settings {
    let Range { start, end } = config.election_timeout;
    Settings {
        derived: vec![
            ("raft.election_timeout", format!("{}..{}", Span(start), Span(end)).into()),
            ("raft.heartbeat", Span(config.heartbeat).into()),
        ],
        others: vec![
            ("raft.pre_vote", json!(config.pre_vote)),
            ("raft.check_quorum", json!(config.check_quorum)),
            ("raft.reads", json!(config.reads)),
            ("raft.max_clock_drift", Share(config.max_clock_drift).into()),
            ("raft.batching", json!(config.batching)),
            ("raft.pipelining", json!(config.pipelining)),
            ("raft.max_batch_entries", json!(config.max_batch_entries)),
            ("raft.snapshot_entries", json!(config.snapshot_entries)),
            ("raft.snapshot_chunk_bytes", json!(config.snapshot_chunk_bytes)),
            ("raft.max_sessions", json!(config.max_sessions)),
            ("raft.max_backlog", json!(config.max_backlog)),
        ],
    }
}
