//! Brings a folder of format 1 up to date, in memory.
//!
//! Format 1 took percentiles over successes, a gap between any two acknowledgements for an outage,
//! the first site's recovery for a trial's, and what writes survive for what the cell does. Each
//! figure is worked out again from the folder's histories and histograms. One that cannot be is
//! kept, and named in the cell's `old_meanings`.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use quorumbox_node::{Reason, Role, Time};
use serde::Deserialize;
use serde_json::{Value, json};

use super::analysis::{Recording, Sample, Samples, analyse};
use super::{
    CellFiles, CellSummary, ClusterEvent, Condition, EventLine, FORMAT, Latency, MeasuredClient,
    NodeSpan, OldMeaning, SiteFailover,
};

/// Adds the fields that format 1 lacks, with what is known of them without its other files.
pub(super) fn add_fields(summary: &mut Value) {
    summary["format"] = FORMAT.into();
    for cell in objects(summary, "cells") {
        let says = |list: &str, words: &str| {
            let mut sentences =
                cell[list].as_array().into_iter().flatten().filter_map(Value::as_str);
            sentences.any(|sentence| sentence.contains(words))
        };
        let unread = says("unchecked", "read-back") || says("remarks", "not read back");
        cell["read_back"] = (!unread).into();
        if cell["unchecked"].is_null() {
            cell["unchecked"] = json!([]);
        }
        let system = cell["system"].as_str().unwrap_or_default();
        let title = match system {
            "raft" => "the built-in Raft",
            "leaderless" => "the leaderless store",
            other => other,
        };
        cell["about_system"] = json!({
            "title": title,
            "section": if system == "leaderless" { system } else { "raft" },
            "baseline": system == "raft",
        });
        // Format 1 gave a user's own server the built-in Raft's arithmetic and timeouts.
        if cell["system"] == "external" {
            for field in ["quorum", "survives", "availability", "ideal_ms", "needless_elections"] {
                cell[field] = Value::Null;
            }
            objects(cell, "clients").for_each(|site| site["ideal_ms"] = Value::Null);
            (cell["copies"], cell["plain_majority"]) = (json!([]), false.into());
            let unknown = json!({
                "election_timeout_ms": null,
                "election_timeout_unknown": true,
                "heartbeat_ms": null,
            });
            add(cell, "setup", unknown);
        }
        cell["overloaded"] = false.into();
        cell["leaders_seen"] = false.into();
        cell["writes_survive_nodes"] = cell["survives"]["nodes"].clone();
        cell["recorded_ms"] = cell["setup"]["duration_ms"].clone();
        add(cell, "setup", json!({"rate_lowered": false}));
        add(cell, "self_check", json!({"not_made": []}));
        add(cell, "failover", json!({"clients": [], "cut_off": []}));
        for site in objects(cell, "faults").flat_map(|fault| objects(fault, "clients")) {
            site["effect"] = "unknown".into();
        }
    }
}

fn objects<'a>(parent: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    let items = parent.get_mut(list).and_then(Value::as_array_mut);
    items.into_iter().flatten().filter(|item| item.is_object())
}

fn add(parent: &mut Value, key: &str, fields: Value) {
    if let (Value::Object(object), Value::Object(fields)) = (&mut parent[key], fields) {
        object.extend(fields);
    }
}

/// The text of a cell's `history.jsonl` and `events.jsonl`.
pub(super) struct Logs {
    pub(super) history: Vec<u8>,
    pub(super) events: Vec<u8>,
}

/// Recomputes a cell's figures by the current definitions. Damaged logs count as missing, since no
/// report of format 1 needed them.
pub(super) fn update(cell: &mut CellSummary, files: &CellFiles, logs: Option<Logs>, is_live: bool) {
    let mut old_meanings = Vec::new();
    if logs.is_none_or(|logs| reanalyse(cell, &logs, is_live).is_err()) {
        without_history(cell, files);
        old_meanings.push(OldMeaning::LongestOutage);
    }
    if !update_survives(cell) {
        old_meanings.push(OldMeaning::Survives);
    }
    let sites: Vec<_> = cell.clients.iter().map(|site| site.place.clone()).collect();
    let measured = cell.measured.as_mut().expect("a stored cell is measured");
    if let Some(failover) = &mut measured.failover {
        rank_failures(&mut failover.leaderless, files, "leaderless");
        rank_failures(&mut failover.outage, files, "outage");
        rank_failures(&mut failover.downtime, files, "downtime");
        match <[String; 1]>::try_from(sites) {
            Ok([place]) => {
                failover.clients = vec![SiteFailover { place, outage: failover.outage.clone() }]
            }
            Err(_) => old_meanings.push(OldMeaning::FailoverOutage),
        }
    }
    measured.old_meanings = old_meanings;
    if let Some(quorums) = &mut cell.quorums {
        rank_failures(&mut quorums.predicted_write, files, "");
        rank_failures(&mut quorums.predicted_read, files, "");
    }
}

/// Counts failures as the slowest, from the histogram with this tag. Without one, the percentiles
/// that failures would move are unknown.
fn rank_failures(latency: &mut Latency, files: &CellFiles, tag: &str) {
    if latency.errors > 0 {
        let successes = files.distributions.get(tag).filter(|it| it.count() == latency.count);
        latency.rank(|rank| Some(successes?.ranked_ms(rank)));
    }
}

fn without_history(cell: &mut CellSummary, files: &CellFiles) {
    let rank = |write: &mut Option<Latency>, read: &mut Option<Latency>, tags: [&str; 2]| {
        for (latency, tag) in [write, read].into_iter().zip(tags) {
            latency.iter_mut().for_each(|latency| rank_failures(latency, files, tag));
        }
    };
    let (whole, part) = (["write", "read"], ["", ""]);
    let measured = cell.measured.as_mut().expect("a stored cell is measured");
    rank(&mut measured.write, &mut measured.read, whole);
    let nodes = || files.timeline.iter().flat_map(|timeline| &timeline.nodes);
    let leads = |state: &&NodeSpan| state.condition == Condition::Up(Role::Leader);
    measured.leaders_seen = nodes().any(|node| node.states.iter().any(|state| leads(&state)));
    let leaders = nodes().filter_map(|it| Some((it.states.last().filter(leads)?.term, &it.node)));
    measured.final_leader = leaders.max().map(|(_, node)| node.clone());
    measured.repeats.iter_mut().for_each(|it| rank(&mut it.write, &mut it.read, part));
    let sites = measured.faults.iter_mut().flat_map(|fault| &mut fault.clients);
    let periods = sites.flat_map(|site| [&mut site.before, &mut site.during, &mut site.after]);
    periods.flatten().for_each(|it| rank(&mut it.write, &mut it.read, part));
    let tags = if cell.clients.len() == 1 { whole } else { part };
    for site in cell.clients.iter_mut().filter_map(|site| site.measured.as_mut()) {
        let MeasuredClient { write, read, longest_outage_ms, .. } = site;
        rank(write, read, tags);
        if write.is_some() {
            measured.longest_outage_ms = measured.longest_outage_ms.max(*longest_outage_ms);
        }
    }
}

/// Makes what a leaderless cell survives cover reads too. Returns false if the summary has too
/// little information.
fn update_survives(cell: &mut CellSummary) -> bool {
    let has_reads = cell.measured.as_ref().is_some_and(|measured| measured.read.is_some());
    let Some(quorums) = cell.quorums.as_ref().filter(|_| has_reads) else { return true };
    let Some(survives) = &mut cell.survives else { return true };
    let spare = quorums.reads_survive_nodes;
    // The rest holds only if all nodes count equally, for writes and for reads.
    if quorums.w + survives.nodes != cell.size || quorums.r + spare != cell.size {
        return spare == survives.nodes && quorums.r == quorums.w;
    }
    survives.nodes = survives.nodes.min(spare);
    let region = |place: &String| place.split('/').next().unwrap_or_default().to_owned();
    let regions: Vec<_> = cell.nodes.iter().map(region).collect();
    for (places, outlives) in [(&cell.nodes, &mut survives.zone), (&regions, &mut survives.region)]
    {
        for place in places {
            if places.iter().filter(|other| *other == place).count() > spare {
                *outlives = false;
                if !survives.fatal.contains(place) {
                    survives.fatal.push(place.clone());
                }
            }
        }
    }
    true
}

/// The fields of a history line that the analysis needs.
#[derive(Deserialize)]
struct Line<'a> {
    client: u16,
    op: &'a str,
    key: &'a str,
    outcome: &'a str,
    intended: u64,
    invoke: u64,
    /// A history does not say when a client gave up on an operation whose outcome is unknown.
    complete: Option<u64>,
}

fn reanalyse(cell: &mut CellSummary, logs: &Logs, is_live: bool) -> anyhow::Result<()> {
    let (mut events, mut windows) = (Vec::new(), BTreeMap::new());
    for line in serde_json::Deserializer::from_slice(&logs.events).into_iter() {
        let EventLine { at, cluster, event } = line?;
        match event {
            ClusterEvent::RecordingStarted => drop(windows.insert(cluster, Time(at)..Time(at))),
            ClusterEvent::RecordingEnded => {
                windows.get_mut(&cluster).context("a recording never started")?.end = Time(at);
            }
            _ => events.extend((cluster == 0).then_some((Time(at), event))),
        }
    }
    let mut samples: BTreeMap<_, _> =
        windows.keys().map(|&cluster| (cluster, Vec::new())).collect();
    for line in serde_json::Deserializer::from_slice(&logs.history).into_iter() {
        let Line { client, op, key, outcome, intended, invoke, complete } = line?;
        ensure!(usize::from(client) < cell.clients.len(), "the cell has no such client");
        let prefix = key.strip_prefix('c').and_then(|key| key.split_once('/'));
        let cluster = prefix.map_or(Ok(0), |(number, _)| number.parse())?;
        let error = matches!(outcome, "fail" | "unknown").then_some(Reason::Deadline);
        let times = [intended, invoke, complete.unwrap_or(invoke)].map(Time);
        let sample = Sample::new(client.into(), op == "read", times, error);
        samples.entry(cluster).and_modify(|samples| samples.push(sample));
    }
    let samples: Vec<_> = samples.into_values().map(Samples::new).collect();
    let each = samples.iter().zip(windows.values().cloned());
    let recorded: usize = each.clone().map(|(samples, window)| samples.due_in(&window).len()).sum();
    let measured = cell.measured.as_ref().expect("a stored cell is measured");
    let stored: u64 = measured.operations().map(Latency::total).sum();
    ensure!(!samples.is_empty() && recorded as u64 == stored, "the history is not whole");
    let recordings: Vec<_> =
        each.map(|(samples, window)| Recording::new(samples, window)).collect();
    analyse(cell, &recordings, &events, is_live);
    Ok(())
}
