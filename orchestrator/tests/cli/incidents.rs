//! What each built-in incident must show.
//!
//! In virtual time every claim is checked. Real processes share a busy machine with other tests,
//! which can add elections and stalls but never take one away, so there a test checks what the
//! fault must cause, and that the cluster stayed sound.

use serde_json::Value;

use crate::outcome::{Outcome, assert_sound, number, run};

/// Calls `check` with the simulated run and `true`, then with a real one and `false`.
fn replay(profile: &str, live_arguments: &[&str], check: impl Fn(&Outcome, bool)) {
    check(&run(profile, &["--engine", "sim"]), true);
    check(&run(profile, live_arguments), false);
}

/// The longest gap in the first client's writes while the first fault lasted, as a share of it.
fn stalled(cell: &Value) -> f64 {
    let length = number(cell, "faults.0.end_ms") - number(cell, "faults.0.start_ms");
    number(cell, "faults.0.clients.0.during.longest_outage_ms") / length
}

#[test]
fn only_a_third_site_keeps_two_datacenters_writing() {
    let shorter = [
        "--set",
        "workload.duration=2s",
        "--set",
        "faults.0.at=0.3s",
        "--set",
        "faults.0.for=1.6s",
        "--set",
        "workload.rate=60",
        "--set",
        "raft.election_timeout=1s",
    ];
    replay("two-datacenters", &shorter, |outcome, exact| {
        for cell in outcome.cells() {
            assert_sound(cell);
            let fatal = cell["placement"] == "2+2"
                || cell["placement"] == "3+2" && cell["case"] == "lose-east";
            if fatal || exact {
                assert_eq!(stalled(cell) > 0.9, fatal, "{}", cell["dir"]);
            }
        }
    });
}

#[test]
fn a_far_leader_costs_two_crossings() {
    let shorter = [
        "--set",
        "workload={rate: 100, duration: 0.3s, warmup: 0.2s}",
        "--set",
        "raft.election_timeout=2s",
    ];
    replay("far-leader", &shorter, |outcome, exact| {
        let medians: Vec<_> =
            outcome.cells().iter().map(|cell| number(cell, "write.p50_ms")).collect();
        assert!(medians[3..].iter().all(|&far| far > 39.0), "{medians:?}");
        assert!(!exact || medians[..3].iter().all(|&near| near < 4.0), "{medians:?}");
    });
}

#[test]
fn a_partial_partition_forces_elections_only_without_the_guards() {
    let shorter = [
        "--set",
        "workload.duration=2s",
        "--set",
        "faults.0.at=0.2s",
        "--set",
        "faults.0.for=1.7s",
    ];
    replay("partial-partition", &shorter, |outcome, exact| {
        outcome.cells().iter().for_each(assert_sound);
        assert!(number(outcome.case("plain"), "new_leaders") >= 1.0);
        assert!(!exact || number(outcome.case("guarded"), "new_leaders") == 0.0);
    });
}

#[test]
fn a_leader_that_cannot_receive_is_stuck_without_check_quorum() {
    let shorter = [
        "--set",
        "workload.duration=2.3s",
        "--set",
        "faults.0.at=0.2s",
        "--set",
        "faults.0.for=2s",
    ];
    replay("one-way-cut", &shorter, |outcome, exact| {
        outcome.cells().iter().for_each(assert_sound);
        assert!(!exact || stalled(outcome.case("plain")) > 0.99);
        assert!(stalled(outcome.case("check-quorum")) < 0.9);
        assert!(number(outcome.case("check-quorum"), "new_leaders") >= 1.0);
    });
}

#[test]
fn a_returning_follower_deposes_the_leader_unless_it_pre_votes() {
    let shorter =
        ["--set", "workload.duration=3s", "--set", "faults.0.at=0.1s", "--set", "faults.0.for=1s"];
    replay("rejoin", &shorter, |outcome, exact| {
        outcome.cells().iter().for_each(assert_sound);
        assert!(number(outcome.case("plain"), "new_leaders") >= 1.0);
        assert!(!exact || number(outcome.case("pre-vote"), "new_leaders") == 0.0);
    });
}

#[test]
fn only_a_majority_of_slow_disks_stalls_writes() {
    let shorter = [
        "--set",
        "workload.duration=1.3s",
        "--set",
        "faults.0.at=0.2s",
        "--set",
        "faults.0.for=1s",
    ];
    replay("slow-disk", &shorter, |outcome, exact| {
        outcome.cells().iter().for_each(assert_sound);
        assert!(stalled(outcome.case("majority")) > 0.8);
        for case in ["follower", "leader"] {
            assert!(stalled(outcome.case(case)) < if exact { 0.01 } else { 0.8 }, "{case}");
        }
    });
}

#[test]
fn tight_timeouts_trade_failover_time_for_needless_elections() {
    let outcome = run("tight-timeouts", &["--engine", "sim", "--set", "workload.duration=100s"]);
    let [loose, .., tight] = outcome.cells() else { panic!("the profile is a sweep") };
    assert!(
        number(loose, "failover.outage.p50_ms") > 2.0 * number(tight, "failover.outage.p50_ms")
    );
    assert!(
        number(tight, "needless_elections.per_hour")
            > number(loose, "needless_elections.per_hour_at_most")
    );

    let outcome = run(
        "tight-timeouts",
        &[
            "--set",
            "workload.duration=1s",
            "--set",
            "failover.trials=3",
            "--set",
            "sweep={raft.election_timeout: [600ms]}",
        ],
    );
    let loose = &outcome.cells()[0];
    assert_sound(loose);
    assert!(number(loose, "failover.leaderless.mean_ms") > 300.0);
    assert!(number(loose, "needless_elections.per_hour_at_most") > 10_000.0);
}

#[test]
fn after_a_silent_death_the_outage_is_the_clients_patience() {
    replay(
        "silent-death",
        &["--set", "workload.duration=2.5s", "--set", "workload.rate=50"],
        |outcome, _| {
            outcome.cells().iter().for_each(assert_sound);
            assert!(number(outcome.case("silent-patient"), "longest_outage_ms") > 1400.0);
            assert!(number(outcome.case("silent-impatient"), "longest_outage_ms") >= 290.0);
            assert!(
                ["reset", "silent-impatient"].iter().all(|case| stalled(outcome.case(case)) < 0.9)
            );
        },
    );
}

#[test]
fn only_local_reads_from_a_stale_leader_fail_the_checker() {
    replay("stale-leader", &["--set", "workload.duration=3.1s"], |outcome, _| {
        assert_eq!(outcome.cells().len(), 4);
        for cell in outcome.cells() {
            if cell["settings"]["raft.reads"] == "local" {
                assert_eq!(cell["verdict"], "not-linearizable");
                assert!(number(cell, "stale_reads") > 0.0);
            } else {
                assert_sound(cell);
                assert_eq!(cell["stale_reads"], 0);
            }
        }
    });
}

#[test]
fn a_cluster_grows_from_three_to_five_without_a_failed_operation() {
    let outcome = run("grow-3-to-5", &["--engine", "sim"]);
    let cell = &outcome.cells()[0];
    assert_sound(cell);
    assert_eq!((number(cell, "write.errors"), number(cell, "new_leaders")), (0.0, 0.0));
    assert_eq!(
        outcome.events(cell, "members").pop().unwrap()["voters"].as_array().unwrap().len(),
        5
    );
    assert_eq!(outcome.events(cell, "snapshot-installed").len(), 2);
}
