//! Mutates valid profiles, tables and values. Each must give an error, or a plan that can be rerun
//! and predicted. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` select more cases, and different ones.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use quorumbox_model::predict;
use quorumbox_model::settings::{Span, limits};
use quorumbox_report as report;

use super::*;
use crate::profile::{BUILT_INS, Matrix};

/// What the built-in profiles leave out.
const RARE: [&str; 2] = [
    "    - {between: [n1, n2], rtt: 2ms, bandwidth: 100Mbit/s, burst: {every: 10s, for: 50ms}}
disk: {fsync: &slow {mixture: [{share: 99%, delay: {uniform: 1ms..3ms}}, {delay: 60ms}]}}
nodes: {n3: {fsync: {sum: [*slow, {log_normal: {median: 1ms, sigma: 0.5}}]}}}
availability: {node: 99%, zone: 99.9%}
clients: {east: 70%, europe: {share: 30%, talks_to: nearest, reads: 100%}}
workload: {duration: 10s, reads: 20%, cas: 5%, key_choice: {zipf: 1.2}, value_size: 4KiB}
failover: {trials: 10, fault: isolate, target: leader-region}
expect: {write: {p50: 70ms}, errors: 0.1%, survives: {nodes: 1}}
faults:
  - {at: 1s, for: 500ms, every: 2s, times: 2, cut: {from: n1, to: n3}}
  - {at: 2s, link: {between: [east, west], rtt: 200ms, jitter: 1ms, loss: 2%}}
  - {at: 3s, for: 1s, clock: {nodes: n2, offset: -500ms, rate: 110%}}
  - {at: 4s, for: 1s, messages: {nodes: leader, drop: 1%, delay: 1ms}}
  - {at: 5s, add: n4}
  - {at: 6s, promote: n4}
  - {at: 8s, random: {kinds: [pause, isolate], gap: 500ms, longest: 1s}}
",
    "\
system: leaderless
sizes: [5]
leaderless: {replicas: 3, w: EACH_QUORUM, r: 1, hedge: 5ms, sloppy: true}
workload: {reads: 50%, read_after_write: [0ms, 10ms]}
service:
  round_trip: {p50: 2ms, p99: 9ms, max: 1.2s}
  write: {request: {pareto: {min: 1ms, alpha: 1.5}}, reply: 0}
  pause: {share: 1%, for: 60ms}
  unanswered: 1%
",
];

const TABLE: &str = "RTT,,,\nms,a,b,c,note\na,0,10,\"20,5\",x\nb,11,-,0.03s\nc,20.5,30,0\n";

/// Each profile, and every key that it has once its defaults are spelled out.
static SEEDS: LazyLock<Vec<(String, Vec<String>)>> = LazyLock::new(|| {
    let rare = RARE.iter().cycle().take(BUILT_INS.len()).map(|more| format!("{PLACES}{more}"));
    let texts = BUILT_INS.iter().map(|built_in| built_in.text.to_owned()).chain(rare);
    let with_keys = |text: String| {
        let spelled = load_text("test", &text, &Overrides::default()).unwrap().resolved_yaml;
        let mut keys = Vec::new();
        leaves(&serde_yaml::from_str(&spelled).unwrap(), "", &mut keys);
        (text, keys)
    };
    texts.map(with_keys).collect()
});

fn leaves(tree: &serde_json::Value, path: &str, found: &mut Vec<String>) {
    let children: Vec<_> = match tree {
        serde_json::Value::Object(map) => {
            map.iter().map(|(key, value)| (key.clone(), value)).collect()
        }
        serde_json::Value::Array(items) => {
            (0..).map(|at: usize| at.to_string()).zip(items).collect()
        }
        _ => Vec::new(),
    };
    for (key, child) in children {
        found.push(format!("{path}{key}"));
        leaves(child, &format!("{path}{key}."), found);
    }
}

const ODD_VALUES: &[&str] = &[
    "",
    "0",
    "1",
    "2",
    "64",
    "18446744073709551615",
    "-1",
    "0.5",
    "1ns",
    "1ms",
    "1000h",
    "24h",
    "0ms..0ms",
    "0%",
    "100%",
    "[]",
    "{}",
    "[[]]",
    "[~]",
    "n1",
    "n64",
    "leader",
    "each",
    "any",
    "none",
    "max",
    "real",
    "true",
    "é",
    "1e308",
    "1e-308",
    "0.0000001%",
    "99999999999999999999%",
    "1ns..24h",
    "1kbit/s",
    "east",
    "stalled",
    "{log_normal: {median: 1ns, sigma: 1e9}}",
    "{p50: 0, max: 24h}",
    "leaderless",
    "etcd",
    "[n1, n1]",
    "{exponential: 1000h}",
    "{pareto: {min: 1h, alpha: 0.001}}",
];

/// Where to cut, how many characters, and what to put there.
type Edit = (Index, usize, String);

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let new = prop_oneof![
        r#"[-0-9.,;:\[\]{}&*!|>'"\#%é\t\r\n ]{0,2}"#,
        select(ODD_VALUES).prop_map(String::from)
    ];
    prop::collection::vec((any::<Index>(), 0..4usize, new), 1..3)
}

fn edited(text: &str, edits: &[Edit]) -> String {
    let mut chars: Vec<_> = text.chars().collect();
    for (at, removed, new) in edits {
        let at = at.index(chars.len() + 1);
        chars.splice(at..chars.len().min(at + removed), new.chars());
    }
    String::from_iter(chars)
}

fn loads_soundly_or_is_refused(text: &str, set: Vec<String>) {
    let Ok(mut plan) = load_text("test", text, &Overrides { set, ..Overrides::default() }) else {
        return;
    };
    resolved::assert_repeats(&plan);
    plan.cells.truncate(2);
    let summary = predict::summary(&plan);
    assert!(summary.cells.iter().all(|cell| cell.ideal_ms.is_none_or(f64::is_finite)));
    assert!(!report::terminal(&summary).contains("NaN"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 250,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_value_at_any_key(
        seed: Index,
        changes in prop::collection::vec((any::<Index>(), select(ODD_VALUES)), 1..3),
    ) {
        let (text, keys) = seed.get(&SEEDS);
        let set = changes.iter().map(|(key, value)| format!("{}={value}", key.get(keys)));
        loads_soundly_or_is_refused(text, set.collect());
    }

    #[test]
    fn any_slip_in_a_profile(seed: Index, edits in edits()) {
        let lines = seed.get(&SEEDS).0.split_inclusive('\n').filter(|line| !line.starts_with('#'));
        loads_soundly_or_is_refused(&edited(&String::from_iter(lines), &edits), Vec::new());
    }

    #[test]
    fn any_slip_in_an_argument(
        argument in select(&["network.links.0.rtt=62.5ms", "cases.a.raft={heartbeat: 9ms}", "sweep.sizes=[3, 5]"][..]),
        edits in edits(),
    ) {
        loads_soundly_or_is_refused(PLACES, vec![edited(argument, &edits)]);
    }

    #[test]
    fn any_slip_in_a_table(separator in select(&[",", ";", "\t"][..]), edits in edits()) {
        let text = edited(&TABLE.replace(',', separator), &edits);
        if let Ok(matrix) = Matrix::parse(&text, "test.csv") {
            prop_assert!((0..matrix.places.len()).all(|region| matrix.rtt(region, region).is_none()));
        }
    }

    #[test]
    fn any_slip_in_a_time(time in select(&["62.5ms", "1m 30s", "400 µs", "999h"][..]), edits in edits()) {
        if let Ok(span) = edited(time, &edits).parse::<Span>() {
            prop_assert!(span.0 <= limits::TIME);
            prop_assert_eq!(span.to_string().parse(), Ok(span));
        }
    }

    #[test]
    fn a_time_reads_back_as_it_is_written(nanos in 0..86_400_000_000_000u64, scale in 0..14u32) {
        let span = Span(Duration::from_nanos(nanos / 10u64.pow(scale)));
        prop_assert_eq!(span.to_string().parse(), Ok(span));
    }
}
