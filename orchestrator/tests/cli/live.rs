//! Real Raft processes under faults. These tests assert order, counts and physical lower bounds,
//! which hold however busy the machine is.

use std::collections::BTreeSet;
use std::fs;

use crate::outcome::{LIVE_ENGINES, assert_sound, number, run};

const ZONES: &str = "regions: {dc: [a, b, c]}\nsizes: [5]\n";

#[test]
fn both_engines_delay_commits_for_a_user_who_is_not_root() {
    let profile = "
regions: [east, west, north]
network: {other: {rtt: 30ms}, links: [{between: [east, west], rtt: 12ms}]}
disk: {fsync: 3ms}
raft: {election_timeout: 2s}
sizes: [3]
workload: {rate: 100, duration: 0.5s, warmup: 0.3s}";
    for engine in LIVE_ENGINES {
        let outcome = run(profile, &["--engine", engine]);
        let cell = &outcome.cells()[0];
        assert_sound(cell);
        assert_eq!((number(cell, "ideal_ms"), number(cell, "write.count")), (15.0, 50.0));
        for write in
            outcome.lines(cell, "history.jsonl").iter().filter(|line| line["op"] == "write")
        {
            assert!(
                number(write, "complete") - number(write, "invoke") >= 15e6,
                "{engine}: {write}"
            );
        }
        for link in cell["links"].as_array().unwrap() {
            assert!(
                number(link, "measured_rtt_ms") >= number(link, "configured_rtt_ms") - 0.05,
                "{link}"
            );
        }
        assert!(
            fs::read_to_string(outcome.path(cell, "n1.log"))
                .unwrap()
                .contains("n1 is leader in term")
        );
    }
}

#[test]
fn five_nodes_work_with_two_dead_and_converge_when_they_return() {
    let profile = format!(
        "{ZONES}workload: {{rate: 100, duration: 2s}}\nfaults: [{{at: 0.2s, kill: [n1, n2]}}]"
    );
    for engine in LIVE_ENGINES {
        let outcome = run(&profile, &["--engine", engine]);
        let cell = &outcome.cells()[0];
        assert_sound(cell);
        assert!(number(cell, "faults.0.clients.0.during.write.count") > 0.0);
        assert!(number(cell, "converged_after_ms") > 0.0);
    }
}

#[test]
fn a_hundred_leader_kills_lose_nothing_and_give_no_term_two_leaders() {
    let profile = format!(
        "{ZONES}raft: {{election_timeout: 150ms..300ms}}\nworkload: {{rate: 50, duration: 0.2s}}\nfailover: {{trials: 100, clusters: 4}}"
    );
    let outcome = run(&profile, &[]);
    let cell = &outcome.cells()[0];
    assert_sound(cell);
    assert_eq!(number(cell, "failover.leaderless.count"), 100.0);
    assert_eq!(number(cell, "failover.outage.count"), 100.0);
    assert!(number(cell, "failover.outage.mean_ms") > number(cell, "failover.leaderless.mean_ms"));
    assert_eq!(outcome.events(cell, "down").len(), 100);
    let mut terms = BTreeSet::new();
    for won in outcome.events(cell, "role").iter().filter(|line| line["role"] == "leader") {
        assert!(terms.insert((won["cluster"].as_u64(), won["term"].as_u64())), "{won}");
    }
    assert!(terms.len() > 100);
}

/// A write is on the wire for 10 ms and one starts every 2.5 ms, so each kill meets several.
#[test]
fn a_leader_killed_in_mid_replication_loses_no_acknowledged_write() {
    let profile = "
regions: [east, west, north]
network: {other: {rtt: 10ms}}
sizes: [3]
leader: any
workload: {rate: 50, duration: 0.2s, keys: 20}
failover: {trials: 50, rate: 400, clusters: 2}";
    let outcome = run(profile, &[]);
    assert_sound(&outcome.cells()[0]);
    assert_eq!(number(&outcome.cells()[0], "failover.outage.count"), 50.0);
}

/// The old leader appends what it is sent, so its log can only match the others' afterwards if
/// that suffix is overwritten, which the read-back confirms.
#[test]
fn a_minority_elects_nobody_acknowledges_nothing_and_is_overwritten() {
    let profile = format!(
        "{ZONES}
clients: {{n1: {{talks_to: n1}}, n3: {{}}}}
client: {{retry: false}}
workload: {{rate: 100, duration: 2s}}
faults: [{{at: 0.3s, partition: [[n1, n2], [n3, n4, n5]]}}]"
    );
    for engine in LIVE_ENGINES {
        let outcome = run(&profile, &["--engine", engine, "--set", "client.deadline=1s"]);
        let cell = &outcome.cells()[0];
        assert_sound(cell);
        let split = number(&outcome.events(cell, "fault")[0], "at")
            ..number(&outcome.events(cell, "healed")[0], "at");
        let roles = outcome.events(cell, "role");
        let mut winners = roles
            .iter()
            .filter(|line| line["role"] == "leader" && split.contains(&number(line, "at")))
            .peekable();
        assert!(winners.peek().is_some());
        assert!(winners.all(|won| won["node"] != "n1" && won["node"] != "n2"));

        let history = outcome.lines(cell, "history.jsonl");
        let sent_to_minority = |line: &&serde_json::Value| {
            line["client"] == 0 && split.contains(&number(line, "invoke"))
        };
        let stranded: Vec<_> = history.iter().filter(sent_to_minority).collect();
        assert!(stranded.len() > 50);
        assert!(
            stranded
                .iter()
                .all(|line| line["outcome"] != "ok" || number(line, "complete") > split.end)
        );
    }
}

#[test]
fn every_kind_of_fault_heals_on_both_engines() {
    let profile = format!(
        "{ZONES}
raft: {{snapshot_entries: 20}}
workload: {{rate: 200, duration: 3s, reads: 30%, cas: 20%, deletes: 5%, keys: 20}}
faults:
  - {{at: 0.1s, for: 0.6s, pause: leader}}
  - {{at: 0.2s, for: 0.4s, silent_death: n5}}
  - {{at: 0.8s, for: 0.3s, disk: {{nodes: n2, fsync: stalled}}}}
  - {{at: 0.9s, for: 0.5s, link: {{between: [n2, n3], rtt: 20ms, loss: 5%, bandwidth: 1Mbit/s}}}}
  - {{at: 1.0s, for: 0.5s, clock: {{nodes: n3, offset: -1s, rate: 105%}}}}
  - {{at: 1.2s, for: 0.5s, messages: {{nodes: [n2, n3], drop: 10%, duplicate: 10%, delay: {{uniform: 0ms..5ms}}}}}}
  - {{at: 1.5s, for: 0.3s, isolate: dc/b}}
  - {{at: 2.0s, replace: {{old: n4, new: n6}}}}"
    );
    for engine in LIVE_ENGINES {
        let outcome = run(&profile, &["--engine", engine]);
        let cell = &outcome.cells()[0];
        assert_sound(cell);
        assert_eq!(cell["faults"].as_array().unwrap().len(), 8);
        assert!(outcome.events(cell, "snapshot-installed").iter().any(|line| line["node"] == "n6"));
        let members = outcome.events(cell, "members").pop().unwrap();
        assert_eq!(members["voters"], serde_json::json!(["n1", "n2", "n3", "n5", "n6"]));
    }
}

#[test]
fn raft_and_the_leaderless_store_run_a_closed_loop_on_real_disks() {
    let profile = "
regions: [dc]
network: none
disk: {fsync: real}
sizes: [3]
system: [raft, leaderless]
raft: {election_timeout: 2s}
workload: {rate: max, in_flight: 16, duration: 0.3s, warmup: 0.1s}";
    let outcome = run(profile, &[]);
    assert_eq!(outcome.cells().len(), 2);
    for cell in outcome.cells() {
        assert!(number(cell, "write.count") >= 16.0 && number(cell, "ideal_ms") > 0.0, "{cell:#}");
        assert_eq!(cell["broken"], serde_json::json!([]));
    }
}
