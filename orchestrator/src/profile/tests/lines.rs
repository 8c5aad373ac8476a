//! Who shares a bandwidth.

use std::collections::BTreeMap;

use quorumbox_model::cell::{Line, LineNumbers};

use super::*;

/// Nodes n1 to n5 are in east/a, east/a, east/b, west/a and europe/a.
const NODES: &str = "regions: [east, west, europe]
placements: {p: [east/a, east/a, east/b, west, europe]}
clients: [east/b]
";

/// The directions that have a bandwidth, as `10 Mbit/s: 1>4 2>4` for each line, with `c` for the
/// client. A direction that has its bandwidth to itself is in brackets.
fn lines(network: &str) -> Vec<String> {
    let topology = plan(&format!("{NODES}network: {network}")).cells.remove(0).cell.topology;
    let mut lines = BTreeMap::<_, String>::new();
    for (from, row) in "12345c".chars().zip(&topology.links) {
        for (to, link) in "12345c".chars().zip(row) {
            let Some(bits) = link.bandwidth else { continue };
            let line = lines.entry(link.line).or_insert(format!("{} Mbit/s:", bits / 1_000_000));
            *line += &link.line.map_or(format!(" ({from}>{to})"), |_| format!(" {from}>{to}"));
        }
    }
    lines.into_values().collect()
}

fn with_links(links: &str) -> Vec<String> {
    lines(&format!("{{other: {{rtt: 9ms}}, links: [{links}]}}"))
}

const LINE: &str = "{between: [east, west], rtt: 20ms, bandwidth: 10Mbit/s}";
const EAST_WEST: [&str; 2] = ["10 Mbit/s: 1>4 2>4 3>4 c>4", "10 Mbit/s: 4>1 4>2 4>3 4>c"];

#[test]
fn all_who_cross_between_two_places_share_a_line_each_way() {
    assert_eq!(with_links(LINE), EAST_WEST);
    assert_eq!(with_links("{from: east/a, to: west, bandwidth: 3Mbit/s}"), ["3 Mbit/s: 1>4 2>4"]);
    assert_eq!(with_links("{from: n4, to: east/a, bandwidth: 3Mbit/s}"), ["3 Mbit/s: 4>1 4>2"]);
}

#[test]
fn a_general_link_is_a_line_for_each_pair_of_places() {
    let [there, back] = EAST_WEST;
    let unlimited = "{between: [east, europe], rtt: 5ms}";
    assert_eq!(
        lines(&format!("{{other: {{rtt: 9ms, bandwidth: 10Mbit/s}}, links: [{unlimited}]}}")),
        [there, back, "10 Mbit/s: 4>5", "10 Mbit/s: 5>4"]
    );
    let zones = ["2 Mbit/s: 1>3 1>c 2>3 2>c", "2 Mbit/s: 3>1 3>2 c>1 c>2"];
    assert_eq!(lines("{other: {rtt: 9ms}, same_region: {bandwidth: 2Mbit/s}}"), zones);
    assert_eq!(with_links("{between: [east, east], bandwidth: 2Mbit/s}"), zones);
}

#[test]
fn two_nodes_or_hosts_in_one_zone_have_a_bandwidth_to_themselves() {
    assert_eq!(with_links("{between: [n1, n4], bandwidth: 1Mbit/s}"), ["1 Mbit/s: (1>4) (4>1)"]);
    assert_eq!(
        lines("{other: {rtt: 9ms}, same_zone: {bandwidth: 1Mbit/s}}"),
        ["1 Mbit/s: (1>2) (2>1) (3>c) (c>3)"]
    );
}

#[test]
fn a_narrower_link_leaves_a_line_only_with_a_bandwidth_of_its_own() {
    for narrower in [
        "{between: [n1, n4], loss: 1%}",
        "{between: [east/b, west], rtt: 30ms}",
        "{from: west, to: east, delay: 5ms}",
    ] {
        assert_eq!(with_links(&format!("{LINE}, {narrower}")), EAST_WEST, "{narrower}");
    }
    assert_eq!(
        with_links(&format!("{LINE}, {{from: east/b, to: west, bandwidth: 1Mbit/s}}")),
        ["10 Mbit/s: 1>4 2>4", "1 Mbit/s: 3>4 c>4", EAST_WEST[1]]
    );
}

#[test]
fn a_faults_line_is_none_of_the_profiles() {
    let yaml = format!("{NODES}network: {{other: {{rtt: 9ms, bandwidth: 1Gbit/s}}}}");
    let topology = plan(&yaml).cells.remove(0).cell.topology;
    let [east, west] = [0, 3].map(|node| topology.nodes[node].place.whole_region());
    let number = LineNumbers::after(&topology).number(Line::between(east, west));
    assert!(topology.links.iter().flatten().all(|link| link.line != Some(number)));
}
