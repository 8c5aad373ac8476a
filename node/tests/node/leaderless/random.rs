//! Seeded runs under loss, duplication, reordering and crashes, checked against each guarantee.

use std::collections::{BTreeMap, BTreeSet};

use quorumbox_node::Consistency::*;
use quorumbox_node::Operation::{Delete, Get, Put};
use quorumbox_node::Outcome::{Failed, Read, Siblings, Written};
use quorumbox_node::leaderless::*;
use quorumbox_node::storage::JournalConfig;
use quorumbox_node::*;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::setup::*;

const SEEDS: u64 = 60;

/// Strict quorums that overlap, with all other settings random.
fn any_config(rng: &mut Rng) -> Config {
    let regions = &[0, 0, 1, 0, 1][..rng.random_range(3..=5)];
    let levels = [
        (Quorum, Quorum),
        (Quorum, Quorum),
        (All, Count(1)),
        (Count(1), All),
        (EachQuorum, LocalQuorum),
    ];
    let (w, r) = *levels.choose(rng).unwrap();
    Config {
        w,
        r,
        replicas: rng.random_range(3..=regions.len()),
        coordinator: *[CoordinatorKind::Node, CoordinatorKind::Client].choose(rng).unwrap(),
        read_repair: *[ReadRepair::Off, ReadRepair::Background, ReadRepair::Blocking]
            .choose(rng)
            .unwrap(),
        hints: rng.random_bool(0.5).then_some(5 * TIMEOUT),
        anti_entropy: rng.random_bool(0.5).then_some(5 * TIMEOUT),
        hedge: rng.random_bool(0.5).then_some(5 * MS),
        ..config(regions)
    }
}

/// Puts and reads `KEY`, and puts and deletes others. Then the faults stop, the cluster must
/// converge, and the last operation reads `KEY` from every replica.
fn run_with_faults(seed: u64, adjust: impl Fn(Config, &mut Rng) -> Config) -> Cluster {
    let mut rng = Rng::seed_from_u64(seed);
    let mut cluster = Cluster::new(adjust(any_config(&mut rng), &mut rng));
    cluster.journal_config =
        JournalConfig { checkpoint_bytes: 300, checkpoint_multiple: 1, piece_bytes: 100 };
    cluster.nodes.iter_mut().for_each(|node| node.sync = MS * rng.random_range(1..20));
    let mut network_rng = Rng::seed_from_u64(rng.random());
    cluster.network = Box::new(move |_, _| {
        let copies = *[0, 1, 1, 1, 1, 1, 1, 1, 1, 2].choose(&mut network_rng).unwrap();
        let longest = |network_rng: &mut Rng| if network_rng.random_bool(0.1) { 150 } else { 5 };
        (0..copies)
            .map(|_| MS * longest(&mut network_rng) / network_rng.random_range(1..10))
            .collect()
    });
    for step in 0..200 {
        let (id, client) = (
            NodeId::at(rng.random_range(0..cluster.nodes.len())),
            [C1, C2][rng.random_range(0..2)],
        );
        let other = rng.random_range(0..5u8).to_string();
        match rng.random_range(0..40) {
            0 => cluster.crash(id),
            1 => cluster.reset(id),
            2..6 => cluster.restart(id),
            6 if cluster.config.abd => cluster.skew(id, MS * rng.random_range(0..500)),
            6..10 => _ = cluster.submit(client, Request::new(other, Delete)),
            10..14 => _ = cluster.submit(client, Request::new(other, put("x"))),
            14..22 => _ = cluster.submit(client, Request::new(KEY, put(&step.to_string()))),
            _ => _ = cluster.submit(client, Request::new(KEY, Get)),
        }
        cluster.run_for(MS * rng.random_range(1..15));
    }
    cluster.heal();
    cluster.ids().into_iter().for_each(|id| cluster.restart(id));
    cluster.run_for(20 * TIMEOUT);
    (0..2).for_each(|_| cluster.repair());
    assert!(cluster.has_converged() && cluster.pending_hints() == 0, "seed {seed}");
    assert!(matches!(cluster.ask_at(All, Get), Read(_) | Siblings(_)), "seed {seed}");
    let failed = puts(&cluster, |outcome| matches!(outcome, Failed(_)));
    for op in &cluster.ops {
        assert!(end(op) - op.invoked <= 10 * TIMEOUT, "seed {seed}: {op:?}");
        assert!(seen(op).iter().all(|value| !failed.contains_key(value)), "seed {seed}: {op:?}");
    }
    cluster
}

fn end(op: &Op) -> Time {
    op.ended.as_ref().expect("every operation ends").0
}

fn is_read(op: &Op) -> bool {
    op.request.key == KEY && matches!(op.ended, Some((_, Read(_) | Siblings(_))))
}

fn seen(op: &Op) -> Vec<&Value> {
    match &op.ended {
        Some((_, Read(value))) => value.iter().collect(),
        Some((_, Siblings(values))) => values.iter().flatten().collect(),
        _ => Vec::new(),
    }
}

/// The puts to `KEY` with such an outcome, by their values.
fn puts(cluster: &Cluster, such: impl Fn(&Outcome) -> bool) -> BTreeMap<&Value, &Op> {
    let ops = cluster
        .ops
        .iter()
        .filter(|op| op.request.key == KEY && such(&op.ended.as_ref().unwrap().1));
    ops.filter_map(
        |op| if let Put(value) = &op.request.operation { Some((value, op)) } else { None },
    )
    .collect()
}

#[test]
fn overlapping_quorums_never_miss_a_completed_write_yet_are_not_linearizable() {
    let mut anomalies = 0;
    for seed in 0..SEEDS {
        let cluster = run_with_faults(seed, |config, _| config);
        let written = puts(&cluster, |outcome| *outcome == Written);
        for read in cluster.ops.iter().filter(|op| is_read(op)) {
            let ended = |value| written.get(value).map_or(Time::NEVER, |write| end(write));
            let got = seen(read).first().map_or(Time::ZERO, ended);
            let missed =
                written.values().find(|write| got < write.invoked && end(write) < read.invoked);
            assert!(missed.is_none(), "seed {seed}: {read:?} missed {missed:?}");
        }
        anomalies += usize::from(!cluster.is_linearizable());
    }
    assert!(anomalies > 0);
}

#[test]
fn abd_is_linearizable_whatever_the_clocks() {
    let mut reads = 0;
    for seed in 0..SEEDS {
        let cluster = run_with_faults(seed, |config, _| Config { abd: true, ..config });
        assert!(cluster.is_linearizable(), "seed {seed}");
        reads += cluster.ops.iter().filter(|op| !seen(op).is_empty()).count() as u64;
    }
    assert!(reads > 10 * SEEDS, "{reads}");
}

#[test]
fn vectors_lose_an_acknowledged_write_only_to_a_writer_that_knew_of_it() {
    for seed in 0..SEEDS {
        let cluster = run_with_faults(seed, |config, rng| {
            let sloppy: bool = rng.random();
            // A stand-in's copy that expires is lost by design.
            let hints = config.hints.filter(|_| !sloppy);
            Config { versions: Versions::Vectors, sloppy, hints, ..config }
        });
        let all = puts(&cluster, |_| true);
        let (mut known, mut frontier) = (BTreeSet::new(), seen(cluster.ops.last().unwrap()));
        while let Some(value) = frontier.pop() {
            if known.insert(value) {
                let write = all[value];
                let reads =
                    || cluster.ops.iter().filter(|op| op.client == write.client && is_read(op));
                let last = reads().map(end).filter(|&end| end <= write.invoked).max();
                frontier.extend(reads().filter(|op| Some(end(op)) == last).flat_map(seen));
            }
        }
        let written = puts(&cluster, |outcome| *outcome == Written);
        assert!(written.keys().all(|value| known.contains(value)), "seed {seed}");
    }
}

#[test]
fn replicas_converge_while_tombstones_and_hints_expire() {
    for seed in 0..SEEDS {
        run_with_faults(seed, |config, rng| Config {
            versions: *[Versions::LastWriteWins, Versions::Vectors].choose(rng).unwrap(),
            sloppy: rng.random(),
            tombstone_grace: MS * rng.random_range(0..3000),
            w: Count(1),
            ..config
        });
    }
}
