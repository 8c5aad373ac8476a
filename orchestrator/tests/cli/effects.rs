//! What a run says of outages, faults, failures and sites, where the right answer is known.

use serde_json::Value;

use crate::outcome::{Outcome, number, prepare};

/// Three regions 20 ms apart, so that a write at the leader takes 21 ms.
const TRIANGLE: &str = "regions: [a, b, c]\nnetwork: {other: {rtt: 20ms}}\n";
/// A write takes 3 ms from `a`, and 303 ms from `far`.
const FAR: &str = "
regions: [a, b, c, far]
placements: {three: [a, b, c]}
network:
  other: {rtt: 300ms}
  links: [{between: [a, b], rtt: 2ms}, {between: [a, c], rtt: 2ms}, {between: [b, c], rtt: 2ms}]
";

struct Told {
    outcome: Outcome,
    words: String,
}

#[track_caller]
fn simulate(parts: &[&str], status: i32) -> Told {
    let (home, mut command) = prepare(&parts.join("\n"), &["--engine", "sim"]);
    let outcome = Outcome::read(home, command.output().unwrap());
    let text = String::from_utf8_lossy(&outcome.output.stdout);
    assert_eq!(outcome.output.status.code(), Some(status), "{text}");
    Told { words: text.split_whitespace().collect::<Vec<_>>().join(" "), outcome }
}

impl Told {
    fn cell(&self) -> &Value {
        &self.outcome.cells()[0]
    }

    /// By client site.
    fn effects(&self, fault: usize) -> Vec<&str> {
        let sites = self.cell()["faults"][fault]["clients"].as_array().unwrap();
        sites.iter().map(|site| site["effect"].as_str().unwrap()).collect()
    }

    #[track_caller]
    fn says(&self, words: &str) -> &Self {
        assert!(self.words.contains(words), "no {words:?} in:\n{}", self.words);
        self
    }

    #[track_caller]
    fn has(&self, path: &str, range: std::ops::Range<f64>) -> &Self {
        assert!(
            range.contains(&number(self.cell(), path)),
            "{path}: {}",
            number(self.cell(), path)
        );
        self
    }
}

#[test]
fn one_site_that_is_out_misses_the_limit_on_outages() {
    let rest = "clients: [a, b, c]\nworkload: {rate: 90, duration: 9s}
faults: [{at: 1s, for: 5s, isolate: c}]\nexpect: {longest_outage: 1s}";
    let told = simulate(&[TRIANGLE, rest], 1);
    assert_eq!(told.effects(0), ["none", "none", "stopped"]);
    told.has("longest_outage_ms", 4950.0..8000.0)
        .says("writes from c stopped for the whole fault")
        .says("s at c.");
}

#[test]
fn an_outage_that_never_ends_meets_no_limit() {
    let rest = "workload: {rate: 50, duration: 2s}\nfaults: [{at: 1.8s, kill: followers}]
expect: {longest_outage: 1s}";
    simulate(&[TRIANGLE, rest], 1).says("had not resumed").says("never resumed");
}

#[test]
fn an_outage_that_ends_in_the_cool_down_counts_to_its_end() {
    let rest = "workload: {rate: 100, duration: 2s}\nfaults: [{at: 1.95s, kill: leader}]";
    let told = simulate(&[TRIANGLE, rest], 0);
    told.has("longest_outage_ms", 150.0..700.0).has("new_leaders", 1.0..1.5);
    assert!(!told.words.contains("whole fault"), "{}", told.words);
}

#[test]
fn a_quiet_site_and_a_far_one_have_no_outage() {
    let rest = "clients: {a: 99%, far: 1%}\nworkload: {rate: 50, duration: 9s}\nexpect: {longest_outage: 50ms}";
    simulate(&[FAR, rest], 0).has("longest_outage_ms", 0.0..2.0);
}

#[test]
fn reads_show_an_outage_that_few_writes_meet() {
    let rest = "clients: [a, b, c]\nraft: {election_timeout: 1s}
workload: {rate: 90, reads: 99%, duration: 6s}\nfaults: [{at: 2s, for: 3s, kill: leader}]";
    let told = simulate(&[TRIANGLE, rest], 0);
    assert_eq!(told.effects(0), ["stopped"; 3]);
    assert!(!told.words.contains("went on"), "{}", told.words);
}

#[test]
fn too_few_operations_leave_the_effect_unknown() {
    let rest = "workload: {rate: 1, duration: 6s}\nfaults: [{at: 2s, for: 3s, kill: follower}]";
    assert_eq!(
        simulate(&[TRIANGLE, rest], 0).says("does not show what it did to writes").effects(0),
        ["unknown"]
    );
}

#[test]
fn a_tail_that_grows_is_a_slowdown() {
    let rest = "workload: {rate: 200, duration: 5s}
faults: [{at: 1s, for: 3s, messages: {nodes: leader, drop: 10%}}]";
    let told = simulate(&[TRIANGLE, rest], 0);
    assert_eq!(told.says("% took over 25.2 ms").effects(0), ["slowed"]);
    told.has("faults.0.clients.0.writes.slow_share", 0.08..0.3);
}

#[test]
fn a_longer_round_trip_slows_writes_and_does_not_stop_them() {
    let rest = "clients: n1\nraft: {election_timeout: 3s}\nworkload: {rate: 50, duration: 6s}
faults: [{at: 1s, for: 3s, link: {between: [a, [b, c]], rtt: 400ms}}]";
    simulate(&[TRIANGLE, rest], 0)
        .says("writes slowed: 401 ms at the median, against 21 ms before");
}

#[test]
fn a_stop_is_blamed_on_the_fault_that_began_it() {
    let harmless = "link: {between: [b, c], rtt: 25ms}";
    let around =
        format!("faults: [{{at: 1s, for: 6s, {harmless}}}, {{at: 3s, for: 2s, kill: leader}}]");
    let told =
        simulate(&[TRIANGLE, "clients: [a, b]\nworkload: {rate: 100, duration: 8s}", &around], 0);
    assert_eq!([told.effects(0), told.effects(1)], [["none"; 2], ["stopped"; 2]]);
    told.has("faults.0.new_leaders", 0.0..0.5).has("faults.1.new_leaders", 1.0..1.5);

    let within =
        format!("faults: [{{at: 1s, for: 5s, kill: followers}}, {{at: 2s, for: 2s, {harmless}}}]");
    let told =
        simulate(&[TRIANGLE, "clients: [a, b]\nworkload: {rate: 100, duration: 8s}", &within], 0);
    assert_eq!([told.effects(0), told.effects(1)], [["stopped"; 2], ["unknown"; 2]]);
}

#[test]
fn a_slowdown_is_found_among_other_faults() {
    let slow = "disk: {nodes: [n1, n2, n3], fsync: 40ms}";
    let harmless = "clock: {nodes: n3, offset: 1ms}";
    for (first, second, effects) in [
        (format!("for: 3s, {slow}"), format!("at: 3s, for: 4s, {slow}"), ["slowed", "slowed"]),
        (format!("for: 2s, {slow}"), format!("at: 3s, for: 2s, {slow}"), ["slowed", "slowed"]),
        (format!("for: 5s, {slow}"), format!("at: 1.01s, for: 2s, {harmless}"), ["slowed", "none"]),
        (format!("for: 2s, {slow}"), format!("at: 3s, for: 2s, {harmless}"), ["slowed", "none"]),
        (format!("for: 6s, {harmless}"), format!("at: 3s, for: 2s, {slow}"), ["none", "slowed"]),
        ("for: 2s, kill: leader".into(), format!("at: 3s, for: 2s, {slow}"), ["stopped", "slowed"]),
        ("transfer: n2".into(), format!("at: 1.15s, for: 2s, {harmless}"), ["slowed", "none"]),
    ] {
        let faults = format!("faults: [{{at: 1s, {first}}}, {{{second}}}]");
        let told = simulate(&[TRIANGLE, "workload: {rate: 200, duration: 9s}", &faults], 0);
        assert_eq!([told.effects(0)[0], told.effects(1)[0]], effects, "{}", told.words);
    }
}

#[test]
fn overload_is_no_faults_doing_and_ranks_by_what_is_carried() {
    let load = "regions: [a, b, c]\nworkload: {rate: 100, value_size: 4KB, duration: 3s}";
    let lines =
        "network: {other: {rtt: 20ms}}\nsweep: {network.other.bandwidth: [2Mbit/s, 3Mbit/s]}";
    simulate(&[load, lines], 0).says("From the worst to the best: bandwidth=2Mbit/s (overloaded");
    let told =
        simulate(&[load, lines, "faults: [{at: 1s, for: 1s, clock: {nodes: n3, offset: 1ms}}]"], 0);
    assert_eq!(
        told.says("Whether any acknowledged write was lost is unknown.").effects(0),
        ["unknown"]
    );
}

#[test]
fn a_comparison_tells_of_an_outage_that_no_median_shows() {
    let run = |fault| simulate(&[TRIANGLE, "workload: {rate: 100, duration: 9s}", fault], 0);
    let runs =
        [run("faults: [{at: 8s, kill: leader}]"), run("faults: [{at: 8.95s, kill: followers}]")];
    let folders = runs.each_ref().map(|told| told.outcome.home.path("out"));
    let mut report = crate::quorumbox();
    let ended =
        report.arg("report").args(folders).current_dir(runs[0].outcome.home.path("")).assert();
    let words = String::from_utf8_lossy(&ended.get_output().stdout)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert!(words.contains("ms to ∞ and the share of errors went from 0% to"), "{words}");
}

#[test]
fn faults_that_start_together_share_the_blame() {
    let rest = "workload: {rate: 100, duration: 4s}
faults: [{at: 1s, for: 2s, kill: n2}, {at: 1s, for: 2s, kill: n3}]";
    let told = simulate(&[TRIANGLE, rest], 0);
    assert_eq!([told.effects(0), told.effects(1)], [["stopped"], ["stopped"]]);
    told.says("cannot be told from the effect of “kill n3”");
}

#[test]
fn an_incident_says_who_leads_now_and_what_that_costs() {
    let rest = "workload: {rate: 100, duration: 6s}\nfaults: [{at: 1s, for: 1s, kill: leader}]";
    let told = simulate(&[TRIANGLE, rest], 0);
    let leader = told.cell()["final_leader"].as_str().unwrap();
    let place = if leader == "n2" { "b/a" } else { "c/a" };
    told.says(&format!("{leader} in {place} leads now."))
        .says("Afterwards, writes stayed slower: 41 ms at the median, against 21 ms before.")
        .says("the replicas caught up within")
        .says("no acknowledged write lost")
        .has("faults.0.caught_up_after_ms", 20.0..500.0);
}

#[test]
fn a_failover_lasts_until_the_slowest_site_that_writes_has_written() {
    let rest = "clients: {a: {share: 50%, reads: 100%}, b: 49%, far: 1%}\nworkload: {duration: 1s}
raft: {election_timeout: 150ms}\nfailover: {trials: 30}";
    let told = simulate(&[FAR, rest], 0);
    told.has("failover.outage.p50_ms", 450.0..1500.0)
        .has("failover.clients.0.outage.p50_ms", 150.0..350.0)
        .says("The clients at far wait longest.");
    assert_eq!(told.cell()["failover"]["clients"].as_array().unwrap().len(), 2);
    let history = told.outcome.lines(told.cell(), "history.jsonl");
    assert!(history.iter().all(|op| op["client"] != 0 || op["op"] == "read"));
}

#[test]
fn a_site_that_the_trial_cuts_off_is_left_out_and_named() {
    let rest =
        "workload: {duration: 0.2s}\nfailover: {trials: 20, fault: isolate, target: leader-region}";
    let told = simulate(&[TRIANGLE, rest], 0);
    told.has("failover.outage.errors", 0.0..0.5).says("Failover leaves out the clients at a");
    assert_eq!(told.cell()["failover"]["cut_off"], serde_json::json!(["a"]));
}

#[test]
fn trials_that_did_not_recover_rank_last() {
    let rest = "workload: {duration: 0.2s}\nraft: {election_timeout: 300ms}\nfailover: {trials: 60}
expect: {outage: {p50: 5s}}\nsweep: {failover.give_up_after: [450ms, 5s]}";
    let told = simulate(&[TRIANGLE, rest], 1);
    assert!(told.cell()["failover"]["outage"]["p50_ms"].is_null());
    told.has("failover.outage.count", 1.0..30.0)
        .says("the worst is give_up_after=450ms")
        .says("Expectations: 1 met and 1 missed.");
}

#[test]
fn a_cell_that_fails_is_the_worst_however_fast_its_successes() {
    let rest = "system: leaderless\nclient: {retry: false}\nleaderless: {w: ALL}
workload: {rate: 200, duration: 2s}\nsweep: {service.unanswered: [0%, 10%, 40%]}";
    let told = simulate(&[TRIANGLE, rest], 0);
    told.says("the worst are, in order, unanswered=40% (")
        .says("so no finite median); and unanswered=10%");
    assert!(!told.words.contains("no clear difference"), "{}", told.words);
    assert!(told.outcome.cells()[2]["write"]["p50_ms"].is_null());
}

#[test]
fn p50_is_the_median_of_the_operations_and_each_site_is_shown() {
    let rest = "clients: {a: 70%, far: 30%}\nworkload: {rate: 200, duration: 2s}\nexpect: {write: {p50: 20ms}}";
    simulate(&[FAR, rest], 0)
        .has("write.p50_ms", 2.99..4.5)
        .says("the median write takes 303 ms from far and 4 ms from a.");
}

#[test]
fn cells_whose_sites_differ_are_ranked_by_the_mean() {
    let rest = "workload: {rate: 200, duration: 2s}
cases: {few: {clients: {a: 90%, far: 10%}}, many: {clients: {a: 60%, far: 40%}}}";
    simulate(&[FAR, rest], 0)
        .says("The mean write is fastest with few (33.9 ms), and slowest with many (124 ms).");
}

#[test]
fn what_a_cell_survives_covers_its_reads() {
    let rest = "system: leaderless\nleaderless: {w: ONE, r: ALL}\nexpect: {survives: {nodes: 1}}";
    simulate(&[TRIANGLE, rest, "workload: {reads: 50%, duration: 0.2s}"], 1).says("nothing");
    simulate(&[TRIANGLE, rest, "workload: {duration: 0.2s}"], 0).says("2 nodes or a region");
}

#[test]
fn the_cost_of_an_even_size_does_not_hang_on_the_order_of_regions() {
    for regions in ["[a, b, c, d]", "[a, c, d, b]", "[d, c, b, a]"] {
        let profile = format!(
            "regions: {regions}\nsizes: [3, 4]\ndisk: {{fsync: 0}}\nworkload: {{duration: 0.2s}}
network: {{other: {{rtt: 100ms}}, links: [{{between: [a, b], rtt: 10ms}}]}}"
        );
        // Of 12 leaders of three nodes, 4 commit in 10 ms. No leader of four nodes does.
        simulate(&[&profile], 0)
            .says("among these 4 places, that adds 30 ms (43%) to the ideal commit");
    }
}
