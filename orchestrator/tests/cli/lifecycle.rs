//! Runs that are interrupted, killed, or in each other's way.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::outcome::{LIVE_ENGINES, Outcome, assert_sound, prepare, run};
use crate::sandbox::{Sandbox, eventually};

const SHORT: &str =
    "regions: [dc]\nsizes: [3]\nworkload: {rate: 100, duration: 0.3s, warmup: 0.1s}\n";
const LONG: [&str; 2] = ["--set", "workload.duration=100s"];

fn start(profile: &str, arguments: &[&str]) -> (Sandbox, Child) {
    let (home, mut command) = prepare(profile, arguments);
    (home, command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

fn signal_to(process: u32, signal: Signal) {
    kill(Pid::from_raw(process.cast_signed()), signal).unwrap();
}

/// Waits for a node whose `file` under `/proc` has these words, and returns its process id.
fn node_with(home: &Sandbox, file: &str, words: &str) -> u32 {
    let has_them =
        |node: &PathBuf| fs::read_to_string(node.join(file)).is_ok_and(|text| text.contains(words));
    let mut found = None;
    eventually(words, || {
        found = home.nodes().into_iter().find(has_them);
        found.is_some()
    });
    found.unwrap().file_name().unwrap().to_str().unwrap().parse().unwrap()
}

#[test]
fn ctrl_c_and_sigterm_keep_the_finished_cells_and_nothing_else() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let (home, run) = start(
            &format!("{SHORT}cases: {{short: {{}}, long: {{workload.duration: 100s}}}}"),
            &[],
        );
        eventually("a cell is finished", || home.path("out/summary.json").exists());
        signal_to(run.id(), signal);

        let outcome = Outcome::read(home, run.wait_with_output().unwrap());
        assert_eq!(outcome.output.status.code(), Some(3));
        assert!(String::from_utf8_lossy(&outcome.output.stderr).contains("1 of 2 cells"));
        assert_sound(outcome.case("short"));
        assert_eq!(outcome.summary["unfinished"].as_array().unwrap().len(), 1);
        assert!(outcome.home.survivors().is_empty());
        let files = fs::read_dir(outcome.home.path("out")).unwrap();
        let names: Vec<_> =
            files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        assert!(
            names.contains(&"report.html".to_owned())
                && !names.iter().any(|name| name.starts_with('.')),
            "{names:?}"
        );
    }
}

#[test]
fn no_node_outlives_a_run_that_is_killed_even_if_it_is_paused() {
    for engine in LIVE_ENGINES {
        let (home, mut run) = start(
            &format!("{SHORT}faults: [{{at: 0s, pause: n3}}]"),
            &[&LONG[..], &["--engine", engine]].concat(),
        );
        node_with(&home, "status", "T (stopped)");
        run.kill().unwrap();
        run.wait().unwrap();
        eventually("the nodes are gone", || home.survivors().is_empty());
    }
}

#[test]
fn a_node_that_dies_unasked_fails_the_run_with_its_log() {
    let (home, run) = start(SHORT, &LONG);
    signal_to(node_with(&home, "fd/2", "is leader"), Signal::SIGKILL);
    let output = run.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(3), "{said}");
    assert!(said.contains("died unasked") && said.contains("is leader in term"), "{said}");
    assert!(home.survivors().is_empty());
}

#[test]
fn runs_at_once_do_not_collide() {
    let runs: Vec<_> =
        LIVE_ENGINES.repeat(2).iter().map(|engine| start(SHORT, &["--engine", engine])).collect();
    for (home, run) in runs {
        assert_sound(&Outcome::read(home, run.wait_with_output().unwrap()).finished().cells()[0]);
    }
}

#[test]
fn a_result_is_never_overwritten() {
    let first = run(SHORT, &["--engine", "sim"]);
    let summary = || fs::read(first.home.path("out/summary.json")).unwrap();
    let before = summary();
    first.home.fail("run p.yaml --out out --engine sim --seed 2", 2, "never overwritten");
    assert_eq!(summary(), before);
}
