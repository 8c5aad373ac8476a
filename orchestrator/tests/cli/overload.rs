//! Load that a cluster cannot carry: what arithmetic says of it, and what runs then show.

use std::fs;
use std::time::Duration;

use quorumbox::profile::{Overrides, load_text};
use quorumbox_engine::experiment::{CompletedOp, Observer, Script, Spec};
use quorumbox_engine::sim;
use quorumbox_model::plan::PlannedCell;
use quorumbox_model::predict;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use crate::outcome::{LIVE_ENGINES, Outcome, assert_sound, number, run};
use crate::sandbox::Sandbox;

const LOSSY: &str = "regions: [a, b, c]\nnetwork: {other: {rtt: 130ms, loss: 1%}}\n";
const CLEAN: &str = "regions: [a, b, c]\nnetwork: {other: {rtt: 50ms}}\n";
const ONE_LINE: &str = "
regions: [east, west]
placements: {split: [east, east, west, west, west]}
network: {links: [{between: [east, west], rtt: 20ms, bandwidth: 10Mbit/s}]}
workload: {rate: 200, value_size: 4KB, duration: 20s}";

fn simulate(profile: &str, settings: &[&str]) -> Outcome {
    let settings = settings.iter().flat_map(|setting| ["--set", setting]);
    run(profile, &["--engine", "sim"].into_iter().chain(settings).collect::<Vec<_>>())
}

fn first_cell(profile: &str, settings: &[&str]) -> Value {
    simulate(profile, settings).cells()[0].clone()
}

fn predicted(profile: &str) -> Vec<Value> {
    let home = Sandbox::new();
    home.write("p.yaml", profile);
    let summary: Value = serde_json::from_str(&home.succeed("predict p.yaml --json")).unwrap();
    summary["cells"].as_array().unwrap().clone()
}

#[track_caller]
fn assert_carried(cell: &Value) {
    assert_sound(cell);
    assert_eq!((&cell["overloaded"], &cell["error_reasons"]), (&json!(false), &json!({})));
}

#[track_caller]
fn assert_overloaded(cell: &Value, bottleneck: &str) {
    assert_eq!(cell["overloaded"], true, "{cell:#}");
    assert_eq!(cell["capacity"]["bottleneck"], bottleneck, "{cell:#}");
    assert!(number(cell, "capacity.suggested_rate") < number(cell, "capacity.per_second"));
    assert!(number(cell, "capacity.per_second") < number(cell, "setup.rate"));
}

/// When the last operation ended, in seconds from when the first was sent.
fn seconds_of_history(outcome: &Outcome) -> f64 {
    let history = outcome.lines(&outcome.cells()[0], "history.jsonl");
    let last = history.iter().map(|op| op["complete"].as_f64().unwrap_or(number(op, "invoke")));
    (last.fold(0.0, f64::max) - number(&history[0], "invoke")) / 1e9
}

#[test]
fn under_loss_the_default_rate_gives_a_short_run_the_figures_of_a_long_one() {
    let [short, long] =
        ["4s", "10m"].map(|time| first_cell(LOSSY, &[&format!("workload.duration={time}")]));
    for cell in [&short, &long] {
        assert_carried(cell);
        assert_eq!(cell["setup"]["rate_lowered"], true);
    }
    let ratio = number(&short, "write.p50_ms") / number(&long, "write.p50_ms");
    assert!((0.9..1.1).contains(&ratio), "{ratio}");
}

#[test]
fn compared_cells_share_a_default_rate_and_the_resolved_profile_repeats_it() {
    let profile = format!(
        "{LOSSY}sweep: {{network.other.loss: [0%, 1%]}}
cases: {{default: {{}}, given: {{workload.rate: 20}}}}"
    );
    let outcome = simulate(&profile, &[]);
    let rates = outcome
        .cells()
        .iter()
        .map(|cell| (number(cell, "setup.rate"), cell["setup"]["rate_lowered"].as_bool().unwrap()));
    assert_eq!(Vec::from_iter(rates), [(200.0, true), (200.0, true), (20.0, false), (20.0, false)]);
    let resolved = fs::read_to_string(outcome.home.path("out/profile.yaml")).unwrap();
    assert_eq!(simulate(&resolved, &[]).cells(), outcome.cells());

    let setup = &predicted(CLEAN)[0]["setup"];
    assert_eq!((number(setup, "rate"), &setup["rate_lowered"]), (500.0, &json!(false)));
}

#[test]
fn large_values_on_a_narrow_line_get_rates_and_timeouts_that_work() {
    let profile = "
regions: [a, b, c]
network: {other: {rtt: 20ms, bandwidth: 10Mbit/s}}
workload: {value_size: 1MB, duration: 60s}
failover: {trials: 3}";
    let cell = first_cell(profile, &[]);
    assert_carried(&cell);
    assert_eq!(number(&cell, "new_leaders"), 0.0);
    assert_eq!(number(&cell, "failover.outage.count"), 3.0);
}

#[test]
fn a_rate_beyond_tcp_is_overloaded_however_short_or_long_the_run() {
    assert_overloaded(&predicted(&format!("{LOSSY}workload: {{rate: 500}}"))[0], "tcp");
    for duration in ["500ms", "10m"] {
        let outcome =
            simulate(LOSSY, &["workload.rate=500", &format!("workload.duration={duration}")]);
        let cell = &outcome.cells()[0];
        assert_overloaded(cell, "tcp");
        assert_eq!(
            (&cell["capacity"]["from"], number(cell, "capacity.loss")),
            (&json!("n1"), 0.01)
        );
        assert!(number(cell, "write.count") > 0.0 && seconds_of_history(&outcome) < 20.0);
        assert!(cell["remarks"].to_string().contains("not read back"));
    }
}

#[test]
fn followers_share_a_line_and_the_suggested_rate_fits_it() {
    let cell = first_cell(ONE_LINE, &[]);
    assert_overloaded(&cell, "bandwidth");
    assert_eq!([&cell["capacity"]["from"], &cell["capacity"]["to"]], ["east", "west"]);
    assert!((19.2e6..21e6).contains(&number(&cell, "capacity.needed_bits_per_second")));
    let rate = format!("workload.rate={}", cell["capacity"]["suggested_rate"]);
    assert_carried(&first_cell(ONE_LINE, &[&rate]));
}

#[test]
fn a_leader_that_does_not_pipeline_is_limited_by_its_round_trip_or_its_disks() {
    let raft = "raft: {pipelining: false, max_batch_entries: 10}\nworkload: {rate: 500}\n";
    let far = &predicted(&format!("{CLEAN}{raft}"))[0];
    assert_overloaded(far, "replication");
    assert!((number(far, "capacity.per_second") - 10.0 / 0.051).abs() < 0.01);
    assert_overloaded(
        &predicted(&format!("regions: [a]\ndisk: {{fsync: 40ms}}\n{raft}"))[0],
        "disk",
    );
    // With pipelining, one sync takes in all that waits.
    assert_carried(&first_cell("regions: [a]\ndisk: {fsync: 40ms}", &[]));
}

#[test]
fn a_backlog_that_arithmetic_missed_is_found_however_short_the_run() {
    // Arithmetic leaves out the siblings that blind writes pile up, and that every read returns.
    let profile = "
regions: [a, b, c]
network: {other: {rtt: 20ms, bandwidth: 2Mbit/s}}
system: leaderless
leaderless: {versions: vectors, replica_timeout: 2s}
clients: {a: {reads: 0%}, b: {reads: 100%}}
workload: {rate: 70, keys: 10, value_size: 2KB, warmup: 2s}
";
    assert_eq!(predicted(profile)[0]["overloaded"], false);
    let fault = "faults=[{at: 0s, for: 100ms, pause: n3}]";
    for settings in [&["workload.duration=500ms"][..], &["workload.duration=10m"], &[fault]] {
        let outcome = simulate(profile, settings);
        assert_overloaded(&outcome.cells()[0], "bandwidth");
        assert!(seconds_of_history(&outcome) < 30.0);
    }
}

#[test]
fn an_overloaded_run_does_not_wait_out_a_long_deadline_or_its_later_faults() {
    let settings = ["workload.rate=1000", "client.deadline=10m", "faults=[{at: 15s, kill: n2}]"];
    let outcome = simulate(ONE_LINE, &settings);
    let cell = &outcome.cells()[0];
    assert!(seconds_of_history(&outcome) < 20.0);
    assert_eq!(number(cell, "write.count") + number(cell, "write.errors"), 4000.0);
    let remarks = cell["remarks"].to_string();
    assert!(remarks.contains("count as errors") && remarks.contains("Faults were left out"));
}

#[test]
fn a_follower_that_no_quorum_needs_lags_and_overloads_only_its_own_clients() {
    let profile = "
regions: [a, b, c]
network: {other: {rtt: 130ms, loss: 1%}, links: [{between: [a, b], rtt: 10ms}]}
";
    for system in ["raft", "leaderless"] {
        let cell = first_cell(profile, &["workload.rate=1000", &format!("system={system}")]);
        assert_carried(&cell);
        assert_eq!(cell["capacity"]["lagging"], json!(["n3"]));
    }
    assert_carried(&first_cell(profile, &[]));
    let forwarded = "clients: {a: 99%, c: {talks_to: nearest}}\nworkload: {rate: 1000}";
    assert_overloaded(&predicted(&format!("{profile}{forwarded}"))[0], "tcp");
}

#[test]
fn trouble_with_another_cause_is_not_overload_and_ends_nothing() {
    let causes = [
        "faults: [{at: 1s, link: {between: [a, [b, c]], loss: 10%}}]",
        "faults: [{at: 1s, for: 15s, link: {between: [a, [b, c]], bandwidth: 200kbit/s}}]",
        "faults: [{at: 0s, disk: {nodes: [a, b, c], fsync: 3s}}]",
        "faults: [{at: 1s, kill: followers}]",
        "raft: {election_timeout: 20ms..30ms, heartbeat: 15ms}",
        "system: leaderless\nleaderless: {w: ALL}\n\
         service: {unanswered: 10%, round_trip: {exponential: 200ms}}",
    ];
    for cause in causes {
        let cell = first_cell(&format!("{CLEAN}workload: {{duration: 20s}}\n{cause}"), &[]);
        let errors = number(&cell, "write.errors");
        assert!(cell["overloaded"] == false && errors > 0.0, "{cause}");
        assert_eq!(number(&cell, "write.count") + errors, 10_000.0, "{cause}");
    }
}

#[test]
fn a_closed_loop_is_never_overloaded() {
    let cell = first_cell(LOSSY, &["workload.rate=max"]);
    assert_eq!((&cell["overloaded"], &cell["capacity"]), (&json!(false), &Value::Null));
}

#[test]
fn the_read_back_reaches_every_key_over_a_slow_link() {
    let workload = "clients: [b]\nworkload: {rate: 12, value_size: 4KB, duration: 60s}";
    for system in ["system=raft", "system=leaderless"] {
        assert_carried(&first_cell(&format!("{LOSSY}{workload}"), &[system]));
    }
}

#[test]
fn failures_on_a_link_that_is_mostly_down_are_no_overload() {
    let profile =
        "regions: [a, b, c]\nnetwork: {other: {rtt: 20ms, burst: {every: 1s, for: 600ms}}}
workload: {rate: 500, duration: 8s}";
    let (home, mut command) = crate::outcome::prepare(profile, &["--engine", "sim"]);
    let outcome = crate::outcome::Outcome::read(home, command.output().unwrap());
    let cell = &outcome.cells()[0];
    assert!(cell["overloaded"] == false && number(cell, "write.errors") > 0.0);
}

#[test]
fn real_processes_behind_a_full_line_end_with_their_backlog() {
    for engine in LIVE_ENGINES {
        let outcome = run(ONE_LINE, &["--engine", engine, "--set", "workload.duration=1h"]);
        let cell = &outcome.cells()[0];
        assert_overloaded(cell, "bandwidth");
        assert_eq!(number(cell, "write.count") + number(cell, "write.errors"), 800.0);
        assert!(number(cell, "write.per_second") < 150.0);
        assert!(!cell["self_check"]["not_made"].to_string().contains("disk"), "{cell:#}");
        outcome.home.assert_cleared_up();
    }
}

/// A cluster that some link, disk or setting limits, drawn from a seed.
fn limited_profile(seed: u64) -> String {
    let mut rng = quorumbox_netem::rng(seed, "overload");
    let leaderless = rng.random_bool(0.3);
    let mut pick = |options: &[&'static str]| *options.choose(&mut rng).unwrap();
    let link = pick(&[
        "rtt: 130ms, loss: 1%",
        "rtt: 100ms, loss: 0.1%",
        "rtt: 30ms, loss: 3%",
        "rtt: 80ms, burst: {every: 1s, for: 20ms}",
        "rtt: 20ms, bandwidth: 1Mbit/s",
        "rtt: 80ms, bandwidth: 5Mbit/s",
    ]);
    let system = match leaderless {
        true => pick(&[
            "system: leaderless",
            "system: leaderless\nleaderless: {w: ALL, r: ONE}",
            "system: leaderless\nleaderless: {coordinator: client, replicas: 3}",
            "system: leaderless\nleaderless: {abd: true}",
        ]),
        false => pick(&[
            "raft: {}",
            "raft: {reads: log}",
            "raft: {batching: false}",
            "client: {talks_to: nearest}",
            "raft: {pipelining: false, max_batch_entries: 2}\ndisk: {fsync: 30ms}",
        ]),
    };
    format!(
        "regions: [a, b, c]\nnetwork: {{other: {{{link}}}}}\n{system}\nsizes: [{}]\nclients: [{}]
workload: {{keys: 20, value_size: {}, reads: {}, arrivals: {}}}",
        pick(&["3", "5"]),
        pick(&["a", "b", "a, b, c"]),
        pick(&["2KB", "8KB"]),
        pick(&["0%", "0%", "70%"]),
        pick(&["even", "poisson"]),
    )
}

/// The share of operations that fail in the second half of five minutes.
fn failures_at(PlannedCell { mut cell, system, .. }: PlannedCell, seed: u64) -> f64 {
    struct Log(Vec<CompletedOp>);
    impl Observer for Log {
        fn operation(&mut self, operation: CompletedOp) -> anyhow::Result<()> {
            self.0.push(operation);
            Ok(())
        }
        fn progress(&mut self, _: f64) -> anyhow::Result<()> {
            Ok(())
        }
    }
    let workload = &mut cell.workload;
    workload.ends_if_overloaded = false;
    [workload.warmup, workload.duration] = [Duration::from_secs(150); 2];
    let mut log = Log(Vec::new());
    let spec = Spec { cell: &cell, system: &*system, script: Script::Record, seed };
    let observations =
        quorumbox_systems::kind_of(&*system).simulate(spec, sim::Options::default(), &mut log);
    let recording = observations.unwrap().recording;
    log.0.retain(|op| recording.contains(&op.intended));
    log.0.iter().filter(|op| op.result.error().is_some()).count() as f64 / log.0.len() as f64
}

/// `OVERLOAD_SEEDS` sets how many are tried.
#[test]
fn long_runs_carry_the_suggested_rate_and_not_much_more_than_the_capacity() {
    let seeds = std::env::var("OVERLOAD_SEEDS").map_or(16, |seeds| seeds.parse().unwrap());
    let mut wrong = Vec::new();
    for seed in 0..seeds {
        let profile = limited_profile(seed);
        let at = |rate: f64| {
            let set = vec![format!("workload.rate={rate}")];
            load_text("drawn", &profile, &Overrides { set, ..Overrides::default() }).unwrap()
        };
        let failures = |rate| failures_at(at(rate).cells.remove(0), seed);
        let capacity = predict::summary(&at(5000.0)).cells.remove(0).capacity;
        // Bursts set no upper limit, and TCP's is a mean that some runs stay well above.
        let (suggested, beyond) = if profile.contains("burst") {
            let mut plan = load_text("drawn", &profile, &Overrides::default()).unwrap();
            (failures_at(plan.cells.remove(0), seed), None)
        } else {
            let (capacity, margin) =
                (capacity.as_ref().unwrap(), if profile.contains("loss") { 1.5 } else { 1.2 });
            (failures(capacity.suggested_rate), Some(failures(margin * capacity.per_second)))
        };
        if suggested > 0.001 || beyond.is_some_and(|share| share < 0.02) {
            wrong.push(format!("{profile}\n{capacity:?}\nfailures: {suggested}, {beyond:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}
