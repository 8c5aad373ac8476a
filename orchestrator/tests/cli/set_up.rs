//! The set-up that is measured is the one that was typed.

use std::fs;

use serde_json::Value;
use tempfile::tempdir;

use crate::profile::printed_json;
use crate::quorumbox;

/// The first cell of a simulated run.
fn simulate(profile: &str) -> Value {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("p.yaml"), profile).unwrap();
    let arguments = ["run", "p.yaml", "--engine", "sim", "--out", "out"];
    printed_json(quorumbox().current_dir(&dir).args(arguments))["cells"][0].take()
}

fn write_p50_ms(cell: &Value) -> f64 {
    cell["write"]["p50_ms"].as_f64().unwrap()
}

#[test]
fn a_faults_bandwidth_between_regions_is_shared_and_between_nodes_is_not() {
    // Each of the three far followers needs about 3.5 Mbit/s.
    let under = |ends: &str| {
        write_p50_ms(&simulate(&format!(
            "regions: [east, west]
placements: {{split: [east, east, west, west, west]}}
network: {{other: {{rtt: 20ms}}}}
clients: n1
raft: {{election_timeout: 5s}}
workload: {{rate: 100, value_size: 4KB, duration: 2s}}
faults:
  - {{at: 0s, link: {{between: {ends}, bandwidth: 5Mbit/s}}}}
  - {{at: 1ms, link: {{between: [n1, west], loss: 0%}}}}"
        )))
    };
    let (shared, apart) = (under("[east, west]"), under("[n1, [n3, n4, n5]]"));
    assert!(shared > 200.0 && apart < 40.0, "{shared} and {apart}");
}

#[test]
fn a_fault_reaches_clients_in_a_region_with_no_node() {
    let cell = simulate(
        "regions: [east]
network: {other: {rtt: 50ms}}
clients: island
workload: {rate: 50, duration: 2s}
faults: [{at: 0s, link: {between: [island, east], rtt: 80ms}}]",
    );
    assert_eq!(cell["ideal_ms"], 52.0);
    assert!((write_p50_ms(&cell) - 82.0).abs() < 0.5, "{cell}");
}

#[test]
fn a_change_of_members_says_where_the_new_node_went() {
    let cell = simulate(
        "regions: [east, west]
network: {other: {rtt: 10ms}}
workload: {rate: 50, duration: 4s}
faults:
  - {at: 0.5s, add: {node: n4, in: east}}
  - {at: 1.5s, add: n5}
  - {at: 2.5s, replace: {old: n2, new: n6, in: west/a}}",
    );
    let said: Vec<_> = cell["faults"].as_array().unwrap().iter().map(|it| &it["what"]).collect();
    assert_eq!(
        said,
        [
            "add n4 in east/c as a learner",
            "add n5 in east/c as a learner",
            "replace n2 with n6 in west/a"
        ]
    );
}
