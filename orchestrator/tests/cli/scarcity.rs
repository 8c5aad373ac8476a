//! Runs that lack something: room on the disk, open files, a reader, or the capacity for their load.
#![cfg(target_os = "linux")]

use std::process::Output;

use crate::outcome::{LIVE_ENGINES, Outcome, assert_sound, number, run};
use crate::sandbox::{PROFILE, Sandbox, assert_failed};

const RUN: &str = "./quorumbox run p.yaml --attempts 1";

/// Runs on a disk of `kilobytes` that nothing else can see, and copies what is left to `out`.
fn run_on_small_disk(home: &Sandbox, kilobytes: u32, arguments: &str) -> Output {
    let script = format!(
        "mount -t tmpfs -o size={kilobytes}k small disk && {RUN} --out disk/out {arguments}
         status=$?; cp -a disk/out out; exit $status"
    );
    home.write("small.sh", &script);
    home.shell("mkdir -p disk; rm -rf out; exec unshare -rm sh small.sh").output().unwrap()
}

#[test]
fn a_disk_that_fills_under_a_cluster_is_named_and_the_finished_cell_is_interactive() {
    let cases = "cases: {small: {}, large: {workload.value_size: 16KB, workload.duration: 100s}}";
    for engine in LIVE_ENGINES {
        let Some(home) = Sandbox::with(&["unshare", "mount"]) else { return };
        home.write("p.yaml", &format!("{PROFILE}{cases}"));
        let output = run_on_small_disk(
            &home,
            1000,
            &format!("--engine {engine} --set network.other.rtt=2ms"),
        );
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(said.contains("disk is full") || said.contains("No space left"), "{said}");
        assert_failed(&output, 3, "1 of 2 cells");
        home.assert_cleared_up();
        assert!(home.path("out/report.html").exists());
        assert_sound(Outcome::read(home, output).case("small"));
    }
}

/// The steps are short enough to meet the history, each cell's files, the summary and the report.
#[test]
fn wherever_the_disk_fills_what_is_said_to_be_kept_can_be_reported() {
    let Some(home) = Sandbox::with(&["unshare", "mount"]) else { return };
    let mut counts = Vec::new();
    for kilobytes in (16..=136).step_by(20) {
        let output = run_on_small_disk(&home, kilobytes, "--engine sim --sizes 3,4");
        assert_failed(&output, 3, "No space left on device");
        home.assert_cleared_up();
        let summary = std::fs::read(home.path("out/summary.json")).unwrap_or_default();
        let summary: serde_json::Value = serde_json::from_slice(&summary).unwrap_or_default();
        let kept = summary["cells"].as_array().map_or(0, Vec::len);
        assert_failed(&output, 3, &format!("{kept} of 2 cells"));
        if kept > 0 {
            let report = home.command("report out").output().unwrap();
            assert_eq!(report.status.code(), Some(if kept == 2 { 0 } else { 3 }), "{report:?}");
            assert!(home.path("out/report.md").exists());
        }
        counts.push(kept);
    }
    assert!(counts.contains(&0) && counts.contains(&2), "{counts:?}");
}

#[test]
fn a_limit_on_file_size_is_an_error_like_a_full_disk() {
    let home = Sandbox::new();
    let script = format!("ulimit -f 8; exec {RUN} --engine sim --out out");
    assert_failed(&home.shell(&script).output().unwrap(), 3, "File too large");
    home.assert_cleared_up();
}

#[test]
fn a_folder_that_cannot_be_written_is_refused_before_the_run() {
    let home = Sandbox::new();
    let script = format!("mkdir -m 555 locked; exec {RUN} --out locked/out");
    assert_failed(&home.shell(&script).output().unwrap(), 3, "cannot write results to locked/out");
}

/// Left to themselves, the six clusters of trials would all run at once.
#[test]
fn a_run_names_the_open_files_that_it_needs_and_then_fits_in_them() {
    for engine in LIVE_ENGINES {
        let home = Sandbox::new();
        let with_limit = |files: &str| {
            let trials = "--set failover.trials=18";
            let script =
                format!("ulimit -n {files}; exec {RUN} --engine {engine} --out out {trials}");
            home.shell(&script).output().unwrap()
        };
        let refused = with_limit("32");
        assert_failed(&refused, 3, "the limit is 32: raise it (ulimit -n)");
        assert!(!home.path("out").exists());

        let said = String::from_utf8(refused.stderr).unwrap();
        let output = with_limit(said.split(' ').skip_while(|word| *word != "to").nth(1).unwrap());
        let outcome = Outcome::read(home, output).finished();
        assert_sound(&outcome.cells()[0]);
        assert_eq!(number(&outcome.cells()[0], "failover.outage.count"), 18.0);
    }
}

#[test]
fn closed_pipes_change_no_exit_status() {
    let home = Sandbox::new();
    for (line, status) in [
        ("run p.yaml --engine sim --out out", 0),
        ("report out --json", 0),
        ("check out/raft-n3/history.jsonl", 0),
        ("check absent.jsonl", 2),
        ("predict p.yaml", 0),
        ("predict absent", 2),
        ("profiles", 0),
        ("schema", 0),
        ("completions bash", 0),
        ("status", 2),
        ("--help", 0),
    ] {
        let closed = || std::io::pipe().unwrap().1;
        let ended = home.command(line).stdout(closed()).stderr(closed()).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{line}");
    }
    let full = home.shell("exec ./quorumbox profiles > /dev/full").output().unwrap();
    assert_failed(&full, 3, "cannot write to standard output");
}

/// With one entry for each 20 ms sync, Raft can serve at most 50 writes a second.
#[test]
fn a_rate_that_the_cluster_cannot_serve_shows_as_errors() {
    let profile = "
regions: [dc]
sizes: [3]
disk: {fsync: 20ms}
raft: {batching: false, pipelining: false}
client: {deadline: 300ms}
workload: {rate: 200, duration: 0.4s, warmup: 0s}";
    let outcome = run(profile, &[]);
    let cell = &outcome.cells()[0];
    assert_eq!(number(cell, "write.count") + number(cell, "write.errors"), 80.0);
    assert!(number(cell, "write.errors") >= 40.0, "{cell:#}");
    assert_eq!(cell["verdict"], "linearizable");
}
