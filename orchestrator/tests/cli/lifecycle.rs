//! Runs that are interrupted, killed, or in each other's way.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::outcome::{LIVE_ENGINES, Outcome, assert_sound, prepare, run};

const SHORT: &str =
    "regions: [dc]\nsizes: [3]\nworkload: {rate: 100, duration: 0.3s, warmup: 0.1s}\n";
const LONG: [&str; 2] = ["--set", "workload.duration=100s"];

fn start(profile: &str, arguments: &[&str]) -> (TempDir, Child) {
    let (home, mut command) = prepare(profile, arguments);
    (home, command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
}

pub(crate) fn wait_for<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let give_up = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = condition() {
            return found;
        }
        assert!(Instant::now() < give_up, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The node processes whose working folder is `home`.
fn nodes_in(home: &Path) -> Vec<Pid> {
    let node = |entry: fs::DirEntry| {
        let is_node = fs::read_to_string(entry.path().join("cmdline")).ok()?.split('\0').nth(1)
            == Some("node");
        let is_ours = fs::read_link(entry.path().join("cwd")).ok()? == home;
        entry.file_name().to_str()?.parse().ok().filter(|_| is_node && is_ours).map(Pid::from_raw)
    };
    fs::read_dir("/proc").unwrap().filter_map(|entry| node(entry.ok()?)).collect()
}

fn three_nodes(home: &Path) -> Vec<Pid> {
    wait_for("three nodes", || Some(nodes_in(home)).filter(|nodes| nodes.len() == 3))
}

#[test]
fn ctrl_c_and_sigterm_keep_the_finished_cells_and_nothing_else() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let (home, run) = start(
            &format!("{SHORT}cases: {{short: {{}}, long: {{workload.duration: 100s}}}}"),
            &[],
        );
        wait_for("the first cell", || home.path().join("out/summary.json").exists().then_some(()));
        kill(Pid::from_raw(run.id().cast_signed()), signal).unwrap();

        let outcome = Outcome::read(home, run.wait_with_output().unwrap());
        assert_eq!(outcome.output.status.code(), Some(3));
        assert!(String::from_utf8_lossy(&outcome.output.stderr).contains("1 of 2 cells"));
        assert_sound(outcome.case("short"));
        assert_eq!(outcome.summary["unfinished"].as_array().unwrap().len(), 1);
        assert_eq!(nodes_in(outcome.home.path()), []);
        let files = fs::read_dir(outcome.home.path().join("out")).unwrap();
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
        let is_stopped = |node: &Pid| {
            fs::read_to_string(format!("/proc/{node}/status")).unwrap().contains("T (stopped)")
        };
        wait_for("a paused node", || three_nodes(home.path()).into_iter().find(is_stopped));
        run.kill().unwrap();
        run.wait().unwrap();
        wait_for("the nodes to die", || nodes_in(home.path()).is_empty().then_some(()));
    }
}

#[test]
fn a_node_that_dies_unasked_fails_the_run_with_its_log() {
    let (home, run) = start(SHORT, &LONG);
    let log_of = |node: &Pid| fs::read_to_string(format!("/proc/{node}/fd/2")).unwrap();
    let leader = wait_for("a leader", || {
        three_nodes(home.path()).into_iter().find(|node| log_of(node).contains("is leader"))
    });
    kill(leader, Signal::SIGKILL).unwrap();
    let output = run.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(3), "{said}");
    assert!(said.contains("died unasked") && said.contains("is leader in term"), "{said}");
    assert_eq!(nodes_in(home.path()), []);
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
    let summary = || fs::read(first.home.path().join("out/summary.json")).unwrap();
    let before = summary();
    let (_, mut again) = prepare(SHORT, &["--engine", "sim", "--seed", "2"]);
    assert_eq!(again.current_dir(first.home.path()).output().unwrap().status.code(), Some(2));
    assert_eq!(summary(), before);
}
