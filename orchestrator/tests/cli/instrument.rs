//! What a live run says of its own instrument, and what it does about a disturbance.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::outcome::{LIVE_ENGINES, Outcome, number, run};
use crate::sandbox::{Sandbox, eventually};

const CLUSTER: &str = "regions: [east, west, north]\nnetwork: {other: {rtt: 10ms}}\nsizes: [3]\n";

/// The made checks of a cell whose names start with `what`.
fn checks<'a>(cell: &'a Value, what: &str) -> Vec<&'a Value> {
    let all = cell["self_check"]["checks"].as_array().unwrap().iter();
    all.filter(|check| check["what"].as_str().unwrap().starts_with(what)).collect()
}

fn not_made(cell: &Value) -> Vec<&str> {
    let all = cell["self_check"]["not_made"].as_array().unwrap().iter();
    all.map(|check| check["what"].as_str().unwrap()).collect()
}

/// A history of some size shows that its cluster is under load.
fn is_under_load(home: &Sandbox) -> bool {
    let inside = |folder| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    let mut clusters = inside(home.path("out")).flat_map(inside);
    clusters.any(|it| fs::metadata(it.join("history.jsonl")).is_ok_and(|file| file.len() > 20_000))
}

/// Runs a profile, and stops all of its processes for a second once it is under load.
fn run_with_a_stop(profile: &str, attempts: u32) -> Outcome {
    let home = Sandbox::new();
    home.write("p.yaml", &format!("{CLUSTER}{profile}"));
    let mut command = home.command(&format!("run p.yaml --out out --attempts {attempts}"));
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the load has begun", || is_under_load(&home));
    let nodes = home.nodes();
    let node_ids = nodes.iter().map(|node| node.file_name().unwrap().to_str().unwrap().parse());
    let ids: Vec<u32> = [child.id()].into_iter().chain(node_ids.flatten()).collect();
    // A trial may have killed a node since.
    let signal = |signal| ids.iter().for_each(|id| _ = kill(Pid::from_raw(*id as i32), signal));
    signal(Signal::SIGSTOP);
    std::thread::sleep(Duration::from_secs(1));
    signal(Signal::SIGCONT);
    Outcome::read(home, child.wait_with_output().unwrap())
}

#[test]
fn a_run_that_was_stopped_for_a_second_is_untrusted() {
    for load in [
        "workload: {rate: max, duration: 4s}",
        "workload: {rate: 300, duration: 4s}",
        "workload: {rate: 20, warmup: 0.1s, duration: 0.2s}
raft: {election_timeout: 150ms..300ms}
failover: {trials: 12, clusters: 1, rate: 300}",
    ] {
        let outcome = run_with_a_stop(load, 1).finished();
        let cell = &outcome.cells()[0];
        assert_eq!(cell["trusted"], false, "{load}");
        assert!(number(checks(cell, "longest stop")[0], "value") >= 800.0, "{load}");
    }
}

#[test]
fn a_disturbed_history_is_replaced_only_if_it_is_linearizable() {
    let load = "workload: {rate: 300, duration: 3s, keys: 1, reads: 50%}\nclients: [east, west]";
    for (system, verdict, attempts) in [
        ("system: raft", "linearizable", 2.0),
        ("system: leaderless\nleaderless: {w: 1, r: 1}", "not-linearizable", 1.0),
    ] {
        let outcome = run_with_a_stop(&format!("{load}\n{system}"), 2);
        let cell = &outcome.cells()[0];
        assert_eq!(cell["verdict"], verdict);
        assert_eq!(number(cell, "self_check.attempts"), attempts, "{system}");
    }
}

#[test]
fn each_system_keeps_above_its_floor() {
    let load = "workload: {rate: 100, duration: 1s}\nclients: [east, west]";
    for system in ["raft\nraft: {election_timeout: 5s}", "leaderless"] {
        let outcome = run(&format!("{CLUSTER}{load}\nsystem: {system}"), &[]);
        let cell = &outcome.cells()[0];
        assert_eq!(number(checks(cell, "median write")[0], "value"), 0.0, "{cell:#}");
    }
}

#[test]
fn checks_that_lack_their_evidence_are_listed_as_not_made() {
    let early_fault = "workload: {rate: 100, warmup: 0s, duration: 0.5s}
faults: [{at: 0s, for: 0.1s, pause: n3}]";
    let outcome = run(&format!("{CLUSTER}{early_fault}"), &[]);
    let cell = &outcome.cells()[0];
    assert!(not_made(cell).contains(&"link round trips"), "{cell:#}");
    assert!(checks(cell, "RTT error").is_empty() && checks(cell, "median write").is_empty());
}

#[test]
fn an_overloaded_line_neither_moves_the_probes_nor_loosens_their_check() {
    let profile = "
regions: [east, west]
placements: {split: [east, west, west]}
network: {links: [{between: [east, west], rtt: 20ms, bandwidth: 2Mbit/s}]}
raft: {election_timeout: 5s}
workload: {rate: 50, value_size: 4KB, warmup: 1s, duration: 1s}";
    for engine in LIVE_ENGINES {
        let outcome = run(profile, &["--engine", engine]);
        let cell = &outcome.cells()[0];
        let check = checks(cell, "RTT error")[0];
        assert!(number(check, "limit") <= 0.4, "{engine}: {check}");
        // The load keeps at least 65 ms in the queue.
        assert!(number(check, "value") < 50.0, "{engine}: {check}");
    }
}
