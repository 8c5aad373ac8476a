//! Runs that are interrupted, killed, or in each other's way.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::outcome::{LIVE_ENGINES, Outcome, assert_sound, prepare, run};
use crate::sandbox::{Sandbox, assert_failed, eventually};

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
fn a_signal_to_stop_keeps_the_finished_cells_and_nothing_else() {
    let profile = format!("{SHORT}cases: {{short: {{}}, long: {{workload.duration: 100s}}}}");
    for (signal, engine) in [("INT", "auto"), ("TERM", "relay"), ("HUP", "auto")] {
        let (home, run) = start(&profile, &["--engine", engine]);
        eventually("a cell is finished", || home.path("out/summary.json").exists());
        signal_to(run.id(), format!("SIG{signal}").parse().unwrap());
        // Under `nohup`, as the tests themselves may be, a hang-up is rightly ignored.
        if signal == "HUP" && quorumbox_netem::ignores_sighup() {
            signal_to(run.id(), Signal::SIGTERM);
        }

        let outcome = Outcome::read(home, run.wait_with_output().unwrap());
        assert_failed(&outcome.output, 3, "1 of 2 cells");
        assert_sound(outcome.case("short"));
        assert_eq!(outcome.summary["unfinished"].as_array().unwrap().len(), 1);
        assert!(outcome.home.path("out/report.html").exists());
        outcome.home.assert_cleared_up();
    }
}

#[test]
fn a_run_under_nohup_outlasts_a_hang_up() {
    let home = Sandbox::new();
    let mut shell = home.shell("exec nohup ./quorumbox run p.yaml --out out --attempts 1");
    let run = shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("it has begun", || home.path("out/profile.yaml").exists());
    signal_to(run.id(), Signal::SIGHUP);
    Outcome::read(home, run.wait_with_output().unwrap()).finished();
}

/// An answer that nobody reads stands in for a long check: neither looks at the first signal.
#[test]
fn a_second_ctrl_c_ends_a_run_whatever_it_is_doing() {
    let (_unread, mut full) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while full.write(&[0; 4096]).is_ok() {}
    full.set_nonblocking(false).unwrap();
    let (home, mut command) = prepare(SHORT, &["--engine", "sim"]);
    let mut run = command.stdout(OwnedFd::from(full)).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the cell is finished", || home.path("out/report.md").exists());
    eventually("it quits", || {
        signal_to(run.id(), Signal::SIGINT);
        run.try_wait().unwrap().is_some()
    });
    assert_failed(&run.wait_with_output().unwrap(), 3, "interrupted twice");
    home.assert_cleared_up();
}

#[test]
fn a_run_outlasts_the_replacement_of_its_binary() {
    let (home, run) = start(&format!("{SHORT}cases: {{first: {{}}, second: {{}}}}"), &[]);
    fs::remove_file(home.path("quorumbox")).unwrap();
    home.write("quorumbox", "half of a new build");
    assert_sound(Outcome::read(home, run.wait_with_output().unwrap()).finished().case("second"));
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
fn a_node_that_exits_unexpectedly_fails_the_run_with_its_log() {
    let (home, run) = start(SHORT, &LONG);
    signal_to(node_with(&home, "fd/2", "is leader"), Signal::SIGKILL);
    let output = run.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(3), "{said}");
    assert!(said.contains("exited unexpectedly") && said.contains("is leader in term"), "{said}");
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
