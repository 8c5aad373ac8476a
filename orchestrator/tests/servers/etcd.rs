//! `run` with the real etcd.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, eventually, measure};

#[test]
fn every_operation_is_linearizable_through_a_kill() {
    let Some(sandbox) = Sandbox::with(&["etcd"]) else { return };
    let mut run = sandbox.command(
        "run p.yaml --system etcd --json --out out --etcd-flag=--snapshot-count=50000
         --set disk.fsync=15ms --set 'faults=[{at: 300ms, for: 800ms, kill: leader}]'
         --set 'workload={rate: 200, warmup: 100ms, duration: 1500ms, keys: 10,
                          reads: 30%, cas: 30%, deletes: 10%}'",
    );
    // etcd refuses to start if a variable shadows a flag, and would ask a proxy for its peers.
    let cell = measure(run.env("ETCD_NAME", "other").env("HTTP_PROXY", "http://127.0.0.1:9"));
    assert_eq!((&cell["verdict"], &cell["broken"]), (&json!("linearizable"), &json!([])));
    assert!(cell["server"]["version"].as_str().unwrap().starts_with("3."));
    let flags = "--heartbeat-interval=30 --election-timeout=300 --pre-vote=true \
                 --quota-backend-bytes=8589934592 --auto-compaction-retention=300s \
                 --snapshot-count=50000";
    assert_eq!(cell["server"]["flags"], json!(flags.split(' ').collect::<Vec<_>>()));

    let history = fs::read_to_string(sandbox.path("out/etcd-n3/history.jsonl")).unwrap();
    let history: Vec<Value> = history.lines().map(|line| line.parse().unwrap()).collect();
    for (op, outcome) in [("read", "ok"), ("write", "ok"), ("cas", "ok"), ("cas", "mismatch")] {
        let found = history.iter().any(|line| line["op"] == op && line["outcome"] == outcome);
        assert!(found, "no {op} ended as {outcome}");
    }
    for write in history.iter().filter(|line| line["op"] != "read" && line["outcome"] == "ok") {
        let nanos = write["complete"].as_u64().unwrap() - write["invoke"].as_u64().unwrap();
        assert!(nanos >= 25_000_000, "faster than a round trip and a sync: {write}");
    }
    eventually("no process is left", || sandbox.survivors().is_empty());
}

#[test]
fn failover_trials_see_each_election() {
    let Some(sandbox) = Sandbox::with(&["etcd"]) else { return };
    let cell = measure(&mut sandbox.command(
        "run p.yaml --system etcd --json --set 'failover={trials: 2}' --set workload.duration=100ms",
    ));
    let [leaderless, outage] = ["leaderless", "outage"].map(|key| &cell["failover"][key]);
    assert_eq!((&leaderless["count"], &outage["count"]), (&json!(2), &json!(2)));
    // A pre-vote and a vote, and then a commit: each is a round trip.
    assert!(leaderless["mean_ms"].as_f64().unwrap() >= 20.0);
    assert!(outage["mean_ms"].as_f64().unwrap() >= leaderless["mean_ms"].as_f64().unwrap() + 9.0);
    assert_eq!((&cell["verdict"], &cell["broken"]), (&json!("linearizable"), &json!([])));
}

#[test]
fn compaction_keeps_a_load_within_the_quota_and_the_replicas_comparable() {
    let Some(sandbox) = Sandbox::with(&["etcd"]) else { return };
    // Twice the quota is written, and one member misses a compaction.
    let cell = measure(&mut sandbox.command(
        "run p.yaml --system etcd --json --out out --attempts 1 --set raft={}
         --etcd-flag=--quota-backend-bytes=10000000 --etcd-flag=--auto-compaction-retention=1s
         --set 'workload={rate: 50, duration: 12s, keys: 5, value_size: 32KiB}'
         --set 'faults=[{at: 2s, for: 1500ms, kill: n3}]'",
    ));
    assert_eq!((&cell["verdict"], &cell["broken"]), (&json!("linearizable"), &json!([])));
    assert!(cell["write"]["count"].as_u64().unwrap() * 32_768 > 15_000_000, "{cell}");
}

#[test]
fn a_real_server_lowers_the_default_rate_of_the_whole_run() {
    let sandbox = Sandbox::new();
    let rates = |systems| {
        let line = format!("predict 3-zones --sizes 3 --json --system {systems}");
        let summary: Value = sandbox.succeed(&line).parse().unwrap();
        Vec::from_iter(
            summary["cells"].as_array().unwrap().iter().map(|it| it["setup"]["rate"].as_f64()),
        )
    };
    assert_eq!(rates("raft"), [Some(500.0)]);
    assert_eq!(rates("raft,etcd"), [Some(100.0); 2]);
}

#[test]
fn plain_loopback_and_a_real_disk_need_no_packet_engine() {
    let Some(sandbox) = Sandbox::with(&["etcd"]) else { return };
    let run = "run p.yaml --system etcd --json --engine relay --sizes 1 --set disk.fsync=real";
    sandbox.fail("run p.yaml --system etcd --engine sim", 3, "cannot be simulated");
    let cell = measure(&mut sandbox.command(&format!("{run} --set network=none")));
    assert_eq!(cell["verdict"], "linearizable");
    assert!(cell["write"]["count"].as_u64().unwrap() > 0);
    sandbox.fail(&format!("{run} --etcd-flag=--no-such-flag"), 2, "no-such-flag");
}

#[test]
fn what_etcd_cannot_do_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    for (arguments, code, words) in [
        ("--set raft.heartbeat=40ms", 2, "counts its election timeout in heartbeats"),
        ("--set 'faults=[{wipe: n2}]'", 2, "cannot come back"),
        ("--set disk.fsync=real --set 'faults=[{disk: {nodes: n1, fsync: 1s}}]'", 2, "real disk"),
        ("--etcd-flag=--election-timeout=5", 2, "the profile sets it"),
        ("--etcd-flag=--listen-client-urls=http://127.0.0.1:1", 2, "lays the cluster out"),
        ("--etcd ./absent", 3, "apt install etcd-server"),
        ("--etcd ./quorumbox", 3, "is not etcd"),
    ] {
        sandbox.fail(&format!("run p.yaml --system etcd --out out {arguments}"), code, words);
        assert!(!sandbox.path("out").exists());
    }
    sandbox.fail("run p.yaml --etcd-flag=--snapshot-count=5", 2, "add --system etcd");
}
