//! The ways in which a replica gets a write that it missed, and how a delete is forgotten.

use std::time::Duration;

use quorumbox_node::Consistency::*;
use quorumbox_node::Operation::{Delete, Get, Put};
use quorumbox_node::Outcome::{Read, Unknown, Written};
use quorumbox_node::leaderless::*;
use quorumbox_node::storage::MemoryStore;
use quorumbox_node::*;

use super::setup::*;

const SECOND: Duration = Duration::from_secs(1);

/// `n3` has missed a write, and is still cut off.
fn behind(config: Config) -> Cluster {
    let mut cluster = Cluster::new(config);
    cluster.isolate(&[N3]);
    assert_eq!(cluster.ask(C1, put("a")), Written);
    cluster.run_for(2 * TIMEOUT);
    assert!(!cluster.has_converged());
    cluster
}

fn write_keys(cluster: &mut Cluster, keys: std::ops::Range<u32>, value: Value) {
    let request = |key: u32| Request::new(key.to_string(), Put(value.clone()));
    let last = keys.map(|key| cluster.enqueue(C1, request(key))).max().unwrap();
    assert_eq!(cluster.wait(last), Written);
    cluster.run_for(2 * TIMEOUT);
}

#[test]
fn read_repair_updates_a_replica_after_the_read_or_before_it_or_never() {
    let modes = [
        (ReadRepair::Off, 4, false),
        (ReadRepair::Background, 4, true),
        (ReadRepair::Blocking, 7, true),
    ];
    for (read_repair, millis, repaired) in modes {
        let mut cluster = behind(Config { read_repair, ..three() });
        cluster.isolate(&[N2]);
        assert_eq!((cluster.ask(C1, Get), cluster.latency()), (found("a"), millis * MS));
        assert_eq!(cluster.has_converged(), repaired);
    }
}

#[test]
fn background_repair_also_updates_a_replica_that_answers_after_the_quorum() {
    let mut cluster = behind(Config { read_repair: ReadRepair::Background, ..three() });
    cluster.heal();
    assert_eq!(cluster.ask_at(Count(1), Get), found("a"));
    cluster.run_for(5 * MS);
    assert!(cluster.has_converged());
}

#[test]
fn a_hint_survives_a_restart_and_is_delivered() {
    for coordinator in [CoordinatorKind::Node, CoordinatorKind::Client] {
        let mut cluster = behind(Config { coordinator, hints: Some(10 * SECOND), ..three() });
        [N1, N2].into_iter().for_each(|id| cluster.restart(id));
        assert_eq!(cluster.pending_hints(), 1);
        cluster.heal();
        cluster.run_for(SECOND);
        cluster.ids().into_iter().for_each(|id| cluster.restart(id));
        assert!(cluster.has_converged() && cluster.pending_hints() == 0);
    }
}

#[test]
fn a_hint_is_dropped_at_its_time_limit() {
    let mut cluster = behind(Config { hints: Some(SECOND), ..three() });
    assert_eq!(cluster.pending_hints(), 1);
    cluster.run_for(SECOND);
    assert_eq!(cluster.pending_hints(), 0);
    cluster.heal();
    cluster.run_for(SECOND);
    assert!(!cluster.has_converged());
}

#[test]
fn many_hints_flow_at_the_pace_of_their_target() {
    let mut cluster = behind(Config { hints: Some(10 * SECOND), ..three() });
    write_keys(&mut cluster, 0..500, vec![0; 10_000].into());
    assert_eq!(cluster.pending_hints(), 501);
    cluster.heal();
    cluster.run_for(3 * TIMEOUT);
    assert!(cluster.has_converged() && cluster.pending_hints() == 0);
}

#[test]
fn a_sloppy_quorum_outlasts_a_strict_one_and_hands_the_write_back() {
    for sloppy in [false, true] {
        let config =
            Config { sloppy, replicas: 3, coordinator: CoordinatorKind::Client, ..config(&[0; 5]) };
        let replicas: Vec<NodeId> =
            Ring::new(&config).replicas(KEY.as_bytes()).iter().map(|m| m.id).collect();
        let mut cluster = Cluster::new(config);
        cluster.isolate(&replicas[..2]);
        if !sloppy {
            assert_eq!(cluster.ask(C1, put("a")), Unknown(Reason::Unavailable));
            continue;
        }
        assert_eq!((cluster.ask(C1, put("a")), cluster.latency()), (Written, TIMEOUT + 3 * MS));
        assert_eq!((cluster.ask(C1, put("b")), cluster.latency()), (Written, 3 * MS));
        cluster.isolate(&replicas);
        assert_eq!((cluster.ask(C2, Get), cluster.pending_hints()), (found("b"), 2));
        cluster.heal();
        cluster.run_for(SECOND);
        assert!(cluster.has_converged() && cluster.pending_hints() == 0);
    }
}

#[test]
fn anti_entropy_runs_within_its_period() {
    let mut cluster = behind(Config { anti_entropy: Some(SECOND), ..three() });
    cluster.heal();
    cluster.run_for(SECOND);
    assert!(cluster.has_converged());
}

#[test]
fn anti_entropy_traffic_follows_the_differences_and_not_the_data() {
    let traffic = |keys, differences| {
        let mut cluster = Cluster::new(Config { w: Count(1), ..config(&[0; 2]) });
        write_keys(&mut cluster, 0..keys, vec![0; 256].into());
        if differences > 0 {
            cluster.isolate(&[N2]);
            write_keys(&mut cluster, 0..differences, vec![1; 256].into());
            cluster.heal();
        }
        cluster.sent.clear();
        cluster.repair();
        assert!(cluster.has_converged());
        cluster.sent.iter().map(|p| postcard::to_stdvec(&p.message).unwrap().len()).sum::<usize>()
    };
    assert!(traffic(10_000, 0) < 64);
    let (small, large, more) = (traffic(200, 4), traffic(10_000, 4), traffic(10_000, 200));
    assert!(large < 3 * small && large < 12_000, "{small} and {large} bytes");
    assert!(more > 10 * large, "{large} and {more} bytes");
}

#[test]
fn one_repair_refills_a_wiped_node_in_bounded_messages() {
    let mut cluster = Cluster::new(Config { replicas: 3, ..config(&[0; 4]) });
    write_keys(&mut cluster, 0..3000, vec![0; 2000].into());
    cluster.crash(N2);
    cluster.node(N2).store = MemoryStore::new();
    cluster.restart(N2);
    cluster.sent.clear();
    cluster.repair();
    assert!(cluster.has_converged());
    let largest = cluster.sent.iter().map(|p| postcard::to_stdvec(&p.message).unwrap().len()).max();
    assert!((1 << 19..1 << 21).contains(&largest.unwrap()));
}

#[test]
fn a_missed_delete_comes_back_after_the_grace_time_unless_repair_ran_before() {
    for (repaired_in_time, expected) in [(true, Read(None)), (false, found("a"))] {
        let mut cluster = Cluster::new(Config { tombstone_grace: SECOND, ..three() });
        cluster.ask_at(All, put("a"));
        cluster.isolate(&[N3]);
        cluster.ask(C1, Delete);
        cluster.heal();
        if repaired_in_time {
            cluster.repair();
        }
        cluster.run_for(SECOND);
        cluster.repair();
        cluster.ids().into_iter().for_each(|id| cluster.restart(id));
        assert!(cluster.has_converged());
        assert_eq!(cluster.ask(C1, Get), expected);
    }
}

#[test]
fn replicas_that_purge_at_different_times_have_the_same_digests() {
    let mut cluster = Cluster::new(Config { tombstone_grace: SECOND, ..three() });
    cluster.ask_at(All, put("a"));
    cluster.ask_at(All, Delete);
    cluster.skew(N3, 2 * SECOND);
    cluster.run_for(MS);
    let records = |id| cluster.protocol(id).checkpoint().count();
    assert_eq!([N1, N2, N3].map(records), [1, 1, 0]);
    assert!(cluster.has_converged());
}
