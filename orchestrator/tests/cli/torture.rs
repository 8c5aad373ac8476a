//! `quorumbox torture`, and the cases that it has found.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use quorumbox::torture::{Check, Scenario, draw, shrink};
use quorumbox_model::cell::{Action, Arrivals, Fault, Load, Place, Target};
use quorumbox_netem::LinkSpec;
use quorumbox_node::{NodeId, ReadMode, leaderless, raft};
use quorumbox_systems::leaderless::Leaderless;
use quorumbox_systems::raft::Raft;
use serde_json::Value;

use super::quorumbox;

const MS: Duration = Duration::from_millis(1);

/// The exit status and the JSON.
fn torture(folder: &Path, threads: u32, arguments: &str) -> (Option<i32>, Value) {
    let mut command = quorumbox();
    command.current_dir(folder).env("RAYON_NUM_THREADS", threads.to_string());
    let output = command.args(["torture", "--json"]).args(arguments.split(' ')).output().unwrap();
    let answer = serde_json::from_slice(&output.stdout);
    (output.status.code(), answer.unwrap_or_else(|_| panic!("{output:?}")))
}

/// Three Raft nodes with their usual settings, one client, a 60 ms round trip and no faults.
fn calm() -> Scenario {
    let mut scenarios = (1..).map(|seed| draw("raft".parse().unwrap(), seed));
    let mut scenario = scenarios
        .find(|it| it.cell.topology.nodes.len() == 3 && it.cell.topology.links.len() == 4)
        .unwrap();
    let cell = &mut scenario.cell;
    cell.voters = cell.topology.node_ids().collect();
    let usual = raft::Config::new(cell.voters.clone());
    scenario.system =
        Arc::new(Raft(raft::Config { election_timeout: MS * 300..MS * 600, ..usual }));
    cell.topology.links.iter_mut().for_each(|row| row.fill(LinkSpec::constant(MS * 30)));
    cell.faults.clear();
    scenario
}

fn with_raft(mut scenario: Scenario, change: impl FnOnce(&mut raft::Config)) -> Scenario {
    let mut config = scenario.system.downcast::<Raft>().0.clone();
    change(&mut config);
    scenario.cell.voters = config.voters.clone();
    Scenario { system: Arc::new(Raft(config)), ..scenario }
}

/// Every operation takes a round trip of its own.
fn slow() -> Scenario {
    with_raft(calm(), |raft| {
        (raft.batching, raft.pipelining, raft.reads) = (false, false, ReadMode::Log)
    })
}

fn three_replicas() -> leaderless::Config {
    let site = |id| leaderless::Member { id: NodeId(id), region: 0, zone: 0 };
    leaderless::Config::new([1, 2, 3].map(site).into())
}

fn fault(at_ms: u32, lasting_ms: u32, action: Action) -> Fault {
    Fault { at: MS * at_ms, lasting: Some(MS * lasting_ms), action }
}

/// Wiping every disk is outside Raft's fault model, so this fails with no bug to help it.
fn doomed() -> Scenario {
    let mut scenario = calm();
    let everyone = scenario.cell.topology.node_ids().map(Target::Node).collect();
    let pause = |at| fault(at, 100, Action::Pause(vec![Target::Node(NodeId(2))]));
    scenario.cell.faults = (0..9).map(|second| pause(second * 1000)).collect();
    scenario.cell.faults.insert(4, fault(3500, 100, Action::Wipe(everyone)));
    scenario
}

#[test]
fn a_fixed_batch_of_seeds_passes_and_exercises_much() {
    let folder = tempfile::tempdir().unwrap();
    for system in ["raft", "leaderless"] {
        let (status, answer) = torture(folder.path(), 2, &format!("--system {system} --seeds 150"));
        assert_eq!((status, &answer["failure"]), (Some(0), &Value::Null));
        let total = |name: &str| answer[name].as_u64().unwrap();
        assert_eq!(total("seeds"), 150);
        assert!(total("virtual_ms") >= 150 * 10_000 && total("crashes") > 150, "{answer}");
        assert!(total("answered") * 2 > total("operations"), "{answer}");
        assert_eq!(total("snapshots_installed") > 0, system == "raft", "{answer}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn seeds_give_the_same_answer_on_any_number_of_threads() {
    let folder = tempfile::tempdir().unwrap();
    for system in ["raft", "leaderless"] {
        let run = |threads, first: u32| {
            torture(folder.path(), threads, &format!("--system {system} --seeds 12 --seed {first}"))
        };
        assert_eq!(run(1, 500), run(5, 500));
        assert_ne!(run(1, 500).1["operations"], run(1, 501).1["operations"]);
    }
}

#[test]
fn a_saved_scenario_runs_exactly_as_its_seed_did() {
    let folder = tempfile::tempdir().unwrap();
    for subject in ["raft", "leaderless"].map(|name| name.parse().unwrap()) {
        for scenario in (1..10).map(|seed| draw(subject, seed)) {
            let loaded = Scenario::load(&scenario.save(folder.path()).unwrap()).unwrap();
            assert_eq!(loaded.run_with_events(), scenario.run_with_events());
        }
    }
}

#[test]
fn a_time_limit_ends_the_search() {
    let folder = tempfile::tempdir().unwrap();
    let (status, answer) = torture(folder.path(), 1, "--for 1ms");
    assert_eq!(status, Some(0));
    assert!(answer["seeds"].as_u64() > Some(0));
}

#[test]
fn a_failure_shrinks_to_its_cause_and_replays() {
    let failure = doomed().run().failure.unwrap();
    assert_eq!(failure.check, Check::Safety);
    let shrunk = shrink(doomed(), failure.check);
    assert!(matches!(shrunk.cell.faults[..], [Fault { action: Action::Wipe(_), .. }]));
    assert!(shrunk.cell.workload.duration < doomed().cell.workload.duration);

    let folder = tempfile::tempdir().unwrap();
    let replay = quorumbox()
        .args(["torture", "--replay"])
        .arg(shrunk.save(folder.path()).unwrap())
        .assert()
        .code(1);
    let text = String::from_utf8_lossy(&replay.get_output().stdout);
    assert!(text.contains("wipe n1 and n2 and n3"), "{text}");
    assert!(text.contains(&shrunk.run().failure.unwrap().what), "{text}");
}

#[test]
fn the_history_alone_shows_lost_writes_in_either_system() {
    let mut raft = Scenario { only: Some(Check::Linearizability), ..doomed() };
    raft.cell.workload.keys = 100;
    let mut abd = raft.clone();
    abd.system = Arc::new(Leaderless::from(leaderless::Config { abd: true, ..three_replicas() }));
    for scenario in [raft, abd] {
        assert!(scenario.run().failure.is_some(), "{}", scenario.system.name());
    }
}

#[test]
fn a_cluster_that_never_recovers_fails() {
    let scenario = with_raft(calm(), |raft| raft.election_timeout = MS * 10..MS * 11);
    assert_eq!(scenario.run().failure.map(|failure| failure.check), Some(Check::Progress));
}

#[test]
fn saving_never_overwrites() {
    let folder = tempfile::tempdir().unwrap();
    let first = calm().save(folder.path()).unwrap();
    fs::write(&first, "mine").unwrap();
    assert_ne!(calm().save(folder.path()).unwrap(), first);
    assert_eq!(fs::read_to_string(first).unwrap(), "mine");
}

#[test]
fn a_bad_file_is_bad_input_and_no_failure_of_the_cluster() {
    let folder = tempfile::tempdir().unwrap();
    let mut stranger = calm();
    stranger.cell.faults.push(fault(0, 1, Action::Kill(vec![Target::Node(NodeId(9))])));
    let other = folder.path().join("other.json");
    fs::write(&other, "{}").unwrap();
    for (path, cause) in [
        (stranger.save(folder.path()).unwrap(), "fault 1: the cluster has no node n9"),
        (other, "not a schedule that torture saved"),
        (folder.path().join("missing.json"), "missing.json"),
    ] {
        let refusal = quorumbox().args(["torture", "--replay"]).arg(path).assert().code(2);
        let message = String::from_utf8_lossy(&refusal.get_output().stderr);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_new_leader_may_take_minutes_to_replicate_a_backlog() {
    let mut scenario = slow();
    let cell = &mut scenario.cell;
    cell.leader = Some(NodeId(1));
    // n2 keeps up with n1, and then has only n3 to commit with.
    for (from, to) in [(0, 1), (1, 0)] {
        cell.topology.links[from][to] = LinkSpec::constant(MS);
    }
    cell.workload.load = Load::Open { per_second: 100.0, arrivals: Arrivals::Even };
    cell.faults.push(fault(9000, 5000, Action::Kill(vec![Target::Leader])));
    cell.faults
        .push(Fault { lasting: None, ..fault(9001, 0, Action::Remove(Target::Node(NodeId(1)))) });
    let result = scenario.run();
    assert_eq!(result.failure, None);
    assert!(result.totals.virtual_ms > 45_000, "{:?}", result.totals);
}

#[test]
fn slow_changes_of_membership_may_outlast_an_election() {
    let mut scenario = with_raft(slow(), |raft| raft.voters.truncate(1));
    let cell = &mut scenario.cell;
    cell.workload.load = Load::Open { per_second: 50.0, arrivals: Arrivals::Even };
    let [first, second, third] = [1, 2, 3].map(NodeId);
    // Each newcomer takes half a minute to catch up, and the leader leaves between the two.
    let changes = [
        Action::Add(second),
        Action::Promote(second),
        Action::Remove(Target::Node(first)),
        Action::Add(third),
    ];
    cell.faults = changes.map(|change| fault(9900, 0, change)).into();
    let result = scenario.run();
    assert_eq!(result.failure, None);
    assert!(result.totals.virtual_ms > 60_000, "{:?}", result.totals);
}

#[test]
fn the_read_back_outlasts_a_connections_backoff() {
    let mut scenario = calm();
    let away = Place { region: "away".into(), zone: None };
    scenario.cell.topology.clients[0].place = away.clone();
    scenario.cell.client.deadline = MS * 200;
    scenario.cell.faults.push(fault(4500, 9000, Action::Isolate(vec![Target::Place(away)])));
    assert_eq!(scenario.run().failure, None);
}

#[test]
fn the_read_back_does_not_swamp_a_slow_cluster() {
    let mut scenario = slow();
    let cell = &mut scenario.cell;
    cell.workload.load = Load::Open { per_second: 8.0, arrivals: Arrivals::Even };
    (cell.workload.keys, cell.workload.reads) = (1000, 0.0);
    (cell.client.deadline, cell.client.attempt_timeout) = (MS * 600, MS * 400);
    assert_eq!(scenario.run().failure, None);
}

#[test]
fn the_read_back_takes_no_answer_from_a_stand_in() {
    let mut scenario = calm();
    let cell = &mut scenario.cell;
    scenario.system = Arc::new(Leaderless::from(leaderless::Config {
        replicas: 1,
        sloppy: true,
        coordinator: leaderless::CoordinatorKind::Client,
        replica_timeout: MS * 100,
        ..three_replicas()
    }));
    (cell.workload.keys, cell.workload.reads, cell.workload.deletes) = (20, 0.5, 0.0);
    // The client's connection to n1 is still backing off when the replicas have converged.
    let [away, other] = ["away", "other"].map(|name| Place { region: name.into(), zone: None });
    (cell.topology.clients[0].place, cell.topology.nodes[0].place) = (away.clone(), other.clone());
    let (from, to) = (vec![Target::Place(away)], vec![Target::Place(other)]);
    cell.faults.push(fault(5000, 9000, Action::Cut { from, to, both_ways: true }));
    assert_eq!(scenario.run().failure, None);
}

#[cfg(feature = "planted-bugs")]
mod planted {
    use super::*;

    /// Less than a minute's worth on two cores, in a release build.
    const SEEDS: u32 = 20_000;

    fn is_caught(bug: raft::PlantedBug, more: &str) {
        let folder = tempfile::tempdir().unwrap();
        let name = serde_json::to_value(bug).unwrap();
        let arguments = format!("--plant {} --seeds {SEEDS}{more}", name.as_str().unwrap());
        let (status, found) = torture(folder.path(), 2, &arguments);
        assert_eq!(status, Some(1), "{name} was missed");
        let failure = &found["failure"];
        let file = failure["shrunk"]["file"].as_str().unwrap();
        let (status, replayed) = torture(folder.path(), 1, &format!("--replay {file}"));
        assert_eq!((status, &replayed["failure"]["what"]), (Some(1), &failure["shrunk"]["what"]));

        let guilty = Scenario::load(&folder.path().join(file)).unwrap();
        let innocent = with_raft(guilty, |raft| raft.planted_bug = None);
        assert_eq!(innocent.run().failure, None, "{name} was not the cause");
    }

    #[test]
    fn every_bug_is_caught_and_replays() {
        raft::PlantedBug::ALL.into_iter().for_each(|bug| is_caught(bug, ""));
    }

    #[test]
    fn figure_8_is_caught_by_linearizability_alone() {
        is_caught(raft::PlantedBug::CommitOldTerm, " --only linearizability");
    }
}
