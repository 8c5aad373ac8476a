//! `run` with any server and its adapter.

use serde_json::json;

use crate::sandbox::{Sandbox, eventually, measure};

pub(crate) fn mocked() -> Option<Sandbox> {
    let sandbox = Sandbox::with(&["python3"])?;
    sandbox.write("mock.py", include_str!("mock_adapter.py"));
    Some(sandbox)
}

/// The mock keeps the data itself, so its server has nothing to do.
fn with_mock(flaw: &str, arguments: &str) -> String {
    format!(
        "run p.yaml --json --sizes 2 --set leader=n2 --set workload.duration=200ms {arguments}
         --client 'python3 mock.py {flaw}' -- sleep 120"
    )
}

#[test]
fn a_bare_command_declares_nothing_and_runs_where_it_was_typed() {
    let Some(sandbox) = mocked() else { return };
    sandbox.write("server.sh", "exec sleep 120");
    let line = "run p.yaml --json --set leader=n2 --set workload.duration=200ms --attempts 1
        --set 'failover={trials: 1, give_up_after: 200ms}'
        --client 'python3 mock.py none' -- sh server.sh {name}";
    let cell = measure(&mut sandbox.command(line));
    for figure in [
        "quorum",
        "survives",
        "availability",
        "ideal_ms",
        "capacity",
        "setup/guarantee",
        "setup/election_timeout_ms",
        "setup/heartbeat_ms",
        "clients/0/ideal_ms",
    ] {
        assert_eq!(cell.pointer(&format!("/{figure}")), Some(&json!(null)), "{figure}");
    }
    assert_eq!((&cell["copies"], &cell["failover"]["trials"]), (&json!([]), &json!(1)));
    assert_eq!(cell["server"]["flags"], json!(["sh server.sh {name}"]));
}

#[test]
fn a_sound_store_passes_and_one_that_loses_writes_does_not() {
    let Some(sandbox) = mocked() else { return };
    let mix = "--set workload.reads=30% --set workload.cas=30% --set workload.deletes=10%";
    for (flaw, verdict) in [("none", "linearizable"), ("forgetful", "not-linearizable")] {
        assert_eq!(measure(&mut sandbox.command(&with_mock(flaw, mix)))["verdict"], verdict);
    }
}

#[test]
fn an_unanswered_write_is_unknown_and_is_not_sent_again() {
    let Some(sandbox) = mocked() else { return };
    let patience =
        "--out out --set 'client={deadline: 500ms, attempt_timeout: 100ms, retry: true}'";
    let cell = measure(&mut sandbox.command(&with_mock("mute", patience)));
    assert_eq!((&cell["write"]["count"], &cell["verdict"]), (&json!(0), &json!("linearizable")));
    let history = std::fs::read_to_string(sandbox.path("out/external-n2/history.jsonl")).unwrap();
    assert!(history.contains(r#""outcome":"unknown""#));
}

#[test]
fn an_adapter_that_misbehaves_ends_the_run() {
    let Some(sandbox) = mocked() else { return };
    for (flaw, arguments, words) in [
        ("crash", "", "out of cheese"),
        ("rubbish", "", "printed `hello`"),
        ("twice", "", "a second reply"),
        ("valueless", "--set workload.reads=50%", "lacks `value`"),
        ("none", "--set leader=n1", "--set leader=any"),
    ] {
        sandbox.fail(&with_mock(flaw, arguments), 3, words);
    }
    eventually("no process is left", || sandbox.survivors().is_empty());
}

#[test]
fn a_wrong_command_line_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.fail("run p.yaml -- sleep 1", 2, "--client ADAPTER");
    sandbox.fail("run p.yaml --client cat -- sleep {adress}", 2, "unknown placeholder {adress}");
    sandbox.fail("run p.yaml --server r.yaml -- sleep 1", 2, "cannot be used with");
    sandbox.fail("run p.yaml --set system=external", 2, "a profile cannot name its server");
}
