//! A system that no crate knows of gets every command from one registry entry.

mod protocol;
mod system;

use std::fs;
use std::path::Path;
use std::process::{ExitCode, Output};

use libtest_mimic::{Arguments, Trial};
use quorumbox_systems::SystemKind;
use serde_json::{Value, json};

/// While it is set, this program is quorumbox. The nodes inherit it.
const BE_QUORUMBOX: &str = "TOY_TEST_IS_QUORUMBOX";
const PROFILE: &str = "
regions: [a, b, c]
network: {same_zone: {rtt: 0ms}, other: {rtt: 50ms}, links: [{between: [a, b], rtt: 20ms}]}
disk: {fsync: 2ms}
system: [raft, toy]
workload: {rate: 100, duration: 2s, reads: 30%, deletes: 10%, keys: 5}
";

fn main() -> ExitCode {
    if std::env::var_os(BE_QUORUMBOX).is_some() {
        quorumbox_systems::register(&[SystemKind::built_in::<system::Toy>()]);
        return quorumbox::cli::main();
    }
    let tests: [(_, fn(&Path)); 4] = [
        ("predict_follows_its_quorum", predict_follows_its_quorum),
        ("its_settings_and_features_are_checked", its_settings_and_features_are_checked),
        ("it_is_simulated_and_reported", it_is_simulated_and_reported),
        ("it_runs_as_processes", it_runs_as_processes),
    ];
    let trials = tests.map(|(name, test)| {
        Trial::test(name, move || {
            let folder = tempfile::tempdir()?;
            fs::write(folder.path().join("toy.yaml"), PROFILE)?;
            test(folder.path());
            Ok(())
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit_code()
}

fn quorumbox(folder: &Path, arguments: &str) -> Output {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.env(BE_QUORUMBOX, "1").current_dir(folder).args(arguments.split(' ')).output().unwrap()
}

fn answer(folder: &Path, arguments: &str) -> Value {
    let output = quorumbox(folder, arguments);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn predict_follows_its_quorum(folder: &Path) {
    let figures = |more| {
        let toy =
            &answer(folder, &format!("predict toy.yaml --json --system toy{more}"))["cells"][0];
        json!([toy["quorum"], toy["ideal_ms"], toy["survives"]["nodes"], toy["survives"]["region"]])
    };
    assert_eq!(figures(""), json!([3, 52.0, 0, false]));
    assert_eq!(figures(" --set toy.copies=2"), json!([2, 22.0, 1, true]));
}

fn its_settings_and_features_are_checked(folder: &Path) {
    assert!(answer(folder, "schema")["properties"]["toy"].is_object());
    for (setting, cause) in [
        ("toy.copies=4", "toy.copies: out of range"),
        ("toy.copis=2", "did you mean `copies`?"),
        ("workload.cas=10%", "which toy lacks"),
    ] {
        let output = quorumbox(folder, &format!("predict toy.yaml --set {setting}"));
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

fn it_is_simulated_and_reported(folder: &Path) {
    assert!(quorumbox(folder, "run toy.yaml --engine sim --out out").status.success());
    let report = fs::read_to_string(folder.join("out/report.md")).unwrap();
    assert!(report.contains("52 ms on toy"), "{report}");
    let again = answer(folder, "run out/profile.yaml --engine sim --json --out again");
    let toy = &again["cells"][1];
    assert_eq!(toy["verdict"], "linearizable");
    assert!((toy["write"]["p50_ms"].as_f64().unwrap() - 52.0).abs() < 0.01, "{toy}");
}

fn it_runs_as_processes(folder: &Path) {
    let run =
        answer(folder, "run toy.yaml --system toy --engine relay --attempts 1 --json --out out");
    let toy = &run["cells"][0];
    assert_eq!(toy["verdict"], "linearizable");
    assert!(toy["write"]["p50_ms"].as_f64().unwrap() >= 52.0, "{toy}");
    assert!(folder.join("out/toy-n3/n3.log").exists() && folder.join("out/report.html").exists());
}
