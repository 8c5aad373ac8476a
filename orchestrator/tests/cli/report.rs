//! Result folders and their reports. The fixture is a simulated run in format 1, without its
//! histories: N=3 waits for west at 21 ms, and N=4 for europe at 71 ms.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use quorumbox_checker::Verdict;
use quorumbox_model::exit::Exit;
use quorumbox_model::results::{
    BudgetSpent, Check, Expectation, Folder, Measure, Measured, Promise, Run, Server, Statistic,
    Summary,
};
use quorumbox_report as report;
use serde_json::Value;
use tempfile::TempDir;

use crate::quorumbox;

const HOSTILE: &str = "=1+1|<script>alert(1)</script>\u{1b}[2J";

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")
}

fn summary() -> Summary {
    Run::open(&fixture()).unwrap().summary
}

fn measured(summary: &mut Summary, cell: usize) -> &mut Measured {
    summary.cells[cell].measured.as_mut().unwrap()
}

/// A copy of the fixture, with a changed summary.
fn folder(change: impl FnOnce(&mut Summary)) -> TempDir {
    let (dir, mut summary) = (TempDir::new().unwrap(), summary());
    let folder = Folder::create(Some(dir.path()), "").unwrap();
    folder.write_profile(&read(fixture().join("profile.yaml"))).unwrap();
    for cell in &summary.cells {
        for file in fs::read_dir(fixture().join(&cell.name.dir)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), folder.cell_dir(&cell.name).unwrap().join(file.file_name()))
                .unwrap();
        }
    }
    change(&mut summary);
    folder.write_summary(&summary).unwrap();
    dir
}

fn read(path: PathBuf) -> String {
    fs::read_to_string(path).unwrap()
}

fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(unwrapped(text).contains(words), "no {words:?} in:\n{text}");
}

/// What `report` prints on both streams, having exited with `status`.
#[track_caller]
fn rebuild(folder: &Path, status: i32) -> String {
    let ended = quorumbox().arg("report").arg(folder).assert().code(status);
    let output = ended.get_output();
    String::from_utf8([output.stdout.as_slice(), &output.stderr].concat()).unwrap()
}

/// Simulates a built-in profile in `dir`, and returns what it prints.
fn simulate(dir: &Path, profile: &str) -> String {
    let ended =
        quorumbox().args(["run", profile, "--engine", "sim", "--out"]).arg(dir).assert().success();
    String::from_utf8(ended.get_output().stdout.clone()).unwrap()
}

#[test]
fn the_fixture_rebuilds_with_the_cost_of_an_even_size() {
    let dir = folder(|_| {});
    let answer = rebuild(dir.path(), 0);
    let cost = "N=4 tolerates no more failures than N=3 (1) and waits for one more copy.";
    for text in
        [&answer, &read(dir.path().join("report.md")), &read(dir.path().join("report.html"))]
    {
        assert_says(text, cost);
        assert_says(text, "its writes are 50 ms slower");
        assert_says(text, "Simulated");
        assert_says(text, "≥21.0");
    }
    assert!(answer.lines().all(|line| line.chars().count() <= 100), "{answer}");
    for chart in ["write-latency", "write-percentiles", "quorum", "round-trips", "failover"] {
        let plots = dir.path().join("plots");
        assert!(read(plots.join(format!("{chart}.svg"))).starts_with("<svg width=\"860\""));
        let png = fs::read(plots.join(format!("{chart}.png"))).unwrap();
        assert_eq!(png[16..20], 1720u32.to_be_bytes());
    }
}

#[test]
fn sizes_that_wait_for_the_same_region_are_said_to_tie() {
    let ended = quorumbox().args(["predict", "3-regions"]).assert().success();
    let answer = String::from_utf8_lossy(&ended.get_output().stdout).into_owned();
    assert_says(
        &answer,
        "N=3, N=5 and N=7 tie because their writes wait for the same region, west,",
    );
    assert_says(&answer, "each node to be up 99.9% of the time, each zone 99.99%");
}

#[test]
fn a_difference_within_the_intervals_is_not_claimed() {
    let mut summary = summary();
    let write = measured(&mut summary, 1).write.as_mut().unwrap();
    write.p50_interval_ms = Some((20.0, Some(80.0)));
    assert_says(&report::terminal(&summary), "its writes are too uncertain to tell from N=3's");
}

#[test]
fn an_untrusted_cell_is_explained_and_kept_out_of_the_conclusions() {
    let mut summary = summary();
    summary.cells[1].expectations = vec![Expectation::LongestOutage { at_most_ms: 0.0 }];
    let disturbed = measured(&mut summary, 1);
    disturbed.trusted = false;
    disturbed.self_check.checks =
        vec![Check { what: "lateness".into(), value: 3.0, limit: 1.0, unit: "ms".into() }];
    let answer = report::terminal(&summary);
    assert_says(&answer, "UNTRUSTED: N=4: The self-check failed: lateness was 3 ms (limit 1).");
    assert!(!answer.contains("slower"), "{answer}");
    assert_eq!(report::exit(&summary), Exit::HostUnfit);
}

#[test]
fn the_gravest_problem_sets_the_status() {
    let mut summary = summary();
    assert_eq!(report::exit(&summary), Exit::Done);
    summary.cells[0].setup.guarantees_linearizability = false;
    measured(&mut summary, 0).verdict = Verdict::NotLinearizable;
    assert_eq!(report::exit(&summary), Exit::Done);
    measured(&mut summary, 1).verdict = Verdict::Unknown;
    assert_eq!(report::exit(&summary), Exit::Inconclusive);
    summary.run.as_mut().unwrap().unfinished.push("raft-n5".into());
    assert_eq!(report::exit(&summary), Exit::HostUnfit);
    summary.cells[0].setup.guarantees_linearizability = true;
    measured(&mut summary, 0).trusted = false;
    assert_eq!(report::exit(&summary), Exit::Broken);
}

#[test]
fn a_percentile_is_met_only_with_the_samples_and_successes_to_show_it() {
    let status = |statistic, at_most_ms, errors| {
        let mut summary = summary();
        summary.cells[0].expectations =
            vec![Expectation::Latency { of: Measure::Write, statistic, at_most_ms }];
        measured(&mut summary, 0).write.as_mut().unwrap().errors = errors;
        report::exit(&summary)
    };
    assert_eq!(status(Statistic::P99, 30.0, 10), Exit::Done);
    assert_eq!(status(Statistic::P99, 30.0, 11), Exit::Broken);
    assert_eq!(status(Statistic::P99, 20.0, 0), Exit::Broken);
    assert_eq!(status(Statistic::P999, 30.0, 0), Exit::Inconclusive);
    assert_eq!(status(Statistic::P999, 20.0, 0), Exit::Broken);
}

#[test]
fn a_servers_version_and_settings_are_in_every_form_a_line_each() {
    let dir = folder(|summary| {
        let flags = ["# my.conf", "tick = 2000", HOSTILE].map(String::from).to_vec();
        measured(summary, 0).server = Some(Server { version: Some("3.8.0".into()), flags });
    });
    let answer = rebuild(dir.path(), 0);
    let [markdown, page] = ["report.md", "report.html"].map(|name| read(dir.path().join(name)));
    for (text, indent) in [(&answer, "    "), (&markdown, "    "), (&page, "")] {
        assert_says(text, "raft 3.8.0 ran with these settings for N=3");
        assert!(text.contains(&format!("# my.conf\n{indent}tick = 2000\n")), "{text}");
        assert!(!text.contains('\u{1b}'));
    }
    assert!(!page.contains("<script>"));
}

#[test]
fn what_is_unknown_is_shown_so_and_nothing_rests_on_it() {
    let dir = folder(|summary| {
        for cell in &mut summary.cells {
            (cell.quorum, cell.survives, cell.availability, cell.ideal_ms) =
                (None, None, None, None);
            (cell.setup.election_timeout_ms, cell.setup.election_timeout_unknown) = (None, true);
            cell.clients.iter_mut().for_each(|site| site.ideal_ms = None);
            cell.copies.clear();
            cell.expectations = vec![Expectation::SurvivesNodes { at_least: 0 }];
        }
    });
    let answer = rebuild(dir.path(), 4);
    assert_says(&answer, "3 unknown unknown unknown");
    assert_says(&answer, "but what the server survives is unknown");
    let page = read(dir.path().join("report.html"));
    for claim in ["tolerates", "the ideal that", "over ideal", "Election timeout", "waits for one"]
    {
        assert!(!answer.contains(claim) && !unwrapped(&page).contains(claim), "{claim}");
    }
    assert!(!dir.path().join("plots/quorum.svg").exists());
}

#[test]
fn sentences_hold_for_writes_that_wait_for_no_replica_or_for_several_syncs() {
    let mut serial = summary();
    serial.cells.iter_mut().for_each(|cell| cell.plain_majority = false);
    assert!(!report::terminal(&serial).contains("every choice"));
    serial.cells.truncate(1);
    assert_says(&report::terminal(&serial), "a round trip of 20 ms and 1 ms for syncs.");

    let mut asynchronous = summary();
    asynchronous.cells.iter_mut().for_each(|cell| cell.quorum = Some(1));
    let write = measured(&mut asynchronous, 0).write.clone();
    measured(&mut asynchronous, 1).write = write;
    let answer = report::terminal(&asynchronous);
    assert_says(&answer, "N=3 and N=4 tie because their writes wait for no replica.");
    assert!(!answer.contains("one more copy"), "{answer}");
    asynchronous.cells.truncate(1);
    assert_says(&report::terminal(&asynchronous), "The leader waits for no replica.");
}

#[test]
fn losses_that_break_no_guarantee_are_results_even_if_the_host_was_busy() {
    let mut summary = summary();
    let setup = &mut summary.cells[0].setup;
    (setup.guarantees_linearizability, setup.guarantee) = (false, Some(Promise::Nothing));
    let lossy = measured(&mut summary, 0);
    (lossy.lost_writes, lossy.stale_reads, lossy.trusted) = (178, 1, false);
    let answer = report::terminal(&summary);
    assert_says(&answer, "N=3: Guarantee: nothing. N=4: Guarantee: linearizable.");
    assert_says(&answer, "found 178 acknowledged writes lost and clients saw 1 stale read.");
}

#[test]
fn trials_that_a_budget_left_out_are_counted() {
    let mut summary = summary();
    summary.cells.truncate(1);
    let failover = measured(&mut summary, 0).failover.as_mut().unwrap();
    failover.trials = 7;
    failover.budget_spent = Some(BudgetSpent { budget_ms: 180e3, trials_asked: 100 });
    let answer = report::terminal(&summary);
    assert_says(&answer, "7 of 100 failover trials ran within the budget of 180 s");
    assert_says(&answer, "The time budget allowed 7 trials.");
    assert_eq!(report::exit(&summary), Exit::Done);
}

/// Simulates a profile given as text, and returns its folder and what it prints.
#[track_caller]
fn simulate_text(profile: &str, status: i32) -> (TempDir, String) {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("test.yaml"), profile).unwrap();
    let arguments = ["run", "test.yaml", "--engine", "sim", "--out", "out"];
    let ended = quorumbox().current_dir(&dir).args(arguments).assert().code(status);
    (dir, String::from_utf8(ended.get_output().stdout.clone()).unwrap())
}

/// A write takes 2 ms at n1, and 102 ms from `far`.
const NEAR_AND_FAR: &str = "
regions: {near: [a, b, c], far: [a]}
network: {other: {rtt: 100ms}}
placements: {together: [near/a, near/b, near/c]}
workload: {rate: 200, duration: 2s}
";

#[test]
fn a_median_is_expected_of_the_figure_in_the_table() {
    let run = |clients, limit, status| {
        let more = format!("clients: {clients}\nexpect: {{write: {{p50: {limit}}}}}");
        simulate_text(&format!("{NEAR_AND_FAR}{more}"), status).1
    };
    assert_says(&run("{n1: 70%, far: 30%}", "10ms", 0), "The median write takes 2 ms.");
    assert_says(&run("{n1: 30%, far: 70%}", "80ms", 1), "at most 80 ms, but found 102 ms.");
    assert_says(&run("[far]", "101.99ms", 1), "at most 101.99 ms, but found 102 ms.");
}

#[test]
fn sites_count_by_their_part_of_the_writes() {
    let clients = "clients: {n1: {share: 50%}, far: {share: 50%, reads: 75%}}";
    let (_, answer) = simulate_text(&format!("{NEAR_AND_FAR}{clients}"), 0);
    assert_says(&answer, "1 node or a zone 22.0");
    assert_says(&answer, "within 0.01 ms of the ideal");
}

#[test]
fn a_long_sweep_is_told_once_and_like_keys_stay_apart() {
    let rates: Vec<_> = (100..125).map(|rate| rate.to_string()).collect();
    let profile = format!(
        "regions: {{r: [a, b, c]}}\nsizes: 3\nworkload: {{duration: 1s}}
sweep: {{workload.rate: [{}], disk.fsync: [1ms], nodes.n2.fsync: [1ms, 2ms]}}",
        rates.join(", ")
    );
    let (dir, answer) = simulate_text(&profile, 0);
    assert_says(&answer, "rate nodes.n2.fsync N");
    assert_says(&answer, "Open loop of 100 to 124 operations a second for 1 s.");
    assert_says(&read(dir.path().join("out/plots/write-percentiles.svg")), "8 of 50 cells");
}

#[test]
fn stale_reads_are_drawn_for_each_cell() {
    let profile = "regions: {r: [a, b, c]}\nsizes: 3\nsystem: leaderless\nclients: [n1, n2]
workload: {rate: 2000, duration: 1s, reads: 50%, keys: 2}\nnetwork: {same_region: {rtt: 9ms}}
leaderless: {r: 1}\nsweep: {leaderless.w: [1, 3]}";
    let (dir, _) = simulate_text(profile, 0);
    let chart = read(dir.path().join("out/plots/stale-reads.svg"));
    assert_says(&chart, "of reads are stale (w=1)");
    assert_says(&chart, " 0% · 0 of");
}

#[test]
fn a_run_that_finished_no_cell_still_has_a_report() {
    let dir = folder(|summary| {
        summary.cells.clear();
        summary.run.as_mut().unwrap().unfinished.push("raft-n3".into());
    });
    assert_says(&rebuild(dir.path(), 3), "UNFINISHED: The run ended before raft-n3.");
}

fn with_hostile_names() -> TempDir {
    folder(|summary| {
        summary.profile = HOSTILE.into();
        summary.cells[0].name.case = Some(HOSTILE.into());
        summary.cells[1].name.case = Some("long".repeat(60));
        summary.cells[1].nodes[0] = HOSTILE.into();
    })
}

#[test]
fn names_stay_text_everywhere() {
    let dir = with_hostile_names();
    let answer = rebuild(dir.path(), 0);
    assert!(!answer.contains('\u{1b}'));
    assert!(answer.lines().all(|line| line.chars().count() <= 100), "{answer}");
    for file in ["report.html", "report.md", "plots/write-latency.svg"] {
        let text = read(dir.path().join(file));
        assert!(text.contains("alert(1)") && !text.contains("<script>"), "{file}");
        assert!(file == "report.html" || !text.contains('\u{1b}'), "{file}");
    }
    let mut csv = csv::Reader::from_path(dir.path().join("summary.csv")).unwrap();
    let column = csv.headers().unwrap().iter().position(|name| name == "case").unwrap();
    assert_eq!(csv.records().next().unwrap().unwrap()[column], format!("'{HOSTILE}"));
}

#[test]
fn a_newer_or_damaged_folder_is_refused_with_the_reason() {
    let refusal = |pointer: &str, value: Value| {
        let dir = folder(|_| {});
        let mut json: Value = serde_json::from_str(&read(dir.path().join("summary.json"))).unwrap();
        *json.pointer_mut(pointer).unwrap() = value;
        fs::write(dir.path().join("summary.json"), json.to_string()).unwrap();
        rebuild(dir.path(), 2)
    };
    assert_says(&refusal("/format", 3.into()), "it is in format 3");
    assert_says(&refusal("/cells/1/write/count", "many".into()), "cells[1]: write.count");
    assert_says(&refusal("/cells/0/dir", "../other".into()), "is not the name of a folder in it");
    assert_says(&refusal("/cells/0/dir", "gone".into()), "latency.hlog\" is missing");
}

#[test]
fn a_link_out_of_the_folder_is_not_followed() {
    let (dir, other) = (folder(|_| {}), folder(|_| {}));
    std::os::unix::fs::symlink(other.path(), dir.path().join("plots")).unwrap();
    assert_says(&rebuild(dir.path(), 2), "is a link");
    fs::remove_file(dir.path().join("profile.yaml")).unwrap();
    std::os::unix::fs::symlink(other.path().join("profile.yaml"), dir.path().join("profile.yaml"))
        .unwrap();
    assert_says(&rebuild(dir.path(), 2), "is not a file inside it");
}

#[test]
fn a_comparison_pairs_cells_and_leaves_the_runs_alone() {
    let before = folder(|_| {});
    let after = folder(|summary| {
        summary.profile = "after".into();
        summary.run.as_mut().unwrap().seed = 7;
        measured(summary, 0).write = measured(summary, 1).write.clone();
    });
    let [slower, own] =
        ["raft-n4", "raft-n3"].map(|dir| after.path().join(dir).join("latency.hlog"));
    fs::copy(slower, own).unwrap();
    let elsewhere = TempDir::new().unwrap();
    let compare = |out: &Path| {
        quorumbox()
            .arg("report")
            .args([before.path(), after.path()])
            .arg("--json")
            .arg("--out")
            .arg(out)
            .assert()
    };
    compare(before.path()).code(2);
    let json: Value =
        serde_json::from_slice(&compare(elsewhere.path()).success().get_output().stdout).unwrap();
    assert_eq!(json["setup"], serde_json::json!({"seed": ["1", "7"]}));
    let clear: Vec<_> =
        json["differences"].as_array().unwrap().iter().filter(|d| d["clear"] == true).collect();
    assert_eq!(clear.len(), 2, "the median and the p99");
    assert_eq!(clear[0]["cell"], "N=3");
    assert!((clear[0]["difference"]["ms"].as_f64().unwrap() - 50.0).abs() < 0.05);
    assert_says(&read(elsewhere.path().join("report.md")), "N=3: the median write of after is");
    assert!(!before.path().join("report.html").exists());
}

#[test]
fn the_luck_of_a_seed_with_lost_packets_is_no_clear_difference() {
    let dir = TempDir::new().unwrap();
    let profile = "
        regions: {east: [a, b], west: [a, b], europe: [a, b]}
        network:
          links:
            - {between: [east, west], rtt: 62ms, loss: 0.1%}
            - {between: [east, europe], rtt: 68ms}
            - {between: [west, europe], rtt: 125ms}
        sizes: [3]";
    fs::write(dir.path().join("lossy.yaml"), profile).unwrap();
    let succeed = |arguments: &str| {
        let ended = quorumbox().current_dir(&dir).args(arguments.split(' ')).assert().success();
        String::from_utf8(ended.get_output().stdout.clone()).unwrap()
    };
    for seed in [2, 5, 7] {
        succeed(&format!("run lossy.yaml --engine sim --seed {seed} --out s{seed}"));
    }
    assert_says(&succeed("report s2 s5 s7"), "None of the 4 paired figures differs clearly.");
}

#[test]
fn what_could_not_be_checked_is_inconclusive() {
    let mut unread = summary();
    measured(&mut unread, 0).unchecked.push("No key was read back.".into());
    assert_says(&report::terminal(&unread), "INCONCLUSIVE: N=3: No key was read back.");
    assert_eq!(report::exit(&unread), Exit::Inconclusive);

    let mut unwritten = summary();
    unwritten.cells[0].expectations = vec![Expectation::LongestOutage { at_most_ms: 0.0 }];
    measured(&mut unwritten, 0).write = None;
    assert_says(&report::terminal(&unwritten), "Expectations: 1 inconclusive.");
    assert_eq!(report::exit(&unwritten), Exit::Inconclusive);
}

#[test]
fn an_election_on_healing_is_told_as_such() {
    let dir = TempDir::new().unwrap();
    assert_says(&simulate(dir.path(), "rejoin"), "after it had healed, with 1 new leader.");
}

#[test]
fn an_incident_says_who_stopped_writing() {
    let dir = TempDir::new().unwrap();
    let answer = simulate(dir.path(), "two-datacenters");
    assert_says(&answer, "Only 2+2+1 could write during every fault.");
    assert_says(&answer, "lose-west, 2+2: On “kill west”, writes stopped for the whole");
    assert_says(
        &answer,
        "lose-west, 3+2: On “kill west”, writes went on as before, with no new leader.",
    );
    assert_says(&read(dir.path().join("plots/timeline.svg")), "kill east");
}

/// Frames the page at the widths of a phone and a desktop, and lists whatever sticks out of the
/// page or a chart, and any labels that overlap.
const INSPECTOR: &str = include_str!("report-inspector.html");

#[test]
fn nothing_is_clipped_or_overlaps_in_a_browser() {
    if Command::new("chromium").arg("--version").output().is_err() {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "CI needs chromium on PATH");
        // Straight to the stream, which the test harness does not capture.
        let notice = b"skipped: the report's browser test needs chromium on PATH\n";
        return std::io::Write::write_all(&mut std::io::stderr(), notice).unwrap();
    }
    let (incident, hostile, scratch) =
        (TempDir::new().unwrap(), with_hostile_names(), TempDir::new().unwrap());
    simulate(incident.path(), "stale-leader");
    rebuild(hostile.path(), 0);
    let pages = [&incident, &hostile].map(|dir| read(dir.path().join("report.html")));
    let pages = serde_json::to_string(&pages).unwrap().replace('<', "\\u003c");
    let inspector = scratch.path().join("inspector.html");
    fs::write(&inspector, INSPECTOR.replace("\"PAGES\"", &pages)).unwrap();

    let mut chromium = assert_cmd::Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--dump-dom"]);
    chromium.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
    chromium
        .arg(format!("--user-data-dir={}", scratch.path().join("browser").display()))
        .arg(inspector);
    let output = chromium.timeout(std::time::Duration::from_secs(120)).output().unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let findings = dom.split(['\u{2983}', '\u{2984}']).nth(1);
    assert_eq!(findings, Some("4 pages inspected"), "{}", String::from_utf8_lossy(&output.stderr));
}
