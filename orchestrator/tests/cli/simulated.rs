//! Whole runs in virtual time, against figures that are known from elsewhere.

use std::fs;

use crate::outcome::{Outcome, assert_sound, number, prepare, run};

fn simulate(profile: &str, arguments: &[&str]) -> Outcome {
    run(profile, &[arguments, &["--engine", "sim"]].concat())
}

#[track_caller]
fn assert_near(measured: f64, expected: f64, tolerance: f64) {
    assert!(
        (measured - expected).abs() <= tolerance,
        "{measured} is not within {tolerance} of {expected}"
    );
}

#[test]
fn with_constant_delays_every_commit_takes_exactly_the_ideal() {
    let rtts = [78.3, 127.5, 161.2, 106.1, 75.0, 163.5];
    let links: Vec<_> = (2..)
        .zip(rtts)
        .map(|(node, rtt)| format!("{{between: [r1, r{node}], rtt: {rtt}ms}}"))
        .collect();
    let profile = format!(
        "regions: [r1, r2, r3, r4, r5, r6, r7]
network: {{other: {{rtt: 100ms}}, links: [{}]}}
disk: {{fsync: 1ms}}
sizes: [3, 4, 5, 6, 7]
workload: {{rate: 200, duration: 1s}}",
        links.join(", ")
    );
    let outcome = simulate(&profile, &[]);
    assert_eq!(outcome.cells().len(), 5);
    for (cell, ideal) in outcome.cells().iter().zip([79.3, 128.5, 107.1, 107.1, 107.1]) {
        assert_sound(cell);
        assert_eq!(number(cell, "write.count"), 200.0);
        for figure in ["ideal_ms", "write.p50_ms", "write.max_ms"] {
            assert_near(number(cell, figure), ideal, 0.02);
        }
    }
}

#[test]
fn one_seed_gives_the_same_bytes_on_any_number_of_threads() {
    let profile = "
regions: [east, west, north]
network: {other: {rtt: 20ms, jitter: 1ms, loss: 0.5%}}
system: [raft, leaderless]
sizes: [3]
workload: {rate: 100, duration: 5s, reads: 50%}
faults: [{at: 0s, random: {gap: 0.5s}}]
failover: {trials: 45}";
    let files = |threads: &str, seed: &str| {
        let (home, mut command) = prepare(profile, &["--engine", "sim", "--seed", seed]);
        let outcome =
            Outcome::read(home, command.env("RAYON_NUM_THREADS", threads).output().unwrap())
                .finished();
        let paths = outcome.cells().iter().flat_map(|cell| {
            ["history.jsonl", "events.jsonl", "latency.hlog"].map(|file| outcome.path(cell, file))
        });
        (paths.map(|path| fs::read(path).unwrap()).collect::<Vec<_>>(), outcome.summary.clone())
    };
    let first = files("1", "7");
    assert!(first == files("3", "7"));
    assert!(first.0 != files("3", "8").0);
}

#[test]
fn a_size_that_tolerates_no_failure_runs_no_trials() {
    let outcome = simulate("even-vs-odd", &["--sizes", "2,3", "--set", "failover.trials=5"]);
    let [two, three] = outcome.cells() else { panic!("there are two sizes") };
    assert!(
        two["failover"].is_null()
            && two["failover_skipped"].as_str().unwrap().contains("no failure")
    );
    assert_eq!(number(three, "failover.trials"), 5.0);
}

#[test]
fn a_trial_that_never_ends_is_counted_as_not_recovered() {
    let profile = "
regions: [east, west]
network: {other: {rtt: 10ms}}
sizes: [3]
workload: {duration: 0.1s}
failover: {trials: 3, target: leader-region}";
    let outcome = simulate(profile, &[]);
    let outage = &outcome.cells()[0]["failover"]["outage"];
    assert_eq!((number(outage, "count"), number(outage, "errors")), (0.0, 3.0));
}

#[test]
fn a_missed_expectation_exits_1() {
    let profile =
        "regions: [dc]\nsizes: [3]\nworkload: {duration: 1s}\nexpect: {write: {p50: 0.5ms}}";
    let (_home, mut command) = prepare(profile, &["--engine", "sim"]);
    assert_eq!(command.output().unwrap().status.code(), Some(1));
}

#[test]
fn the_raft_papers_five_wider_ranges_come_out_within_15_percent() {
    let outcome = simulate("raft-paper", &[]);
    let median = |case| number(outcome.case(case), "failover.downtime.p50_ms");
    for (case, published) in [
        ("150-175", 141.0),
        ("150-200", 146.0),
        ("150-300", 171.0),
        ("50-100", 67.0),
        ("12-24", 30.0),
    ] {
        assert_near(median(case), published, 0.15 * published);
    }
    assert!(median("150-151") > median("150-155") && median("150-155") > median("150-175"));
}

#[test]
fn quorum_tails_match_their_monte_carlo_figures() {
    let outcome = simulate("quorum-tail", &[]);
    let expected = [
        (1.47, 4.0, 0.0, 1.47, 0.046),
        (2.64, 9.3, 0.0003, 2.63, 0.0),
        (5.50, 63.7, 0.0296, 1.47, 0.0),
    ];
    assert_eq!(outcome.cells().len(), 3);
    let stored = quorumbox_model::results::Run::open(&outcome.home.path("out")).unwrap();
    let cells = outcome.cells().iter().zip(&stored.cells);
    for ((cell, files), (p50, p99, failed, read_p50, stale)) in cells.zip(expected) {
        assert_near(number(cell, "write.p50_ms"), p50, 0.02 * p50);
        // That figure is of the successes.
        assert_near(files.distributions["write"].quantile_ms(0.99, 0), p99, 0.07 * p99);
        assert_eq!(cell["write"]["p99_ms"].is_null(), failed > 0.01);
        assert_near(number(cell, "write.errors") / 20_000.0, failed, 0.004);
        assert_near(number(cell, "read.p50_ms"), read_p50, 0.02 * read_p50);
        assert_near(number(cell, "stale_reads") / number(cell, "read.count"), stale, 0.12 * stale);
    }
}

#[test]
fn staleness_matches_the_pbs_paper() {
    for (profile, median, fresh) in [
        ("pbs-ssd", 0.489, &[(0.0, 0.974)][..]),
        ("pbs-disk", 1.50, &[(0.0, 0.439), (10.0, 0.925)]),
    ] {
        let outcome = simulate(profile, &[]);
        let cell = &outcome.cells()[0];
        assert_near(number(cell, "write.p50_ms"), median, 0.02 * median);
        for &(after, share) in fresh {
            let points = cell["freshness"].as_array().unwrap();
            let point = points
                .iter()
                .find(|point| (number(point, "after_ms") - after).abs() < 0.001)
                .unwrap();
            let reads = number(point, "reads");
            assert_near(
                number(point, "fresh") / reads,
                share,
                4.0 * (share * (1.0 - share) / reads).sqrt(),
            );
        }
    }
}

#[test]
fn each_quorum_anomaly_is_caught_and_explained() {
    let outcome = simulate("quorum-anomalies", &[]);
    assert_eq!(outcome.cells().len(), 5);
    for cell in outcome.cells() {
        assert_eq!(cell["verdict"], "not-linearizable", "{}", cell["case"]);
        assert!(cell["violation"]["sentence"].is_string() && cell["note"].is_string());
    }
}

#[test]
fn a_delete_comes_back_unless_repair_ran_in_time() {
    let outcome = simulate("zombie-delete", &[]);
    let undone: Vec<_> =
        outcome.cells().iter().map(|cell| number(cell, "lost_writes") > 0.0).collect();
    assert_eq!(undone, [true, false]);
}

#[test]
fn a_repair_that_is_slow_but_moving_breaks_no_guarantee() {
    let profile = "
regions: [east, west, north]
network: {other: {rtt: 20ms, bandwidth: 2Mbit/s}}
system: leaderless
sizes: [3]
workload: {rate: 20, duration: 120s, value_size: 4096, keys: 100000}
faults: [{at: 1s, kill: n3}]";
    for hints in ["leaderless.hints=3h", "leaderless.hints=off"] {
        let outcome = simulate(profile, &["--set", hints]);
        assert!(number(&outcome.cells()[0], "converged_after_ms") > 30_000.0);
    }
}

#[test]
fn a_later_fault_does_not_lift_an_earlier_one() {
    let faults = [
        ("messages: {nodes: [n2, n3], drop: 100%}", "messages: {nodes: [n2, n3], delay: 1ms}"),
        ("disk: {nodes: [n2, n3], fsync: stalled}", "disk: {nodes: [n2, n3], fsync: 2ms}"),
    ];
    for (earlier, later) in faults {
        let profile = format!(
            "regions: [east, west, north]
network: {{other: {{rtt: 20ms}}}}
sizes: [3]
workload: {{rate: 50, duration: 8s}}
faults: [{{at: 1s, for: 4s, {earlier}}}, {{at: 2s, for: 4s, {later}}}]"
        );
        assert!(number(&simulate(&profile, &[]).cells()[0], "longest_outage_ms") > 3900.0);
    }
}
