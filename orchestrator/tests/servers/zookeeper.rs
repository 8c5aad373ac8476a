//! `run` with the real ZooKeeper.

use std::fs;

use serde_json::{Value, json};

use crate::disks::with_fuse;
use crate::sandbox::{Sandbox, eventually, measure};

/// Debian's package puts nothing on PATH.
const PROGRAMS: &[&str] = &["java", "/usr/share/zookeeper/bin/zkServer.sh"];

fn lines(sandbox: &Sandbox, cell: &Value, file: &str) -> Vec<Value> {
    let path = sandbox.path(&format!("out/{}/{file}.jsonl", cell["dir"].as_str().unwrap()));
    fs::read_to_string(path).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

/// On a busy host, the election may come after the recording.
#[track_caller]
fn assert_read_back_under_a_new_leader(sandbox: &Sandbox, cell: &Value) {
    assert_eq!(cell["read_back"], true);
    let events = lines(sandbox, cell, "events");
    let after_fault = events.iter().skip_while(|line| line["event"] != "fault");
    assert_ne!(after_fault.filter(|line| line["role"] == "leader").count(), 0);
}

#[track_caller]
fn assert_none_faster(history: &[Value], op: &str, least_ms: u64) {
    let done = history.iter().filter(|line| line["op"] == op && line["outcome"] == "ok");
    let nanos =
        |line: &Value| line["complete"].as_u64().unwrap() - line["invoke"].as_u64().unwrap();
    let fastest = done.map(nanos).min().expect("some succeeded");
    assert!(fastest >= least_ms * 1_000_000, "a {op} took {fastest} ns");
}

/// Two sites race to create and delete the same few znodes.
#[test]
fn writes_take_a_round_trip_and_a_sync_and_survive_a_kill() {
    let Some(sandbox) = Sandbox::with(PROGRAMS) else { return };
    let mut run = sandbox.command(
        "run p.yaml --system zookeeper --json --out out --attempts 1 --set leader=n2
         --set disk.fsync=15ms --set 'faults=[{at: 1s, for: 1s, kill: leader}]'
         --set 'clients={n1: {reads: 0%}, n2: {reads: 0%}}'
         --set 'workload={rate: 50, warmup: 100ms, duration: 3s, keys: 5, deletes: 20%}'",
    );
    // The JVM would refuse to start with a second collector.
    let cell = measure(run.env("JAVA_TOOL_OPTIONS", "-XX:+UseG1GC"));
    assert_eq!((&cell["verdict"], &cell["broken"]), (&json!("linearizable"), &json!([])));
    assert_eq!((&cell["leader"], &cell["lost_writes"]), (&json!("n2"), &json!(0)));
    assert_read_back_under_a_new_leader(&sandbox, &cell);
    assert!(cell["server"]["version"].as_str().unwrap().starts_with("3."));
    let settings = ["# zoo.cfg", "tickTime=2000", "initLimit=10", "syncLimit=5"];
    assert_eq!(cell["server"]["flags"], json!(settings));
    assert_none_faster(&lines(&sandbox, &cell, "history"), "write", 25);
    eventually("no process is left", || sandbox.survivors().is_empty());
}

#[test]
fn a_power_loss_on_every_node_loses_no_write() {
    let Some(sandbox) = Sandbox::with(PROGRAMS) else { return };
    let Some(host) = with_fuse(&sandbox, "") else { return };
    let cell = measure(&mut host.command(
        "run p.yaml --system zookeeper --json --out out --attempts 1
         --set 'faults=[{at: 2s, for: 500ms, power_loss: [n1, n2, n3]}]'
         --set 'workload={rate: 20, warmup: 1s, duration: 3s}'",
    ));
    assert_eq!((&cell["lost_writes"], &cell["broken"]), (&json!(0), &json!([])));
    assert_read_back_under_a_new_leader(&sandbox, &cell);
}

#[test]
fn an_election_settles_no_sooner_than_200_ms_after_a_kill() {
    let Some(sandbox) = Sandbox::with(PROGRAMS) else { return };
    let cell = measure(&mut sandbox.command(
        "run p.yaml --system zookeeper --json --attempts 1 --set 'failover={trials: 2, clusters: 1}'",
    ));
    let [leaderless, outage] = ["leaderless", "outage"].map(|key| &cell["failover"][key]);
    assert_eq!((&leaderless["count"], &outage["count"]), (&json!(2), &json!(2)));
    assert!(leaderless["mean_ms"].as_f64().unwrap() >= 200.0);
    assert!(outage["mean_ms"].as_f64().unwrap() >= 210.0);
    assert_eq!(cell["broken"], json!([]));
}

#[test]
fn an_isolated_follower_gives_stale_reads_unless_they_follow_a_sync() {
    let Some(sandbox) = Sandbox::with(PROGRAMS) else { return };
    let run = |reads: &str| {
        measure(&mut sandbox.command(&format!(
            "run p.yaml --system zookeeper --json --out out --attempts 1 --set leader=n1
             --set zookeeper.reads={reads} --set 'faults=[{{at: 2s, for: 2s, isolate: n3}}]'
             --set 'clients={{n1: {{reads: 0%}}, n3: {{reads: 100%, talks_to: n3}}}}'
             --set 'workload={{rate: 40, warmup: 1s, duration: 4500ms, keys: 2}}'"
        )))
    };
    let local = run("local");
    assert!(local["stale_reads"].as_u64().unwrap() > 0);
    // ZooKeeper does not promise otherwise.
    assert_eq!((&local["verdict"], &local["broken"]), (&json!("not-linearizable"), &json!([])));

    fs::remove_dir_all(sandbox.path("out")).unwrap();
    let synced = run("sync");
    assert_eq!((&synced["stale_reads"], &synced["verdict"]), (&json!(0), &json!("linearizable")));
    // The keys are read back from beside the leader, which answers a sync by itself.
    let mut history = lines(&sandbox, &synced, "history");
    history.retain(|line| line["client"] == 1);
    assert_none_faster(&history, "read", 10);
}

#[test]
fn an_observer_beside_the_leader_does_not_shorten_a_commit() {
    let Some(sandbox) = Sandbox::with(PROGRAMS) else { return };
    let cell = measure(&mut sandbox.command(
        "run p.yaml --system zookeeper --json --out out --attempts 1 --sizes 4
         --set 'nodes={n4: {role: learner}}' --set network.other.rtt=60ms --set workload.rate=20",
    ));
    assert_eq!((&cell["nodes"][0], &cell["quorum"]), (&cell["nodes"][3], &json!(2)));
    assert_eq!((&cell["verdict"], &cell["broken"]), (&json!("linearizable"), &json!([])));
    assert_none_faster(&lines(&sandbox, &cell, "history"), "write", 60);
    let log = fs::read_to_string(sandbox.path("out/zookeeper-n4/n4.log")).unwrap();
    assert!(log.contains("OBSERVING"));
}

#[test]
fn what_zookeeper_cannot_do_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    for (arguments, code, words) in [
        ("--set zookeeper.tick_time=2500us", 2, "whole milliseconds"),
        ("--set zookeeper.sync_limit=0", 2, "out of range"),
        ("--set 'nodes={n3: {role: witness}}'", 2, "witness"),
        ("--set workload.cas=10%", 2, "cas"),
        ("--set workload.value_size=1MiB", 2, "write at most 1000000"),
        ("--zookeeper ./absent", 3, "apt install zookeeper"),
    ] {
        sandbox.fail(&format!("run p.yaml --system zookeeper --out out {arguments}"), code, words);
        assert!(!sandbox.path("out").exists());
    }
    sandbox.fail("run p.yaml --zookeeper .", 2, "add --system zookeeper");
}
