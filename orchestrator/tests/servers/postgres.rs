//! `run` with the real PostgreSQL, under Patroni.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, eventually, measure};

/// R is 20 ms to n3 and 60 ms to n2, and F is 3 ms.
const PROFILE: &str = "
system: postgres
regions: {east: [a], west: [a], north: [a]}
network: {links: [{between: [east, north], rtt: 20ms}], other: {rtt: 60ms}}
disk: {fsync: 3ms}
sizes: [3]
leader: n1
postgres: {ttl: 20s}
workload: {rate: 20, warmup: 100ms, duration: 2s, keys: 10000}
";
const RUN: &str = "run pg.yaml --json --attempts 1 --out out";

/// Debian's `postgres` is not on PATH, but its `pg_ctlcluster` is.
fn sandbox() -> Option<Sandbox> {
    Sandbox::with(&["patroni", "etcd", "pg_ctlcluster"]).inspect(|it| it.write("pg.yaml", PROFILE))
}

fn history(sandbox: &Sandbox) -> Vec<Value> {
    let text = fs::read_to_string(sandbox.path("out/postgres-n3/history.jsonl")).unwrap();
    text.lines().map(|line| line.parse().unwrap()).collect()
}

/// In order of their start.
fn write_times_ms(history: &[Value]) -> Vec<f64> {
    let mut writes =
        Vec::from_iter(history.iter().filter(|op| op["op"] != "read" && op["outcome"] == "ok"));
    writes.sort_by_key(|op| op["invoke"].as_u64());
    let ms = |time: &Value| time.as_f64().unwrap() / 1e6;
    writes.iter().map(|op| ms(&op["complete"]) - ms(&op["invoke"])).collect()
}

#[test]
fn the_nearest_standby_is_synchronous_and_takes_over_with_every_write() {
    let Some(sandbox) = sandbox() else { return };
    let mut run = sandbox.command(&format!(
        "{RUN} --set postgres.strict=true --set 'faults=[{{at: 2s, kill: leader}}]'
         --set 'workload={{rate: 20, duration: 32s, keys: 20, reads: 30%, cas: 30%, deletes: 10%}}'"
    ));
    // Each of these would keep a node from starting.
    let cell = measure(run.env("ETCD_NAME", "x").env("PATRONI_NAME", "x").env("PGSSLMODE", "x"));
    assert_eq!((&cell["final_leader"], &cell["new_leaders"]), (&json!("n3"), &json!(1)));
    assert_eq!((&cell["read_back"], &cell["lost_writes"]), (&json!(true), &json!(0)));
    assert_eq!(cell["broken"], json!([]));
    // The key outlives the primary by ttl, less the time since it was renewed.
    assert!(cell["longest_outage_ms"].as_f64().unwrap() >= 10_000.0);
    assert!(cell["server"]["flags"].as_array().unwrap().contains(&json!("ttl: 20")));

    let history = history(&sandbox);
    for (op, outcome) in [("read", "ok"), ("write", "ok"), ("cas", "ok"), ("cas", "mismatch")] {
        let found = history.iter().any(|line| line["op"] == op && line["outcome"] == outcome);
        assert!(found, "no {op} ended as {outcome}");
    }
    let times = write_times_ms(&history);
    assert!(times.iter().all(|&ms| ms >= 26.0), "faster than 2F + R: {times:?}");
    eventually("no process is left", || sandbox.survivors().is_empty());
}

#[test]
fn a_failover_loses_local_commits_that_the_standby_missed() {
    let Some(sandbox) = sandbox() else { return };
    let cell = measure(&mut sandbox.command(&format!(
        "{RUN} --set postgres.synchronous_commit=local --set postgres.synchronous_standbys=0
         --set nodes.n2.role=witness --set workload.duration=25s
         --set 'faults=[{{at: 1s, for: 5s, kill: n3}}, {{at: 3s, stop: n1}}]'"
    )));
    assert_eq!((&cell["final_leader"], &cell["broken"]), (&json!("n3"), &json!([])));
    assert!(cell["lost_writes"].as_u64().unwrap() > 0);
    assert!(write_times_ms(&history(&sandbox)).iter().all(|&ms| ms >= 3.0));
}

#[test]
fn a_switchover_reaches_a_standby_that_was_not_synchronous() {
    let Some(sandbox) = sandbox() else { return };
    let cell = measure(&mut sandbox.command(&format!(
        "{RUN} --set postgres.synchronous_commit=remote_write --set workload.duration=25s
         --set 'faults=[{{at: 2s, transfer: n2}}]'"
    )));
    assert_eq!((&cell["final_leader"], &cell["broken"]), (&json!("n2"), &json!([])));
    assert_eq!((&cell["read_back"], &cell["lost_writes"]), (&json!(true), &json!(0)));
    let times = write_times_ms(&history(&sandbox));
    assert!(times[..10].iter().all(|&ms| ms >= 23.0), "faster than F + R: {times:?}");
}

fn predict(settings: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("pg.yaml", PROFILE);
    let summary = sandbox.succeed(&format!("predict pg.yaml --json {settings}"));
    summary.parse::<Value>().unwrap()["cells"][0].take()
}

#[test]
fn the_ideal_and_the_guarantee_follow_the_settings() {
    for (settings, ideal_ms, quorum, guarantee) in [
        ("{synchronous_commit: off}", 0.0, 0, "nothing"),
        ("{synchronous_commit: local}", 3.0, 1, "nothing"),
        ("{synchronous_commit: remote_write}", 23.0, 2, "nothing"),
        ("{synchronous_commit: on}", 26.0, 2, "durable-writes"),
        ("{synchronous_commit: remote_apply}", 26.0, 2, "durable-writes"),
        ("{synchronous_standbys: 0}", 3.0, 1, "nothing"),
        ("{synchronous_standbys: 2}", 66.0, 3, "durable-writes"),
        ("{synchronous_standbys: 9}", 66.0, 3, "durable-writes"),
    ] {
        let cell = predict(&format!("--set 'postgres={settings}'"));
        let found = json!([cell["ideal_ms"], cell["quorum"], cell["setup"]["guarantee"]]);
        assert_eq!(found, json!([ideal_ms, quorum, guarantee]), "{settings}");
    }
    assert_eq!(predict("--set 'faults=[{pause: leader}]'")["setup"]["guarantee"], "nothing");
}

#[test]
fn surviving_takes_a_majority_of_etcd_and_a_standby_to_promote() {
    // The primary shares its region with its nearest standby, and three nodes are elsewhere.
    let five = "--sizes 5 --set 'regions={east: [a, b], west: [a, b], north: [a]}'";
    let witness = "--set nodes.n3.role=witness";
    for (settings, nodes, region) in [
        (five.to_owned(), 1, false),
        (format!("{five} --set postgres.synchronous_standbys=2"), 2, true),
        (format!("{five} --set postgres.synchronous_standbys=0"), 2, true),
        (witness.to_owned(), 1, true),
        (format!("{witness} --set postgres.strict=true"), 0, false),
    ] {
        let survives = &predict(&settings)["survives"];
        assert_eq!(
            json!([survives["nodes"], survives["region"]]),
            json!([nodes, region]),
            "{settings}"
        );
    }

    // Three of five nodes, less the one way to have them with neither of those two.
    let up = "--set 'availability={node: 90%, zone: 100%, region: 100%}'";
    let expected = 0.99144 - 0.9f64.powi(3) * 0.1f64.powi(2);
    let availability = predict(&format!("{five} {up}"))["availability"].as_f64().unwrap();
    assert!((availability - expected).abs() < 1e-12, "{availability}");
}

#[test]
fn what_patroni_cannot_do_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    for (arguments, code, words) in [
        ("--set postgres.ttl=10s", 2, "write from 20s"),
        ("--set postgres.loop_wait=1500ms", 2, "whole seconds"),
        ("--set postgres.retry_timeout=15s", 2, "write at least 40s"),
        ("--set postgres.strict=true --sizes 1", 2, "needs a standby"),
        ("--set 'postgres={strict: true, synchronous_standbys: 0}'", 2, "applies only"),
        ("--set workload.rate=50000", 2, "connections"),
        ("--postgres ./absent", 3, "apt install postgresql patroni"),
    ] {
        sandbox.fail(&format!("run p.yaml --system postgres --out out {arguments}"), code, words);
        assert!(!sandbox.path("out").exists());
    }
    sandbox.fail("run p.yaml --patroni ./absent", 2, "add --system postgres");
}

#[test]
fn it_is_not_opened_to_the_host_s_other_users_by_default() {
    let Some(sandbox) = sandbox() else { return };
    sandbox.fail("run pg.yaml --engine relay", 3, "--trust-local-users");
}
