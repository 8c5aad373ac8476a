//! Graceful stops, power losses, and the budget of failover trials.

use serde_json::{Value, json};

use crate::outcome::{Outcome, assert_sound, number, run};

const PLACES: &str = "
regions: [a, b, c]
network: {other: {rtt: 10ms}}
";

fn simulate(more: &str) -> Outcome {
    run(&format!("{PLACES}{more}"), &["--engine", "sim"])
}

/// The nodes that won elections or went down, in order, as `n1 leads` and `n1 down`.
fn story(outcome: &Outcome, cell: &Value) -> Vec<String> {
    let told = |line: &Value| {
        let what = (line["role"] == "leader").then_some("leads");
        let what = what.or((line["event"] == "down").then_some("down"))?;
        Some(format!("{} {what}", line["node"].as_str()?))
    };
    outcome.lines(cell, "events.jsonl").iter().filter_map(told).collect()
}

#[test]
fn a_rolling_restart_by_sigterm_waits_out_no_timeout() {
    let outcome = run("rolling-restart", &["--engine", "sim"]);
    outcome.cells().iter().for_each(assert_sound);
    assert!(number(outcome.case("stop"), "longest_outage_ms") < 100.0);
    assert!(number(outcome.case("kill"), "longest_outage_ms") > 900.0);
    assert_eq!(outcome.events(outcome.case("stop"), "down").len(), 3);
}

#[test]
fn a_leader_hands_over_to_a_live_node_before_it_exits() {
    // No election could time out within the run.
    let profile = format!(
        "{PLACES}sizes: [4]
raft: {{election_timeout: 60s, heartbeat: 50ms}}
client: {{attempt_timeout: 1s}}
workload: {{rate: 50, duration: 2s, keys: 10}}
faults: [{{at: 0.1s, stop: n4}}, {{at: 1s, for: 1ms, stop: n1}}]"
    );
    for engine in ["sim", "auto"] {
        let outcome = run(&profile, &["--engine", engine]);
        let cell = &outcome.cells()[0];
        assert_sound(cell);
        let story = story(&outcome, cell).join(", ").replace("n3 leads", "n2 leads");
        assert_eq!(story, "n1 leads, n4 down, n2 leads, n1 down", "{engine}");
    }
}

#[test]
fn a_leader_with_nobody_to_hand_over_to_still_exits() {
    let outcome =
        simulate("faults: [{at: 1s, for: 2s, pause: followers}, {at: 1.01s, for: 1s, stop: n1}]");
    let cell = &outcome.cells()[0];
    assert_sound(cell);
    assert_eq!(story(&outcome, cell)[..2], ["n1 leads", "n1 down"]);
}

#[test]
fn stops_and_power_losses_overlap_with_other_faults() {
    let outcome = simulate(
        "system: [raft, leaderless]
sizes: [1, 3, 5]
workload: {rate: 50, duration: 30s, keys: 20}
faults: [{random: {kinds: [stop, stop, power-loss, kill, pause, disk, isolate], gap: 150ms, longest: 1s}}]",
    );
    outcome.cells()[..3].iter().for_each(assert_sound);
    for cell in outcome.cells() {
        let faults = cell["faults"].to_string();
        assert!(faults.contains("stop n") && faults.contains("power loss of n"));
    }
}

#[test]
fn for_built_in_nodes_a_power_loss_is_a_silent_death() {
    let outcome = simulate(
        "cases:
  power: {faults: [{at: 1s, for: 1s, power_loss: leader}], failover: {trials: 3, fault: power-loss}}
  silent: {faults: [{at: 1s, for: 1s, silent_death: leader}], failover: {trials: 3, fault: silent-death}}",
    );
    let [power, silent] = ["power", "silent"].map(|case| outcome.case(case));
    assert_sound(power);
    assert_eq!(outcome.lines(power, "history.jsonl"), outcome.lines(silent, "history.jsonl"));
    assert_eq!(power["failover"]["fault"], "power loss of the leader");
}

#[test]
fn trials_of_a_stop_time_the_handover() {
    let outcome = simulate("raft: {election_timeout: 1s}\nfailover: {trials: 20, fault: stop}");
    let failover = &outcome.cells()[0]["failover"];
    assert_eq!((&failover["trials"], &failover["outage"]["errors"]), (&json!(20), &json!(0)));
    // TimeoutNow, and a round of votes.
    assert!(number(failover, "leaderless.p50_ms") >= 15.0);
    assert!(number(failover, "outage.p50_ms") >= number(failover, "leaderless.p50_ms"));
    assert!(number(failover, "outage.max_ms") < 200.0, "{failover:#}");
}

#[test]
fn trials_that_the_budget_leaves_out_are_counted_and_are_no_problem() {
    let outcome = simulate(
        "raft: {election_timeout: 30s}
failover: {trials: 100, clusters: 1}
cases: {short: {failover.budget: 3m}, long: {failover.budget: 24h}}",
    );
    outcome.cells().iter().for_each(assert_sound);
    let [short, long] = ["short", "long"].map(|case| &outcome.case(case)["failover"]);
    assert!((2.0..=6.0).contains(&number(short, "trials")), "{short:#}");
    assert_eq!(short["budget_spent"], json!({"budget_ms": 180_000.0, "trials_asked": 100}));
    assert_eq!((&long["trials"], &long["budget_spent"]), (&json!(100), &Value::Null));
}
