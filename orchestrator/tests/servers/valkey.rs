//! `run` with the real Valkey or Redis, and Sentinel.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, eventually, measure};

const PROFILE: &str = "
system: valkey
regions: {east: [a], west: [a], north: [a]}
network: {other: {rtt: 10ms}}
workload: {rate: 100, warmup: 100ms, duration: 1s, keys: 10}
";
/// Sentinel fails over in about 3 s, or 7 s after a split vote.
const QUICK: &str = "--set valkey.down_after=1s --set valkey.failover_timeout=2s";

/// Valkey's packages also install their server under this name.
fn sandbox() -> Option<Sandbox> {
    Sandbox::with(&["redis-server"]).inspect(|sandbox| sandbox.write("p.yaml", PROFILE))
}

fn run(sandbox: &Sandbox, arguments: &str) -> (Value, Vec<Value>) {
    let line = format!("run p.yaml --json --out out --attempts 1 {arguments}");
    let cell = measure(&mut sandbox.command(&line));
    assert_eq!(cell["broken"], json!([]));
    let path = sandbox.path(&format!("out/{}/history.jsonl", cell["dir"].as_str().unwrap()));
    let history = fs::read_to_string(path).unwrap();
    (cell, history.lines().map(|line| line.parse().unwrap()).collect())
}

fn has(history: &[Value], op: &str, outcome: &str) -> bool {
    history.iter().any(|line| line["op"] == op && line["outcome"] == outcome)
}

#[test]
fn a_write_waits_for_a_replica_and_a_sync_when_told_to() {
    let Some(sandbox) = sandbox() else { return };
    let (cell, history) = run(
        &sandbox,
        "--set 'valkey={wait: 1, appendfsync: always}' --set disk.fsync=5ms --set leader=n2
         --set workload.reads=30% --set workload.cas=30% --set workload.deletes=10%",
    );
    assert_eq!((&cell["verdict"], &cell["leader"]), (&json!("linearizable"), &json!("n2")));
    assert_eq!((&cell["quorum"], &cell["ideal_ms"]), (&json!(2), &json!(20.0)));
    assert!(cell["server"]["flags"].as_array().unwrap().contains(&json!("appendfsync always")));
    for (op, outcome) in [("read", "ok"), ("write", "ok"), ("cas", "ok"), ("cas", "mismatch")] {
        assert!(has(&history, op, outcome), "no {op} ended as {outcome}");
    }
    for write in history.iter().filter(|line| line["op"] == "write" && line["outcome"] == "ok") {
        let nanos = write["complete"].as_u64().unwrap() - write["invoke"].as_u64().unwrap();
        assert!(nanos >= 15_000_000, "faster than a round trip and a sync: {write}");
    }
    eventually("no process is left", || sandbox.survivors().is_empty());
}

#[test]
fn an_isolated_master_takes_writes_and_then_loses_them() {
    let Some(sandbox) = sandbox() else { return };
    let (cell, _) = run(
        &sandbox,
        &format!(
            "{QUICK} --set 'faults=[{{at: 500ms, isolate: leader}}]'
             --set 'workload={{rate: 20, warmup: 100ms, duration: 10s, key_choice: sequential}}'"
        ),
    );
    assert_eq!((&cell["ideal_ms"], &cell["write"]["errors"]), (&json!(0.0), &json!(0)));
    assert!(cell["lost_writes"].as_u64().unwrap() >= 150, "{}", cell["lost_writes"]);
    assert_eq!(cell["verdict"], "not-linearizable");
    assert_ne!(cell["final_leader"], "n1");
}

#[test]
fn wait_keeps_writes_through_a_failover_but_does_not_make_reads_fresh() {
    let Some(sandbox) = sandbox() else { return };
    let (cell, _) = run(
        &sandbox,
        &format!(
            "{QUICK} --set valkey.wait=1 --set 'faults=[{{at: 500ms, isolate: east}}]'
             --set 'clients={{east: {{reads: 100%}}, west: {{reads: 0%}}}}'
             --set workload.duration=10s --set workload.rate=40"
        ),
    );
    assert_eq!((&cell["lost_writes"], &cell["verdict"]), (&json!(0), &json!("not-linearizable")));
    assert!(cell["stale_reads"].as_u64().unwrap() > 0);
}

#[test]
fn with_no_replica_a_write_is_first_unknown_and_then_refused() {
    let Some(sandbox) = sandbox() else { return };
    let (_, history) = run(
        &sandbox,
        "--set 'valkey={wait: 1, wait_timeout: 100ms, min_replicas_to_write: 1,
                        min_replicas_max_lag: 1s}'
         --set 'faults=[{at: 200ms, pause: followers}]' --set workload.duration=4s",
    );
    let first = |outcome: &str| {
        let short = history.iter().filter(|line| line["error"] == "too few replicas answered");
        let ended_so = short.filter(|line| line["outcome"] == outcome);
        ended_so.map(|line| line["invoke"].as_u64().unwrap()).min().expect(outcome)
    };
    assert!(first("unknown") < first("fail"));
}

#[test]
fn a_master_that_restarts_quickly_and_empty_is_not_replaced() {
    let Some(sandbox) = sandbox() else { return };
    let (cell, _) = run(
        &sandbox,
        "--set 'faults=[{at: 500ms, for: 100ms, kill: leader}]' --set workload.keys=1000",
    );
    assert_eq!((&cell["final_leader"], &cell["new_leaders"]), (&json!("n1"), &json!(0)));
    assert!(cell["lost_writes"].as_u64().unwrap() > 0);
}

#[test]
fn a_transfer_loses_no_write() {
    let Some(sandbox) = sandbox() else { return };
    let (cell, _) = run(
        &sandbox,
        "--set 'faults=[{at: 0, transfer: n3}]'
         --set 'workload={rate: 50, warmup: 100ms, duration: 16s, key_choice: sequential}'",
    );
    assert_eq!((&cell["final_leader"], &cell["lost_writes"]), (&json!("n3"), &json!(0)));
    assert_eq!(cell["verdict"], "linearizable");
}

#[test]
fn a_trial_sees_the_failover_and_the_old_master_rejoins() {
    let Some(sandbox) = sandbox() else { return };
    let (cell, _) = run(
        &sandbox,
        "--set 'valkey={down_after: 2s, failover_timeout: 2s}' --set 'failover={trials: 1}'",
    );
    for key in ["leaderless", "outage"] {
        let times = &cell["failover"][key];
        assert_eq!(times["count"], 1);
        // Sentinel counts from the last reply to a ping, which is about a second old at most.
        assert!(times["mean_ms"].as_f64().unwrap() >= 800.0, "{times}");
    }
}

#[test]
fn what_it_survives_counts_sentinels_and_replicas() {
    let sandbox = Sandbox::new();
    sandbox.write("p.yaml", PROFILE);
    let predict = |arguments: &str| {
        let summary = sandbox.succeed(&format!("predict p.yaml --json {arguments}"));
        let cell = summary.parse::<Value>().unwrap()["cells"][0].take();
        (cell["survives"]["nodes"].as_u64().unwrap(), cell["availability"].as_f64().unwrap())
    };
    for (arguments, nodes, availability) in [
        ("", 1, 0.972),
        ("--set valkey.wait=2", 0, 0.729),
        ("--set nodes.n3.role=witness", 1, 0.972),
        ("--set nodes.n3.role=witness --set valkey.min_replicas_to_write=1", 0, 0.81),
        // A majority of five, unless it is just the three witnesses.
        (
            "--sizes 5 --set 'nodes={n3: {role: witness}, n4: {role: witness}, n5: {role: witness}}'",
            1,
            0.99144 - 0.00729,
        ),
    ] {
        let found = predict(&format!("--set availability.node=90% {arguments}"));
        assert!(
            found.0 == nodes && (found.1 - availability).abs() < 1e-9,
            "{arguments}: {found:?}"
        );
    }
}

#[test]
fn what_valkey_cannot_do_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    for (arguments, code, words) in [
        ("--set valkey.wait=3", 2, "write at most 2"),
        ("--set valkey.min_replicas_max_lag=1500ms", 2, "whole seconds"),
        ("--valkey ./absent", 3, "apt install"),
        ("--valkey ./quorumbox", 3, "is not Valkey or Redis"),
    ] {
        sandbox.fail(&format!("run p.yaml --system valkey --out out {arguments}"), code, words);
        assert!(!sandbox.path("out").exists());
    }
    sandbox.fail("run p.yaml --valkey ./absent", 2, "add --system valkey");
}
