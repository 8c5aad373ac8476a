//! `run` with a real MongoDB replica set.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, eventually, measure};

/// Three nodes 10 ms apart, with timeouts that keep a test short.
const RUN: &str = "run p.yaml --system mongodb --json --out out --attempts 1
    --set mongodb.election_timeout=2s --set mongodb.heartbeat=200ms --set client.deadline=1s
    --set workload.rate=30";

fn lines(sandbox: &Sandbox, cell: &Value, file: &str) -> Vec<Value> {
    let path = format!("out/{}/{file}.jsonl", cell["dir"].as_str().unwrap());
    let text = fs::read_to_string(sandbox.path(&path)).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

fn nanos(line: &Value, key: &str) -> u64 {
    line[key].as_u64().unwrap()
}

#[test]
fn majority_writes_and_linearizable_reads_are_linearizable_through_a_kill() {
    let Some(sandbox) = Sandbox::with(&["mongod"]) else { return };
    let cell = measure(&mut sandbox.command(&format!(
        "{RUN} --set mongodb.read_concern=linearizable --set disk.fsync=15ms --set leader=n2
         --set 'faults=[{{at: 2s, for: 4s, kill: leader}}]'
         --set 'workload={{rate: 40, duration: 7s, keys: 5, reads: 30%, cas: 30%, deletes: 10%}}'"
    )));
    assert_eq!((&cell["verdict"], &cell["broken"]), (&json!("linearizable"), &json!([])));
    assert_eq!((&cell["leader"], &cell["ideal_ms"]), (&json!("n2"), &json!(25.0)));
    assert!(cell["new_leaders"].as_u64().unwrap() >= 1);
    let settings = cell["server"]["flags"].to_string();
    assert!(settings.contains("electionTimeoutMillis = 2000") && settings.contains("w=majority"));

    let history = lines(&sandbox, &cell, "history");
    for (op, outcome) in [("read", "ok"), ("write", "ok"), ("cas", "ok"), ("cas", "mismatch")] {
        let found = history.iter().any(|line| line["op"] == op && line["outcome"] == outcome);
        assert!(found, "no {op} ended as {outcome}");
    }
    // A linearizable read commits a no-op, and a cas that does not match is replicated too.
    for done in
        history.iter().filter(|line| line["outcome"] == "ok" || line["outcome"] == "mismatch")
    {
        let took = nanos(done, "complete") - nanos(done, "invoke");
        assert!(took >= 25_000_000, "faster than a round trip and a sync: {done}");
    }
    eventually("no process is left", || sandbox.survivors().is_empty());
}

#[test]
fn an_isolated_primarys_writes_are_rolled_back_under_w_1() {
    let Some(sandbox) = Sandbox::with(&["mongod"]) else { return };
    let cell = measure(&mut sandbox.command(
        "run mongodb-rollback --json --attempts 1 --set 'sweep={mongodb.write_concern: [1]}'
         --set mongodb.election_timeout=2s --set mongodb.heartbeat=200ms
         --set faults.0.for=6s --set workload.duration=7.5s",
    ));
    assert_eq!((&cell["quorum"], &cell["ideal_ms"]), (&json!(1), &json!(0.0)));
    assert!(cell["lost_writes"].as_u64().unwrap() > 0);
    assert_eq!(cell["broken"], json!([]));
}

#[test]
fn an_arbiter_does_not_count_toward_a_majority_write() {
    let Some(sandbox) = Sandbox::with(&["mongod"]) else { return };
    let cell = measure(&mut sandbox.command(&format!(
        "{RUN} --set nodes.n3.role=witness --set leader=n1 --set workload.duration=4.5s
         --set 'faults=[{{at: 1s, for: 3s, kill: n2}}]'"
    )));
    assert_eq!((&cell["quorum"], &cell["survives"]["nodes"]), (&json!(2), &json!(0)));
    assert_eq!((&cell["lost_writes"], &cell["broken"]), (&json!(0), &json!([])));

    let [events, history] = ["events", "history"].map(|file| lines(&sandbox, &cell, file));
    let at = |event| nanos(events.iter().find(|line| line["event"] == event).unwrap(), "at");
    let (down, healed) = (at("down"), at("healed"));
    let during = || history.iter().filter(|line| (down..healed).contains(&nanos(line, "invoke")));
    assert!(during().all(|line| line["outcome"] != "ok" || nanos(line, "complete") > healed));
    // The arbiter's vote keeps the primary in place, so it makes writes that it cannot acknowledge.
    assert!(during().any(|line| line["outcome"] == "unknown"));
}

#[test]
fn each_failover_trial_starts_under_the_chosen_primary() {
    let Some(sandbox) = Sandbox::with(&["mongod"]) else { return };
    let cell = measure(&mut sandbox.command(&format!(
        "{RUN} --set leader=n1 --set 'failover={{trials: 2}}' --set workload.duration=100ms"
    )));
    let [leaderless, outage] = ["leaderless", "outage"].map(|key| &cell["failover"][key]);
    assert_eq!((&leaderless["count"], &outage["count"]), (&json!(2), &json!(2)));
    // The timeout runs from the last word of the primary, which came shortly before its death.
    assert!(leaderless["mean_ms"].as_f64().unwrap() >= 1000.0);
    assert_eq!(cell["broken"], json!([]));
}

#[test]
fn the_ideal_and_what_it_survives_follow_the_write_concern() {
    let sandbox = Sandbox::new();
    let arbiter = "--set nodes.n3.role=witness";
    for (arguments, quorum, ideal_ms, survives) in [
        (String::new(), 2, 12.0, 1),
        ("--set mongodb.journal=false".to_owned(), 2, 10.0, 1),
        ("--set mongodb.write_concern=3".to_owned(), 3, 10.0, 0),
        ("--set 'mongodb={write_concern: 1, journal: true}'".to_owned(), 1, 2.0, 1),
        (arbiter.to_owned(), 2, 12.0, 0),
        (format!("{arbiter} --set mongodb.write_concern=1"), 1, 0.0, 1),
        (format!("{arbiter} --sizes 5"), 3, 12.0, 1),
    ] {
        let said = sandbox.succeed(&format!(
            "predict p.yaml --system mongodb --json --set disk.fsync=2ms --set leader=n1 {arguments}"
        ));
        let cell = &said.parse::<Value>().unwrap()["cells"][0];
        let found = json!([cell["quorum"], cell["ideal_ms"], cell["survives"]["nodes"]]);
        assert_eq!(found, json!([quorum, ideal_ms, survives]), "{arguments}");
    }
}

#[test]
fn what_mongodb_cannot_do_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    for (arguments, code, words) in [
        ("--set mongodb.write_concern=0", 2, "a number of nodes from 1 to 7"),
        ("--set mongodb.write_concern=3 --set nodes.n3.role=witness", 2, "write at most 2"),
        ("--set 'nodes={n2: {role: witness}, n3: {role: witness}}' --sizes 5", 2, "one arbiter"),
        ("--set mongodb.election_timeout=1.5ms", 2, "whole milliseconds"),
        ("--set 'workload={rate: max, in_flight: 2000}'", 2, "a connection for each operation"),
        ("--sizes 9", 2, "at most 7 voting members"),
        ("--mongod ./absent", 3, "conda-forge mongodb"),
    ] {
        sandbox.fail(&format!("run p.yaml --system mongodb --out out {arguments}"), code, words);
        assert!(!sandbox.path("out").exists());
    }
    sandbox.fail("run p.yaml --mongod ./absent", 2, "add --system mongodb");
}
