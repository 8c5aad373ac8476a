//! `plan`.

use std::fs;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::profile::{printed, printed_json, refusal};
use crate::quorumbox;

fn plan(dir: &TempDir, arguments: &str) -> assert_cmd::Command {
    let mut command = quorumbox();
    command.current_dir(dir).arg("plan").args(arguments.split(' '));
    command
}

#[test]
fn the_best_is_saved_as_a_profile_that_predicts_the_same_and_is_never_overwritten() {
    let dir = tempdir().unwrap();
    let arguments =
        "--cloud aws --clients us-east-1=70,eu-west-1=30 --survive region --sizes 3,5 --out best";
    let best = &printed_json(&mut plan(&dir, arguments))["placements"][0];
    // 0.7 × 1 + 0.3 × 66.65 to the leader, 12.8 to Ohio, and a sync.
    assert_eq!([&best["leader"], &best["write_ms"]], [&json!("us-east-1"), &json!(34.495)]);
    assert_eq!(best["regions"].as_array().unwrap().len(), 3);
    let predicted =
        printed_json(quorumbox().current_dir(&dir).args(["predict", "best/profile.yaml"]));
    assert_eq!(predicted["cells"][0]["ideal_ms"], best["write_ms"]);
    assert!(dir.path().join("best/trade-off.svg").exists());
    assert!(refusal(&mut plan(&dir, arguments)).contains("never overwritten"));
}

#[test]
fn a_limit_that_nothing_keeps_shows_the_nearest_and_who_misses() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("rtt.csv"), ",a,b,c\na,,10,50\nb,,,70\n").unwrap();
    let arguments = "--matrix rtt.csv --clients a,b --sizes 3 --max-write";
    let missed = plan(&dir, arguments).arg("140ms").assert().code(1);
    let text = String::from_utf8_lossy(&missed.get_output().stdout);
    assert!(
        text.contains("a write from b takes 141 ms, with a lost and c leading")
            && !text.contains("from a"),
        "{text}"
    );
    assert!(printed(plan(&dir, arguments).arg("141ms")).contains("Best: "));
}

#[test]
fn the_saved_profile_has_nodes_only_where_the_plan_put_them() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("rtt.csv"), ",a,b,c\na,,10,50\nb,,,70\n").unwrap();
    // One region takes no figure from its table, and the clients' region takes no node.
    for (out, arguments, ideal_ms, sources) in [
        ("cloud", "--cloud aws --regions us-east-1 --clients us-east-1", 3.0, 0),
        ("near", "--matrix rtt.csv --regions a --clients a", 3.0, 0),
        ("far", "--matrix rtt.csv --regions a --clients c", 52.0, 1),
    ] {
        printed(&mut plan(&dir, &format!("{arguments} --survive zone --out {out}")));
        let profile = format!("{out}/profile.yaml");
        let predicted = printed_json(quorumbox().current_dir(&dir).args(["predict", &profile]));
        assert_eq!(predicted["cells"][0]["ideal_ms"], ideal_ms, "{out}");
        assert_eq!(predicted["sources"].as_array().map_or(0, Vec::len), sources, "{out}");
    }
}

#[test]
fn zones_are_never_taken_for_regions() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("rtt.csv"), ",e/a,e/b,e/c\ne/a,,1,2\ne/b,,,3\n").unwrap();
    let error = refusal(&mut plan(&dir, "--matrix rtt.csv --clients e/a"));
    assert!(error.contains("`e/a` is a zone, and plan chooses among regions"), "{error}");
}

#[test]
fn an_impossible_demand_is_explained() {
    let dir = tempdir().unwrap();
    for (arguments, words) in [
        ("us-east-1 --regions us-east-1,eu-west-1", "takes three regions, not 2"),
        ("us-east-1 --sizes 2", "fewer than 3 nodes"),
        ("us-east-1 --sizes 31", "past the limit"),
        ("us-east1", "did you mean `us-east-1`?"),
        ("us-east-1=70,eu-west-1", "give every region a share"),
        ("us-east-1=70%,eu-west-1=20%", "add up to 90%"),
    ] {
        let error = refusal(&mut plan(&dir, &format!("--cloud aws --clients {arguments}")));
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn run_measures_the_best_few_under_their_leaders() {
    let dir = tempdir().unwrap();
    let summary = printed_json(&mut plan(
        &dir,
        "--cloud aws --clients us-east-1,eu-west-1 --run --engine sim --out out",
    ));
    let advice: Value =
        serde_json::from_slice(&fs::read(dir.path().join("out/plan.json")).unwrap()).unwrap();
    // The second and the fourth are larger twins of the first and the third.
    for (index, rank) in [0, 2, 4].into_iter().enumerate() {
        let cell = &summary["cells"][index];
        assert_eq!(cell["ideal_ms"], advice["placements"][rank]["write_ms"]);
        assert!(cell["write"]["count"].as_u64().unwrap() > 0);
    }
    let report = fs::read_to_string(dir.path().join("out/run/report.md")).unwrap();
    assert_eq!(summary["cells"][0]["placement"], "eu-west-1 (leader) + eu-west-2 + eu-west-3");
    assert!(report.contains("The mean write") && report.contains("| 45.6 | 45.6 |"), "{report}");
}

#[test]
fn every_placement_on_the_chart_has_its_rank_beside_it() {
    for clients in ["us-east-1,eu-west-1", "eu-central-1", "us-west-2,ap-northeast-1,sa-east-1"] {
        let dir = tempdir().unwrap();
        printed(&mut plan(&dir, &format!("--cloud aws --clients {clients} --out out")));
        let chart = fs::read_to_string(dir.path().join("out/trade-off.svg")).unwrap();
        let labels = chart.lines().filter(|line| line.starts_with('#') && !line.contains("N="));
        assert_eq!(labels.flat_map(|label| label.split(", ")).count(), 10, "{clients}");
    }
}
