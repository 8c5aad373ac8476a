//! What the keys of a profile mean.

use quorumbox_model::cell::Load;
use quorumbox_netem::{HostId, LinkSpec};
use quorumbox_node::{Consistency, NodeId};
use quorumbox_systems::leaderless::Leaderless;

use super::*;

fn places(cell: &Cell) -> Vec<String> {
    cell.topology.nodes.iter().map(|node| node.place.to_string()).collect()
}

fn dirs(plan: &Plan) -> Vec<&str> {
    plan.cells.iter().map(|planned| planned.cell.name.dir.as_str()).collect()
}

fn link(cell: &Cell, from: usize, to: usize) -> &LinkSpec {
    &cell.topology.links[from - 1][to - 1]
}

#[test]
fn nodes_go_round_the_regions_then_round_their_zones() {
    assert_eq!(
        places(&cell("sizes: [7]")),
        ["east/a", "west/a", "europe/a", "east/b", "west/b", "europe/b", "east/a"]
    );
    assert_eq!(
        places(&cell("placements: {p: [east, east, West/B, east]}")),
        ["east/a", "east/b", "west/b", "east/a"]
    );
}

#[test]
fn round_trip_figures_are_split_between_the_directions() {
    let cell = cell("");
    let there = link(&cell, 1, 2);
    assert_eq!((there.delay.median(), there.loss, there.jitter.as_micros()), (ms(31), 0.001, 353));
    assert_eq!(there, link(&cell, 2, 1));
    assert_eq!(
        [link(&cell, 2, 3), link(&cell, 3, 2)].map(|way| way.delay.median()),
        [ms(60), ms(65)]
    );
}

#[test]
fn the_most_specific_link_wins_and_one_without_a_delay_amends() {
    let cell = cell(
        "    - {between: [east/b, west], rtt: 80ms}
    - {between: [n4, west/b], rtt: 90ms}
    - {from: n1, to: n2, loss: 5%}
sizes: [7]",
    );
    let figures = |from, to| (link(&cell, from, to).delay.median() * 2, link(&cell, from, to).loss);
    assert_eq!([figures(1, 2), figures(2, 1)], [(ms(62), 0.05), (ms(62), 0.001)]);
    assert_eq!([figures(4, 2), figures(5, 4)], [(ms(80), 0.0), (ms(90), 0.0)]);
    assert_eq!([figures(1, 4).0, figures(1, 7).0], [ms(1), Duration::from_micros(100)]);
}

#[test]
fn a_cloud_supplies_the_links_that_the_profile_does_not() {
    let yaml = "cloud: AWS\nregions: [us-east-1, us-west-2, eu-west-1]
network: {other: {loss: 1%}, links: [{between: [us-east-1, us-west-2], rtt: 10ms}]}";
    let plan = load_text("test", yaml, &Overrides::default()).unwrap();
    let cell = &plan.cells[0].cell;
    assert_eq!(*link(cell, 1, 2), LinkSpec::constant(ms(5)));
    assert_eq!(
        (link(cell, 1, 3).delay.median().as_micros() * 2, link(cell, 1, 3).loss),
        (66_650, 0.01)
    );
    assert!(plan.sources[0].contains("July 2025"));
}

#[test]
fn a_client_is_as_far_as_its_node_zone_or_region() {
    let topology = cell("clients: [n2, west/a, west]").topology;
    let to = |node| {
        [0, 1, 2].map(|site| topology.rtt(topology.client_host(site), HostId(node)).as_micros())
    };
    assert_eq!((to(1), to(0)), ([0, 100, 1000], [62_000; 3]));
}

#[test]
fn clients_are_at_the_leader_or_under_a_fault_on_a_place_in_each_region() {
    let sites =
        |more| cell(more).topology.clients.into_iter().map(|site| site.name).collect::<Vec<_>>();
    assert_eq!(sites("leader: west"), ["n2"]);
    assert_eq!(sites("faults: [{at: 1s, kill: west/a}]"), ["east", "west", "europe"]);
}

#[test]
fn cells_are_crossed_in_written_order_and_named_apart() {
    let more = "sizes: [5, 3]
cases: {quick: {raft.heartbeat: 50ms}, ../Quick: {}}
sweep: {network.links.0.loss: [0%, 1.5%]}";
    let plan = try_plan(more, &Overrides::default()).unwrap();
    let quick = ["raft-n5-quick-0", "raft-n3-quick-0", "raft-n5-quick-1_5", "raft-n3-quick-1_5"];
    assert_eq!(dirs(&plan)[..4], quick);
    assert_eq!(dirs(&plan)[4..], quick.map(|dir| format!("{dir}-2")));
    let third = &plan.cells[2].cell;
    assert_eq!(
        serde_json::json!(third.name.settings).to_string(),
        r#"{"raft.heartbeat":"50ms","network.links.0.loss":"1.5%"}"#
    );
    assert_eq!((elections(&plan.cells[2]).heartbeat, link(third, 1, 2).loss), (ms(50), 0.015));
}

#[test]
fn each_leader_gets_a_cell_where_there_is_one() {
    let cells = cells("leader: each\nsystem: [raft, leaderless]\nfailover: {}");
    let leaders: Vec<_> = cells.iter().map(|cell| (cell.leader, cell.failover.is_some())).collect();
    assert_eq!(
        leaders,
        [(Some(NodeId(1)), true), (Some(NodeId(2)), true), (Some(NodeId(3)), true), (None, false)]
    );
}

#[test]
fn the_command_line_changes_the_profile() {
    let overrides = Overrides {
        sizes: vec![4],
        systems: vec!["leaderless".parse().unwrap()],
        seed: Some(9),
        ..setting(&["leaderless.w=local-quorum", "workload.rate=max", "cases.a.workload.keys=5"])
    };
    let more =
        "sizes: [5]\nnodes: {n5: {fsync: 3ms}}\ncases: {a: {}}\nsweep: {leaderless.w: [1, 2]}";
    let plan = try_plan(more, &overrides).unwrap();
    assert_eq!((dirs(&plan), plan.seed), (vec!["leaderless-n4-a"], 9));
    let cell = &plan.cells[0].cell;
    assert_eq!(plan.cells[0].system.downcast::<Leaderless>().config.w, Consistency::LocalQuorum);
    assert_eq!((cell.workload.load, cell.workload.keys), (Load::Closed { in_flight: 1000 }, 5));
}

#[test]
fn sizes_on_the_command_line_choose_among_placements() {
    let plan = crate::profile::load(
        "two_DataCenters",
        &Overrides { sizes: vec![5], ..Overrides::default() },
    );
    assert_eq!(
        plan.unwrap().cells.iter().map(|planned| planned.cell.size()).collect::<Vec<_>>(),
        [5; 5]
    );
}

#[test]
fn timeouts_follow_the_slowest_link_of_all_sizes_or_are_etcds() {
    let timeouts = |more| -> Vec<_> {
        try_plan(more, &Overrides::default())
            .unwrap()
            .cells
            .iter()
            .map(elections)
            .map(|it| (it.timeout, it.heartbeat))
            .collect()
    };
    assert_eq!(timeouts("sizes: [1]"), [(ms(150)..ms(300), ms(25))]);
    assert_eq!(timeouts("sizes: [1, 3]"), vec![(ms(600)..ms(1200), ms(100)); 2]);
    assert_eq!(timeouts("cases: {a: {sizes: 1}, b: {sizes: 3}}"), timeouts("sizes: [1, 3]"));
    assert_eq!(timeouts("system: [raft, etcd]"), vec![(ms(1000)..ms(2000), ms(100)); 2]);
    assert_eq!(timeouts("raft: {election_timeout: 300ms}"), [(ms(300)..ms(600), ms(50))]);
}

#[test]
fn loose_spelling_reads_as_clean() {
    let clean = format!(
        "{PLACES}raft: {{pre_vote: false, reads: read-index}}\nworkload: {{duration: 90s}}"
    );
    let loose = format!(
        "{PLACES}Raft: {{pre-vote: Off, reads: READ_INDEX}}\nworkload: {{duration: 1m 30s}}"
    );
    let loose = loose
        .replace("62ms", "62 MS")
        .replace("0.5ms", "500 µs")
        .replace("0.1%", "0.1 %")
        .replace('\n', "\r\n");
    let [clean, loose] =
        [clean, loose].map(|text| load_text("test", &text, &Overrides::default()).unwrap());
    assert_eq!(format!("{:?}", clean.cells), format!("{:?}", loose.cells));
}
