//! `predict`, `profiles` and `schema`.

use std::fs;

use quorumbox::profile::{BUILT_INS, Overrides, load, load_text};
use serde_json::{Value, json};

use crate::{manual, quorumbox};

pub(crate) fn printed(command: &mut assert_cmd::Command) -> String {
    String::from_utf8(command.assert().success().get_output().stdout.clone()).unwrap()
}

pub(crate) fn printed_json(command: &mut assert_cmd::Command) -> Value {
    serde_json::from_str(&printed(command.arg("--json"))).unwrap()
}

pub(crate) fn refusal(command: &mut assert_cmd::Command) -> String {
    String::from_utf8(command.assert().code(2).stdout("").get_output().stderr.clone()).unwrap()
}

#[test]
fn a_prediction_has_the_summarys_shape_without_the_measured_fields() {
    let summary = printed_json(quorumbox().args([
        "predict",
        "3 Regions",
        "--sizes",
        "4,3",
        "--set",
        "disk.fsync=2ms",
    ]));
    let cell = &summary["cells"][1];
    assert_eq!(
        [&cell["dir"], &cell["quorum"], &cell["ideal_ms"]],
        [&json!("raft-n3"), &json!(2), &json!(63.0)]
    );
    assert_eq!(
        summary["cells"][0]["survives"],
        json!({"nodes": 1, "zone": true, "region": false, "fatal": ["east"]})
    );
    assert!(cell.get("write").is_none());
}

#[test]
fn a_printed_built_in_reads_the_same_however_it_is_saved() {
    assert!(printed(quorumbox().arg("profiles")).contains("even-vs-odd"));
    let text = format!(
        "\u{feff}{}",
        printed(quorumbox().args(["profiles", "3_regions"])).replace('\n', "\r\n")
    );
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("3-regions.yaml");
    for bytes in
        [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()]
    {
        fs::write(&file, bytes).unwrap();
        assert_eq!(
            printed(quorumbox().arg("predict").arg(&file)),
            printed(quorumbox().args(["predict", "3-regions"]))
        );
    }
}

#[test]
fn bad_input_exits_2_with_the_fix() {
    assert!(
        refusal(quorumbox().args(["predict", "3-region"])).contains("did you mean `3-regions`?")
    );
    assert!(
        refusal(quorumbox().args(["predict", "3-zones", "--sizes", "0"]))
            .contains("--sizes: sizes: a cluster of 0")
    );
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("big.yaml");
    fs::write(&file, "#".repeat(2 << 20)).unwrap();
    assert!(refusal(quorumbox().arg("predict").arg(&file)).contains("larger than the limit"));
}

#[test]
fn a_missed_expectation_exits_1() {
    let expect = ["predict", "3-zones", "--set"];
    quorumbox().args(expect).arg("expect.survives.zone=true").assert().success();
    quorumbox().args(expect).arg("expect.survives.region=true").assert().code(1);
}

#[test]
fn a_resolved_profile_carries_its_matrix() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("own.yaml");
    fs::write(&file, "regions: [a, b, c]\nnetwork: {matrix: rtt.csv}").unwrap();
    fs::write(dir.path().join("rtt.csv"), ";a;b;c\na;;10,5;20\nb;;;30\n").unwrap();
    let plan = load(file.to_str().unwrap(), &Overrides::default()).unwrap();
    fs::remove_file(dir.path().join("rtt.csv")).unwrap();
    assert!(
        refusal(quorumbox().arg("predict").arg(&file)).contains("network.matrix: there is no file")
    );
    fs::write(&file, plan.resolved_yaml).unwrap();
    assert_eq!(printed_json(quorumbox().arg("predict").arg(&file))["cells"][0]["ideal_ms"], 11.5);
}

#[test]
fn the_schema_accepts_real_profiles_and_refuses_mistakes() {
    let mut compiler = boon::Compiler::new();
    let schema = serde_json::from_str(&printed(quorumbox().arg("schema"))).unwrap();
    compiler.add_resource("urn:profile", schema).unwrap();
    let mut schemas = boon::Schemas::new();
    let schema = compiler.compile("urn:profile", &mut schemas).unwrap();
    let validate = |text: &str| {
        schemas
            .validate(&serde_yaml::from_str(text).unwrap(), schema)
            .map_err(|error| format!("{error:#}"))
    };
    let documented = manual::pages().into_iter().flat_map(|page| page.profiles());
    for text in BUILT_INS.iter().map(|built_in| built_in.text.to_owned()).chain(documented) {
        assert_eq!(validate(&text), Ok(()), "{text}");
        let resolved = load_text("test", &text, &Overrides::default()).unwrap().resolved_yaml;
        assert_eq!(validate(&resolved), Ok(()), "{resolved}");
    }
    for mistake in [
        "size: [3]",
        "disk: {fsync: 5}",
        "raft: {reads: fast}",
        "faults: [{kil: n1}]",
        "workload: {reads: 0.5}",
    ] {
        assert!(validate(mistake).is_err(), "{mistake}");
    }
}
