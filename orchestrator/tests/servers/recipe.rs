//! `--server`: recipes, what they declare, and the examples.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::adapter::mocked;
use crate::sandbox::{Sandbox, eventually, measure};

const RUN: &str = "run p.yaml --json --attempts 1 --set workload.duration=200ms";
/// The mock keeps the data itself, and says that n2 leads.
const MOCKED: &str = "--sizes 2 --set leader=n2 --server r.yaml";

/// Measures an example, from another folder than its own, with R = 10 ms and F = 20 ms.
fn example(name: &str, program: &str, arguments: &str) -> Option<Value> {
    let sandbox = Sandbox::with(&["python3", program])?;
    fs::create_dir(sandbox.path("examples")).unwrap();
    for file in [format!("examples/{name}.yaml"), format!("examples/{name}_adapter.py")] {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(&file);
        sandbox.write(&file, &fs::read_to_string(source).unwrap());
    }
    let cell = measure(&mut sandbox.command(&format!(
        "{RUN} --server examples/{name}.yaml --set disk.fsync=20ms --set workload.rate=40
         --set workload.duration=2s --set workload.reads=30% --set workload.deletes=10% {arguments}"
    )));
    eventually("no process is left", || sandbox.survivors().is_empty());
    assert_eq!((&cell["system"], &cell["verdict"]), (&json!(name), &json!("linearizable")));
    assert!(cell["read"]["count"].as_u64().unwrap() > 0);
    assert!(cell["server"]["version"].as_str().unwrap().contains('.'));
    Some(cell)
}

#[test]
fn a_nats_write_takes_a_round_trip() {
    let Some(cell) = example("nats", "nats-server", "--set leader=any") else { return };
    // The client is beside n1, and NATS is slow to hand leadership to a chosen node.
    let ideal_ms = if cell["leader"] == "n1" { 10.0 } else { 20.0 };
    assert_eq!(
        (&cell["ideal_ms"], &cell["setup"]["guarantee"]),
        (&json!(ideal_ms), &json!("nothing"))
    );
    assert!(cell["write"]["p50_ms"].as_f64().unwrap() >= ideal_ms);
    assert!(cell["remarks"].to_string().contains("replicas were not compared"));
}

#[test]
fn a_consul_write_takes_four_syncs_and_a_round_trip() {
    let Some(cell) = example("consul", "consul", "--set workload.cas=20%") else { return };
    assert_eq!((&cell["ideal_ms"], &cell["survives"]["nodes"]), (&json!(90.0), &json!(1)));
    assert_eq!(cell["setup"]["election_timeout_ms"], json!([1000.0, 2000.0]));
    assert!(cell["write"]["p50_ms"].as_f64().unwrap() >= 90.0, "{cell:#}");
}

#[test]
fn each_step_runs_in_its_turn_and_a_wipe_repeats_all_but_once() {
    let Some(sandbox) = mocked() else { return };
    sandbox.write("note.sh", r#"echo "$*" >> "$NOTES""#);
    sandbox.write("page.in", "{lines:{name}}\r\n");
    let recipe = r#"
name: Notes
version: echo notes 1.2.3
ports: gossip
env: {NOTES: "{recipe}/{name}.notes"}
files: {conf/own: "gossip={gossip_port}", all: {from: page.in}}
before: sh -c 'sh {recipe}/note.sh before $(cat all) $(grep -c "^gossip=[0-9]" conf/own)'
command: sh -c 'sh {recipe}/note.sh server; exec sleep 120'
beside: sh -c 'touch beside; exec sleep 120'
once:
  - grep -q server {recipe}/n1.notes
  - sh {recipe}/note.sh once
ready: sh -c 'test -e beside && tail -1 $NOTES | grep -qE "server|once" && sh {recipe}/note.sh ready'
adapter: python3 mock.py none
"#;
    sandbox.write("r.yaml", &format!("\u{feff}{}", recipe.replace('\n', "\r\n")));
    let wipe = "--set 'faults=[{at: 50ms, wipe: n1, for: 50ms}]'";
    let cell = measure(&mut sandbox.command(&format!("{RUN} {MOCKED} {wipe}")));
    assert_eq!((&cell["system"], &cell["server"]["version"]), (&json!("Notes"), &json!("1.2.3")));
    let notes = |node| fs::read_to_string(sandbox.path(&format!("{node}.notes"))).unwrap();
    let start = "before n1 n2 1\nserver\n";
    assert_eq!(notes("n1"), format!("{start}once\nready\n{start}ready\n"));
    assert_eq!(notes("n2"), format!("{start}ready\n"));
}

#[test]
fn a_node_that_is_never_ready_ends_the_run() {
    let Some(sandbox) = mocked() else { return };
    for step in ["once", "ready"] {
        let recipe =
            "name: x\ncommand: sleep 120\nadapter: python3 mock.py none\nstart_timeout: 1s";
        sandbox.write("r.yaml", &format!("{recipe}\n{step}: 'false'"));
        sandbox.fail(&format!("{RUN} {MOCKED}"), 3, &format!("`{step}` has not succeeded on n1"));
    }
    eventually("no process is left", || sandbox.survivors().is_empty());
}

#[test]
fn a_history_is_held_to_the_declared_guarantee() {
    let Some(sandbox) = mocked() else { return };
    let declare = |flaw: &str, guarantee: &str| {
        let recipe = format!("name: x\ncommand: sleep 120\nadapter: python3 mock.py {flaw}");
        sandbox.write("r.yaml", &format!("{recipe}\nguarantee: {guarantee}"));
    };
    let wipe = "--set 'faults=[{at: 50ms, wipe: n1, for: 50ms}]'";
    for (flaw, guarantee, faults, is_broken) in [
        ("none", "durable-writes", "", false),
        ("forgetful", "durable-writes", "", true),
        ("forgetful", "durable-writes", wipe, false),
        ("forgetful", "nothing", "", false),
    ] {
        declare(flaw, guarantee);
        let output = sandbox.command(&format!("{RUN} {MOCKED} {faults}")).output().unwrap();
        let cell = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["cells"][0];
        assert_eq!(output.status.code() == Some(1), is_broken, "{flaw}, {guarantee}: {cell:#}");
        assert_eq!(cell["lost_writes"] != 0, flaw == "forgetful");
    }
    declare("indexless", "durable-writes");
    sandbox.fail(&format!("{RUN} {MOCKED}"), 3, "lacks `applied`");
}

#[test]
fn a_prediction_has_what_the_quorum_gives_and_no_more() {
    let sandbox = Sandbox::new();
    // R is 10 ms, and F is 1 ms but for the leader's 3 ms.
    for (quorum, figures) in [
        ("majority", json!([2, 1, null])),
        ("{copies: majority, syncs: 1}", json!([2, 1, 11.0])),
        ("{copies: majority, syncs: 2, leader_syncs_first: yes}", json!([2, 1, 18.0])),
        ("{copies: 1, syncs: 5}", json!([1, null, 15.0])),
        ("{copies: 3, syncs: 0}", json!([3, null, 10.0])),
        ("null", json!([null, null, null])),
    ] {
        sandbox.write("r.yaml", &format!("name: x\ncommand: x\nquorum: {quorum}"));
        let line = "predict p.yaml --server r.yaml --set nodes.n1.fsync=3ms";
        let summary: Value =
            serde_json::from_str(&sandbox.succeed(&format!("{line} --json"))).unwrap();
        let cell = &summary["cells"][0];
        assert_eq!(json!([cell["quorum"], cell["survives"]["nodes"], cell["ideal_ms"]]), figures);
        let answer = sandbox.succeed(&format!("{line} --system raft"));
        assert_eq!(answer.contains("its ideal"), figures[2].is_null(), "{answer}");
    }
    let line = "predict p.yaml --server r.yaml --system raft,etcd --sizes 3,5";
    assert!(sandbox.succeed(line).contains("raft and etcd: Guarantee: linearizable."));
}

#[test]
fn a_mistake_is_refused_with_its_key() {
    let sandbox = Sandbox::new();
    for (line, words) in [
        ("comand: x", "comand: unknown key; did you mean `command`?"),
        ("command: y", "duplicate"),
        ("beside: [a, 'b {prot}']", "beside.1: in `{prot}`: unknown placeholder {prot}"),
        ("files: {a.conf: \"x\\ny {\"}", "files.a.conf: in `y {`"),
        ("files: {../a: x}", "files.../a: a file is written in its node's folder"),
        ("files: {a: {from: absent}}", "files.a.from: cannot be read"),
        ("once: \"a 'b\"", "once.0: it has an unclosed quote"),
        ("ports: [peer]", "ports: the name `peer` is taken"),
        ("quorum: {copies: 0}", "quorum.copies: write `majority`"),
        ("quorum: 4", "wait for 4 copies"),
        ("guarantee: strong", "guarantee: unknown value `strong`"),
        ("", "--client ADAPTER"),
    ] {
        sandbox.write("r.yaml", &format!("name: x\ncommand: x\n{line}"));
        sandbox.fail("run p.yaml --server r.yaml", 2, words);
    }
    sandbox.write("r.yaml", "{name: x, command: ./absent, adapter: cat, install: make all}");
    sandbox.fail("run p.yaml --server r.yaml", 3, "install it with `make all`");
    sandbox.write("r.yaml", "{name: etcd, command: etcd}");
    sandbox.fail("run p.yaml --server r.yaml", 2, "name: a built-in system has this name");
}
