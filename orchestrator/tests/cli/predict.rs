//! Known answers of quorum arithmetic.

use std::time::Duration;

use quorumbox::profile::{Overrides, load, load_text};
use quorumbox_model::ideal::round_rate;
use quorumbox_model::predict::*;
use quorumbox_model::results::{CellSummary, Latency, Quorums, Survives};
use quorumbox_node::NodeId;

fn predict(yaml: &str) -> Vec<CellSummary> {
    summary(&load_text("test", yaml, &Overrides::default()).unwrap()).cells
}

fn ideals(yaml: &str) -> Vec<f64> {
    predict(yaml).iter().map(|cell| cell.ideal_ms.unwrap()).collect()
}

fn survives(cell: &CellSummary) -> &Survives {
    cell.survives.as_ref().unwrap()
}

fn quorums(cell: &CellSummary) -> &Quorums {
    cell.quorums.as_ref().unwrap()
}

#[track_caller]
fn assert_near(found: f64, known: f64, tolerance: f64) {
    assert!((found - known).abs() <= tolerance, "{found} is not within {tolerance} of {known}");
}

const ONE_REGION: &str = "regions: {r: [a, b, c, d, e, f, g]}\n";
const THREE_REGIONS: &str = "
regions: [east, west, europe]
network:
  links:
    - {between: [east, west], rtt: 60ms}
    - {between: [east, europe], rtt: 70ms}
    - {between: [west, europe], rtt: 120ms}
";

#[test]
fn a_commit_waits_for_the_quorums_last_copy() {
    for (rtts, known) in [
        ([1.4, 1.1, 1.8, 1.5, 0.7, 1.2], [1.1, 1.4, 1.4, 1.4, 1.2]),
        ([78.3, 127.5, 161.2, 106.1, 75.0, 163.5], [78.3, 127.5, 106.1, 106.1, 106.1]),
    ] {
        let links =
            (2..).zip(rtts).map(|(node, rtt)| format!("{{between: [n1, n{node}], rtt: {rtt}ms}}"));
        let links = links.collect::<Vec<_>>().join(",");
        let yaml = format!(
            "{ONE_REGION}sizes: [3, 4, 5, 6, 7]\ndisk: {{fsync: 0}}\nnetwork: {{links: [{links}]}}"
        );
        assert_eq!(ideals(&yaml), known);
    }
}

#[test]
fn a_slow_disk_and_a_far_node_are_outvoted() {
    let odd =
        "sizes: 5\nnodes: {n3: {fsync: 3ms}}\nnetwork: {links: [{between: [n1, n5], rtt: 4ms}]}";
    assert_eq!(ideals(&format!("{ONE_REGION}{odd}")), [2.0]);
}

#[test]
fn an_even_size_tolerates_no_more_than_the_odd_one_below() {
    let cells = predict(&format!("{ONE_REGION}sizes: [1, 2, 3, 4, 5, 6, 7]"));
    let figures: Vec<_> =
        cells.iter().map(|cell| (cell.quorum.unwrap(), survives(cell).nodes)).collect();
    assert_eq!(figures, [(1, 0), (2, 0), (2, 1), (3, 1), (3, 2), (4, 2), (4, 3)]);
}

#[test]
fn a_client_pays_its_way_to_the_leader_through_any_member_that_forwards() {
    let clients =
        "clients: {europe: 50%, west: {share: 25%, talks_to: n3}, n3: {talks_to: nearest}}";
    let cell = &predict(&format!("{THREE_REGIONS}{clients}"))[0];
    let ideals: Vec<_> = cell.clients.iter().map(|client| client.ideal_ms.unwrap()).collect();
    assert_eq!((ideals, cell.ideal_ms.unwrap()), (vec![131.0, 251.0, 131.0], 161.0));
}

#[test]
fn a_run_supplies_the_leader_and_a_real_disks_sync() {
    let plan =
        load_text("test", &format!("{THREE_REGIONS}disk: {{fsync: real}}"), &Overrides::default());
    let observed =
        Observed { leader: Some(NodeId(3)), sync: vec![Some(Duration::from_millis(2)); 3] };
    let cell = cell(&plan.unwrap().cells[0], &observed);
    assert_eq!((cell.leader.as_deref(), cell.ideal_ms.unwrap()), (Some("n3"), 70.0 + 72.0));
}

#[test]
fn only_a_third_site_survives_the_loss_of_any() {
    let cells = summary(&load("two-datacenters", &Overrides::default()).unwrap()).cells;
    let fatal: Vec<_> = cells[..3].iter().map(|cell| survives(cell).fatal.join(" ")).collect();
    assert_eq!(fatal, ["east west", "east", ""]);
    assert!(cells.iter().all(
        |cell| survives(cell).zone && survives(cell).region == survives(cell).fatal.is_empty()
    ));
}

#[test]
fn availability_with_independent_nodes() {
    let up = format!("{ONE_REGION}availability: {{node: 99%}}\n");
    let cells = predict(&format!("{up}sizes: [3, 4, 5]"));
    for (cell, known) in cells.iter().zip([0.999702, 0.999408, 0.999990]) {
        assert_near(cell.availability.unwrap(), known, 5e-7);
    }
    let all = predict(&format!("{up}system: leaderless\nleaderless: {{w: all}}"));
    assert_near(all[0].availability.unwrap(), 0.970299, 1e-12);
}

#[test]
fn a_region_takes_its_nodes_with_it() {
    let placements = "placements: {lopsided: [east, east, west], spread: [east, west, europe]}";
    let cells = predict(&format!("{THREE_REGIONS}availability: {{region: 99%}}\n{placements}"));
    assert_near(cells[0].availability.unwrap(), 0.99, 1e-12);
    assert_near(cells[1].availability.unwrap(), 0.999702, 1e-12);
}

#[test]
fn a_write_is_slow_when_too_many_replicas_are() {
    // Requests that never return are counted exactly as slow ones would be.
    let cells = predict(
        "network: none\nsystem: leaderless\nservice: {unanswered: 5%}\navailability: {node: 95%}
leaderless: {coordinator: client}\nsweep: {leaderless.w: [1, 2, 3]}",
    );
    for (cell, known) in cells.iter().zip([0.000125, 0.00725, 0.142625]) {
        assert_near(1.0 - cell.availability.unwrap(), known, 1e-12);
        assert_near(quorums(cell).predicted_write.error_share(), known, 4.0 * (known / 1e5).sqrt());
    }
}

#[test]
fn reads_and_writes_share_what_overfills_the_replicas() {
    let cells = predict(
        "network: none\nsystem: leaderless\nsizes: 5\nleaderless: {r: 3}\nsweep: {leaderless.w: [1, 2, 3, 5]}",
    );
    let figures: Vec<_> =
        cells.iter().map(|cell| (quorums(cell).overlap, survives(cell).nodes)).collect();
    assert_eq!(figures, [(0, 4), (0, 3), (1, 2), (3, 0)]);
}

#[test]
fn quorum_is_four_of_six_and_local_quorum_two() {
    let cells = summary(&load("local-quorum", &Overrides::default()).unwrap()).cells;
    let figures = |cell: &CellSummary| {
        (quorums(cell).w, quorums(cell).overlap, survives(cell).region, cell.ideal_ms.unwrap())
    };
    assert_eq!(
        cells.iter().map(figures).collect::<Vec<_>>(),
        [(4, 2, false, 72.0), (2, 0, true, 3.0)]
    );
}

#[test]
fn each_quorum_waits_for_the_furthest_region() {
    let store = "system: leaderless\nsizes: 9\nleaderless: {w: each_quorum}";
    let cell = &predict(&format!("{THREE_REGIONS}{store}"))[0];
    let awaited = &cell.copies[cell.quorum.unwrap() - 1];
    assert_eq!(
        (awaited.region(), awaited.arrival_ms(), cell.ideal_ms.unwrap()),
        ("europe", 71.0, 71.0)
    );
}

#[test]
fn a_coordinators_own_copy_takes_its_service_time_too() {
    let store = "system: leaderless\nleaderless: {w: 1}\nservice: {write: {round_trip: 20ms}}";
    let cell = &predict(&format!("{ONE_REGION}{store}"))[0];
    assert_eq!(cell.ideal_ms.unwrap(), 21.0);
    assert_near(quorums(cell).predicted_write.p50_ms.unwrap(), 21.0, 0.01);
}

#[test]
fn a_site_that_only_reads_has_no_part_in_the_writes() {
    let clients = "clients: {n1: {share: 10%}, n3: {share: 90%, reads: 100%}}";
    let cell = &predict(&format!("{THREE_REGIONS}system: leaderless\n{clients}"))[0];
    assert_eq!(cell.ideal_ms.unwrap(), 61.0);
    assert_near(quorums(cell).predicted_write.p99_ms.unwrap(), 61.0, 0.01);
    assert_near(quorums(cell).predicted_read.p50_ms.unwrap(), 70.0, 0.01);
}

#[test]
fn a_fault_can_bring_loss_or_a_real_tail() {
    let setup = |change| {
        let fault = format!("faults: [{{link: {{between: [n1, n2], {change}}}}}]");
        let setup = &predict(&format!("{ONE_REGION}{fault}"))[0].setup;
        (setup.lossy, setup.constant_delays)
    };
    let known = [(false, true), (false, false), (true, false)];
    assert_eq!(["rtt: 5ms", "jitter: 1ms", "loss: 1%"].map(setup), known);
}

#[test]
fn fewer_replicas_than_nodes_tolerate_fewer_failures_unless_others_stand_in() {
    let store = "system: leaderless\nsizes: 7\nleaderless: {replicas: 3}\nsweep: {leaderless.sloppy: [false, true]}";
    let cells = predict(&format!("{ONE_REGION}{store}"));
    let figures: Vec<_> =
        cells.iter().map(|cell| (survives(cell).nodes, quorums(cell).overlap)).collect();
    assert_eq!(figures, [(1, 1), (5, 0)]);
}

#[test]
fn abd_adds_a_round_to_a_write() {
    let store = "system: leaderless\nsweep: {leaderless.abd: [false, true]}";
    assert_eq!(ideals(&format!("{THREE_REGIONS}{store}")), [61.0, 121.0]);
}

#[test]
fn order_statistics_match_independent_monte_carlo_and_the_pbs_paper() {
    let writes = |name| -> Vec<Latency> {
        let cells = summary(&load(name, &Overrides::default()).unwrap()).cells;
        cells.iter().map(|cell| quorums(cell).predicted_write.clone()).collect()
    };
    // Failures rank last, so with 3% of them there is no p99.
    let known = [(1.47, Some(4.0), 0.0), (2.64, Some(9.4), 0.0003), (5.62, None, 0.0296)];
    for (write, (p50, p99, failed)) in writes("quorum-tail").iter().zip(known) {
        assert_near(write.p50_ms.unwrap(), p50, 0.01 * p50);
        assert_eq!(write.p99_ms.is_some(), p99.is_some());
        if let Some((predicted, p99)) = write.p99_ms.zip(p99) {
            assert_near(predicted, p99, 0.04 * p99);
        }
        assert_near(write.error_share(), failed, 0.0002 + 0.05 * failed);
    }
    assert_near(writes("pbs-ssd")[0].p50_ms.unwrap(), 0.489, 0.003);
    assert_near(writes("pbs-disk")[0].p50_ms.unwrap(), 1.50, 0.02);
}

#[test]
fn linearizability_is_promised_only_within_the_fault_model() {
    for (settings, promised) in [
        ("", true),
        ("system: etcd", true),
        ("raft: {reads: local}", false),
        ("faults: [{wipe: n2}]", false),
        ("faults: [{clock: {nodes: n2, rate: 200%}}]", true),
        ("raft: {reads: lease}\nfaults: [{clock: {nodes: n2, rate: 110%}}]", true),
        ("raft: {reads: lease}\nfaults: [{clock: {nodes: n1, rate: 90%}}]", false),
        ("system: leaderless", false),
        ("system: leaderless\nleaderless: {abd: true}", true),
    ] {
        let cell = &predict(&format!("{ONE_REGION}{settings}"))[0];
        assert_eq!(cell.setup.guarantees_linearizability, promised, "{settings}");
    }
}

#[test]
fn a_round_rate_is_never_above_the_rate() {
    let rates = [0.0, 0.0149, 0.7, 1.0, 49.9, 209.7, 500.0, 99_999.0];
    assert_eq!(rates.map(round_rate), [0.001, 0.01, 0.6, 1.0, 40.0, 200.0, 500.0, 80_000.0]);
}

#[test]
fn reads_weigh_on_the_clients_line_once_there_is_something_to_read() {
    let capacity = |reads| {
        let profile = format!(
            "regions: [dc, office]
placements: {{one: [dc, dc, dc]}}
network: {{links: [{{from: dc, to: office, delay: 5ms, bandwidth: 8Mbit/s}}], other: {{rtt: 10ms}}}}
clients: [office]
workload: {{rate: 200, value_size: 10KB, reads: {reads}}}"
        );
        predict(&profile).remove(0).capacity.unwrap().per_second
    };
    // A megabyte a second, less headers, is 96 values, and half of the operations return one.
    assert_near(capacity("50%"), 192.0, 2.0);
    assert!(capacity("100%") > 10_000.0 && capacity("0%") > 10_000.0);
}
