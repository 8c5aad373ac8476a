//! Result folders of format 1. The fixture was written by the release that had that format: site c
//! is cut off for 2 s, from Raft and from a store whose reads need every replica.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::outcome::number;
use crate::quorumbox;

fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1-faults")
}

/// A folder whose `old` is a copy of the fixture.
fn copy() -> TempDir {
    let dir = TempDir::new().unwrap();
    let mut copy = std::process::Command::new("cp");
    assert!(copy.arg("-R").arg(fixture()).arg(dir.path().join("old")).status().unwrap().success());
    dir
}

#[track_caller]
fn print(dir: &TempDir, arguments: &str, status: i32) -> String {
    let ended = quorumbox().current_dir(dir).args(arguments.split(' ')).assert().code(status);
    let printed = String::from_utf8_lossy(&ended.get_output().stdout).into_owned();
    printed.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn cells(dir: &TempDir, status: i32) -> [Value; 2] {
    let mut summary: Value =
        serde_json::from_str(&print(dir, "report old --json", status)).unwrap();
    assert_eq!(summary["format"], 2);
    [0, 1].map(|cell| summary["cells"][cell].take())
}

#[test]
fn its_figures_get_todays_meanings_from_its_history() {
    let dir = copy();
    let [raft, leaderless] = cells(&dir, 1);
    assert!((2000.0..3000.0).contains(&number(&raft, "longest_outage_ms")));
    assert_eq!(raft["faults"][0]["clients"][1]["effect"], "stopped");
    assert!(raft["write"]["max_ms"].is_null());
    assert_eq!(raft["old_meanings"], json!(["failover_outage"]));
    assert_eq!(leaderless["survives"]["nodes"], 0);
    assert_eq!(leaderless["survives"]["region"], false);
    assert_eq!(leaderless["writes_survive_nodes"], 2);
    let stored = |folder: &Path| fs::read(folder.join("summary.json")).unwrap();
    assert!(stored(&dir.path().join("old")) == stored(&fixture()));
}

#[test]
fn every_stored_field_is_still_there() {
    fn assert_within(old: &Value, new: &Value, path: &str) {
        match old {
            Value::Object(fields) => fields.iter().for_each(|(key, value)| {
                let kept = new.get(key).unwrap_or_else(|| panic!("{path}.{key} is gone"));
                assert_within(value, kept, &format!("{path}.{key}"));
            }),
            Value::Array(items) if items.iter().all(Value::is_object) => {
                items.iter().enumerate().for_each(|(at, item)| assert_within(item, &new[at], path));
            }
            _ if ["count", "errors", "mean_ms", "what"].iter().any(|it| path.ends_with(it)) => {
                assert_eq!(old, new, "{path}");
            }
            _ => {}
        }
    }
    let stored = fs::read(fixture().join("summary.json")).unwrap();
    let stored: Value = serde_json::from_slice(&stored).unwrap();
    assert_within(&stored["cells"], &Value::from(cells(&copy(), 1).to_vec()), "cells");
}

#[test]
fn without_a_whole_history_what_it_cannot_tell_is_unknown() {
    let [whole, _] = cells(&copy(), 1);
    let dir = copy();
    let history = dir.path().join("old/raft-n3/history.jsonl");
    let lines = fs::read_to_string(&history).unwrap();
    fs::write(&history, lines.lines().take(50).collect::<Vec<_>>().join("\n")).unwrap();
    let [raft, _] = cells(&dir, 4);
    assert_eq!(raft["old_meanings"], json!(["longest_outage", "failover_outage"]));
    assert_eq!(raft["faults"][0]["clients"][1]["effect"], "unknown");
    assert_eq!(raft["write"]["p50_ms"], whole["write"]["p50_ms"]);
    assert!(number(&raft, "longest_outage_ms") > 1950.0);
    assert!(print(&dir, "report old", 4).contains("Stored in format 1, with no whole history"));
}

#[test]
fn a_comparison_sets_no_old_meaning_beside_a_new_one() {
    let dir = copy();
    let summary = dir.path().join("old/summary.json");
    let mut stored: Value = serde_json::from_slice(&fs::read(&summary).unwrap()).unwrap();
    stored["cells"][0]["failover"]["outage"]["p50_ms"] = 777.7.into();
    stored["cells"][0]["failover"]["outage"]["p50_interval_ms"] = json!([777.0, 778.0]);
    fs::write(summary, stored.to_string()).unwrap();
    assert!(print(&dir, "report old", 1).contains("777.7"));

    print(&dir, "run old/profile.yaml --engine sim --set failover.trials=20 --out new", 1);
    let told = print(&dir, "report old new --out both", 1);
    assert!(
        told.contains("That figure is left out here.") && told.contains("median write"),
        "{told}"
    );
    let page = fs::read_to_string(dir.path().join("both/report.html")).unwrap();
    assert!(
        !told.contains("777.7") && !page.contains("777.7") && !told.contains("median failover")
    );
}
